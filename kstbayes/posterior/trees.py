"""Draws as an ArviZ DataTree, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from kstbayes.arrays import Array, Point, batch_size
from kstbayes.data.names import clean_name, positions
from kstbayes.errors import InputError, quoted
from kstbayes.parameters.base import Variables
from kstbayes.parameters.blocks import Block
from kstbayes.sampling.draws import Draws
from kstbayes.spec import variables
from kstbayes.spec.model import Spec
from kstbayes.spec.params import broken_rule, checked_point

SAMPLE_DIMS = ("chain", "draw")


def to_dataset(spec: Spec, found: Variables, n_chains: int) -> xr.Dataset:
    """Variables whose first axis holds chain after chain."""
    arrays = {name: (SAMPLE_DIMS + dims, x.reshape(n_chains, -1, *x.shape[1:])) for name, (dims, x) in found.items()}
    sizes = dict(zip(SAMPLE_DIMS, map(np.arange, next(iter(arrays.values()))[1].shape), strict=False))
    used = {"item", *(dim for dims, _ in found.values() for dim in dims)}
    return xr.Dataset(arrays, sizes | {dim: x for dim, x in variables.free_coordinates(spec).items() if dim in used})


def to_tree(spec: Spec, draws: Draws, with_free: bool = True) -> xr.DataTree:
    """The reported quantities, and the PyMC model's free variables so that PyMC can work with the tree."""
    free = variables.free_variables(spec, draws.points) if with_free else {}
    posterior = to_dataset(spec, free | variables.reported_variables(spec, draws.points), draws.n_chains)
    groups = {"posterior": posterior.assign_attrs(draws.attrs | {"legend": spec.legend()})}
    if draws.stats:
        sizes = {dim: posterior[dim] for dim in SAMPLE_DIMS}
        groups["sample_stats"] = xr.Dataset({name: (SAMPLE_DIMS, x) for name, x in draws.stats.items()}, sizes)
    return xr.DataTree.from_dict(groups)


def posterior_of(tree: Any) -> xr.Dataset:
    """The draws in a tree from elsewhere."""
    if not isinstance(tree, xr.DataTree) or "posterior" not in tree.children:
        raise InputError("The draws must be a DataTree with a group 'posterior', as pm.sample returns it.")
    if not all(tree["posterior"].sizes.get(dim, 0) for dim in SAMPLE_DIMS):
        raise InputError("The posterior has no draws along the dimensions chain and draw. Was sampling interrupted?")
    return tree["posterior"].to_dataset()


def variable_for(names: Sequence[str | None], posterior: xr.Dataset) -> str | None:
    """The first of these names that it has, or else the only variable that is one of them in a named model."""
    if (name := next((name for name in names if name in posterior.data_vars), None)) is not None:
        return name
    prefixed = [str(name) for name in posterior.data_vars if str(name).rpartition("::")[2] in names]
    return prefixed[0] if len(prefixed) == 1 else None


def _block_draws(spec: Spec, block: Block, posterior: xr.Dataset, constants: Array | None) -> Array:
    """(draw, entry), with the dimensions matched by label."""
    if (name := variable_for([block.name, block.alias], posterior)) is None:
        if constants is None or np.isnan(constants).any():
            raise InputError(f"The posterior has no {block.name!r}. It needs {quoted(b.name for b in spec.given)}.")
        return np.tile(constants, (posterior.sizes["chain"] * posterior.sizes["draw"], 1))
    wanted = block.coordinates()
    labelled = [dim for index, (dim, labels) in enumerate(wanted.items()) if not index or not isinstance(labels, range)]
    array = posterior[name].transpose(*SAMPLE_DIMS, *labelled, ..., missing_dims="ignore")
    if array.ndim > 2 + len(wanted):
        raise InputError(
            f"The draws of {name} have the dimensions {quoted(array.dims)}. If {block.name} differs by person, pass "
            "the pm.Model as model=."
        )
    values = array.to_numpy().astype(float)
    for axis, dim in enumerate(labelled, 2):
        if array.ndim <= axis or array.dims[axis] not in array.coords:
            raise InputError(f"The draws of {name} need a dimension that is labelled by {dim}.")
        found = [clean_name(label) for label in array[array.dims[axis]].to_numpy()]
        values = values.take(positions(list(map(str, wanted[dim])), found, dim, f"the draws of {name}"), axis)
    if values.shape[2:] != (shape := tuple(map(len, wanted.values()))):
        raise InputError(f"The draws of {name} must have the shape ({', '.join(wanted)}) = {shape}.")
    return block.from_variable(values).reshape(-1, len(block.labels))


