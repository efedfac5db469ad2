"""The persons whose answers are to be simulated: a number, a number for each group, or those of a data set."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kstbayes.data.answers import MISSING
from kstbayes.data.background import Background
from kstbayes.data.names import checked_names, positions
from kstbayes.data.patterns import Patterns
from kstbayes.data.responses import Responses
from kstbayes.errors import require_count
from kstbayes.limits import MAX_GROUPS, require_within
from kstbayes.spec import answers
from kstbayes.spec.model import Spec
from kstbayes.spec.params import for_params, groups_in, read_params

type Sample = int | Mapping[str, int] | Responses


def _template(spec: Spec, n: Sample, groups: Sequence[str]) -> Responses | None:
    """Persons with a 0 for each answer that they are to give; None for a plain number of persons."""
    if isinstance(n, Responses):
        answers.require_simulable(spec, len(n))
        asked = spec.read(n.with_unanswered(spec.items))
        rows = np.where((asked.values >= 0) | (asked.values < 0).all(), 0, MISSING)
        return Responses.from_patterns(
            Patterns.of(rows, asked.of_person, n.background), spec.items, spec.measurement.responses, n.persons
        )
    if isinstance(n, Mapping):
        names, sizes = checked_names(n, "group"), list(n.values())
        sizes = [sizes[i] for i in positions(groups or names, names, "group", "n")]
        groups = groups or names
    else:
        require_count("n", n, max(1, len(groups)))
        sizes = [n // len(groups) + (index < n % len(groups)) for index in range(len(groups))] or [n]
    for size in sizes:
        require_count("n", size)
    require_within(len(groups), MAX_GROUPS, "Number of groups", "Simulate fewer.")
    answers.require_simulable(spec, sum(sizes))
    if not groups:
        return None
    asked = Patterns.of(
        np.zeros((1, len(spec.items))), np.zeros(sum(sizes), dtype=int), Background.of_groups(groups, sizes)
    )
    return Responses.from_patterns(asked, spec.items, spec.measurement.responses)


def spec_for(spec: Spec, n: Sample) -> Spec:
    """The model as it applies to these persons."""
    template = _template(spec, n, ())
    return spec.with_persons(range(n)) if template is None else spec.bind(template)[0]  # type: ignore[arg-type]


def spec_at(spec: Spec, params: Mapping[str, Any], n: Sample) -> Spec:
    """The same where `params` are given, which may name groups too."""
    template = _template(spec, n, groups := groups_in(spec, params))
    return for_params(spec, params) if template is None else spec.bind(template, groups)[0]


def simulate(spec: Spec, params: Mapping[str, Any], n: Sample, rng: np.random.Generator) -> Responses:
    template, responses = _template(spec, n, groups := groups_in(spec, params)), spec.measurement.responses
    if template is None:
        spec = for_params(spec, params)
        drawn = Patterns.of(answers.simulate(spec, read_params(spec, params), n, rng))  # type: ignore[arg-type]
        return Responses.from_patterns(drawn, spec.items, responses, spec.population.persons)
    spec, asked = spec.bind(template, groups)
    rows = np.where(asked.by_person() < 0, MISSING, answers.simulate_for(spec, read_params(spec, params), asked, rng))
    return Responses.from_patterns(Patterns.of(rows, None, asked.background), spec.items, responses, template.persons)


def to_record(spec: Spec, n: Sample) -> Any:
    """In JSON types."""
    template = _template(spec, n, ())
    if not isinstance(n, Responses) or template is None:
        return {"sizes": {name: int(size) for name, size in n.items()}} if isinstance(n, Mapping) else int(n)  # type: ignore[arg-type]
    asked, (layout, columns) = spec.read(template), template.background.to_record()
    rows = {"values": asked.values.tolist(), "of_person": asked.of_person.tolist()}
    if spec.has_person_parameters:  # `params` name their abilities by these ids
        rows["persons"] = [str(person) for person in template.persons]
    return rows | {"layout": layout, "columns": [column.tolist() for column in columns]}


def from_record(spec: Spec, record: Any) -> Sample:
    if isinstance(record, int) or "sizes" in record:
        return record if isinstance(record, int) else record["sizes"]
    background = Background.from_record(record["layout"], record["columns"])
    asked = Patterns.of(np.array(record["values"]), np.array(record["of_person"]), background)
    return Responses.from_patterns(asked, spec.items, spec.measurement.responses, record.get("persons"))
