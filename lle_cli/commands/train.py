"""`lle train METHOD`."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from lle_cli.arrays.samples import Floats, read_only
from lle_cli.commands.outputs import OVERWRITE, protect_inputs
from lle_cli.commands.stage import add_weight_suggestions
from lle_cli.errors import UsageError
from lle_cli.files.directories import find_images, is_media_file
from lle_cli.files.images import ReadOptions, check_output_file
from lle_cli.pipeline.steps import OUTPUT, list_option_files
from lle_cli.plugins.command import Command, Group, OptionGroup
from lle_cli.plugins.declaration import (
    REQUIRED,
    Parameter,
    RawOptions,
    parse_options,
    read_declaration,
)
from lle_cli.plugins.discovery import index_by_short_name
from lle_cli.plugins.plugin import Plugin, load_plugin
from lle_cli.plugins.stages import STAGES, get_stage
from lle_cli.plugins.summaries import may_have_network, read_summary
from lle_cli.system.atomic import write_atomically

_STAGE = STAGES["train"]
_PHOTOS = Parameter(
    "photos",
    Path,
    REQUIRED,
    "A directory of well-exposed photos. May be repeated.",
    is_multiple=True,
)
_OUTPUT = replace(OUTPUT, default=REQUIRED, help="The file to write.")


def build_command() -> Group:
    full_names = index_by_short_name("net", "train")

    def list_summaries() -> dict[str, str]:
        return {
            name: read_summary(full_name)
            for name, full_name in full_names.items()
            if get_stage(full_name) is _STAGE or may_have_network(full_name)
        }

    def build_subcommand(name: str) -> Command | None:
        if name not in full_names:
            return None
        plugin = load_plugin(full_names[name])
        build = _build_fit_command if plugin.stage is _STAGE else _build_network_command
        return build(name, plugin)

    return Group(_STAGE.summary, list_summaries, build_subcommand, ["lle train METHOD --help"])


def _build_fit_command(name: str, plugin: Plugin) -> Command:
    """Return the command for a method of the stage "train", which fits a model to photos."""
    option_groups = {
        OptionGroup.COMMAND: [_PHOTOS, *plugin.declaration.options],
        OptionGroup.OUTPUT: [_OUTPUT, OVERWRITE],
    }
    examples = [f"lle train {name} --photos good/ -o model.npz"]
    return Command(plugin.declaration, [], option_groups, examples, partial(_fit_model, plugin))


def _build_network_command(name: str, plugin: Plugin) -> Command:
    """Return the command that runs the trainer on the network of `plugin`."""
    if not plugin.method.network:
        raise UsageError("has no network to train")
    from lle_cli.training.trainer import train

    trainer = read_declaration(train)
    with plugin.guard_call():
        module_options = read_declaration(plugin.method.network.import_net_class().__init__).options

    def train_network(raw_options: RawOptions) -> None:
        trainer_values = parse_options(trainer.options, raw_options)
        module_values = parse_options(module_options, raw_options)
        _check_output(plugin, [*trainer.options, *module_options], raw_options)
        with plugin.guard_call():
            report = train(plugin.method, module_values, **trainer_values)
        print(json.dumps({key: round(value, 5) for key, value in report.items()}))

    weights = next(iter(plugin.method.network.list_shipped_sets()), "old.safetensors")
    pairs = "--low short/ --high long/" if plugin.reads_raw else "--low dark/ --high bright/"
    examples = [
        f"lle train {name} {pairs} --minutes 10 -o mine.safetensors",
        f"lle train {name} --photos good/ --weights {weights} --steps 500 -o mine.safetensors",
    ]
    option_groups = {
        OptionGroup.COMMAND: [*add_weight_suggestions(plugin, trainer.options), OVERWRITE],
        OptionGroup.NETWORK: list(module_options),
    }
    declaration = replace(trainer, summary=f"Train the network of lle {plugin.name}.")
    return Command(declaration, [], option_groups, examples, train_network)


def _check_output(plugin: Plugin, options: Iterable[Parameter], raw_options: RawOptions) -> None:
    """Raise an error if -o is unwritable, an image, or a file that one of `options` reads."""
    output = raw_options[OUTPUT.name]
    check_output_file(output)
    if is_media_file(Path(output)):
        raise UsageError(f"{output} has an image extension, but -o is the file for the model")
    input_options = (option for option in options if option.name != OUTPUT.name)
    protect_inputs(output, list_option_files(plugin, input_options, raw_options), raw_options)


def _fit_model(plugin: Plugin, raw_options: RawOptions) -> None:
    def read_photos() -> Iterator[Floats]:
        for directory in raw_options[_PHOTOS.name]:
            for path in find_images(Path(directory)):
                yield read_only(ReadOptions().read(str(path)).samples)

    options = parse_options(plugin.declaration.options, raw_options)
    _check_output(plugin, plugin.declaration.options, raw_options)
    with plugin.guard_call():
        model = memoryview(plugin.call_method(read_photos(), **options))
    write_atomically(Path(raw_options[OUTPUT.name]), [model])
