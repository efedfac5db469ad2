"""Detect header rows below the first, such as the question texts that survey programs export."""

import re
from collections.abc import Callable, Collection
from itertools import takewhile

import numpy as np
import pandas as pd

from kstbayes.data.answers import ALWAYS_MISSING
from kstbayes.data.names import spelled
from kstbayes.data.number_formats import get_plain_values
from kstbayes.errors import InputError

_MAX_EXTRA_HEADERS = 3
_SAMPLE_ROW_COUNT = 1000
_MIN_ROWS_FOR_CHOICES = 20  # with fewer, a response that occurs once is no surprise
_JSON_OBJECT = re.compile(r'\{\s*["\'].*:.*\}')
_DATE = re.compile(r"\d+[-./]\d+[-./]\d+([ T]\d+:.*)?")


def count_extra_headers(
    cells: pd.DataFrame, labels: pd.DataFrame, codes: Collection[str], locate: Callable[[int], str]
) -> int:
    """Count the first rows that describe the columns, and reject a row that may do so.

    `labels` has the columns that are not items, and `codes` the declared responses. JSON metadata and a restated
    column name prove a header. Weaker signs count only in rows that hold no possible response.
    """
    folded_codes = {code.casefold() for code in codes} - set(ALWAYS_MISSING)
    top_rows = range(min(_MAX_EXTRA_HEADERS, len(cells) - 1))
    for row in reversed(top_rows):
        if all(_JSON_OBJECT.fullmatch(str(value)) for value in cells.iloc[row]):
            return row + 1
    proven_count = int(len(cells) > 1 and _restates_name(labels))
    candidates = takewhile(lambda row: _may_be_header(cells, labels, row, folded_codes), top_rows[proven_count:])
    row_count = proven_count + len(list(candidates))
    if row_count == 0:
        return 0
    item_texts = cells.iloc[:_SAMPLE_ROW_COUNT].astype(object).map(spelled)
    label_texts = labels.iloc[:_SAMPLE_ROW_COUNT].astype(object).map(spelled)
    mismatch_counts = [_count_mismatches(label_texts, row, row_count) for row in range(row_count)]
    header_count = proven_count
    for row in range(row_count):
        has_item_names = all(len(name) > 1 and text.startswith(name) for name, text in item_texts.iloc[row].items())
        if has_item_names or mismatch_counts[row] > 1:  # one mismatch may be a person's unusual id
            header_count = row + 1
    for row in range(header_count, row_count):
        is_unlike = [
            _is_unlike_responses(column.iloc[row], column.iloc[row_count:]) for _, column in item_texts.items()
        ]
        # Equal cells, such as "absent" for every item, are an undeclared missing code.
        is_uniform = item_texts.shape[1] > 1 and item_texts.iloc[row].nunique() == 1
        if (np.mean(is_unlike) > 0.5 or mismatch_counts[row]) and not is_uniform:
            example = max(item_texts.iloc[row], key=len)
            raise InputError(
                f"{example[:60]!r} in {locate(row)} is not a response like those below it, and the row looks like a "
                "further header. Delete the row or, if it is a person, move it to the end of the table."
            )
    return header_count


def reject_repeated_header(cells: pd.DataFrame, labels: pd.DataFrame, locate: Callable[[int], str]) -> None:
    """Reject a row that repeats the column names, as where several exports were concatenated."""
    columns = [column for _, column in (*cells.items(), *labels.items())]
    if all(len(column.name) < 2 for column in columns):  # items A, B, C may have the choices A, B, C
        return
    is_header = np.ones(len(cells), dtype=bool)
    for column in columns:
        is_header &= column.isin([column.name]).to_numpy(dtype=bool)
        if not is_header.any():
            return
    raise InputError(f"The header is repeated in {locate(int(is_header.argmax()))}. Delete that row.")


def _may_be_header(cells: pd.DataFrame, labels: pd.DataFrame, row: int, folded_codes: set[str]) -> bool:
    """Whether a row holds words, but no number, no date and no response that is declared or occurs below."""
    responses = [text for text in map(spelled, cells.iloc[row]) if text not in ALWAYS_MISSING]
    if not responses or any(text.casefold() in folded_codes for text in responses):
        return False
    if any(map(_is_number_or_date, (*responses, *map(spelled, labels.iloc[row])))):
        return False
    filled_columns = (column for _, column in cells.items() if spelled(column.iloc[row]) not in ALWAYS_MISSING)
    return not any(column.iloc[row + 1 :].isin([column.iloc[row]]).any() for column in filled_columns)


def _is_number_or_date(text: str) -> bool:
    return bool(get_plain_values(text) or _DATE.fullmatch(text))


def _is_numeric(texts: pd.Series) -> bool:
    filled = texts[~texts.isin(ALWAYS_MISSING)]
    return len(filled) > 0 and filled.map(_is_number_or_date).mean() > 0.5


def _strip_punctuation(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()


def _has_digit(value: object) -> bool:
    return any(map(str.isdigit, str(value)))


def _restates_name(labels: pd.DataFrame) -> bool:
    """Whether a column of codes, numbers or dates starts with its own name, as "Response ID" below "ResponseId"."""
    for name, column in labels.items():
        text = _strip_punctuation(spelled(column.iloc[0]))
        if text and text == _strip_punctuation(name) and not _has_digit(text):
            has_digits = [_has_digit(value) for value in column.iloc[1:_SAMPLE_ROW_COUNT]]
            is_unique = column.isin([column.iloc[0]]).sum() == 1
            if is_unique and np.mean(has_digits) >= 0.5:
                return True
    return False


def _count_mismatches(labels: pd.DataFrame, row: int, first_person: int) -> int:
    """Count the cells of a row that are empty, restate their column's name or lack digits, unlike every person's."""
    mismatch_count = 0
    for name, column in labels.items():
        text = column.iloc[row]
        persons = column.iloc[first_person:]
        if text in ALWAYS_MISSING:
            mismatch_count += not persons.isin(ALWAYS_MISSING).any()
        elif _strip_punctuation(text) == _strip_punctuation(name):
            mismatch_count += text not in set(persons)
        else:
            mismatch_count += not _has_digit(text) and all(map(_has_digit, persons))
    return mismatch_count


def _is_unlike_responses(text: str, responses: pd.Series) -> bool:
    """Whether `text` stands among numbers, has more words than any response, or is none of a few repeated choices."""
    if text in ALWAYS_MISSING:
        return False
    has_more_words = len(text.split()) > responses.str.split().str.len().max()
    has_fixed_choices = len(responses) >= _MIN_ROWS_FOR_CHOICES and responses.duplicated(keep=False).mean() > 0.9
    return has_more_words or has_fixed_choices or _is_numeric(responses)
