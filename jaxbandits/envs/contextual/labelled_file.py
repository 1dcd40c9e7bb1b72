"""Reads the features and labels of a classification data set from a sheet."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from jaxbandits.core.errors import InputError
from jaxbandits.envs.files.columns import DATE_OR_TIME, chosen_columns, is_counter
from jaxbandits.envs.files.notation import decimal_mark, read_numbers
from jaxbandits.envs.files.sheet import INDEX_NAME, MISSING, NUMBER, SUMMARY, Sheet, Source, read_sheet
from jaxbandits.envs.files.typed import Numbers

_MOST_LEVELS = 100
# Fewer rows than this may all differ, or count up, by chance.
_FEW_ROWS = 10
_AMOUNT = re.compile(r"[-+−(]?\s*[$€£¥]?\s*[-+−]?[\d.,\s]*\d\s*[$€£¥%]?\)?")


def read_labelled(
    path: Source,
    label: str | int | None,
    columns: Sequence[str | int] | None,
    header: bool | None,
    decimal: str | None,
) -> tuple[np.ndarray, Sequence[str | int]]:
    """The features, with NaN where missing, and the labels. `LabelledTable.read` describes the options."""
    sheet = read_sheet(path, header)
    header = header if sheet.delimiter else False
    target = _label_column(sheet, label)
    if columns is None:
        places = [
            place for place in range(len(sheet.columns)) if place != target and _is_feature(sheet, place)
        ]
    else:
        places = chosen_columns(sheet, columns)
    if target in places:
        raise InputError(f"columns includes the label, {sheet.name_column(target)}. Leave it out.")
    if not places:
        raise InputError(f"{sheet.path} has no column of features beside its label.")
    _check_rows(sheet, target, header)
    numeric = [place for place in places if _is_numeric(sheet.columns[place])]
    filled = sheet._replace(columns=list(map(_zero_where_missing, sheet.columns)))
    mark = decimal_mark(filled, numeric, decimal)

    def encoded(place: int) -> np.ndarray:
        known = np.array([_is_known(cell) for cell in sheet.columns[place]])
        if place in numeric:
            values = read_numbers(filled, place, mark, decimal is not None)
        else:
            values = _one_hot_levels(sheet, place)
        return np.where(known, values.T, np.nan).T

    return np.column_stack([encoded(place) for place in places]), _labels(sheet, target)


def _label_column(sheet: Sheet, label: str | int | None) -> int:
    if label is not None and not isinstance(label, str):
        return chosen_columns(sheet, [label])[0]
    names = [
        name for name in sheet.names or () if label is not None and _normalised(name) == _normalised(label)
    ]
    if not names:
        known = f"Its columns are {', '.join(map(repr, sheet.names))}" if sheet.names else "It has no header"
        found = "" if label is None else f", and none is {label!r}"
        raise InputError(
            f"Name the classes' column of {sheet.path} with label=, or give its position. {known}{found}."
        )
    return chosen_columns(sheet, [label if label in names else names[0]])[0]


def _zero_where_missing(cells: Sequence[str]) -> Sequence[str]:
    if isinstance(cells, Numbers):
        return Numbers(np.nan_to_num(cells.values))
    return [cell if _is_known(cell) else "0" for cell in cells]


def _is_known(cell: str) -> bool:
    return bool(cell) and not MISSING.fullmatch(cell)


def _is_numeric(cells: Sequence[str]) -> bool:
    """Whether most values are amounts. A word among them, or a percentage, is then refused by its place."""
    known = list(filter(_is_known, cells))
    return 2 * sum(bool(NUMBER.fullmatch(cell) or _AMOUNT.fullmatch(cell)) for cell in known) > len(known)


def _is_feature(sheet: Sheet, place: int) -> bool:
    cells = sheet.columns[place]
    known = list(filter(_is_known, cells))
    name = sheet.names[place] if sheet.names else None
    if len(set(known)) < 2 or all(map(DATE_OR_TIME.fullmatch, known)):
        return False
    all_differ = len(set(cells)) == len(cells)
    if name is not None and (INDEX_NAME.fullmatch(name) or re.search(r"(?i:[\W_]id)$|[a-z]I[dD]$", name)):
        return not all_differ
    return len(cells) < _FEW_ROWS or not (is_counter(cells) if _is_numeric(cells) else all_differ)


def _normalised(word: str) -> str:
    """Without differences of case, spacing, Unicode form or a final stop. A single letter keeps its case."""
    word = " ".join(unicodedata.normalize("NFKC", word).split()).removesuffix(".")
    return word.casefold() if word[1:] else word


def _spellings(cells: Sequence[str]) -> list[str]:
    """Each word in the commonest of its spellings."""
    usual: dict[str, str] = {}
    spelling = {word: usual.setdefault(_normalised(word), word) for word, _ in Counter(cells).most_common()}
    return [spelling[cell] for cell in cells]


def _one_hot_levels(sheet: Sheet, place: int) -> np.ndarray:
    """A one-hot column for each word of this column."""
    cells = _spellings(sheet.columns[place])
    levels = sorted(set(filter(_is_known, cells)), key=_normalised)
    if len(levels) > _MOST_LEVELS:
        raise InputError(
            f"{sheet.path}, {sheet.name_column(place)} has {len(levels):,} different words, but it may "
            f"have {_MOST_LEVELS}. Name the features with columns=[...]."
        )
    return np.array(cells)[:, None] == np.array(levels, str)


def _check_rows(sheet: Sheet, target: int, header: bool | None) -> None:
    """Refuse rows that are no examples, and would otherwise become a class of their own."""
    labels = sheet.columns[target]
    for row, cell in enumerate(labels):
        if sheet.names and [column[row] for column in sheet.columns] == sheet.names:
            problem = "the header is repeated. Delete the row."
            # In a table of words alone, nothing else tells a header from an example.
            if header is None and not any(map(_is_numeric, sheet.columns)):
                problem += " The first row may be a header or an example; for the latter, pass header=False."
            raise sheet.cell_error(row, target, problem)
        for place in (0, target) if row >= len(labels) - _FEW_ROWS else ():
            word = sheet.columns[place][row]
            if SUMMARY.fullmatch(word) and sheet.columns[place].count(word) == 1:
                raise sheet.cell_error(
                    row, place, f"{word!r} marks a summary, not an example. Delete the row."
                )
        if not _is_known(cell) and cell.casefold() not in ("none", "-"):
            raise sheet.cell_error(
                row, target, f"the label is missing ({cell!r}). Fill it in, or delete the row."
            )
    if header is None and sheet.names and sheet.names[target] in labels:
        raise InputError(
            f"The first row of {sheet.path} may be a header or an example: {sheet.names[target]!r} is also "
            "a label. Pass header=True or header=False."
        )


def _labels(sheet: Sheet, target: int) -> Sequence[str | int]:
    cells = sheet.columns[target]
    if all(re.fullmatch(r"[-+]?\d+([.,]0*)?", cell) for cell in cells):
        labels: Sequence[str | int] = [int(re.split("[.,]", cell)[0]) for cell in cells]
    else:
        labels = _spellings(cells)
    if len(set(labels)) > max(_FEW_ROWS, len(labels) // 2):
        raise InputError(
            f"{sheet.path}, {sheet.name_column(target)} has {len(set(labels)):,} different values in "
            f"{len(labels):,} rows, so it holds no classes. Name another column with label=."
        )
    _check_strays(sheet, target, labels)
    return labels


def _check_strays(sheet: Sheet, target: int, labels: Sequence[str | int]) -> None:
    """One row whose label is a common one with something added would otherwise make an arm of its own."""
    counts = Counter(label for label in labels if isinstance(label, str))
    common = [label for label, count in counts.items() if count >= _FEW_ROWS and label[2:]]
    for stray in (label for label, count in counts.items() if count == 1):
        for usual in common:
            if re.search(rf"(?<![\d-]){re.escape(usual)}(?![\w-])", stray):
                problem = (
                    f"{stray!r} is the label of this row alone, and may mean {usual!r}. Correct or rename it."
                )
                raise sheet.cell_error(labels.index(stray), target, problem)
