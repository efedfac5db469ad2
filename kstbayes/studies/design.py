"""Design questions, answered by the widths of the default intervals in simulated data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kstbayes.api import samples
from kstbayes.api.model import Model, Params
from kstbayes.arrays import take
from kstbayes.data.responses import Responses
from kstbayes.display import Finding
from kstbayes.errors import InputError, listing, quoted, require_count
from kstbayes.identifiability.bounds import find_bounds
from kstbayes.identifiability.deficit import find_deficit
from kstbayes.parameters.blocks import is_numerous, main_rows, without_alias
from kstbayes.spec.model import Spec
from kstbayes.spec.params import read_params
from kstbayes.studies.recovery import Recovery, recover

_NOTABLE_RATIO = 0.9  # the answer names a gain if it is this large and two standard errors from none


@dataclass(repr=False, eq=False)
class Design(Finding):
    """The answer to a design question.

    Attributes
    ----------
    table : DataFrame
        The mean width of each quantity's default interval under each condition, and the answer for it.
    studies : dict
        The `Recovery` behind each condition.
    """

    table: pd.DataFrame
    studies: dict[Any, Recovery]
    answer: list[str]
    goal: float | None = None

    @property
    def failures(self) -> dict[Any, dict[int, str]]:
        """For each condition with any, the errors of the replicates that did not finish."""
        return {condition: study.failures for condition, study in self.studies.items() if study.failures}

    def sentences(self) -> list[str]:
        unit = "" if self.goal is None else " persons"
        return self.answer + [
            f"{condition}{unit}: {line}" for condition, study in self.studies.items() for line in study.sentences()[1:]
        ]

    def shown_table(self) -> pd.DataFrame:
        if self.goal is None:
            return self.table
        return self.table.assign(needed=self.table["needed"].map("{:,.0f}".format).replace("inf", "never"))

    def plot(self) -> Any:
        """The widths under each condition.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from kstbayes.plots.studies import plot_gain, plot_widths_by_size

        widths = self.table[list(self.studies)]
        return plot_gain(widths) if self.goal is None else plot_widths_by_size(widths, self.goal)


def _checked(spec: Spec, option: str, labels: Iterable[str]) -> list[str]:
    chosen = [without_alias(label, spec.aliases) for label in ([labels] if isinstance(labels, str) else labels)]
    if unknown := [label for label in chosen if label not in spec.labels]:
        raise InputError(f"{option} names {quoted(unknown)}, which a summary of this model does not hold.")
    if not chosen:
        raise InputError(f"{option} needs at least one label, such as {spec.labels[0]!r}.")
    return list(dict.fromkeys(chosen))


def _widths(studies: Mapping[Any, Recovery], labels: list[str], condition: str) -> pd.DataFrame:
    widths = {key: study.by_parameter["width"][labels] for key, study in studies.items()}
    return pd.DataFrame(widths).rename_axis(columns=condition)


def _count_persons(sample: samples.Sample) -> int:
    if isinstance(sample, Responses):
        return len(sample)
    return int(sum(sample.values()) if isinstance(sample, Mapping) else sample)


def _index_by_person_count(sizes: samples.Sample | Iterable[samples.Sample]) -> dict[int, samples.Sample]:
    """Return the distinct entries of `sizes` by their total number of persons, in ascending order."""
    entries = [sizes] if isinstance(sizes, Mapping | Responses) or not isinstance(sizes, Iterable) else list(sizes)
    by_count: dict[int, samples.Sample] = {}
    for sample in entries:
        if not isinstance(sample, Responses):
            for group_size in sample.values() if isinstance(sample, Mapping) else [sample]:
                require_count("Each number of persons in sizes", group_size)
        person_count = _count_persons(sample)
        if by_count.setdefault(person_count, sample) != sample:
            raise InputError(
                f"sizes has two different samples of {person_count:,} persons. To compare allocations or designs of "
                "one size, call recover for each."
            )
    return dict(sorted(by_count.items()))