def _statistics(tree: xr.DataTree) -> dict[str, Array]:
    """The sampler's statistics of the posterior's own draws, as (chain, draw)."""
    if "sample_stats" not in tree.children:
        return {}
    posterior, stats = tree["posterior"].to_dataset(), tree["sample_stats"].to_dataset()
    if "diverging" in stats:  # with several step methods, each has its own
        stats["diverging"] = stats["diverging"].any(set(stats["diverging"].dims) - set(SAMPLE_DIMS))
    stats = stats[[name for name, x in stats.items() if set(x.dims) == set(SAMPLE_DIMS) and x.dtype.kind in "biuf"]]
    if not stats:
        return {}
    try:
        stats = stats.sel({dim: posterior[dim] for dim in SAMPLE_DIMS})
    except (KeyError, IndexError, ValueError) as error:
        raise InputError("The group sample_stats does not have the chains and draws of the posterior.") from error
    return {str(name): x.transpose(*SAMPLE_DIMS).to_numpy().copy() for name, x in stats.items()}


def checked_draws(spec: Spec, values: Point) -> Point:
    """Points from the draws of the `given` blocks, which must be admissible."""
    for block in spec.given:
        if np.isnan(drawn := values[block.name]).any():
            raise InputError(f"The draws of {block.name} hold NaN, as those of an interrupted run do. Sample again.")
        for extreme in (drawn.min(), drawn.max()):
            block.checked(f"Each draw of {block.name}", extreme)
    points = checked_point(spec, values)
    if rule := broken_rule(spec, points):
        raise InputError(f"Some draws break {rule}, which this model assumes. Restrict the sampler to it.")
    return points


def from_tree(spec: Spec, tree: Any, attrs: dict[str, Any] | None = None, values: Point | None = None) -> Draws:
    """Read the model's parameters from a tree, unless their `values` are known. `attrs` replaces its posterior's."""
    posterior, constants = posterior_of(tree), spec.constants()
    values = values or {b.name: _block_draws(spec, b, posterior, constants.get(b.name)) for b in spec.given}
    points = checked_draws(spec, values)
    for name in spec.hyperparameters:
        if (found := variable_for([name], posterior)) is not None and posterior[found].ndim == 2 + (
            name in spec.hyper_coords
        ):
            drawn = posterior[found].transpose(*SAMPLE_DIMS, ...).to_numpy()
            points[name] = drawn.reshape(batch_size(points), -1).copy()
    attrs = dict(posterior.attrs) if attrs is None else attrs
    return Draws(spec.complete(points, np.random.default_rng(0)), posterior.sizes["chain"], attrs, _statistics(tree))


def with_additions(own: xr.DataTree, extended: xr.DataTree) -> xr.DataTree:
    """A fit's tree with the groups, variables and attributes that another copy of it has besides."""
    groups = {node.path: node.to_dataset() for node in extended.subtree}
    for node in own.subtree:
        theirs = groups.get(node.path, xr.Dataset())
        added = {name: values for name, values in theirs.data_vars.items() if name not in node}
        groups[node.path] = node.to_dataset().assign(added).assign_attrs(theirs.attrs | node.attrs)
    return xr.DataTree.from_dict(groups)
