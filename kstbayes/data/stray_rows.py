"""What a table holds beside answers: totals, means and notes at its foot, and a column of totals."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kstbayes.data.names import spelled
from kstbayes.data.number_formats import parse_number
from kstbayes.errors import InputError, quoted

_SUM_WORDS = r"totals?|totale|totaal|sums?|summe|somme|suma|gesamt|all|σ"  # noqa: RUF001
# These are no surnames, so they also count within a phrase such as "Overall average".
_AVERAGE_WORDS = (
    r"averages?|avg|\w*durchschnitt|\w*mittelwert|moyenne|promedio|\w*gemiddelde|m[eé]dia (generale|geral)|среднее"
)
_MEAN_LABEL = re.compile(
    rf"((\w+ ){{0,2}}({_AVERAGE_WORDS})( \w+){{0,2}}|((grand|column|overall|group|class|item) )?means?)( ?\(.*\))?:?",
    re.IGNORECASE,
)
_SUMMARY = re.compile(rf"(grand |column |sub-?)?({_SUM_WORDS}):?|{_MEAN_LABEL.pattern}", re.IGNORECASE)
_ID_CHARACTER = re.compile(r"[\d@]")  # of codes and e-mail addresses
_SURNAMES = ("sum", "sums", "suma", "somme", "all", "mean", "means")
_MOST_SUMMARY_ROWS, _FEWEST_SUMMED = 4, 3
_SAMPLE_ROW_COUNT = 1000


def _numbers(cells: pd.DataFrame) -> pd.DataFrame:
    def convert(column: pd.Series) -> np.ndarray:
        codes, distinct = pd.factorize(column)
        return np.array([*map(_parse_statistic, distinct), np.nan])[codes]

    return pd.DataFrame({position: convert(column) for position, (_, column) in enumerate(cells.items())})


def _parse_statistic(value: object) -> float:
    """Parse a response, a sum or a mean. A mean may be a percentage, or be followed by its count: ``0.75 (4)``."""
    number = parse_number(re.sub(r" \(\d+\)$", "", spelled(value)))
    if number is None or number.unit not in ("", "%"):
        return np.nan
    return min(number.by_mark.values(), key=abs) / (100 if number.unit else 1)


def _get_rounding_error(cells: pd.Series) -> float:
    """Return the largest error of a mean that is shown with as many decimals as these cells."""
    texts = [str(value) for value in cells]
    decimal_count = max((len(digits) for text in texts for digits in re.findall(r"[.,](\d+)", text)), default=0)
    decimal_count += 2 * any("%" in text for text in texts)
    return 0.5 * 10.0**-decimal_count + 1e-9


@dataclass(frozen=True)
class _RowEvidence:
    """What sets one row apart from the rows of persons."""

    label: str  # the summary word, or else the row's first text
    has_summary_word: bool
    has_unlike_label: bool  # words, where every person has a code
    empty_columns: list[str]  # the text columns that every person fills, if the row fills at most one of them
    has_numbers: bool
    has_new_fraction: bool  # a value that is no whole number, and that no person has
    is_sum: bool
    is_mean: bool
    exceeds_levels: bool

    @property
    def is_summary(self) -> bool:
        """Whether two independent signs show a row of totals or means."""
        has_mean_word = bool(_MEAN_LABEL.fullmatch(self.label))
        if self.is_sum and (self.has_summary_word or self.exceeds_levels):
            return True
        if self.is_mean and (has_mean_word or self.has_new_fraction):
            return True
        # An overall mean may be that of more persons than the table lists.
        if has_mean_word:
            return bool(self.empty_columns) and self.has_numbers
        return len(self.empty_columns) > 1 and self.has_new_fraction

    @property
    def is_suspect(self) -> bool:
        """Whether the row cannot safely be taken for a person."""
        has_gaps = len(self.empty_columns) > 1 and self.has_numbers
        return (
            self.has_summary_word or has_gaps or (self.is_mean and (self.has_unlike_label or bool(self.empty_columns)))
        )


def _find_summary_word(cells: pd.DataFrame, labels: pd.DataFrame, row: int) -> str | None:
    """Return a row's label such as "Total". A value that its column repeats, such as a group "all", is none."""
    for _, column in (*labels.items(), *cells.iloc[:, :1].items()):
        value = column.iloc[row]
        if isinstance(value, str) and _SUMMARY.fullmatch(spelled(value)) and column.isin([value]).sum() == 1:
            return spelled(value)
    return None