def _with_resampled_abilities(params: Params, sample: samples.Sample, rng: np.random.Generator) -> Params:
    person_count = _count_persons(sample)
    abilities = rng.choice([ability for _, ability in params["theta"].items()], person_count)
    persons = sample.persons if isinstance(sample, Responses) else range(person_count)
    return {**params, "theta": dict(zip(persons, abilities, strict=True))}


def _bind_to_sample(model: Model, params: Params, sample: samples.Sample) -> tuple[Spec, Params]:
    """Return the model under the design of `sample`, and `params` for its persons."""
    if model.spec.has_person_parameters and isinstance(sample, Responses):
        params = _with_resampled_abilities(params, sample, np.random.default_rng(0))
    return samples.spec_at(model.spec, params, sample), params


def _get_shared_labels(spec: Spec) -> set[str]:
    return set(spec.named(~spec.is_personal))


def sample_size(
    model: Model,
    params: Params,
    width: float,
    sizes: samples.Sample | Sequence[samples.Sample] = (100, 300, 1000, 3000),
    replicates: int = 20,
    *,
    labels: Iterable[str] | None = None,
    **options: Any,
) -> Design:
    """How many persons give intervals no wider than `width`, if `params` are true?

    Parameters
    ----------
    model : Model
    params : dict
        The true values. Fixed abilities stand for the population, from which each sample is drawn.
    width : float
        The goal for the mean width of the default interval.
    sizes : sequence of int, dict or Responses
        The samples to simulate, each as `n` of `Model.simulate`; a single one needs no list. They must have the same
        groups and covariates, and different total numbers of persons, which label the columns of the table.
    replicates : int
        For each size.
    labels : sequence of str, optional
        The quantities that should reach the goal; by default the item parameters and skills.
    **options
        Those of `recover`.

    Returns
    -------
    Design
        Its table has the widths at each size, the ``floor`` that a ridge leaves however many persons there
        are (``bounds`` says how it was found), and the persons ``needed``: at least the smallest size,
        interpolated between sizes, extrapolated beyond them by the square-root law, and infinite if the floor
        is too high. The floor is that of the largest sample's design, and ``needed`` counts all groups together.
    """
    by_count = _index_by_person_count(sizes)
    if not width > 0 or not by_count:
        raise InputError("sample_size needs a positive width and at least one size.")
    min_count = min(by_count)
    max_count = max(by_count)
    spec, bound_params = _bind_to_sample(model, params, by_count[max_count])
    for person_count, sample in by_count.items():
        sample_spec, _ = _bind_to_sample(model, params, sample)
        if differing := sorted(_get_shared_labels(sample_spec) ^ _get_shared_labels(spec)):
            raise InputError(
                f"The samples in sizes must have the same groups and covariates. Only one of those with "
                f"{person_count:,} and {max_count:,} persons has {listing(differing, 3)}."
            )
    bounds = find_bounds(spec, find_deficit(spec), take(read_params(spec, bound_params), None))
    low, high = bounds.interval(0.5)
    floor = pd.Series(high - low, spec.labels)
    chosen = list(main_rows(floor.to_frame()).index) if labels is None else _checked(spec, "labels", labels)
    if spec.has_person_parameters and any(label.startswith("theta[") for label in chosen):
        raise InputError("More persons do not narrow one person's ability; choose item parameters with labels=.")
    studies = {}
    for person_count, sample in by_count.items():
        truth = partial(_with_resampled_abilities, params, sample) if spec.has_person_parameters else params
        studies[person_count] = recover(model, truth, sample, replicates, **options)
    table = _widths(studies, chosen, "persons")
    needed = pd.Series({label: _needed(table.loc[label], floor[label], width) for label in chosen})
    never, possible = list(needed.index[np.isinf(needed)]), needed[np.isfinite(needed)]
    answer = []
    if len(possible):
        scope = "the quantities that can reach it" if never else "all these quantities"
        answer.append(
            f"About {possible.max():,.0f} persons give a width of {width:g} for {scope}; {possible.idxmax()} needs "
            "the most."
            if possible.max() > min_count
            else f"Already {min_count:,} persons, the fewest tried, give a width of {width:g} for {scope}."
        )
        if possible.max() > max_count:
            answer.append(f"That is extrapolated from {max_count:,} persons; to check it, add it to sizes=.")
    if never:
        answer.append(
            f"No number of persons is enough for {listing(never)}: their ridges alone are wider. Change the design "
            "or fix a rate."
        )
    method = pd.Series(bounds.method, spec.labels)
    return Design(table.assign(floor=floor, bounds=method, needed=needed), studies, answer, width)


