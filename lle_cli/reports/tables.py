"""Write the scores of files as JSON, as CSV, or as a table."""

import csv
import json
import math
import statistics
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from lle_cli.errors import escape_controls
from lle_cli.reports.scoring import Row, format_score
from lle_cli.reports.table_formats import FORMATTERS, Cell, Header

TableFormat = Literal["text", "csv", "json", "markdown", "latex"]
Labels = Mapping[str, str]
Line = tuple[str, Sequence[float | None]]
"""The name of a file, and its scores."""


def write_file_table(
    rows: Iterable[Row],
    metric_names: Sequence[str],
    labels: Labels,
    table_format: TableFormat,
    decimals: int | None = None,
) -> None:
    """Print one line per file. Text, Markdown and LaTeX tables end with the column means."""
    if table_format == "json":
        for row in rows:
            write_json_row(row, labels)
        return
    titles = ["file", *metric_names]
    lines = ((row.file, [*row.values.values()]) for row in report_undefined_scores(rows))
    if table_format == "csv":
        write_csv_row([*titles, *labels])
        for name, values in lines:
            write_csv_row([escape_formula(name), *values, *map(escape_formula, labels.values())])
        return
    body = [
        [Cell(name), *(Cell(format_score(value, decimals)) for value in values)]
        for name, values in _append_mean([*lines])
    ]
    print(*FORMATTERS[table_format]([*map(Header, titles)], body, list_notes(labels)), sep="\n")


def _append_mean(lines: Sequence[Line]) -> Sequence[Line]:
    columns = zip(*(values for _, values in lines), strict=True)
    means = [compute_mean([value for value in column if value is not None]) for column in columns]
    return [*lines, ("mean", means)] if len(lines) > 1 else lines


def compute_mean(values: Sequence[float | None]) -> float | None:
    """Return the mean of `values`, or None if there are none or any is None."""
    defined_values = [value for value in values if value is not None]
    return statistics.fmean(defined_values) if 0 < len(defined_values) == len(values) else None


def list_notes(labels: Labels) -> list[str]:
    return [f"{name}: {text}" for name, text in labels.items()]


def report_undefined_scores(rows: Iterable[Row]) -> Iterator[Row]:
    """Yield `rows`, and print the reason for each undefined score to standard error."""
    for row in rows:
        yield row
        subject = ": ".join(filter(None, [row.file, row.chain]))
        for name, reason in row.reasons.items():
            print(
                escape_controls(f"lle score: {subject}: {name} is undefined: {reason}"),
                file=sys.stderr,
            )


def write_json_row(row: Row, extra_fields: Mapping[str, Any]) -> None:
    # JSON cannot represent infinity, which is the PSNR of identical images.
    infinite = {name: "infinite" for name, v in row.values.items() if v and math.isinf(v)}
    record: dict[str, Any] = {
        "file": row.file,
        **({"chain": row.chain, "seconds": row.seconds} if row.chain else {}),
        **row.values,
        **dict.fromkeys(infinite),
        **extra_fields,
    }
    if reasons := row.reasons | infinite:
        record["reasons"] = reasons
    print(json.dumps(record), flush=True)


def write_csv_row(values: Iterable[object]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerow(values)
    sys.stdout.flush()


def escape_formula(text: str, prefix: str = "./") -> str:
    """Prepend `prefix` if a spreadsheet would evaluate `text`. The default keeps a path valid."""
    return prefix + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
