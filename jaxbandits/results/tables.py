"""Tables as text, CSV, JSON, LaTeX and HTML. A label stays text in each."""

import html
import json
import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from jaxbandits.core.errors import one_of
from jaxbandits.text import printable

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    # After the end of a row, LaTeX would read these as options.
    "[": "{[}",
    "*": "{*}",
    "`": r"\textasciigrave{}",
}
# pdfLaTeX stops at these characters, and at Greek letters.
_MATH_SYMBOLS = {
    "√": r"\surd",
    "∞": r"\infty",
    "≤": r"\leq",
    "≥": r"\geq",
    "≈": r"\approx",
    "≠": r"\neq",
    "−": "-",
    "ℓ": r"\ell",
    "ϵ": r"\epsilon",
    "ε": r"\varepsilon",
    "λ": r"\lambda",
    "Λ": r"\Lambda",
}
_GREEK = "αβγδζηθικμνξπρστυφχψωΓΔΘΞΠΣΥΦΨΩ"
# A standard error below this share of the mean comes from rounding.
_LEAST_RELATIVE_STDERR = 1e-9


@dataclass(frozen=True)
class Estimate:
    """A cell that reads "292 ± 5"."""

    mean: float
    stderr: float
    is_best: bool
    # The runs so far, if the study is unfinished.
    unfinished_runs: int | None

    def digits(self) -> str:
        """The standard error has one significant digit, or two if the first is 1. The mean ends with it."""
        if not math.isfinite(self.mean + self.stderr):
            return f"{self.mean:z.6g}"
        if self.stderr <= _LEAST_RELATIVE_STDERR * abs(self.mean):
            return f"{self.mean:z.6g} ± 0"
        decimals = -math.floor(math.log10(self.stderr / 2))
        return " ± ".join(
            f"{round(each, decimals):z.{max(decimals, 0)}f}" for each in (self.mean, self.stderr)
        )

    def remark(self) -> str:
        return "" if self.unfinished_runs is None else f" (unfinished, n={self.unfinished_runs})"

    def __str__(self) -> str:
        return self.digits() + self.remark() + (" *" if self.is_best else "")


def _with_labels(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    """Changes all text: in the index, the header and the cells."""

    def changed(label: Any) -> Any:
        return change(label) if isinstance(label, str) else label

    table = _with_cells(table, changed).rename(index=changed, columns=changed)
    return table.rename_axis(index=changed, columns=changed)


def _with_cells(table: pd.DataFrame, change: Callable[[Any], Any]) -> pd.DataFrame:
    """Changes the cells of the columns that do not hold numbers."""
    return table.apply(lambda column: column if is_numeric_dtype(column) else column.map(change))


def _with_estimates(table: pd.DataFrame, change: Callable[[Estimate], Any]) -> pd.DataFrame:
    return _with_cells(table, lambda cell: change(cell) if isinstance(cell, Estimate) else cell)


def _rounded(table: pd.DataFrame, missing: str = "-", typeset: Callable[[str], str] = str) -> pd.DataFrame:
    """Every cell as text. Integers, such as counts, keep all their digits."""

    def cell(value: Any, digits: int) -> str:
        if pd.isna(value):
            return missing
        if isinstance(value, str | bool):
            return str(value)
        return typeset(str(value) if isinstance(value, int) else f"{value:.{digits}g}")

    return table.apply(lambda column: column.map(partial(cell, digits=2 if column.name == "stderr" else 6)))


def _text(table: pd.DataFrame) -> str:
    # Spaces in place of the asterisk keep the digits in line.
    table = _with_estimates(table, lambda cell: str(cell) if cell.is_best else f"{cell}  ")
    if table.index.nlevels == 1:
        table = table.rename_axis(index=[None])
    return _rounded(_with_labels(table, printable)).to_string()


def _csv(table: pd.DataFrame) -> str:
    # A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
    def as_text(label: str) -> str:
        return f"'{label}" if re.match(r"\s*[=+\-@]", label) else label

    safe = _with_labels(_with_estimates(table, str), as_text)
    return safe.to_csv(lineterminator="\n").removesuffix("\n")


def _json(table: pd.DataFrame) -> str:
    def fields(cell: Estimate) -> dict[str, Any]:
        numbers = {"mean": cell.mean, "stderr": cell.stderr}
        finite = {name: value if math.isfinite(value) else None for name, value in numbers.items()}
        return finite | {"best": cell.is_best, "text": cell.digits() + cell.remark()}

    rows = table.reset_index().astype(object)
    return json.dumps(rows.where(rows.notna(), None).to_dict("records"), indent=1, default=fields)


def _latex_character(char: str) -> str:
    if char in _MATH_SYMBOLS:
        return f"${_MATH_SYMBOLS[char]}$"
    if char in _GREEK:
        name = unicodedata.name(char).split()[-1].lower()
        return f"$\\{name.capitalize() if char.isupper() else name}$"
    for form in ("super", "sub"):
        if unicodedata.decomposition(char).startswith(f"<{form}>"):
            return rf"\text{form}script{{{_latex_label(unicodedata.normalize('NFKC', char))}}}"
    return _LATEX.get(char, char)


def _latex_label(text: Any) -> str:
    return "".join(map(_latex_character, printable("" if text is None else str(text))))


def _latex_number(text: str, is_bold: bool = False) -> str:
    formula = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text).replace("±", r"\pm")
    return rf"$\mathbf{{{formula}}}$" if is_bold else f"${formula}$"


def _latex(table: pd.DataFrame) -> str:
    levels = table.index.nlevels
    rows = [list(map(_latex_label, [*table.index.names, *table.columns]))]
    escaped = _with_estimates(
        _with_labels(table, _latex_label),
        lambda cell: _latex_number(cell.digits(), cell.is_best) + cell.remark(),
    )
    for names, *cells in _rounded(escaped, "--", _latex_number).itertuples(name=None):
        rows.append([*map(str, names if levels > 1 else [names]), *cells])
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    opening = rf"\begin{{tabular}}{{{'l' * levels}{'r' * table.shape[1]}}}"
    return "\n".join([opening, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"])


def _html(table: pd.DataFrame) -> str:
    def marked(cell: Estimate) -> str:
        return (f"<b>{cell.digits()}</b>" if cell.is_best else cell.digits()) + cell.remark()

    escaped = _with_estimates(_with_labels(table, partial(html.escape, quote=False)), marked)
    # Notebooks would otherwise typeset what lies between two dollar signs.
    return _rounded(escaped).to_html(classes="tex2jax_ignore mathjax_ignore", border=0, escape=False)


_FORMATS = {"text": _text, "csv": _csv, "json": _json, "latex": _latex, "html": _html}


def export(table: pd.DataFrame, format: str = "text") -> str:
    """A table, such as `result.summary()`, as "text", "csv", "json", "latex" or "html".

    CSV and JSON keep every digit. In CSV, a label that a spreadsheet would run gets an apostrophe in front.

    Example:
        >>> result = jb.simulate(jb.bandits.UCB1(), jb.envs.Bernoulli(rewards=[0.4, 0.6]), 100, runs=100)
        >>> latex = jb.export(result.summary(quantiles=[]), "latex")
    """
    one_of("format", format, _FORMATS)
    return _FORMATS[format](table)


def html_with_heading(heading: str, table: pd.DataFrame, *notes: str) -> str:
    lines = [
        f'<p class="tex2jax_ignore mathjax_ignore">{html.escape(line)}</p>' for line in (heading, *notes)
    ]
    return "\n".join([lines[0], _html(table), *lines[1:]])
