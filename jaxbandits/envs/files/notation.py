"""Reads a sheet's numbers, whatever their decimal mark and thousands separator."""

import re

import numpy as np

from jaxbandits.core.errors import InputError, one_of
from jaxbandits.envs.files.sheet import MISSING, NUMBER, Sheet
from jaxbandits.envs.files.typed import Numbers

# A number such as 1,234 or 1.234, whose mark may be decimal or may separate thousands.
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"


def decimal_mark(sheet: Sheet, arms: list[int], given: str | None) -> str:
    """The `given` mark, or else the one that these columns use. An ambiguous one is refused."""
    if given is not None:
        one_of("decimal", given, (".", ","))
        return given
    arms = [arm for arm in arms if not isinstance(sheet.columns[arm], Numbers)]
    text = "\n".join("\n".join(sheet.columns[arm]) for arm in arms)
    # In a number that has both marks, the later one is decimal.
    both = re.search(r"\.\d{3}(,)|,\d{3}(\.)", text) if "," in text else None
    if both:
        return both[1] or both[2]
    mark = "," if "," in text and text.count(",") >= text.count(".") else "."
    if mark == "," or sheet.delimiter == ";":
        marked = (cell for arm in arms for cell in sheet.columns[arm] if mark in cell)
        first = next(marked, "")
        grouped = re.compile(_GROUPED.format(re.escape(mark)))
        if grouped.fullmatch(first) and all(map(grouped.fullmatch, marked)):
            raise InputError(
                f"In {sheet.path}, the mark in {first} may be decimal or may separate thousands. Name the "
                "decimal mark with decimal=',' or decimal='.'."
            )
    return mark


def read_numbers(sheet: Sheet, place: int, mark: str, grouped: bool) -> np.ndarray:
    """A column's numbers, for this decimal mark. If `grouped`, the other mark separates thousands."""
    cells = sheet.columns[place]
    if isinstance(cells, Numbers):
        if np.isfinite(cells.values).all():
            return cells.values
        mark = "."
    other = "," if mark == "." else "."
    # Unless the user has named the decimal mark, 1.234 among decimal commas may be a slip.
    text = "\n".join(cells)
    grouped = grouped or (other in text and any(mark in cell and other in cell for cell in cells))
    separator = rf"[\s{other}]" if grouped else r"\s"
    in_groups = re.compile(rf"{_GROUPED.format(separator)}(\{mark}\d*)?")

    def number(row: int, cell: str) -> float:
        plain = re.sub(separator, "", cell) if in_groups.fullmatch(cell) else cell
        if NUMBER.fullmatch(plain) and not re.search(rf"[\s{other}]", plain) and plain.count(mark) < 2:
            return float(plain.replace(",", ".").replace("−", "-"))
        if not cell or MISSING.fullmatch(cell):
            raise sheet.cell_error(
                row, place, f"the value is missing ({cell!r}). Fill it in, or delete the row."
            )
        hint = ""
        if row == 0 and sheet.names is None:
            hint += " If this row names the columns, pass header=True."
        if other in cell and not grouped:
            hint += " If it has a thousands separator, pass decimal=."
        raise sheet.cell_error(row, place, f"{cell!r} is not a number with the decimal mark {mark!r}.{hint}")

    # Nearly every column is plain, and needs no pattern matched cell by cell.
    if not text.encode(errors="replace").translate(None, f"+-0123456789eE\n{mark}".encode()):
        try:
            plain = cells if mark == "." else (cell.replace(",", ".") for cell in cells)
            return np.fromiter(map(float, plain), float, len(cells))
        except ValueError:
            pass
    return np.array([number(row, cell) for row, cell in enumerate(cells)])
