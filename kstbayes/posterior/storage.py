"""One netCDF file for a fit: its tree, its data, and a JSON description. Nothing is pickled."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from kstbayes.arrays import batch_size
from kstbayes.data.background import Background
from kstbayes.data.patterns import Patterns
from kstbayes.data.responses import Responses
from kstbayes.errors import InputError
from kstbayes.files import FilePath, replacing, to_json
from kstbayes.identifiability.surviving import Surviving
from kstbayes.parameters.blocks import kind_of
from kstbayes.posterior import trees
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.extended import ExtendedPosterior, Extension, UnknownExtension
from kstbayes.posterior.foreign_trees import as_kind, with_free_variables
from kstbayes.spec.model import Spec
from kstbayes.spec.variables import free_variables, point_from_free

FORMAT_VERSION = 4
# Zeros have the Fletcher sum 0, so a zeroed sector can pass it; but they are no valid deflate stream.
# Draws hardly compress, so the stream only stores them.
_CHECKSUMS = {"fletcher32": True, "compression": "gzip", "compression_opts": 0}
# HDF5 has no checksum for its heap of strings, and loops for ever on zeros there. It ignores what follows its end.
_SEAL, _DIGEST_SIZE = b"kstbayes sha256:", 32
_ATTRIBUTE = "kstbayes"
_DATA_GROUP, _STRATA_GROUP, _OF_PERSON = "response_patterns", "parameters_by_stratum", "of_person"


def write_fit(path: FilePath, tree: xr.DataTree, posterior: Posterior, description: dict[str, Any]) -> None:
    """Save atomically."""
    whole, patterns, persons = tree.copy(), posterior.patterns, posterior.persons
    ids = None if persons.equals(pd.RangeIndex(len(persons))) else persons.tolist()
    layout, columns = patterns.background.to_record()
    description = description | {"persons": ids, "notes": posterior.reading_notes, "background": layout}
    if isinstance(posterior, UnknownExtension):
        description["unknown"] = {"latent": posterior.latent, "other_data": posterior.other_data}
    if isinstance(posterior, ExtendedPosterior):
        description["extension"] = asdict(posterior.extension)
        if posterior.strata is not None:
            by_stratum = {
                name: ([f"{name}_{axis}" for axis in range(x.ndim)], x) for name, x in posterior.by_stratum.items()
            }
            whole[_STRATA_GROUP] = xr.DataTree(xr.Dataset(by_stratum | {_OF_PERSON: ("row", posterior.strata)}))
    # netCDF attributes cannot hold None, booleans or dicts, so the description is one string.
    header = {"format_version": FORMAT_VERSION, "written_by": version("kstbayes")}
    whole.attrs = {**tree.attrs, _ATTRIBUTE: to_json(header | description)}
    arrays: dict[str, Any] = {
        "values": (("pattern", "column"), patterns.values),
        _OF_PERSON: ("row", patterns.of_person),
    }
    arrays |= {f"background_{index}": ("row", column) for index, column in enumerate(columns)}
    whole[_DATA_GROUP] = xr.DataTree(xr.Dataset(arrays))
    encoding = {
        node.path: {
            name: _CHECKSUMS for name, x in node.to_dataset(inherit=False).variables.items() if _is_chunkable(x)
        }
        for node in whole.subtree
    }
    # HDF5 can crash when a write fails, so it writes to memory, and Python to the disk.
    content = whole.to_netcdf(engine="h5netcdf", encoding=encoding)
    with replacing(path) as partial, partial.open("wb") as file:
        file.writelines([content, _SEAL, hashlib.sha256(content).digest()])


def _is_chunkable(variable: xr.Variable) -> bool:
    return variable.ndim > 0 and variable.size > 0 and variable.dtype.kind in "biuf"


def _unsealed(path: FilePath) -> bytes:
    """The file's netCDF part, checked against the digest that follows it if there is one."""
    content = Path(path).read_bytes()
    body, seal = content[: -len(_SEAL) - _DIGEST_SIZE], content[-len(_SEAL) - _DIGEST_SIZE :]
    if not seal.startswith(_SEAL):
        return content
    if not seal.endswith(hashlib.sha256(body).digest()):
        raise ValueError("its digest differs")
    return body


