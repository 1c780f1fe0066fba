"""`lle export METHOD`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from lle_cli.commands.outputs import OVERWRITE, protect_inputs
from lle_cli.commands.stage import add_weight_suggestions
from lle_cli.errors import UsageError
from lle_cli.files.directories import is_media_file
from lle_cli.files.images import check_output_file
from lle_cli.files.streams import stat_sources
from lle_cli.pipeline.steps import OUTPUT, list_option_files
from lle_cli.plugins.command import Command, Group, OptionGroup
from lle_cli.plugins.declaration import REQUIRED, RawOptions, parse_options, read_declaration
from lle_cli.plugins.discovery import get_plugin_registry, index_by_short_name, list_methods
from lle_cli.plugins.plugin import Plugin, load_plugin
from lle_cli.plugins.summaries import declares_raw, may_have_network, read_summary
from lle_cli.system.atomic import write_atomically

_OUTPUT = replace(OUTPUT, default=REQUIRED, help="The .onnx file to write.")


def build_command() -> Group:
    """Return the group. It accepts the short names of `lle train`, and any "stage method"."""
    full_names = index_by_short_name("net")

    def build_subcommand(name: str) -> Command | Group | None:
        if (full_name := full_names.get(name, name)) in get_plugin_registry().entries:
            return _build_method_command(name, full_name)
        return _build_stage_group(name) if list_methods(name) else None

    return Group(
        read_declaration(_export_model).summary,
        partial(_list_exportable_summaries, full_names),
        build_subcommand,
        ["lle export enhance -o model.onnx", "lle export denoise cnn -o denoise.onnx"],
    )


def _build_stage_group(stage: str) -> Group:
    names = {method: f"{stage} {method}" for method in list_methods(stage)}
    return Group(
        f"Write a method of lle {stage} as one ONNX model, if it is a network.",
        partial(_list_exportable_summaries, names),
        lambda name: _build_method_command(names[name], names[name]) if name in names else None,
    )


def _list_exportable_summaries(full_names: Mapping[str, str]) -> dict[str, str]:
    return {
        name: read_summary(full_name)
        for name, full_name in full_names.items()
        if may_have_network(full_name) and not declares_raw(full_name)
    }


def _build_method_command(name: str, full_name: str) -> Command:
    """Return `lle export NAME`, which exports the method `full_name`."""
    plugin = load_plugin(full_name)
    if not plugin.method.network:
        raise UsageError("has no network of its own to export")
    if plugin.reads_raw:
        raise UsageError("cannot be exported: its input is a raw file's mosaic, not an RGB image")
    from lle_cli.networks.method_module import list_graph_options

    with plugin.guard_call():
        exported_names = ["weights", *list_graph_options(plugin.method.graph)]
    options = (option for option in plugin.declaration.options if option.name in exported_names)
    option_groups = {
        OptionGroup.COMMAND: add_weight_suggestions(plugin, options),
        OptionGroup.OUTPUT: [_OUTPUT, OVERWRITE],
    }
    summary = f"Write lle {plugin.name} as one ONNX model."
    declaration = replace(read_declaration(_export_model), summary=summary)
    examples = [f"lle export {name} -o model.onnx"]
    return Command(declaration, [], option_groups, examples, partial(_export_model, plugin))


def _export_model(plugin: Plugin, raw_options: RawOptions) -> None:
    """Write a network as one image-to-image ONNX model.

    Its input "image" and its output "result" are float32 RGB from 0 to 1, of shape batch × 3 ×
    height × width, with any sizes. The weights and the options are embedded, so it needs only
    ONNX Runtime. Before it is written, it is compared with the method on a test image.
    """
    from lle_cli.networks import standalone
    from lle_cli.networks.method_module import MethodModule, list_graph_options
    from lle_cli.networks.weights import load_net

    network, graph = plugin.method.network, plugin.method.graph
    assert network
    parameters = plugin.declaration.options
    defaults = {parameter.name: parameter.default for parameter in parameters}
    values = defaults | parse_options(parameters, raw_options)
    output = raw_options[OUTPUT.name]
    check_output_file(output)
    if is_media_file(Path(output)):
        raise UsageError(f"{output} has an image extension, but -o is the file for the model")
    weight_files = list_option_files(plugin, parameters, {"weights": values["weights"]})
    protect_inputs(output, weight_files, raw_options)

    with plugin.guard_call():
        options = {name: values[name] for name in list_graph_options(graph)}
        net, _ = load_net(
            network.import_net_class(), network.name, network.locate(values["weights"])
        )
        model = standalone.export_model(
            MethodModule(network, net, graph, options), f"lle {plugin.name}"
        )
        standalone.check_model(
            model, partial(plugin.call_method, weights=network.wrap(net), **options)
        )
    write_atomically(Path(output), [model], sources=stat_sources(weight_files, output))
