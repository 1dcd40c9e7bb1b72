"""A table as a grid of cells, found among whatever titles and notes surround it."""

import csv
import io
import os
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from jaxbandits.core.checks import check_flag
from jaxbandits.core.errors import InputError
from jaxbandits.envs.files import typed

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | np.ndarray

NUMBER = re.compile(r"[-+−]?(\d([\d.,]|\s\d{3})*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
MISSING = re.compile(r"[-+]?(nan?|n/a|null|none|inf(inity)?|#[\w/]+[!?]?|[-–—?.]+)", re.IGNORECASE)
INDEX_NAME = re.compile(
    r"|#|unnamed: \d+|id|idx|index|no\.?|nr\.?|row|t|time(stamp| ?step)?|date(time)?|datum|day|week|month"
    r"|year|period|round|step|trial|iter(ation)?|episode|epoch",
    re.IGNORECASE,
)
SUMMARY = re.compile(
    r"(grand |sub)?(totals?|overall|sum|mean|median|average|avg|sd|std|stdev|min|max|r?mse|mae)\b.*", re.I
)
_ROWS_TO_SAMPLE = 50


class Row(NamedTuple):
    line: int
    cells: list[str]


class Sheet(NamedTuple):
    """`names` is None without a header. `lines` gives each row's line in the file, from 1.

    Without a `delimiter`, the columns have types, and no row can be a header.
    """

    path: str
    delimiter: str | None
    names: list[str] | None
    lines: Sequence[int]
    columns: Sequence[Sequence[str]]
    # The empty columns to its left.
    margin: int = 0

    def name_column(self, column: int) -> str:
        position = f"column {self.margin + column + 1}"
        return f"{position} ({self.names[column]!r})" if self.names and self.names[column] else position

    def cell_error(self, row: int, column: int, problem: str) -> InputError:
        return InputError(f"{self.path}, row {self.lines[row]}, {self.name_column(column)}: {problem}")


def read_sheet(source: Source, header: bool | None) -> Sheet:
    """A file's ending gives its format, and any unknown ending stands for delimited text."""
    if header is not None:
        check_flag("header", header)
    if isinstance(source, pd.DataFrame | np.ndarray):
        return _typed_sheet(source, f"The {'array' if isinstance(source, np.ndarray) else 'DataFrame'}")
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"path must name a file, or be a DataFrame or an array, but is {source!r}.")
    path = Path(source)
    ending = path.suffix.lower()
    if ending in (".parquet", ".pq", ".npy"):
        return _typed_sheet((typed.read_npy if ending == ".npy" else typed.read_parquet)(path), str(path))
    if ending in (".xlsx", ".xlsm"):
        rows = list(_filled(enumerate(typed.read_xlsx(path), 1)))
        margin = min((list(map(bool, cells)).index(True) for _, cells in rows), default=0)
        rows = [Row(line, cells[margin:]) for line, cells in rows]
        return _sheet_from_rows(path, ",", rows, header)._replace(margin=margin)
    text = _text(path)
    sample = [line for line in re.sub(r'"[^"]*"', '""', text[:100_000]).split("\n")[:_ROWS_TO_SAMPLE] if line]
    delimiter = _delimiter([line for line in sample if re.search(r'[\d"]', line)] or sample)
    text = text.replace("\t", " ") if delimiter == " " else text
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = list(_filled((reader.line_num, cells) for cells in reader))
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file, or has a quote that is never closed: {error}.") from None
    return _sheet_from_rows(path, delimiter, rows, header)


def _typed_sheet(table: pd.DataFrame | np.ndarray, name: str) -> Sheet:
    if table.ndim not in (1, 2) or not table.size:
        raise InputError(f"{name} must have rows and columns, but has shape {table.shape}.")
    frame = pd.DataFrame(table)
    for label in frame.index[-10:]:
        if isinstance(label, str) and (SUMMARY.fullmatch(label) or label == "All"):
            raise InputError(f"{name} has a row {label!r}, which marks a summary, not a round. Drop it.")
    is_named = not isinstance(frame.columns, pd.RangeIndex)
    names = [str(column).strip() for column in frame.columns] if is_named else None
    return Sheet(name, None, names, range(1, len(frame) + 1), typed.frame_columns(frame))


