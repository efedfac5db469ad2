"""Sample any model with nutpie."""

import time
from typing import Any

import numpy as np
import nutpie
import pytensor

from kstbayes.data.patterns import Patterns
from kstbayes.errors import SamplingError
from kstbayes.graphs.build import sampling_data, sampling_model
from kstbayes.progress import Progress
from kstbayes.sampling.draws import Draws
from kstbayes.sampling.options import Options
from kstbayes.spec.model import Spec
from kstbayes.spec.variables import point_from_free

_STATISTICS = ("diverging", "energy", "depth", "n_steps", "step_size", "logp", "maxdepth_reached")
_KEPT_MODELS, _TUNE = 8, 600
_compiled: dict[tuple[Any, ...], Any] = {}


def _compile(key: str, spec: Spec, patterns: Patterns) -> Any:
    """Compile once for each model and size of data; compiling takes far longer than most runs."""
    # The graph depends on the number of persons only through its power of two, or through their abilities.
    persons = len(patterns.of_person).bit_length() if any(own.n_simplices for own in spec.parameters) else 0
    coding = spec.population.coding
    covariates = None if coding is None else coding.terms
    full_key = key, persons, len(spec.labels), spec.population.n_nodes, spec.groups, covariates
    if full_key not in _compiled:
        model = sampling_model(spec, patterns)
        names = [variable.name for variable in (*model.free_RVs, *model.deterministics)]
        # With fast math, freshly compiled code rounds differently from cached code, and a seed's draws differ.
        with pytensor.config.change_flags(numba__fastmath=False):
            _compiled[full_key] = nutpie.compile_pymc_model(model, var_names=names, freeze_model=False)
        if len(_compiled) > _KEPT_MODELS:
            del _compiled[next(iter(_compiled))]
    compiled = _compiled[full_key]
    # Only a regression of abilities reads the covariance, and a bounded prior of the effects needs no default SD.
    data = sampling_data(spec, patterns)
    return compiled.with_data(**{variable.name: data[variable.name] for variable in compiled.shared_var_keys})


def _adaptation(spec: Spec) -> str:
    """A low-rank mass matrix pays where the posterior is close to a correlated normal one."""
    is_regular = not spec.has_person_parameters and "probability" not in spec.supports
    return "low_rank" if is_regular else "diag"


def sample_nuts(
    key: str, spec: Spec, patterns: Patterns, seed: np.random.SeedSequence, options: Options, progress: Progress
) -> Draws:
    """Run NUTS, keeping every `thin`-th draw. `key` identifies the model, to reuse its compiled form."""
    draws, chains, tune, thin = options.draws, options.chains, options.tune or _TUNE, options.thin or 1
    progress.update("Compiling", 0, 1)
    compiled = _compile(key, spec, patterns)
    finished = [0]

    def count(states: Any) -> None:
        finished[0] = sum(state.finished_draws for state in states)

    started = time.perf_counter()
    # A blocking call would swallow an interrupt and return the chains padded with NaN.
    sampler = nutpie.sample(
        compiled,
        draws=draws * thin,
        tune=tune,
        chains=chains,
        cores=options.busy_cores,
        seed=int(seed.generate_state(1)[0]),
        target_accept=options.target_accept,
        adaptation=_adaptation(spec),
        save_warmup=False,
        blocking=False,
        progress_bar=False,
        progress_callback=count,
    )
    try:
        while True:
            try:
                trace = sampler.wait(timeout=0.2)
                break
            except TimeoutError:
                progress.update("Sampling", finished[0], chains * (tune + draws * thin))
    except KeyboardInterrupt:
        sampler.cancel()
        raise
    elapsed = time.perf_counter() - started
    progress.update("Sampling", *[chains * (tune + draws * thin)] * 2)

    values = {str(name): array.to_numpy()[:, thin - 1 :: thin] for name, array in trace.posterior.data_vars.items()}
    if any(array.shape[:2] != (chains, draws) or np.isnan(array).any() for array in values.values()):
        raise SamplingError("NUTS stopped before it had all its draws.")
    stats = {name: trace.sample_stats[name].to_numpy().reshape(chains, draws, thin) for name in _STATISTICS}
    kept = {name: array.any(axis=2) if array.dtype == bool else array[..., -1] for name, array in stats.items()}
    kept["reached_max_treedepth"] = kept.pop("maxdepth_reached")  # ArviZ's name
    points = spec.complete(point_from_free(spec, values, chains * draws), np.random.default_rng(seed))
    attrs = {"sampler": "nuts", "sampling_time": elapsed, "thin": thin, "target_accept": options.target_accept}
    return Draws(points, chains, attrs, kept)
