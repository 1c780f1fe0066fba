"""Write the mean scores of chains: one row per chain, and one group of columns per data set."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from lle_cli.reports.scoring import Row, format_score
from lle_cli.reports.table_formats import (
    FORMATTERS,
    Cell,
    Header,
    escape_unprintable,
    format_text_notes,
    pad_cells,
)
from lle_cli.reports.tables import (
    Labels,
    TableFormat,
    compute_mean,
    escape_formula,
    list_notes,
    report_undefined_scores,
    write_csv_row,
)

_MIN_TEXT_WIDTH = 7
"""Text rows are printed before the later values are known, so their columns have a fixed width."""


class Column(NamedTuple):
    metric: str
    dataset: str = ""
    better: Literal["higher", "lower"] | None = None
    decimals: int | None = None


class Means(NamedTuple):
    """The mean scores of one chain on one data set."""

    values: Mapping[str, float | None]
    image_count: int

    @classmethod
    def from_rows(cls, rows: Iterable[Row]) -> Self:
        # One undefined score makes the mean undefined. Skipping that image would average the chains
        # over different sets of images.
        scores = [row.values for row in report_undefined_scores(rows)]
        names = scores[0] if scores else ()
        return cls({n: compute_mean([values[n] for values in scores]) for n in names}, len(scores))


class ChainEntry(NamedTuple):
    """What identifies one row."""

    chain: str
    label: str | None = None
    parameter_count: int | None = None


@dataclass(frozen=True)
class ChainTable:
    entries: Sequence[ChainEntry]
    columns: Sequence[Column]
    labels: Labels
    shows_parameters: bool = False

    def write_rows(self, means: Iterable[Mapping[str, Means]], table_format: TableFormat) -> None:
        """Print the table. `means` lazily yields, for each entry, its means by data set name."""
        if table_format == "csv":
            return self._write_csv(means)
        # Bold cells depend on every row, so Markdown and LaTeX show progress on standard error.
        stream = sys.stdout if table_format == "text" else sys.stderr
        headers = self._list_headers()
        names = [entry.label or entry.chain for entry in self.entries]
        titles = [escape_unprintable(header.full_title) for header in headers]
        widths = [max(len(title), _MIN_TEXT_WIDTH) for title in titles]
        widths[0] = max(len(escape_unprintable(name)) for name in (titles[0], *names))
        body: list[list[Cell]] = []
        for name, entry, by_dataset in zip(names, self.entries, means, strict=True):
            if not body:
                counts = (f"{dataset} {m.image_count}".strip() for dataset, m in by_dataset.items())
                notes = list_notes({"pictures": ", ".join(counts), **self.labels})
                title_line = "  ".join(pad_cells(titles, widths))
                print(*format_text_notes(notes), title_line, sep="\n", file=stream)
            texts = [name, *self._format_values(entry, by_dataset)]
            cells = pad_cells([*map(escape_unprintable, texts)], widths)
            print(*cells, sep="  ", file=stream, flush=True)
            body.append([*map(Cell, texts)])
        if table_format != "text":
            self._mark_best_cells(body)
            print(*FORMATTERS[table_format](headers, body, notes), sep="\n")
        return None

    def get_extra_fields(self, entry: ChainEntry, dataset: str) -> dict[str, Any]:
        """Return the CSV and JSON fields that --label, --dataset and --parameters add."""
        return {
            **({"label": entry.label} if entry.label else {}),
            **({"dataset": dataset} if dataset else {}),
            **({"parameters": entry.parameter_count} if self.shows_parameters else {}),
        }

    def _list_headers(self) -> list[Header]:
        return [
            Header("method" if self.entries[0].label else "chain"),
            *[Header("parameters")] * self.shows_parameters,
            *(Header(column.metric, column.dataset) for column in self.columns),
        ]

    def _format_values(self, entry: ChainEntry, by_dataset: Mapping[str, Means]) -> Iterator[str]:
        if self.shows_parameters:
            yield format_parameter_count(entry.parameter_count)
        for column in self.columns:
            value = by_dataset[column.dataset].values.get(column.metric)
            yield format_score(value, column.decimals)

    def _mark_best_cells(self, body: Sequence[list[Cell]]) -> None:
        """Set the best cells of each column of `body` in bold. Values that print alike tie."""
        for index, column in enumerate(self.columns, -len(self.columns)):
            texts = [row[index].text for row in body if row[index].text != format_score(None)]
            if column.better and len(texts) > 1:
                best = (max if column.better == "higher" else min)(texts, key=float)
                for row in body:
                    row[index] = Cell(row[index].text, row[index].text == best)

    def _write_csv(self, means: Iterable[Mapping[str, Means]]) -> None:
        """Print one unrounded line for each chain and data set."""
        metric_names = dict.fromkeys(column.metric for column in self.columns)
        records = (
            {
                "chain": escape_formula(entry.chain),
                **{
                    name: escape_formula(value, "'") if isinstance(value, str) else value
                    for name, value in self.get_extra_fields(entry, dataset).items()
                },
                **{name: values.get(name) for name in metric_names},
                "pictures": image_count,
                **{name: escape_formula(text) for name, text in self.labels.items()},
            }
            for entry, by_dataset in zip(self.entries, means, strict=True)
            for dataset, (values, image_count) in by_dataset.items()
        )
        for index, record in enumerate(records):
            if index == 0:
                write_csv_row(record)
            write_csv_row(record.values())


def format_parameter_count(count: int | None) -> str:
    """Return `count` to three significant digits, such as "79.4K" or "1.61M"."""
    if count is None:
        return "-"
    rounded = float(f"{count:.3g}")
    for factor, suffix in (1e9, "G"), (1e6, "M"), (1e3, "K"):
        if rounded >= factor:
            return f"{rounded / factor:#.3g}".rstrip(".") + suffix
    return str(count)
