"""What belongs to a pair of parts, with a fallback that serves any pair."""

from collections.abc import Sequence

from kstbayes.spec.model import Spec

type Kinds = tuple[type, ...]
type Rows[T] = Sequence[tuple[Kinds, Kinds, T]]


class Table[T]:
    """Rows of populations, measurements and their entry. A subclass may change the formula, so it matches no row.

    A model with groups is looked up by its parts in `with_groups`.
    """

    def __init__(self, rows: Rows[T], fallback: T, with_groups: Rows[T] | None = None) -> None:
        self._entries = {
            (p, m, has_groups): entry
            for has_groups, own in enumerate((rows, rows if with_groups is None else with_groups))
            for populations, measurements, entry in own
            for p in populations
            for m in measurements
        }
        self._fallback = fallback

    def __getitem__(self, spec: Spec) -> T:
        key = type(spec.population.core), type(spec.measurement.core), bool(spec.groups)
        return self._entries.get(key, self._fallback)