def _sheet_from_rows(path: Path, delimiter: str, rows: list[Row], header: bool | None) -> Sheet:
    """The table in these rows, without the titles above it and the notes below it."""
    while rows and _is_note(rows[-1].cells) and not _may_be_label(rows):
        rows.pop()
    names, rows = _split_header(rows, header)
    if not rows:
        raise InputError(f"{path} has no rows of numbers.")
    used = max(len(row.cells) for row in rows[:_ROWS_TO_SAMPLE])
    if names and names[0] == "#" and len(names) == used + 1:
        names = names[1:]  # NumPy's savetxt marks its header as a comment.
    if names and len(names) == used - 1 and all(len(row.cells) == used for row in rows):
        names = ["", *names]  # R's write.table gives the row names no heading.
    width = len(names) if names else statistics.mode(len(row.cells) for row in rows[:_ROWS_TO_SAMPLE])
    for line, cells in rows:
        cells += [""] * (width - len(cells))
        if len(cells) > width:
            raise InputError(
                f"{path}, row {line} has {len(cells)} cells, but the table has {width} columns. "
                "Give every row one value per column."
            )
    lines, grid = zip(*rows, strict=True)
    return Sheet(str(path), delimiter, names, lines, list(zip(*grid, strict=True)))


def _text(path: Path) -> str:
    with typed.reading(path, "text"):
        # A byte that is not UTF-8 can spoil only a name, or a cell that is then refused.
        text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8', xlsx or Parquet.")
    return text


def _delimiter(lines: list[str]) -> str:
    # Commas come late, since they may be decimal marks.
    common = (mark for mark in "\t;|," if 2 * sum(mark in line for line in lines) >= max(len(lines), 1))
    return next(common, " ")


def _filled(rows: Iterable[tuple[int, list[str]]]) -> Iterator[Row]:
    for line, raw in rows:
        cells = list(map(str.strip, raw))
        # Spreadsheets pad rows with empty cells.
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(line, cells)


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or MISSING.fullmatch(cell))


def _is_note(cells: list[str]) -> bool:
    """Words alone in a row. A date alone is a round whose values are missing."""
    return len(cells) == 1 and cells[0][0] not in "0123456789" and not _is_value(cells[0])


def _may_be_label(rows: list[Row]) -> bool:
    """Whether the last row, a single word, continues a column of such words."""
    return len(rows) > 2 and all(re.fullmatch(r"[^\W\d]\w*", row.cells[0]) for row in rows[-2:])


def counts_up(cells: Sequence[str]) -> bool:
    """Whether the cells are consecutive whole numbers."""
    return (
        len(cells) > 1
        and cells[0].isdecimal()
        and all(cell == str(n) for n, cell in enumerate(cells, int(cells[0])))
    )


def _is_header(cells: list[str]) -> bool:
    # Columns may be numbered, as pandas does, behind the name of an index.
    if INDEX_NAME.fullmatch(cells[0]) and (cells[0] or counts_up(cells[1:])):
        return True
    return not any(map(_is_value, cells)) and not re.fullmatch(r"\W*\d[\W\d]*", cells[-1])


def _split_header(rows: list[Row], header: bool | None) -> tuple[list[str] | None, list[Row]]:
    """The columns' names, or None, and the rows of data."""
    sample = [row.cells for row in rows[:_ROWS_TO_SAMPLE]]
    with_values = [cells for cells in sample if any(map(_is_value, cells))]
    width = statistics.mode([len(cells) for cells in reversed(with_values or sample)] or [0])

    def is_preamble(place: int) -> bool:
        """A header, a title, or a line such as "Runs, 100" that a header follows."""
        cells = sample[place]
        is_key_and_value = (len(cells) < width or not _is_value(cells[0])) and len(cells) <= 2
        is_key_and_value &= any(len(later) > 1 and _is_header(later) for later in sample[place + 1 :][:3])
        return is_key_and_value or _is_note(cells) or cells[0].startswith("# ") or _is_header(cells)

    start = next((place for place in range(len(sample)) if not is_preamble(place)), len(sample))
    candidates = [place for place in range(start) if len(sample[place]) >= max(width - 1, min(width, 2))]
    if header is not False and candidates:
        # All that follows the header is data, so that a row of text there is refused rather than skipped.
        place = min(
            candidates, key=lambda place: (not _is_header(sample[place]), abs(len(sample[place]) - width))
        )
        return sample[place], rows[place + 1 :]
    if header and start < len(rows):
        return rows[start].cells, rows[start + 1 :]
    return None, rows[start - len(candidates) :]
