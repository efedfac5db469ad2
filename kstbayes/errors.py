"""Exceptions and warnings."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType


class KstBayesError(Exception):
    """Base class of every error that kstbayes raises."""


class InputError(KstBayesError, ValueError):
    """Data, a structure, a parameter or an option cannot be used as given."""


class SizeError(InputError):
    """The input is past one of the limits in `kstbayes.limits`."""


class SamplingError(KstBayesError, RuntimeError):
    """A sampler stopped before it had all its draws."""


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


class ComparisonWarning(UserWarning):
    """A model comparison needs care: the models are equivalent, or LOO is unreliable."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Join names for a sentence, cutting a long list short."""
    words = [str(name) for name in names]
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most:,} more"
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def quoted(names: Iterable[object], most: int = 8) -> str:
    """Like `listing`, with each name in quotes."""
    return listing((repr(str(name)) for name in names), most)


def counted(number: int, noun: str) -> str:
    """Write a count with its noun: ``1 state``, ``1,200 states``."""
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def require_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Refuse an option that is not one of its choices."""
    choices = list(choices)
    if value not in choices:
        raise InputError(f"{name}={value!r} is not known. Choose from {quoted(choices, 20)}.")


def require_count(name: str, value: object, least: int = 1) -> None:
    """Refuse an option that is not a whole number of at least `least`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_probability(name: str, value: float) -> None:
    """Refuse an option that does not lie strictly between 0 and 1."""
    if not 0 < value < 1:
        raise InputError(f"{name} must lie between 0 and 1, such as 0.94, not {value!r}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = {"odf": "odfpy"}.get(module, module.partition(".")[0])
        raise InputError(
            f"This needs the package {package}. Install it with: pip install {package} "
            f"(it is part of the '{extra}' extra of kstbayes)."
        ) from error
