"""Lay out and escape the cells of a table as text, Markdown or LaTeX."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # The preceding \\ would parse either as its argument.
    | {character: f"{{{character}}}" for character in "[*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "|": r"\textbar{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
    }
)


class Cell(NamedTuple):
    text: str
    is_bold: bool = False


class Header(NamedTuple):
    title: str
    group: str = ""
    """A title that adjacent columns share."""

    @property
    def full_title(self) -> str:
        return f"{self.group} {self.title}" if self.group else self.title


Body = Sequence[Sequence[Cell]]


def escape_unprintable(text: str) -> str:
    """Return `text` with control characters and surrogates as Python escape sequences."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def pad_cells(cells: Sequence[str], widths: Sequence[int]) -> list[str]:
    """Align the first of `cells` to the left of its width, and the others to the right."""
    return [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:], strict=True)]


def _align_rows(
    titles: Sequence[str], body: Body, escape: Callable[[str], str], bold_template: str = "%s"
) -> list[list[str]]:
    """Return `titles` and the rows of `body`, escaped and padded to their column's width."""
    rows = [
        [(bold_template if is_bold else "%s") % escape(text) for text, is_bold in row]
        for row in (map(Cell, titles), *body)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [pad_cells(row, widths) for row in rows]


def format_text_notes(notes: Sequence[str]) -> list[str]:
    return [f"# {escape_unprintable(note)}" for note in notes]


def format_text(headers: Sequence[Header], body: Body, notes: Sequence[str]) -> Iterator[str]:
    yield from format_text_notes(notes)
    yield from map(
        "  ".join, _align_rows([h.full_title for h in headers], body, escape_unprintable)
    )


def format_markdown(headers: Sequence[Header], body: Body, notes: Sequence[str]) -> Iterator[str]:
    def escape_markdown(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", escape_unprintable(text))

    titles, *rows = _align_rows([h.full_title for h in headers], body, escape_markdown, "**%s**")
    delimiter_row = [
        "-" * len(titles[0]),
        *("-" * max(len(title) - 1, 1) + ":" for title in titles[1:]),
    ]
    yield from (f"| {' | '.join(row)} |" for row in (titles, delimiter_row, *rows))
    yield from (f"\n{escape_markdown(note)}" for note in notes)


def format_latex(headers: Sequence[Header], body: Body, notes: Sequence[str]) -> Iterator[str]:
    aligned = _align_rows([h.title for h in headers], body, _escape_latex, r"\textbf{%s}")
    titles, *rows = (rf"{' & '.join(row)} \\" for row in aligned)
    column_count = len(headers)
    yield rf"\begin{{tabular}}{{l{'r' * (column_count - 1)}}}"
    yield r"\hline"
    if any(header.group for header in headers):
        yield from _format_latex_groups(headers)
    yield from (titles, r"\hline", *rows, r"\hline")
    yield from (
        rf"\multicolumn{{{column_count}}}{{l}}{{\footnotesize {_escape_latex(n)}}} \\"
        for n in notes
    )
    yield r"\end{tabular}"


def _format_latex_groups(headers: Sequence[Header]) -> Iterator[str]:
    """Yield the row of group titles, and the rules under them."""
    cells, rules, first = [], [], 1
    for group, members in groupby(header.group for header in headers):
        count = len(list(members))
        cells.append(rf"\multicolumn{{{count}}}{{c}}{{{_escape_latex(group)}}}")
        if group:
            rules.append(rf"\cline{{{first}-{first + count - 1}}}")
        first += count
    yield rf"{' & '.join(cells)} \\"
    yield " ".join(rules)


def _escape_latex(text: str) -> str:
    # Separate "--" and ",,", which TeX would typeset as ligatures.
    return re.sub(r"([-,])(?=\1)", r"\1{}", escape_unprintable(text).translate(_LATEX_ESCAPES))


FORMATTERS = {"text": format_text, "markdown": format_markdown, "latex": format_latex}
