"""What is known of persons beside their answers: group, sampling weight, cluster and covariates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd

from kstbayes.arrays import Array
from kstbayes.errors import InputError, quoted

type Locate = Callable[[int], str]


@dataclass(frozen=True, eq=False)
class Background:
    """Columns under their own names, with a row for each person. What is no number is categorical."""

    group: pd.Series | None = None
    weight: pd.Series | None = None
    cluster: pd.Series | None = None
    covariates: pd.DataFrame | None = None

    @classmethod
    def of_groups(cls, names: Sequence[str], sizes: Sequence[int]) -> Self:
        codes = np.arange(len(names)).repeat(sizes)
        return cls(pd.Series(pd.Categorical.from_codes(codes, names), name="group"))

    def by_role(self) -> dict[str, Any]:
        return {own.name: column for own in fields(self) if (column := getattr(self, own.name)) is not None}

    def take(self, persons: Array) -> Self:
        return type(self)(**{role: own.iloc[persons].reset_index(drop=True) for role, own in self.by_role().items()})

    def to_frame(self) -> pd.DataFrame:
        frame = pd.concat([pd.DataFrame(), *self.by_role().values()], axis=1)
        return frame.loc[:, ~frame.columns.duplicated()]

    def to_record(self) -> tuple[list[dict[str, Any]], list[Array]]:
        """A description of each column in JSON types, and its numbers or codes."""
        layout, columns = [], []
        for role, own in self.by_role().items():
            for name, column in pd.DataFrame(own).items():
                is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
                layout.append(
                    {"role": role, "name": name, "categories": list(column.cat.categories) if is_categorical else None}
                )
                columns.append((column.cat.codes if is_categorical else column).to_numpy())
        return layout, columns

    @classmethod
    def from_record(cls, layout: Sequence[Mapping[str, Any]], columns: Sequence[Any]) -> Self:
        found: dict[str, list[pd.Series]] = {}
        for own, values in zip(layout, columns, strict=True):
            values = values if own["categories"] is None else pd.Categorical.from_codes(values, own["categories"])
            found.setdefault(own["role"], []).append(pd.Series(values, name=own["name"]))
        return cls(**{role: pd.concat(own, axis=1) if role == "covariates" else own[0] for role, own in found.items()})

    @property
    def group_names(self) -> tuple[str, ...]:
        return () if self.group is None else tuple(self.group.cat.categories)

    def group_numbers(self, names: Sequence[str]) -> Array:
        """Each person's place among these groups."""
        if self.group is None:
            raise InputError(
                f"These answers have no groups, but the model has {quoted(names)}. Name each person's with "
                "kstbayes.Responses(frame, group=...)."
            )
        numbers = pd.Index(names).get_indexer(self.group)
        if (numbers < 0).any():
            raise InputError(f"The group {self.group.iloc[numbers.argmin()]!r} is not one of {quoted(names)}.")
        return numbers

    @property
    def relative_weights(self) -> Array | None:
        """With mean 1; None if all are the same."""
        if self.weight is None or self.weight.nunique() == 1:
            return None
        return (self.weight / self.weight.mean()).to_numpy()

    @property
    def cluster_numbers(self) -> Array | None:
        """None if each person is a cluster of their own."""
        return None if self.cluster is None or self.cluster.is_unique else pd.factorize(self.cluster)[0]

    @property
    def is_survey(self) -> bool:
        """Whether the persons are no simple random sample."""
        return self.relative_weights is not None or self.cluster_numbers is not None

    def require_same_within(self, person: Array, ids: pd.Index, locate: Locate) -> Self:
        """One row for each person, from several rows that must agree."""
        first = np.unique(person, return_index=True)[1]
        for name, column in self.to_frame().items():
            if (differs := column.to_numpy() != column.to_numpy()[first][person]).any():
                row = int(differs.argmax())
                raise InputError(
                    f"Person '{ids[person[row]]}' has another {name!r} in {locate(row)} than before. It must be the "
                    "same in all of a person's rows."
                )
        return self.take(first)
