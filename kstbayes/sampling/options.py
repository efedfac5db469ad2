"""The user's choices for a run: seed, cores, length and sampler."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from kstbayes.errors import InputError, quoted, require_choice, require_count, require_probability

SAMPLERS = ("auto", "gibbs", "nuts")
type Seed = int | np.random.SeedSequence | np.random.Generator | None


def usable_cores() -> int:
    """The cores that this process may run on."""
    return os.process_cpu_count() or 1


def seed_sequence(seed: Seed) -> np.random.SeedSequence:
    """A seed sequence from a user's `seed`."""
    if isinstance(seed, np.random.SeedSequence):
        return np.random.SeedSequence(seed.entropy, spawn_key=seed.spawn_key)
    if isinstance(seed, np.random.Generator):
        return np.random.SeedSequence(int(seed.integers(2**63)))
    if seed is not None:
        require_count("seed", seed, 0)
    return np.random.SeedSequence(seed)


def random_generator(seed: Seed) -> np.random.Generator:
    """A generator from a user's `seed`."""
    return np.random.default_rng(seed_sequence(seed))


@dataclass(frozen=True)
class Options:
    """The arguments of `Model.fit` that steer sampling."""

    draws: Any = None  # until `draws_for` has chosen them
    chains: int = 4
    cores: int | None = None
    sampler: str = "auto"
    thin: int | None = None
    tune: int | None = None
    target_accept: float | None = None

    @classmethod
    def of(cls, keywords: Mapping[str, Any], also: tuple[str, ...] = ()) -> Self:
        """Options from keywords that a user's call passed on, among which those in `also` are for the caller."""
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in keywords if name not in (*known, *also)]:
            raise InputError(
                f"Unknown keyword {quoted(unknown)}. Those for sampling are {quoted([*also, *known], 12)}."
            )
        return cls(**{name: value for name, value in keywords.items() if name in known})

    @property
    def busy_cores(self) -> int:
        return min(self.cores or usable_cores(), self.chains)

    def __post_init__(self) -> None:
        require_choice("sampler", self.sampler, SAMPLERS)
        for name in ("draws", "chains", "cores", "thin", "tune"):
            if getattr(self, name) is not None or name == "chains":
                require_count(name, getattr(self, name))
        if self.target_accept is not None:
            require_probability("target_accept", self.target_accept)
