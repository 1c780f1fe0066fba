"""The root of the command tree, and the function that parses and runs a command line."""

import pkgutil
from collections.abc import Sequence

from lle_cli.commands.stage import build_stage_command, build_stage_group
from lle_cli.commands.typer_group import parse_command_line
from lle_cli.errors import about
from lle_cli.plugins.command import Command, Group
from lle_cli.plugins.discovery import get_plugin_registry
from lle_cli.plugins.stages import STAGES

_TOOL_SUMMARIES = {
    "merge": STAGES["merge"].summary,
    "score": STAGES["score"].summary,
    "run": "Apply a chain of stages to an image, or to files and directories.",
    "compare": "Show photos before and after, on a web page or a contact sheet.",
    "train": STAGES["train"].summary,
    "export": "Write a network as one image-to-image ONNX model.",
    "plugins": "List every method with its source, or check them.",
}
"""The commands that have a module of the same name in this package, with a `build_command`."""


def _list_summaries() -> dict[str, str]:
    stages = {name: stage.summary for name, stage in STAGES.items() if stage.output_kind}
    return stages | _TOOL_SUMMARIES


def _build_subcommand(name: str) -> Command | Group | None:
    if name in _TOOL_SUMMARIES:
        tool: Command | Group = pkgutil.resolve_name(f"{__package__}.{name}:build_command")()
        return tool
    if name in get_plugin_registry().entries:
        return build_stage_command(name)
    return build_stage_group(name) if name in STAGES else None


PROGRAM = Group(
    "Turn photos taken in too little light into well-exposed, natural ones.",
    _list_summaries,
    _build_subcommand,
    [
        "lle enhance in.jpg -o out.jpg",
        "lle enhance photos/ --out-dir bright/",
        "lle illum max-rgb in.png | lle refine guided -r 8 -e 1e-4 | lle divide in.png > out.png",
    ],
)


def run_program(arguments: Sequence[str]) -> int:
    """Run the command that `arguments` specify, and return its exit status."""
    invocation = parse_command_line(PROGRAM, arguments or ["--help"])
    if isinstance(invocation, int):
        return invocation
    with about(invocation.command_path):
        return invocation.command.run(invocation.raw_options) or 0