def _needed(widths: pd.Series, floor: float, goal: float) -> float:
    """The size at which the width falls to `goal`, to two significant digits."""
    if floor >= goal:
        return np.inf
    sizes, room = widths.index.to_numpy(dtype=float), np.log(goal - floor)
    excess = np.log(np.minimum.accumulate((widths.to_numpy() - floor).clip(1e-9)))
    if excess[0] <= room:
        return sizes[0]
    beyond = max(0, excess[-1] - room)
    return float(f"{np.exp(np.interp(-room, -excess, np.log(sizes)) + 2 * beyond):.2g}")


def constraint_gain(
    model: Model,
    params: Params,
    n_persons: samples.Sample,
    fix: Iterable[str],
    replicates: int = 20,
    *,
    labels: Iterable[str] | None = None,
    **options: Any,
) -> Design:
    """How much narrower do the intervals get if the parameters in `fix` are known?

    Parameters
    ----------
    model : Model
    params : dict
        The true values.
    n_persons : int, dict or Responses
        As `n` of `Model.simulate`.
    fix : sequence of str
        The parameters to fix at their true values, such as ``["eta[a]"]``.
    replicates : int
        The simulated data sets, each of which is fitted with and without the constraint.
    labels : sequence of str, optional
        The quantities to report; by default the item parameters, item mastery and skills.
    **options
        Those of `recover`.

    Returns
    -------
    Design
        Its table has the mean widths, ``free`` and ``fixed``, their ``ratio``, and its standard error ``ratio_se``.
    """
    spec = samples.spec_at(model.spec, params, n_persons)
    truth = dict(zip(spec.labels, spec.values(read_params(spec, params)).tolist(), strict=True))
    known = {label: truth[label] for label in _checked(spec, "fix", fix)}
    by_item = [label for label in spec.labels if not is_numerous(label)]
    chosen = by_item if labels is None else _checked(spec, "labels", labels)
    models = {"free": model, "fixed": model.replace(fixed=spec.settings.fixed | known)}
    studies = {name: recover(own, params, n_persons, replicates, **options) for name, own in models.items()}
    table = _widths(studies, chosen, listing(known))
    table["ratio"] = table["fixed"] / table["free"]
    free, fixed = (_widths_by_replicate(study)[chosen] for study in studies.values())
    table["ratio_se"] = (fixed - table["ratio"] * free).sem() / table["free"]
    subject = f"With {_count_persons(n_persons):,} persons, fixing {listing(known)}"
    return Design(table, studies, _gain_sentences(table, subject))


def _widths_by_replicate(study: Recovery) -> pd.DataFrame:
    rows = study.estimates.set_index(["replicate", "parameter"])
    return (rows["upper"] - rows["lower"]).unstack()


def _gain_sentences(table: pd.DataFrame, subject: str) -> list[str]:
    others = table[table["fixed"] > 0].sort_values("ratio", kind="stable")
    is_clear = (others["ratio"] < _NOTABLE_RATIO) & (others["ratio"] + 2 * others["ratio_se"] < 1)
    effects = []
    if closed := listing(others.index[others["ratio"] == 0]):
        effects.append(f"makes the intervals of {closed} finite")
    if gains := listing(f"{label} to {ratio:.0%}" for label, ratio in others["ratio"][is_clear].items()):
        effects.append(f"narrows {gains} of the free model's width")
    return [f"{subject} {', and '.join(effects) or 'narrows no other of these intervals clearly'}."]
