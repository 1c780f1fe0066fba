"""The commands that produce an image or a map: `lle STAGE [METHOD]`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from lle_cli.batch.options import BatchOptions
from lle_cli.commands.outputs import OVERWRITE, reject_positional_output
from lle_cli.commands.running import run_single, run_steps
from lle_cli.files.images import ReadOptions, WriteOptions
from lle_cli.files.streams import STDIO_PATH
from lle_cli.pipeline.steps import OUTPUT, Step, list_tone_options
from lle_cli.plugins.command import Command, Group, OptionGroup
from lle_cli.plugins.declaration import REQUIRED, Parameter, RawOptions, list_options
from lle_cli.plugins.discovery import list_methods
from lle_cli.plugins.plugin import Plugin, load_plugin
from lle_cli.plugins.stages import STAGES
from lle_cli.plugins.summaries import read_summary
from lle_cli.video.options import VideoOptions

BATCH_INPUT_HELP = (
    "With --out-dir, any number of files and directories. If standard output is a terminal, "
    "the result of a.jpg goes to a-enhanced.jpg."
)


def build_stage_group(stage: str) -> Group:
    """Return the group of all methods of `stage`."""
    methods = list_methods(stage)
    return Group(
        STAGES[stage].summary,
        lambda: {method: read_summary(f"{stage} {method}") for method in methods},
        lambda method: build_stage_command(f"{stage} {method}") if method in methods else None,
        [STAGES[stage].example.format(f"{stage} METHOD"), f"lle {stage} METHOD --help"],
    )


def build_stage_command(name: str) -> Command:
    """Return the command for the method `name`, such as "curve gamma"."""
    plugin = load_plugin(name)
    declaration, has_batch = plugin.declaration, plugin.stage.is_image_filter
    *other_inputs, piped_input = declaration.data
    help_texts = [piped_input.help, "Standard input if absent or -.", BATCH_INPUT_HELP * has_batch]
    piped_input = replace(
        piped_input, default=None, is_multiple=has_batch, help=" ".join(filter(None, help_texts))
    )
    option_groups = {
        OptionGroup.COMMAND: [
            *add_weight_suggestions(plugin, declaration.options),
            *list_tone_options(plugin),
        ],
        **group_host_options(has_batch=has_batch),
    }
    required = (f"{o.flag} {o.metavar}" for o in declaration.options if o.default is REQUIRED)
    prefix = " ".join([name, *required])
    file, directory = ("in.dng", "raw/") if plugin.reads_raw else ("in.jpg", "photos/")
    examples = [plugin.stage.example.format(prefix).replace("in.jpg", file)]
    if has_batch:
        examples.append(f"lle {prefix} {directory} --out-dir bright/")
    arguments = [*other_inputs, piped_input]
    return Command(declaration, arguments, option_groups, examples, partial(_run_stage, plugin))


def group_host_options(*, has_batch: bool) -> dict[OptionGroup, list[Parameter]]:
    """Return the options that a stage has besides those of its method."""
    return {
        OptionGroup.INPUT: list_options(ReadOptions),
        # The batch options have their own --overwrite.
        OptionGroup.OUTPUT: [
            OUTPUT,
            *list_options(WriteOptions),
            *([] if has_batch else [OVERWRITE]),
        ],
        OptionGroup.BATCH: list_options(BatchOptions) if has_batch else [],
        OptionGroup.VIDEO: list_options(VideoOptions),
    }


def add_weight_suggestions(plugin: Plugin, options: Iterable[Parameter]) -> list[Parameter]:
    """Return `options`, with the weight sets that `plugin` ships as suggestions for --weights."""
    network = plugin.method.network
    return [
        replace(parameter, option=replace(parameter.option, suggest=network.list_shipped_sets))
        if network and parameter.name == "weights"
        else parameter
        for parameter in options
    ]


def _run_stage(plugin: Plugin, raw_options: RawOptions) -> int:
    input_name = plugin.declaration.data[-1].name
    step_options = {name: value for name, value in raw_options.items() if name != input_name}
    step = Step.from_options(plugin.name, step_options)
    if not plugin.stage.is_image_filter:
        return run_single([step], raw_options.get(input_name, STDIO_PATH), raw_options)
    input_paths = raw_options.get(input_name, [])
    reject_positional_output(input_paths, raw_options)
    return run_steps([step], input_paths, raw_options)