def _collect_evidence(cells: pd.DataFrame, labels: pd.DataFrame, row: int, persons: slice) -> _RowEvidence | None:
    """Compare a row with the rows `persons`. Return None for an ordinary row, without a pass over the responses."""
    word = _find_summary_word(cells, labels, row)
    texts = [spelled(value) for value in labels.iloc[row]]
    word_indices = [index for index, text in enumerate(texts) if any(map(str.isalpha, text))]
    label = texts[word_indices[0]] if word_indices else ""
    empty_columns = []
    has_unlike_label = False
    if word_indices:
        other_labels = labels.iloc[persons, word_indices[0]].tail(_SAMPLE_ROW_COUNT).astype(object).map(spelled)
        is_new = (other_labels != label).all()
        has_unlike_label = not _ID_CHARACTER.search(label) and all(map(_ID_CHARACTER.search, other_labels))
        if is_new and len(word_indices) == 1:
            blank_columns = (labels.iloc[persons, index] for index, text in enumerate(texts) if not text)
            empty_columns = [column.name for column in blank_columns if not (column.isna() | column.isin([""])).any()]
    has_long_value = any(len(spelled(value)) > 1 for value in cells.iloc[row])
    if not (word or empty_columns or has_unlike_label or has_long_value):
        return None
    values = _numbers(cells.iloc[[row]]).iloc[0]
    is_filled = values.notna().to_numpy()
    values = values[is_filled].to_numpy()
    others = _numbers(cells.iloc[persons, is_filled])
    tolerance = _get_rounding_error(cells.iloc[row, is_filled])
    # A missing response is either left out of a mean or counted as 0.
    means = (others.mean().to_numpy(), others.fillna(0).mean().to_numpy())
    return _RowEvidence(
        label=word or label,
        has_summary_word=word is not None,
        has_unlike_label=has_unlike_label,
        empty_columns=empty_columns,
        has_numbers=bool(is_filled.any()),
        has_new_fraction=bool(((values % 1 != 0) & (others.to_numpy() != values).all(axis=0)).any()),
        is_sum=bool(is_filled.any() and np.allclose(values, others.sum())),
        is_mean=bool(is_filled.any() and any(np.allclose(values, mean, atol=tolerance) for mean in means)),
        exceeds_levels=bool((values > 9).any()),
    )


def _reject_if_suspect(evidence: _RowEvidence, location: str) -> None:
    if not evidence.is_suspect:
        return
    if evidence.has_summary_word:
        raise InputError(
            f"{evidence.label!r} in {location} looks like a row of totals or means, but does not add up. Delete the "
            "row or, if it is a person, change the id."
        )
    if evidence.empty_columns:
        raise InputError(
            f"{evidence.label!r} in {location} looks like a row of means or maximum scores: it alone has no "
            f"{quoted(evidence.empty_columns)}. Delete the row or, if it is a person, fill in those cells."
        )
    raise InputError(
        f"{evidence.label!r} in {location} is unlike the other ids, and its values are their rounded means. Delete "
        "the row or, if it is a person, move it to the middle of the table."
    )


def _reject_inner_summaries(labels: pd.DataFrame, locate: Callable[[int], str]) -> None:
    """Reject a subtotal or a group mean anywhere in the first column, if that column holds ids."""
    if labels.shape[1] == 0 or pd.api.types.is_numeric_dtype(labels.iloc[:, 0]):
        return
    codes, distinct = pd.factorize(labels.iloc[:, 0])
    if len(distinct) <= len(codes) / 2:
        return
    for code, value in enumerate(distinct):
        if isinstance(value, str) and _SUMMARY.fullmatch(value) and value.casefold() not in _SURNAMES:
            raise InputError(
                f"{value!r} in {locate(int(np.argmax(codes == code)))} looks like a row of totals or means among "
                "the persons. Delete the row or, if it is a person, change the id."
            )


