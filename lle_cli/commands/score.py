"""`lle score METRIC[,METRIC]`."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, zip_longest
from pathlib import Path
from typing import Annotated, get_args

from lle_cli.api import Option
from lle_cli.errors import DataError, UsageError, escape_controls
from lle_cli.files.images import ReadOptions
from lle_cli.files.streams import (
    STDIO_PATH,
    check_standard_input,
    check_standard_output,
    get_input_name,
)
from lle_cli.plugins.command import Command, Group, OptionGroup, suggest_names
from lle_cli.plugins.declaration import (
    Parameter,
    RawOptions,
    build_options,
    list_options,
    parse_options,
)
from lle_cli.plugins.discovery import list_methods
from lle_cli.plugins.plugin import Plugin, load_plugin
from lle_cli.plugins.stages import STAGES
from lle_cli.plugins.summaries import read_summary
from lle_cli.reports.chain_table import ChainEntry, ChainTable, Column, Means
from lle_cli.reports.chains import ScoredChain
from lle_cli.reports.datasets import Dataset
from lle_cli.reports.scoring import Metric, Row
from lle_cli.reports.tables import Labels, TableFormat, write_file_table, write_json_row

_IMAGES = Parameter(
    "images", is_multiple=True, help="Images and directories. Standard input if absent or -."
)


@dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    """The options that all metrics have.

    Parameters
    ----------
    ref
        The reference image, or a directory of references, which are paired with IMAGES by name.
        Repeat it for each --dataset.
    chain
        Score the 8-bit result of this chain, as for lle run, on each image. May be repeated; the
        table then has the means of each chain.
    label
        Row label of a --chain. Give one for each chain, in the same order.
    dataset
        Name of a data set, which becomes a group of columns. Give one for each of IMAGES, in the
        same order. Data sets after the last --ref get only the metrics that need no reference.
    parameters
        Add a column with the parameter count of each chain's networks.
    decimals
        Decimal places in a text, Markdown or LaTeX table. With --chain, each metric defaults to
        those that papers usually report.
    match_mean
        First scale each image to the mean of its reference. This leaks the reference into the
        score, so the report is labelled.
    csv
        Print CSV.
    json
        Print JSON, one object a line.
    markdown
        Print a Markdown table.
    latex
        Print a LaTeX tabular.
    """

    ref: Sequence[str] = ()
    chain: Sequence[str] = ()
    label: Sequence[str] = ()
    dataset: Sequence[str] = ()
    parameters: bool = False
    decimals: Annotated[int | None, Option(at_least=0, at_most=15)] = None
    match_mean: bool = False
    csv: bool = False
    json: bool = False
    markdown: bool = False
    latex: bool = False

    def get_table_format(self) -> TableFormat:
        formats: list[TableFormat] = [
            name for name in get_args(TableFormat) if getattr(self, name, False)
        ]
        if len(formats) > 1:
            raise UsageError(f"use --{formats[0]} or --{formats[1]}, not both")
        return formats[0] if formats else "text"


def build_command() -> Group:
    return Group(
        STAGES["score"].summary,
        lambda: {name: read_summary(f"score {name}") for name in list_methods("score")},
        _build_metrics_command,
        [
            "lle score psnr,ssim out.png --ref truth.png --json",
            "lle score psnr,ssim low/ --ref high/ --chain enhance --chain 'net sci' --latex",
            "lle score psnr a/low b/low --ref a/high --ref b/high --dataset A --dataset B "
            "--chain enhance --label Ours --parameters",
            "lle score METRIC --help",
        ],
    )


def load_metrics(names: str) -> list[Plugin]:
    """Return the plugins for the comma-separated metric `names`, without duplicates."""
    valid_names = list_methods("score")
    requested_names = dict.fromkeys(name.strip() for name in names.split(","))
    for name in requested_names:
        if name not in valid_names:
            raise UsageError(f"{name!r} is not a metric; {suggest_names(name, valid_names)}")
    return [load_plugin(f"score {name}") for name in requested_names]


def _build_metrics_command(names: str) -> Command:
    plugins = load_metrics(names)
    metric_options = {o.name: o for plugin in plugins for o in plugin.declaration.options}
    declaration = plugins[0].declaration
    if len(plugins) > 1:
        summaries = "\n\n".join(f"{p.name}: {p.declaration.summary}" for p in plugins)
        declaration = replace(
            declaration, summary="Measure images.", description=summaries, sections={}
        )
    needs_reference = any(len(plugin.declaration.data) > 1 for plugin in plugins)
    examples = [
        f"lle score {names} out.png" + " --ref ref.png" * needs_reference,
        f"lle score {names} results/" + " --ref references/" * needs_reference + " --csv",
    ]
    option_groups = {
        OptionGroup.COMMAND: [*metric_options.values(), *list_options(ScoreOptions)],
        OptionGroup.INPUT: list_options(ReadOptions),
    }
    return Command(declaration, [_IMAGES], option_groups, examples, partial(_score_images, plugins))


def _score_images(plugins: Sequence[Plugin], raw_options: RawOptions) -> int:
    metrics = [Metric(p, parse_options(p.declaration.options, raw_options)) for p in plugins]
    options = build_options(ScoreOptions, raw_options)
    paths, table_format = raw_options.get(_IMAGES.name, [STDIO_PATH]), options.get_table_format()
    _check_usage(metrics, options, paths)
    read_options = build_options(ReadOptions, raw_options)
    chains = {text: ScoredChain.from_text(text, read_options) for text in options.chain}
    datasets = _open_datasets(metrics, options, paths, read_options)
    labels = {name: text for metric in metrics for name, text in metric.get_labels().items()}
    if options.match_mean:
        labels["matched"] = "scaled to the mean of the reference"

    is_single_value = len(paths) == len(metrics) == 1 and not Path(paths[0]).is_dir()
    if chains:
        _write_chain_scores(chains, datasets, labels, options)
    elif is_single_value and table_format == "text" and options.decimals is None:
        _print_single_value(datasets[""].score_file(paths[0]), labels)
    else:
        metric_names = [metric.name for metric in metrics]
        rows = datasets[""].generate_rows()
        write_file_table(rows, metric_names, labels, table_format, options.decimals)
    return int(any(dataset.has_failures for dataset in datasets.values()))


def _check_usage(metrics: Sequence[Metric], options: ScoreOptions, paths: Sequence[str]) -> None:
    for name in ("label", "dataset", "parameters"):
        if getattr(options, name) and not options.chain:
            raise UsageError(f"--{name} needs --chain")
    for flag, values, subject, expected_count in (
        ("--label", options.label, "--chain", len(options.chain)),
        ("--dataset", options.dataset, "of IMAGES", len(paths)),
    ):
        if values and len(values) != expected_count:
            raise UsageError(
                f"expected one {flag} for each {subject}: {expected_count}, not {len(values)}"
            )
    if len(set(options.dataset)) < len(options.dataset):
        raise UsageError("each --dataset must have a different name")
    if options.dataset and len(options.ref) > len(options.dataset):
        raise UsageError("expected at most one --ref for each --dataset")
    names_needing_reference = [m.name for m in metrics if _needs_ground_truth(m, options)]
    if names_needing_reference and not options.ref:
        raise UsageError(f"{names_needing_reference[0]} needs --ref")
    if options.match_mean and len(options.ref) < max(len(options.dataset), 1):
        raise UsageError("--match-mean needs --ref" + " for each --dataset" * bool(options.dataset))
    check_standard_input([*paths, *options.ref])
    check_standard_output()


def _needs_ground_truth(metric: Metric, options: ScoreOptions) -> bool:
    return metric.needs_reference and not (options.chain and metric.needs_original)


def _open_datasets(
    metrics: Sequence[Metric],
    options: ScoreOptions,
    paths: Sequence[str],
    read_options: ReadOptions,
) -> dict[str, Dataset]:
    """Return the data sets by name. Without --dataset, all `paths` are one, whose name is ""."""
    open_dataset = partial(Dataset, read_options=read_options, match_mean=options.match_mean)
    if not options.dataset:
        return {"": open_dataset(paths, options.ref[-1] if options.ref else None, metrics)}
    datasets = {}
    for name, path, reference_path in zip_longest(options.dataset, paths, options.ref):
        usable_metrics = [
            m for m in metrics if reference_path or not _needs_ground_truth(m, options)
        ]
        if not usable_metrics:
            raise UsageError(f"{metrics[0].name} needs a --ref for the data set {name}")
        datasets[name] = open_dataset([path], reference_path, usable_metrics)
    return datasets


def _write_chain_scores(
    chains: Mapping[str, ScoredChain],
    datasets: Mapping[str, Dataset],
    labels: Labels,
    options: ScoreOptions,
) -> None:
    entries = [
        ChainEntry(text, label, chains[text].count_parameters() if options.parameters else None)
        for text, label in dict.fromkeys(zip_longest(options.chain, options.label))
    ]
    columns = [
        Column(
            metric.name,
            name,
            metric.plugin.method.better,
            metric.plugin.method.decimals if options.decimals is None else options.decimals,
        )
        for name, dataset in datasets.items()
        for metric in dataset.metrics
    ]
    table = ChainTable(entries, columns, labels, options.parameters)
    if options.json:
        for name, dataset in datasets.items():
            rows = dataset.generate_rows([chains[entry.chain] for entry in entries])
            for row, entry in zip(rows, cycle(entries), strict=False):
                write_json_row(row, {**table.get_extra_fields(entry, name), **labels})
        return
    means = (
        {name: Means.from_rows(d.generate_rows([chains[e.chain]])) for name, d in datasets.items()}
        for e in entries
    )
    table.write_rows(means, options.get_table_format())


def _print_single_value(row: Row, labels: dict[str, str]) -> None:
    """Print the score in `row` without a table, and `labels` to standard error."""
    for name, reason in row.reasons.items():
        raise DataError(f"{get_input_name(row.file)}: {name} is undefined: {reason}")
    for name, text in labels.items():
        print(escape_controls(f"{name}: {text}"), file=sys.stderr)
    print(*(f"{value:.7g}" for value in row.values.values()))
