"""Read a file of any kind into one kind of table. pandas and its engines know the formats."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import chardet
import clevercsv
import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from kstbayes.data.headers import NumberedRows, below_header
from kstbayes.data.names import clean_name, is_whole, spelled
from kstbayes.data.number_formats import StoredNumber
from kstbayes.data.r_files import r_tables
from kstbayes.errors import InputError, KstBayesError, counted, import_extra, listing, quoted
from kstbayes.files import FilePath

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")  # a few names cannot tell more apart
_DELIMITERS = (",", ";", "\t", "|", " ")
_REMARKS = re.compile(r"(remark|comment|note|description)s?|bemerkung(en)?|kommentare?", re.IGNORECASE)
_SAMPLED_LINES = 200
# Unlike calamine, these engines do not read an error cell as an empty one.
_SHEET_ENGINES = {".xlsx": "openpyxl", ".xlsm": "openpyxl", ".xls": "xlrd", ".ods": "odf"}
_R_SUFFIXES = (".rda", ".rdata", ".rds")
_LABELLED_READERS = {".sav": "read_sav", ".zsav": "read_sav", ".dta": "read_dta"}
_PARQUET_SUFFIX = ".parquet"


@dataclass(frozen=True)
class VariableMetadata:
    """What an SPSS or Stata file declares about a variable."""

    measure: str  # "nominal", "ordinal", "scale" or "unknown"
    value_labels: dict[object, str]


@dataclass(frozen=True)
class FileTable:
    """A table whose index holds the line or row numbers of its file, from 1."""

    frame: pd.DataFrame
    name: str
    row_names: str = ""  # the column that holds them, if the file has any
    notes: tuple[str, ...] = ()
    delimiter: str | None = None
    metadata: dict[str, VariableMetadata] = field(default_factory=dict)


def is_text_file(path: FilePath) -> bool:
    """Whether a file is read as text."""
    return Path(path).suffix.lower() not in (*_SHEET_ENGINES, *_R_SUFFIXES, *_LABELLED_READERS, _PARQUET_SUFFIX)


def read_text(path: FilePath, encoding: str | None) -> str:
    """The text of a file, which may be compressed."""
    try:
        with get_handle(Path(path), "rb", compression="infer", is_text=False) as opened:
            raw = opened.handle.read()
    except Exception as error:  # each kind of compression has its own errors
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    try:
        name = encoding or chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)["encoding"]
        return raw.decode(name or "utf-8").removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is not {encoding or 'readable'} text. Give it the extension of its format, or name its encoding, "
            "such as encoding='cp1251'."
        ) from error


def read_table(
    path: FilePath, table: str | None, encoding: str | None, names: Sequence[str] | None = None
) -> FileTable:
    """Read a file with named columns; `names` stand in where a text file or a sheet has no header."""
    suffix, file = Path(path).suffix.lower(), Path(path).name
    if table is not None and suffix not in (*_SHEET_ENGINES, *_R_SUFFIXES):
        raise InputError(f"{path} has no sheets or objects, so {table!r} cannot be chosen from it.")
    if is_text_file(path):
        rows, delimiter = _csv_rows(read_text(path, encoding), path)
        return replace(_from_rows(rows, path, names), delimiter=delimiter)
    if not Path(path).is_file():
        raise InputError(f"Cannot read {path}: there is no such file.")
    metadata: dict[str, VariableMetadata] = {}
    try:
        if suffix in _SHEET_ENGINES:
            return _from_rows(_sheet_rows(Path(path), table), path, names)
        if suffix in _R_SUFFIXES:
            tables = r_tables(path)
            frame = tables[_choose(list(tables), table, path)]()
        elif suffix in _LABELLED_READERS:
            frame, metadata = _read_labelled_file(path, _LABELLED_READERS[suffix])
        else:
            frame = import_extra("pyarrow.parquet", "files").read_table(path).to_pandas()
    except KstBayesError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(f"{path} cannot be read as a {suffix} file: {error}") from error
    row_names = ""
    if not isinstance(frame.index, pd.RangeIndex):
        row_names = clean_name(frame.index.name or "")
        frame = frame.set_axis(frame.index.to_flat_index().rename(row_names)).reset_index()
    frame = frame.set_axis(range(1, len(frame) + 1)).rename(columns=clean_name)
    return FileTable(frame, file, row_names, metadata=metadata)


def _read_labelled_file(path: FilePath, reader_name: str) -> tuple[pd.DataFrame, dict[str, VariableMetadata]]:
    frame, header = getattr(import_extra("pyreadstat", "files"), reader_name)(str(path))
    metadata = {
        clean_name(name): VariableMetadata(header.variable_measure[name], header.variable_value_labels.get(name, {}))
        for name in frame.columns
    }
    return frame, metadata


def _from_rows(rows: NumberedRows, path: FilePath, names: Sequence[str] | None) -> FileTable:
    frame, file = below_header(rows, path, names), Path(path).name
    first, last = frame.index[[0, -1]]
    n_empty = sum(not any(cells) and first < line and (bool(cells) or line < last) for line, cells in rows)
    is_remark = [
        bool(_REMARKS.fullmatch(name)) and name not in (names or ()) and not column.map(spelled).map(is_whole).any()
        for name, column in frame.items()
    ]
    left_out = [counted(n_empty, "empty row")] * bool(n_empty) + [f"the column {x!r}" for x in frame.columns[is_remark]]
    notes = (f"Left out: {listing(left_out)} of {file}.",) if left_out else ()
    return FileTable(frame.loc[:, np.logical_not(is_remark)], file, notes=notes)


def _choose(names: list[str], name: str | None, path: FilePath) -> str:
    if not names:
        raise InputError(f"{path} holds no table.")
    if name is None and len(names) == 1:
        return names[0]
    if name not in names:
        raise InputError(f"{path} holds {quoted(names, 20)}. Choose one with table=.")
    return str(name)


def _csv_rows(text: str, path: FilePath) -> tuple[NumberedRows, str]:
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: a NUL character. The file is damaged, or no text file.")
    # What stands within quotation marks says nothing about the delimiter.
    sample = re.sub(r'"[^"]*"', "x", "\n".join(text.splitlines()[:_SAMPLED_LINES]))
    dialect = clevercsv.Detector().detect(sample, delimiters=_DELIMITERS) if sample.strip() else None
    delimiter = (dialect and dialect.delimiter) or ","
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        return [(reader.line_num, [cell.strip() for cell in row]) for row in reader], delimiter
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Is a quotation mark left open?") from error


def _sheet_rows(path: Path, sheet: str | None) -> NumberedRows:
    engine = _SHEET_ENGINES[path.suffix.lower()]
    import_extra(engine, "files")
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine=engine)
    filled = [name for name, cells in sheets.items() if not cells.empty]
    tables = [name for name in filled if (sheets[name] != "").any().sum() > 1]  # one column is a page of notes
    sheet = _choose(tables if sheet is None and len(tables) == 1 else filled, sheet, path)
    # pandas reads an error cell, such as #DIV/0!, as NaN; it must not pass for a missing answer.
    cells = sheets[sheet].fillna("#ERROR").to_numpy().tolist()
    if engine == "openpyxl":
        _require_stored_values(path, sheet)
    return [(line, [_format_cell(cell) for cell in row]) for line, row in enumerate(cells, 1)]


def _format_cell(cell: object) -> str:
    return StoredNumber(cell) if isinstance(cell, float) else str(cell).strip()


def _require_stored_values(path: Path, sheet: str) -> None:
    """A program that writes formulas does not compute them, and pandas then reads empty cells."""
    load, content = import_extra("openpyxl", "files").load_workbook, path.read_bytes()
    formulas, values = (load(io.BytesIO(content), read_only=True, data_only=only)[sheet] for only in (False, True))
    for rows in zip(formulas, values, strict=True):
        for formula, stored in zip(*rows, strict=True):
            if formula.data_type == "f" and stored.value is None and stored.data_type == "n":
                raise InputError(
                    f"{path}, cell {formula.coordinate}: the formula has no stored value. Open the file in a "
                    "spreadsheet program and save it, so that its formulas are computed."
                )