def total_columns(cells: pd.DataFrame) -> list[str]:
    """The columns that are named as totals, and hold each row's sum of all the others."""
    is_named = np.array([bool(_SUMMARY.fullmatch(name)) for name in cells.columns])
    if not is_named.any() or (~is_named).sum() < _FEWEST_SUMMED:
        return []
    numbers = _numbers(cells).fillna(0).to_numpy()
    return list(cells.columns[is_named & (numbers[:, ~is_named].sum(axis=1) == numbers.T).all(axis=1)])


def count_summary_rows(
    cells: pd.DataFrame, counts: pd.Series | None, labels: pd.DataFrame, locate: Callable[[int], str]
) -> int:
    """How many of the last rows hold totals or means. `labels` has the columns that are neither items nor counts."""
    row_count = len(cells)
    foot = range(max(1, row_count - _MOST_SUMMARY_ROWS), row_count)
    person_count = row_count
    if counts is not None:
        totals = _numbers(counts.to_frame())[0]
        is_marked = not any(map(spelled, cells.iloc[-1])) or _find_summary_word(cells, labels, row_count - 1)
        if row_count > 2 and is_marked and totals.iloc[-1] == totals.iloc[:-1].sum():
            person_count -= 1
    else:
        for first in foot:
            # From the last row up, because a table without a summary then needs one comparison.
            block = (_collect_evidence(cells, labels, row, slice(first)) for row in reversed(range(first, row_count)))
            if all(evidence and evidence.is_summary for evidence in block):
                person_count = first
                break
    for row in range(foot.start, person_count):
        evidence = _collect_evidence(cells, labels, row, slice(row))
        if evidence is None:
            continue
        # A row with persons below it is only suspect for its label, or if those rows have the same empty cells.
        cells_below = labels.iloc[row + 1 : person_count, labels.columns.isin(evidence.empty_columns)]
        starts_block = bool(evidence.empty_columns) and not any(map(spelled, cells_below.to_numpy().flat))
        if row == person_count - 1 or evidence.has_summary_word or starts_block:
            _reject_if_suspect(evidence, locate(row))
    if person_count > 2:
        evidence = _collect_evidence(cells, labels, 0, slice(1, person_count))
        if evidence and not evidence.has_summary_word:
            _reject_if_suspect(evidence, locate(0))
    _reject_inner_summaries(labels.iloc[:person_count], locate)
    return row_count - person_count


def refuse_footnote(cells: pd.DataFrame, labels: pd.DataFrame, locate: Callable[[int], str]) -> None:
    """Refuse a last row without answers whose only text is unlike the rest of its column."""
    row = len(cells) - 1
    while row > 0 and not any(map(spelled, cells.iloc[row])):
        filled = [position for position, value in enumerate(labels.iloc[row]) if spelled(value)]
        if len(filled) == 1 and _is_unlike(
            spelled(labels.iat[row, filled[0]]), labels.iloc[:row, filled[0]].astype(str)
        ):
            raise InputError(
                f"{labels.iat[row, filled[0]]!r} in {locate(row)} has no answers and looks like a note, not a person. "
                "Delete the row or, if it is a person, write NA for an answer."
            )
        row -= 1


def _is_unlike(text: str, others: pd.Series) -> bool:
    """More words or other signs than any of them has, or letters where they have none."""
    marks = (r"\s+\S", r"[:*#=©]", r"[^\W\d]{3}")
    most = [others.str.count(re.compile(mark)).max() for mark in marks]
    found = [len(re.findall(mark, text)) for mark in marks]
    return found[0] > 2 * most[0] or any(
        own > 0 and theirs == 0 for own, theirs in zip(found[1:], most[1:], strict=True)
    )
