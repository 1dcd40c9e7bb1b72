"""Picks the arms out of a sheet. It asks rather than guesses."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbandits.core.checks import whole_number
from jaxbandits.core.errors import InputError, one_of
from jaxbandits.core.units import Units
from jaxbandits.envs.files.notation import decimal_mark, read_numbers
from jaxbandits.envs.files.sheet import (
    INDEX_NAME,
    MISSING,
    NUMBER,
    SUMMARY,
    Sheet,
    Source,
    counts_up,
    read_sheet,
)

DATE_OR_TIME = re.compile(
    r"(\d{1,2}|\d{4})([-/.])(\d{1,2}|[a-z]{3,})\2\d{1,4}([ T].*)?|\d{4}[-/ ]?[WQ]\d+|\d{4}-\d\d|\d+:\d\d.*"
    r"|(\d+ )?[a-z]{3,}[-\w, ]* \d{4}",
    re.I,
)
# Values in another notation, such as 5%, True or tensor(0.5), are no labels. They are refused, not dropped.
_LABEL = re.compile(r"(?!(true|false)$)[^\W\d](?!.*(\d[.,]\d|\(\d)).*", re.I)
_INDEX_WORD = re.compile(
    r"(?<![^\W_])(id|idx|index|time(stamp)?|step|round|trial|iter(ation)?|epoch|episode|date|year|quarter|month"
    r"|week|(week)?day|hour|minute|second|jahr|monat|woche|tag|stunde)s?(?![^\W_])",
    re.I,
)
_FEW_ROWS = 8


class Columns(NamedTuple):
    names: list[str]
    values: np.ndarray


def read_columns(
    source: Source,
    units: Units,
    columns: Sequence[str | int] | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    also: str | int | None = None,
) -> Columns:
    """The arms in a file, and then the column `also`. `Table.read` describes the other options."""
    sheet = read_sheet(source, header)
    path = sheet.path
    header = header if sheet.delimiter else False
    places = range(len(sheet.columns))
    last = [] if also is None else chosen_columns(sheet, [also])
    if columns is None:
        arms = [place for place in places if place not in last and _is_arm(sheet, place, units)]
    else:
        arms = [place for place in chosen_columns(sheet, columns) if place not in last]
    if not arms:
        raise InputError(f"{path} has no {'other column' if last else 'column'} of numbers.")
    arms += last
    for place in set(places) - set(arms):
        _check_labels(sheet, place, header)
    mark = decimal_mark(sheet, arms, decimal)
    table = np.column_stack([read_numbers(sheet, arm, mark, grouped=decimal is not None) for arm in arms])
    outside = ~((units.snapped(table) >= units.low) & (units.snapped(table) <= units.high))
    if header is None and sheet.names is None and counts_up([sheet.columns[arm][0] for arm in arms]):
        later = [cell for arm in arms for cell in sheet.columns[arm][1:100]]
        stands_out = len(table) > 4 and 2 * sum(mark in cell for cell in later) > len(later)
        if stands_out or outside[0].any() or (table[0, 0] == 0 and len(arms) > 2):
            raise InputError(
                f"{path}, row {sheet.lines[0]} counts up, so it may number the columns. Pass header=True if "
                "it does, or header=False if it is the first round."
            )
    if outside.any():
        row, arm = np.argwhere(outside)[0]
        raise sheet.cell_error(
            row,
            arms[arm],
            f"{table[row, arm]:.15g} is outside the bounds ({units.low:.15g}, {units.high:.15g}). "
            "Correct it, declare bounds=(low, high) that hold it, or name the arms with columns=[...].",
        )
    return Columns([sheet.names[arm] if sheet.names else str(arm) for arm in arms], table)


def _check_labels(sheet: Sheet, place: int, header: bool | None) -> None:
    """Refuses a row whose label is unlike the others, since it is a header or a summary and not a round."""
    labels = sheet.columns[place]
    if header is None and sheet.names is None and place == 0 and len(labels) > 2:
        first, *others = (bool(re.search(r"\d", label)) for label in labels[:10])
        if all(others) and not first:
            raise sheet.cell_error(
                0, 0, f"{labels[0]!r} may start a header. Pass header=True or header=False."
            )
    has_dates = place == 0 and bool(DATE_OR_TIME.fullmatch(labels[0]))
    for row in range(max(0, len(labels) - 10), len(labels)):
        if SUMMARY.fullmatch(labels[row]) or (has_dates and not re.search(r"\d", labels[row])):
            raise sheet.cell_error(
                row, place, f"{labels[row]!r} marks a summary, not a round. Delete the row."
            )


def is_counter(cells: Sequence[str]) -> bool:
    """Whether a column goes up by one from a whole number, in any notation."""
    try:
        return (
            len(cells) > 2
            and float(cells[0]) % 1 == 0
            and all(float(cell) == float(cells[0]) + row for row, cell in enumerate(cells))
        )
    except ValueError:
        return False


def chosen_columns(sheet: Sheet, columns: Sequence[str | int]) -> list[int]:
    if isinstance(columns, str) or not np.iterable(columns):
        raise InputError(f"columns must be a list of names or positions, but is {columns!r}.")
    names = sheet.names or []

    def place_of(column: str | int) -> int:
        if not isinstance(column, str):
            return whole_number("A position in columns", column, 0, len(sheet.columns) - 1)
        alike = {name for name in names if name.casefold() == column.casefold()}
        column = alike.pop() if len(alike) == 1 else column
        one_of("A column's name", column, names)
        if names.count(column) > 1:
            raise InputError(f"{sheet.path} has several columns named {column!r}. Give their positions.")
        return names.index(column)

    return [place_of(column) for column in columns]


def _index_signs(cells: Sequence[str]) -> tuple[bool, bool, bool]:
    """Whether a column starts with whole numbers, rises or falls strictly, and does so in even steps."""
    try:
        values = np.array([cell.replace(",", ".") for cell in cells[:1000]], float)
    except ValueError:
        return False, False, False
    if not np.isfinite(values).all():
        return False, False, False
    steps = np.diff(values)
    is_monotone = bool((steps > 0).all() or (steps < 0).all())
    return (
        bool((values % 1 == 0).all()),
        is_monotone,
        len(steps) > 1 and np.allclose(steps, steps[0], 1e-3, 0),
    )


def _is_arm(sheet: Sheet, place: int, units: Units) -> bool:
    cells = sheet.columns[place]
    name = sheet.names[place] if sheet.names else None
    if not any(cells):
        return bool(name)
    if not any(map(NUMBER.fullmatch, cells)) or all(map(DATE_OR_TIME.fullmatch, cells)):
        filled = [cell for cell in cells if cell and not MISSING.fullmatch(cell)]
        words = (_LABEL.fullmatch(cell) and (place == 0 or not re.search(r"\d", cell)) for cell in filled)
        return not filled or not all(
            is_word or DATE_OR_TIME.fullmatch(cell) for is_word, cell in zip(words, filled, strict=True)
        )
    has_index_name = name is not None and bool(INDEX_NAME.fullmatch(name))
    has_index_word = has_index_name or bool(_INDEX_WORD.search(name or ""))
    is_whole, is_monotone, is_even = _index_signs(cells)
    if has_index_word and is_monotone and (is_whole or is_even) and (has_index_name or len(cells) > 4):
        return False
    counts = is_counter(cells)
    if counts and not units.low <= float(cells[0]) <= float(cells[-1]) <= units.high:
        return False
    # Among a few rows, an arm may well rise steadily by chance.
    looks_like_index = len(cells) >= _FEW_ROWS and is_monotone and (is_whole or is_even)
    if counts or has_index_name or looks_like_index or (has_index_word and is_whole):
        raise InputError(
            f"{sheet.path}, {sheet.name_column(place)} may be an index or an arm. Say which columns are "
            "arms, with columns=[...] by name or by position from 0."
        )
    return True
