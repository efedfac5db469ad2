"""How many items an adaptive test saves, and at what price."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kstbayes.display import Finding
from kstbayes.likelihood.mixture import draw_classes, draw_responses
from kstbayes.persons.adaptive import Belief

_DRAWS = 20  # by which the simulated tests are scored; the persons come from all


@dataclass(repr=False, eq=False)
class SimulatedTests(Finding):
    """The same simulated persons, tested adaptively and with all items.

    Attributes
    ----------
    table : DataFrame
        For the ``adaptive`` and the ``full`` test, the mean number of ``items`` and the accuracy: the share of right
        ``states``, and of right verdicts on the ``mastery`` of items; in IRT, the ``squared_error`` of ability. Their
        ``difference`` has the standard error ``se``.
    lengths : Series
        How many persons needed each number of items.
    """

    table: pd.DataFrame
    lengths: pd.Series

    def sentences(self) -> list[str]:
        table = self.table
        items, measure = table["items"], table[name := table.columns[1]]
        words = (
            "names the right state for {:.1%} of them, and the full test for {:.1%}"
            if name == "states"
            else "has a mean squared error of {:.3f}, and the full test {:.3f}"
        )
        is_clear = abs(measure["difference"]) > 2 * measure["se"]
        return [
            f"The adaptive test asks {items['adaptive']:.1f} of {items['full']:.0f} items on average, and so saves "
            f"{1 - items['adaptive'] / max(1, items['full']):.0%}.",
            f"Among {self.lengths.sum():,} simulated persons it {words.format(*measure[:2])}"
            + ("." if is_clear else "; so few do not show a difference."),
            "These persons follow the model, and where it has ridges, their states follow the prior along them.",
        ]

    def shown_table(self) -> pd.DataFrame:
        return self.table


def _accuracy(belief: Belief, true_class: int, true_ability: float) -> dict[str, float]:
    bank, found = belief.bank, {"items": float((~belief.is_left).sum())}
    if bank.theta is not None:
        return found | {"squared_error": (belief.ability()[0] - true_ability) ** 2}
    population, classes = bank.spec.population, belief.classes.mean(axis=0)
    table, mastery = population.state_table, population.mastery_table
    is_right = classes.argmax() == true_class if table is None else table[true_class, (classes @ table).argmax()]
    return found | {"states": float(is_right), "mastery": ((classes @ mastery > 0.5) == mastery[true_class]).mean()}


def simulate_tests(
    start: Belief, tolerance: float, n_persons: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.Series]:
    """The attributes of `SimulatedTests`."""
    bank, quick = start.bank, start.with_fewer_draws(_DRAWS)
    draws = rng.integers(len(start.classes), size=n_persons)
    classes, items = draw_classes(start.classes[draws], rng), np.arange(len(start.answers))
    chances = bank.mixture.emission[draws[:, None], items, bank.mixture.levels[classes]]
    abilities = np.zeros(n_persons) if bank.theta is None else bank.theta[draws, classes]
    choices: dict[bytes, int | None] = {}  # many persons begin alike
    rows = []
    for answers, true_class, ability in zip(
        draw_responses(chances, np.arange(n_persons), rng), classes, abilities, strict=True
    ):
        belief = quick
        while True:
            if (key := belief.answers.tobytes()) not in choices:
                choices[key] = None if belief.is_done(tolerance) else belief.next_item
            if (item := choices[key]) is None:
                break
            belief = belief.after(item, answers[item])
        rows.append(_accuracy(belief, true_class, ability))
        for item in np.flatnonzero(belief.is_left).tolist():
            belief = belief.after(item, answers[item])
        rows.append(_accuracy(belief, true_class, ability))
    adaptive, full = pd.DataFrame(rows[::2]), pd.DataFrame(rows[1::2])
    gaps = adaptive - full
    table = pd.DataFrame(
        {"adaptive": adaptive.mean(), "full": full.mean(), "difference": gaps.mean(), "se": gaps.sem()}
    )
    return table.T, adaptive["items"].astype(int).value_counts().sort_index().rename("persons")
