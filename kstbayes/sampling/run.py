"""Choose a sampler and run it until it converges or has had a fair chance."""

from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from kstbayes import limits
from kstbayes.arrays import batch_size, thinned
from kstbayes.data.patterns import Patterns
from kstbayes.errors import InputError
from kstbayes.identifiability.deficit import find_deficit
from kstbayes.progress import Progress
from kstbayes.sampling.compiled_nuts import DENSITIES, sample_density
from kstbayes.sampling.draws import Draws
from kstbayes.sampling.gibbs.run import sample_gibbs
from kstbayes.sampling.gibbs.table import can_walk, has_gibbs
from kstbayes.sampling.options import Options
from kstbayes.spec.answers import log_likelihoods, refined
from kstbayes.spec.model import Spec

# Gibbs creeps along a ridge that it has no move for, ever more slowly as persons are added.
_MOST_PERSONS_WITHOUT_MOVES = 10_000
MAX_GRID_ERROR = 0.01  # in the log-likelihood of all persons, when the spacing of the grid is halved
_GRID_DRAWS = 20
_DEFAULT_DRAWS, _USUAL_VALUES = (400, 1000), 100_000_000
_ONLY_BY_WALKS = (
    " More states take fit() with the Gibbs sampler, free states, one group and occasion, some complete answers, "
    "and no weights, covariates or rates fixed at 0."
)


def draws_for(spec: Spec, options: Options) -> int:
    """In each chain. By default there are fewer where the states' probabilities would fill the memory."""
    size = options.chains * sum(len(block.coords) for block in spec.blocks)
    return options.draws or int(np.clip(_USUAL_VALUES // size, *_DEFAULT_DRAWS))


def require_fittable(spec: Spec, options: Options | None = None) -> None:
    """Refuse, before anything is allocated, a model that is too large to fit; without `options`, by any method."""
    sizes = {block.name: len(block.coords) for block in spec.blocks}
    walks = options is not None and options.sampler != "nuts" and can_walk(spec)
    most = limits.MAX_WALK_STATES if walks else limits.MAX_FIT_STATES
    smaller = "Add prerequisites, or fit a part of the items." + _ONLY_BY_WALKS * (not walks)
    limits.require_within(sizes.get("pi", 0), most, "Number of states in a fit", smaller)
    if spec.structure is not None:
        size, fewer = spec.n_classes * len(spec.members), "Use fewer groups, occasions or states."
        limits.require_within(size, most, "Number of states or paths in all groups", fewer)
    if spec.population.coding is not None:
        size, fewer = len(spec.coordinate_labels), "Use fewer covariates, items or states."
        limits.require_within(size, limits.MAX_REGRESSION_PARAMETERS, "Parameters in a model with covariates", fewer)
    limits.require_within(
        sizes.get("pi_profile", 0),
        most if walks else limits.MAX_FIT_PROFILES,
        "Number of profiles in a fit",
        "Restrict them with competence=.",
    )
    limits.require_within(
        (1 if options is None else draws_for(spec, options) * options.chains) * sum(sizes.values()),
        limits.MAX_STORED_VALUES,
        "Draws x reported quantities",
        "Take fewer draws.",
    )


def _choose(spec: Spec, patterns: Patterns, sampler: str) -> str:
    if sampler == "gibbs" and not has_gibbs(spec, patterns):
        raise InputError(
            f"This {spec.name} with these priors and persons has no conjugate updates, so there is no Gibbs "
            "sampler for it. Use 'nuts'."
        )
    if sampler != "auto":
        return sampler
    is_large = len(patterns.of_person) > _MOST_PERSONS_WITHOUT_MOVES and not spec.has_many_states
    return "nuts" if not has_gibbs(spec, patterns) or (is_large and find_deficit(spec).unexplained) else "gibbs"


def sample(
    key: str, spec: Spec, patterns: Patterns, seed: np.random.SeedSequence, options: Options, progressbar: bool | None
) -> tuple[Spec, Draws]:
    """Draws, and the model that they belong to, whose quadrature grid may have been refined."""
    options = replace(options, draws=draws_for(spec, options))
    # The chains already fill the cores; BLAS threads on top of them would only compete.
    with Progress(progressbar) as progress, threadpool_limits(1):
        if _choose(spec, patterns, options.sampler) == "gibbs":
            return spec, sample_gibbs(spec, patterns, seed, options, progress)
        while True:
            draws = _run_nuts(key, spec, patterns, seed, options, progress)
            if (finer := refined(spec)) is None:
                return spec, draws
            points = thinned(draws.points, _GRID_DRAWS)
            error = float(
                np.abs(log_likelihoods(finer, patterns, points) - log_likelihoods(spec, patterns, points)).max()
            )
            draws.attrs |= {"n_nodes": spec.population.n_nodes, "grid_error": error}
            if error <= MAX_GRID_ERROR or spec.population.n_nodes >= spec.population.most_nodes:
                return spec, draws
            spec = finer


def _run_nuts(
    key: str, spec: Spec, patterns: Patterns, seed: np.random.SeedSequence, options: Options, progress: Progress
) -> Draws:
    """Run again, with smaller steps after divergences and longer after slow mixing, unless the user set these."""
    if (density := DENSITIES[spec](spec, patterns)) is not None:
        run = partial(sample_density, density)
    else:
        from kstbayes.sampling.nuts import sample_nuts  # with PyMC, which takes seconds to import

        run = partial(sample_nuts, key, spec, patterns)
    thin, accept, elapsed = options.thin or 1, options.target_accept or 0.85, 0.0
    for _ in range(3):
        draws = run(seed, replace(options, thin=thin, target_accept=accept), progress)
        elapsed = draws.attrs["sampling_time"] = elapsed + draws.attrs["sampling_time"]
        verdict, total = draws.convergence(spec), batch_size(draws.points)
        ess = min(verdict.smallest_ess, verdict.smallest_tail_ess)
        is_slow = not verdict.has_mixed and ess < total / 2 and total >= 1000 and options.thin is None
        is_rough = verdict.divergences > 0 and options.target_accept is None
        if not (is_slow or is_rough):
            break
        thin, accept = thin * (3 if is_slow else 1), 1 - (1 - accept) / (4 if is_rough else 1)
    return draws
