"""Run replicates on an executor, keeping each on disk as it finishes."""

import hashlib
import json
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from kstbayes.api import samples
from kstbayes.api.loading import model_from_record
from kstbayes.api.model import Model
from kstbayes.api.running import record_of, sample_posterior
from kstbayes.data.responses import Responses
from kstbayes.errors import SamplingError, counted, require_count
from kstbayes.files import FilePath, replacing, to_json
from kstbayes.posterior.core import Posterior
from kstbayes.progress import Progress
from kstbayes.sampling.options import Options, usable_cores
from kstbayes.sampling.run import require_fittable

DEFAULT_DIRECTORY = "kstbayes-studies"
type Result = dict[str, Any]


@dataclass(frozen=True)
class Replicate:
    """Everything that decides one replicate, in JSON types."""

    model: dict[str, Any]
    params: dict[str, Any] | None  # None draws them from the prior
    sample: Any  # the persons
    seed: int
    number: int
    options: dict[str, Any]
    prob: float = 0.94

    def seeds(self) -> list[np.random.SeedSequence]:
        """For the true values, the data, the sampler and anything else."""
        return np.random.SeedSequence(self.seed, spawn_key=(self.number,)).spawn(4)

    def rebuilt_model(self) -> Model:
        return _model(to_json(self.model))

    def persons(self) -> samples.Sample:
        return samples.from_record(self.rebuilt_model().spec, self.sample)

    def fit(self, params: dict[str, Any]) -> Posterior:
        """Simulate at `params`, and sample on one core: the replicates fill the others."""
        model, (_, for_data, for_sampler, _) = self.rebuilt_model(), self.seeds()
        data = model.simulate(params, self.persons(), for_data)  # type: ignore[arg-type]
        return sample_posterior(model, data, for_sampler, replace(Options(**self.options), cores=1), False)


@cache
def _model(record: str) -> Model:
    return model_from_record(json.loads(record))


def replicates_of(
    model: Model, n_persons: samples.Sample, replicates: int, seed: int, options: dict[str, Any]
) -> list[Replicate]:
    """Check what all studies share, before any worker starts."""
    if not isinstance(n_persons, Mapping | Responses):
        require_count("n_persons", n_persons)
    require_count("replicates", replicates)
    require_count("seed", seed, 0)
    sampling = Options.of(options)
    sample = samples.to_record(model.spec, n_persons)
    require_fittable(samples.spec_for(model.spec, n_persons), sampling)
    return [Replicate(record_of(model), None, sample, int(seed), number, options) for number in range(replicates)]


@cache
def _source_digest() -> str:
    """Results of other code must not pass for this code's."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _end_with_parent(parent: int) -> None:
    """A study that is killed cannot stop its workers, so each watches for that."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":  # elsewhere the parent's id neither changes nor need be the study's
        threading.Thread(target=watch, daemon=True).start()


def _attempt(work: Callable[[Replicate], Result], replicate: Replicate) -> Result:
    with threadpool_limits(1):
        return json.loads(to_json(work(replicate)))


@dataclass(frozen=True)
class Outcomes:
    """The results of the replicates that finished, and the errors of those that did not, by number."""

    results: dict[int, Result]
    failures: dict[int, str]

    def sentences(self) -> list[str]:
        sentences = []
        if self.failures:
            number, message = next(iter(self.failures.items()))
            sentences.append(
                f"{counted(len(self.failures), 'replicate')} failed, which may bias the figures (see .failures; number "
                f"{number}: {message}). Running the study again retries them."
            )
        if rough := sum(not result["mixed"] for result in self.results.values()):
            sentences.append(
                f"In {counted(rough, 'replicate')} R-hat exceeded 1.05 or over 1% of transitions diverged; they are "
                "included."
            )
        return sentences


def has_mixed(posterior: Posterior) -> bool:
    """A replicate's chains are short, so this is looser than the rule for a single fit."""
    verdict = posterior.draws.convergence(posterior.spec)
    return verdict.largest_r_hat <= 1.05 and verdict.divergences <= len(posterior.values) / 100


def run(
    work: Callable[[Replicate], Result],
    replicates: Sequence[Replicate],
    executor: Executor | None,
    directory: FilePath | None,
    progressbar: bool,
) -> Outcomes:
    """Run what is not on disk yet."""
    results: dict[int, Result] = {}
    paths: dict[int, Path] = {}
    if directory is not None:
        Path(directory).mkdir(parents=True, exist_ok=True)
        for number, replicate in enumerate(replicates):
            options = {name: value for name, value in replicate.options.items() if name != "cores"}
            identity = to_json([_source_digest(), work.__name__, asdict(replace(replicate, options=options))])
            paths[number] = Path(directory) / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.json"
            if paths[number].exists():
                results[number] = json.loads(paths[number].read_text())
    failures: dict[int, str] = {}
    pending = [number for number in range(len(replicates)) if number not in results]
    if pending and executor is None:
        # Unlike the standard pool, loky's needs no __main__ guard, and keeps compiled models between studies.
        from loky import get_reusable_executor

        cores = replicates[0].options.get("cores") or usable_cores()
        executor = get_reusable_executor(cores, timeout=120, initializer=_end_with_parent, initargs=(os.getpid(),))
    futures = {executor.submit(_attempt, work, replicates[number]): number for number in pending} if executor else {}
    try:
        with Progress(progressbar) as progress:
            progress.update("Replicates", len(results), len(replicates))
            for future in as_completed(futures):
                number = futures[future]
                try:
                    results[number] = future.result()
                except Exception as error:  # whatever a worker raised, or its death
                    failures[number] = f"{type(error).__name__}: {error}"
                if number in results and number in paths:
                    with replacing(paths[number]) as partial:
                        partial.write_text(json.dumps(results[number]))
                progress.update("Replicates", len(results) + len(failures), len(replicates))
    finally:
        for future in futures:
            future.cancel()
    if not results:
        raise SamplingError(f"Every replicate failed. The first: {failures[min(failures)]}")
    return Outcomes(dict(sorted(results.items())), dict(sorted(failures.items())))