def stored_description(path: FilePath) -> dict[str, Any]:
    """The description in a saved fit, without its draws; empty for any other file."""
    try:
        with xr.open_dataset(_unsealed(path), engine="h5netcdf") as root:
            return dict(json.loads(root.attrs[_ATTRIBUTE]))
    except Exception:  # as in `read_fit`
        return {}


def read_fit(path: FilePath) -> tuple[xr.DataTree, Patterns, dict[str, Any]]:
    """The inverse of `write_fit`. The file is read whole and closed."""
    if not Path(path).is_file():
        raise InputError(f"Cannot read {path}: there is no such file.")
    try:
        tree = xr.load_datatree(_unsealed(path), engine="h5netcdf")
    except Exception as error:  # HDF5 reports damage through many kinds of error
        raise InputError(f"{path} is not a saved fit: it is no netCDF file, or it is cut short or damaged.") from error
    if _ATTRIBUTE not in tree.attrs:
        raise InputError(f"{path} was not saved by kstbayes. For draws made elsewhere, use model.fit_from(data, tree).")
    with damage_as_input_error(path):
        description = json.loads(tree.attrs.pop(_ATTRIBUTE))
        if description["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {description['format_version']}, and this kstbayes reads up to "
                f"{FORMAT_VERSION}. Upgrade kstbayes."
            )
        if description["format_version"] == 1:
            _pin_ability_scale(description["model"])
            if "maxdepth_reached" in tree.children.get("sample_stats", ()):
                tree["sample_stats"] = (
                    tree["sample_stats"].to_dataset().rename(maxdepth_reached="reached_max_treedepth")
                )
        stored = tree[_DATA_GROUP]
        layout = description.get("background", [])
        background = Background.from_record(layout, [stored[f"background_{i}"].to_numpy() for i in range(len(layout))])
        patterns = Patterns.of(stored["values"].to_numpy(), stored[_OF_PERSON].to_numpy(), background)
        del tree[_DATA_GROUP]
    return tree, patterns, description


def restore(unbound: Spec, data: Responses, tree: xr.DataTree, description: dict[str, Any]) -> Posterior:
    """The posterior in what `read_fit` returned. The tree is left with what `Fit.idata` shows."""
    (spec, patterns), drawn = unbound.bind(data), tree["posterior"].to_dataset()
    if "n_nodes" in drawn.attrs:
        spec = spec.with_population(spec.population.with_nodes(int(drawn.attrs["n_nodes"])))
    draws = trees.from_tree(spec, tree)
    posterior = Posterior(
        spec, patterns.tempered(), data.persons, draws, reading_notes=tuple(description.get("notes", ()))
    )
    if (extension := description.get("extension")) is None:
        draws.points |= point_from_free(spec, drawn, batch_size(draws.points))  # these keep the last digit
        # Formats 1 and 2 lack the free variable behind the shares of profiles.
        lacking = {name: own for name, own in free_variables(spec, draws.points).items() if name not in drawn}
        if lacking:
            tree["posterior"] = drawn.assign(trees.to_dataset(spec, lacking, draws.n_chains).data_vars)
        return as_kind(UnknownExtension, posterior, **description["unknown"]) if "unknown" in description else posterior
    posterior.draws = with_free_variables(draws, extension["variables"], drawn)
    arrays = {str(name): x.to_numpy() for name, x in tree.children.get(_STRATA_GROUP, xr.DataTree()).data_vars.items()}
    if arrays:
        del tree[_STRATA_GROUP]
    extension = Extension(**extension | {"surviving": Surviving(**extension["surviving"])})
    return as_kind(
        ExtendedPosterior, posterior, extension=extension, strata=arrays.pop(_OF_PERSON, None), by_stratum=arrays
    )


def _pin_ability_scale(model: dict[str, Any]) -> None:
    """In format 1 an anchor item left the random abilities' mean at 0, and with slopes their SD at 1."""
    arguments, anchors = model["arguments"], {kind_of(label) for label in model["fixed"]} & {"a", "b"}
    if arguments.get("ability") == "random" and anchors:
        model["fixed"] |= {"theta_mean": 0.0} if "b" in anchors else {}
        model["fixed"] |= {"theta_sd": 1.0} if not arguments["family"].startswith("1PL") else {}


@contextmanager
def damage_as_input_error(path: FilePath) -> Iterator[None]:
    """Turn the errors of reading an incomplete description into one clear message."""
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise InputError(f"{path} is damaged: a part of the saved fit is missing or malformed ({error}).") from error
