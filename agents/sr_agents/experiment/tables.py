"""Tables as Markdown, LaTeX and CSV. In each format, users' names for agents and files remain plain text."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sr_zoo.storage.atomic import write_atomically

type Rows = Sequence[Mapping[str, Any]]

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # At the start of a row, these would be arguments of the preceding command.
    | {character: f"{{{character}}}" for character in "[*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def get_column_names(rows: Rows) -> list[str]:
    """Return the keys of all `rows`, in the order of their first appearance."""
    return list(dict.fromkeys(name for row in rows for name in row))


def escape_markdown(text: str) -> str:
    """Keep `text` from ending a table cell, or becoming a link, an HTML tag, emphasis, code or math."""
    return re.sub(r"[\\|<*`$]|\](?=\()|\b_|_\b", r"\\\g<0>", " ".join(text.splitlines()))


def escape_latex(text: str) -> str:
    """Return LaTeX source that typesets `text` literally, on one line."""
    return " ".join(text.splitlines()).translate(LATEX_ESCAPES)


def format_table(rows: Rows, formats: Mapping[str, str] | None = None) -> str:
    """Return a Markdown table that is also aligned as plain text.

    Args:
        rows: The values by column name. `None` and missing values give empty cells.
        formats: Format specifications by column name. Other floats get three decimals.
    """
    header, *body = _format_cells(rows, formats or {}, escape_markdown)
    separator = ["-" * len(cell) for cell in header]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, separator, *body])


def format_latex_table(rows: Rows, formats: Mapping[str, str] | None = None) -> str:
    """Return a `tabular` for the package booktabs. The arguments are those of `format_table`."""
    header, *body = (f"{' & '.join(cells)} \\\\" for cells in _format_cells(rows, formats or {}, escape_latex))
    begin = f"\\begin{{tabular}}{{{'l' * len(get_column_names(rows))}}}"
    return "\n".join([begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])


def write_csv(path: Path, rows: Rows) -> None:
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        columns = get_column_names(rows)
        writer = csv.writer(file)
        writer.writerow(map(_escape_formula, columns))
        writer.writerows([_escape_formula(row.get(column)) for column in columns] for row in rows)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def _format_cells(rows: Rows, formats: Mapping[str, str], escape: Callable[[str], str]) -> list[list[str]]:
    """Return the header and the rows as escaped text, padded to the width of each column."""

    def format_cell(column: str, value: Any) -> str:
        default_format = ".3f" if isinstance(value, float) else ""
        return "" if value is None else escape(format(value, formats.get(column, default_format)))

    columns = get_column_names(rows)
    header = [escape(column) for column in columns]
    body = [[format_cell(column, row.get(column)) for column in columns] for row in rows]
    widths = [max(3, *map(len, cells)) for cells in zip(header, *body, strict=True)]
    return [list(map(str.ljust, cells, widths)) for cells in [header, *body]]


def _escape_formula(value: Any) -> Any:
    """A spreadsheet would evaluate a name such as `=cmd()`, unless it starts with an apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_PREFIXES) else value
