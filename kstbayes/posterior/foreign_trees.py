"""A posterior from a tree that was sampled elsewhere, perhaps from a larger model."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from kstbayes.arrays import Array, Point, take
from kstbayes.estimation.evidence import tabulate
from kstbayes.identifiability.surviving import surviving
from kstbayes.posterior import trees
from kstbayes.posterior.core import Posterior
from kstbayes.posterior.extended import ExtendedPosterior, Extension, UnknownExtension
from kstbayes.posterior.foreign_draws import shortfall
from kstbayes.posterior.trees import SAMPLE_DIMS
from kstbayes.sampling.draws import SHORTFALL, Draws
from kstbayes.spec.model import Spec
from kstbayes.spec.variables import RESPONSES, free_variables

if TYPE_CHECKING:
    from kstbayes.graphs.extension import ExtendedModel

_MOST_STRATA = 12  # at which the flat directions are worked out
_SPARE_DRAWS, _AFFINE_BELOW = 20, 1e-7


def _columns(array: xr.DataArray) -> Array:
    return array.transpose(*SAMPLE_DIMS, ...).to_numpy().reshape(array.sizes["chain"] * array.sizes["draw"], -1)


def _is_restatement(array: xr.DataArray, parameters: Array) -> bool:
    """Whether a variable is an affine function of the model's quantities, as 1 - beta - eta is."""
    if array.dtype.kind not in "biuf" or not set(SAMPLE_DIMS) <= set(array.dims):
        return False
    values, terms = _columns(array).astype(float), np.column_stack([np.ones(len(parameters)), parameters])
    if not np.isfinite(values).all():
        return False
    fitted, _, rank, _ = np.linalg.lstsq(terms, values)
    return rank + _SPARE_DRAWS <= len(terms) and bool(np.abs(values - terms @ fitted).max() < _AFFINE_BELOW)


def as_kind(kind: Any, posterior: Posterior, **more: Any) -> Any:
    return kind(**{own.name: getattr(posterior, own.name) for own in fields(Posterior)}, **more)


def _judged_alone(posterior: Posterior, tree: xr.DataTree) -> Posterior:
    """Note the variables and the data in the tree that the model does not know."""
    spec, theirs = posterior.spec, tree["posterior"].to_dataset()
    known = {*free_variables(spec, take(posterior.points, slice(1))), *spec.aliases}
    known |= {name for block in spec.blocks for name in (block.name, block.variable)}
    unknown = [str(name) for name in theirs.data_vars if str(name).rpartition("::")[2] not in known]
    latent = [name for name in unknown if not _is_restatement(theirs[name], posterior.values)]
    data = [str(name) for name in tree.children.get("observed_data", xr.DataTree()).data_vars]
    other_data = [name for name in data if name.rpartition("::")[2] != RESPONSES] if len(data) > 1 else []
    return (
        as_kind(UnknownExtension, posterior, latent=latent, other_data=other_data)
        if latent or other_data
        else posterior
    )


def _with_strata(values: Point, n_axes: int) -> Point:
    """Every block with `n_axes` batch axes, the last for the strata, which only some blocks have."""
    values = {name: x if x.ndim > n_axes else x[..., None, :] for name, x in values.items()}
    batch = np.broadcast_shapes(*(x.shape[:-1] for x in values.values()))
    return {name: np.broadcast_to(x, (*batch, x.shape[-1])) for name, x in values.items()}


def _extension(posterior: Posterior, model: ExtendedModel) -> Extension:
    spec = posterior.spec

    def strata_of(values: Point) -> tuple[Spec, Point]:
        values = _with_strata(spec.constants() | values, 1)
        return spec.reduced({name: x for own in spec.parameters for name, x in own.read(values).items()})

    def coordinates(values: Point) -> Array:
        reduced, points = strata_of(values)
        return reduced.coordinates(points).ravel()

    centre, d_strata, d_terms = model.linearised(_MOST_STRATA, coordinates)
    reduced, points = strata_of(centre)
    left = surviving(reduced, posterior.deficit.space.booklets, points, d_strata, d_terms)
    evidence = tabulate(spec, model.added_terms(), spec.quantities(posterior.points))
    return Extension(left, evidence, model.has_own_prior, model.variables)


def with_free_variables(draws: Draws, names: list[str], posterior: xr.Dataset) -> Draws:
    """The draws with these variables of a larger model, so that their convergence is judged too."""
    return replace(draws, others={name: _columns(posterior[name]).astype(float) for name in names if name in posterior})


def read_foreign(
    unsampled: Callable[[Draws], Posterior],
    spec: Spec,
    tree: Any,
    model: ExtendedModel | None,
    sample_briefly: Callable[[], Point],
) -> Posterior:
    """`model` is the `ExtendedModel` behind the tree, if the user gave it."""
    attrs = {"sampler": "external", "sampling_time": float(trees.posterior_of(tree).attrs.get("sampling_time", np.nan))}
    if model is None:
        posterior = _judged_alone(unsampled(trees.from_tree(spec, tree, attrs)), tree)
    else:
        values, by_stratum = model.parameter_draws(), {}
        if model.strata is not None:
            points = trees.checked_draws(spec, _with_strata(values, 2))
            by_stratum = {name: x for name, x in points.items() if (x != x[:, :1]).any()}
            shares = np.bincount(model.strata) / len(model.strata)
            values = {name: x if x.ndim == 2 else shares @ x for name, x in values.items()}
        posterior = unsampled(trees.from_tree(spec, tree, attrs, values))
        if not model.is_plain:
            posterior.draws = with_free_variables(posterior.draws, model.variables, trees.posterior_of(tree))
            extension, strata = _extension(posterior, model), model.strata if by_stratum else None
            posterior = as_kind(ExtendedPosterior, posterior, extension=extension, strata=strata, by_stratum=by_stratum)
    loss = shortfall(as_kind(Posterior, posterior), sample_briefly)
    # Added terms may rightly pull the draws away from what the answers say.
    posterior.draws.attrs[SHORTFALL] = 0.0 if loss and model is not None and model.fits_its_density() else loss
    return posterior


def tree_of(posterior: Posterior, tree: xr.DataTree) -> xr.DataTree:
    """A fit's own tree, with the other variables and the other data of the tree that it was made from."""
    if isinstance(posterior, ExtendedPosterior):  # its free variables are the user's
        own = trees.to_tree(posterior.observed.spec, replace(posterior.draws, points=posterior.observed.points), False)
    else:
        own = trees.to_tree(posterior.spec, posterior.draws)
    ours, theirs = own["posterior"].to_dataset(), trees.posterior_of(tree)
    theirs = theirs.assign_coords({dim: ours[dim] for dim in SAMPLE_DIMS}).drop_attrs(deep=False)
    by_person = {name: f"{name}_by_person" for name in theirs if name in ours and theirs[name].ndim > ours[name].ndim}
    theirs = theirs.rename(by_person)
    groups = {"posterior": theirs[[name for name in theirs if name not in ours]]}
    if len(data := tree.children.get("observed_data", xr.DataTree()).to_dataset()) > 1:
        groups["observed_data"] = data[[name for name in data if name != RESPONSES]].drop_attrs(deep=False)
    return trees.with_additions(own, xr.DataTree.from_dict(groups).copy(deep=True))
