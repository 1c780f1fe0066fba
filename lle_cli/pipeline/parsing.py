"""Parse a chain: the stages of a shell pipeline in one string, without input and output files."""

import shlex
from functools import cache
from itertools import pairwise, takewhile
from threading import Lock
from typing import NamedTuple

from lle_cli.api import Kind
from lle_cli.errors import UsageError, about
from lle_cli.files.images import ReadOptions, WriteOptions
from lle_cli.files.streams import STDIO_PATH
from lle_cli.pipeline.steps import OUTPUT, Link, Step, list_tone_options
from lle_cli.plugins.command import Command, OptionGroup, suggest_names
from lle_cli.plugins.declaration import Parameter, RawOptions, list_options
from lle_cli.plugins.discovery import get_plugin_registry, list_methods
from lle_cli.plugins.plugin import load_plugin
from lle_cli.plugins.stages import STAGES
from lle_cli.plugins.typer_command import DeclaredCommand, Invocation, build_typer_command

_LINKS: dict[str, Link] = {STDIO_PATH: "latest", "{}": "source"}
_parser_lock = Lock()
"""Typer sets and deletes an environment variable while it parses, which is not thread-safe."""


class Chain(NamedTuple):
    steps: list[Step]
    io_options: RawOptions
    """The input options of the first stage, and the output options of the last."""


def parse_chain(text: str) -> Chain:
    """Parse `text` into steps. Raise `UsageError` if they cannot run in that order."""
    steps, stage_options = zip(*map(_parse_stage, _split_stages(text)), strict=True)
    _check_step_order(steps)
    io_options = {
        option.name: raw_options[option.name]
        for raw_options, options_class in (
            (stage_options[0], ReadOptions),
            (stage_options[-1], WriteOptions),
        )
        for option in list_options(options_class)
        if option.name in raw_options
    }
    return Chain(list(steps), io_options)


def _check_step_order(steps: tuple[Step, ...]) -> None:
    """Raise `UsageError` if a step needs an input that the steps before it do not produce."""
    for previous, step in pairwise(steps):
        if step.plugin.reads_raw:
            raise UsageError(f"{step.name} reads a raw file, so it must come first")
        input_kind = step.plugin.stage.input_kinds[-1]
        if previous.plugin.stage.output_kind is not input_kind:
            raise UsageError(
                f"{step.name} needs an input {input_kind.value}, "
                f"which {previous.name} does not produce"
            )
    available_kinds: set[Kind | None] = {steps[0].plugin.stage.input_kinds[0]}
    for step in steps:
        for parameter in step.list_image_parameters():
            if step.links.get(parameter.name) == "latest" and parameter.kind not in available_kinds:
                raise UsageError(f"{step.name}: no stage before it produces {parameter.name!r}")
        available_kinds.add(step.plugin.stage.output_kind)


def _split_stages(text: str) -> list[list[str]]:
    """Return the arguments of each stage in `text`, split as a POSIX shell would."""
    lexer = shlex.shlex(text, posix=True, punctuation_chars="|")
    lexer.whitespace_split, lexer.commenters = True, ""
    stages: list[list[str]] = [[]]
    try:
        for token in lexer:
            if token == "|":
                stages.append([])
            elif token.strip("\r\n") or not token:  # shlex keeps an escaped newline as a token.
                stages[-1].append(token.lstrip("\n"))
    except ValueError as error:
        raise UsageError(f"cannot parse the chain: {str(error).lower()}") from error
    stages = [arguments[1:] if arguments[:1] == ["lle"] else arguments for arguments in stages]
    if not all(stages):
        raise UsageError("the chain has an empty stage")
    return stages


def _parse_stage(arguments: list[str]) -> tuple[Step, RawOptions]:
    """Return the step for one stage's `arguments`, and all parameters that they specify."""
    name = _find_method_name(arguments)
    with about(name):
        parser = _build_stage_parser(name)
    command = parser.command
    arguments = _add_implicit_links(arguments[len(name.split()) :], command.options)
    with _parser_lock, parser.make_context(name, arguments) as context:
        invocation: Invocation = parser.invoke(context)
    raw_options, links = dict(invocation.raw_options), {}
    with about(name):
        if (piped_input := raw_options.pop(command.arguments[-1].name, STDIO_PATH)) not in _LINKS:
            raise UsageError(f"takes its input from the chain, not from {piped_input}")
        for parameter in (*command.arguments, *command.options):
            if parameter.kind and parameter.name in raw_options:
                if parameter.kind is Kind.SINK:
                    raise UsageError(f"{parameter.flag} is not allowed inside a chain")
                if raw_options[parameter.name] in _LINKS:
                    links[parameter.name] = _LINKS[raw_options[parameter.name]]
        return Step.from_options(name, raw_options, links), raw_options


def _find_method_name(arguments: list[str]) -> str:
    """Return the "stage method" that `arguments` start with, or raise `UsageError`."""
    stages = [name for name, stage in STAGES.items() if stage.output_kind]
    names = [name for name in get_plugin_registry().entries if name.partition(" ")[0] in stages]
    for name in names:
        if name.split() == arguments[: len(name.split())]:
            return name
    unknown_name = " ".join(takewhile(lambda argument: not argument.startswith("-"), arguments[:2]))
    stage = arguments[0]
    if stage in stages:
        methods = [f"{stage} {method}" for method in list_methods(stage)]
        if unknown_name == stage:
            raise UsageError(f"{stage} needs a method; choose from {', '.join(methods)}")
        hint = suggest_names(unknown_name, methods)
    else:
        hint = suggest_names(stage, stages)
    raise UsageError(f"{unknown_name or stage!r} is not a valid stage of a chain; {hint}")


@cache
def _build_stage_parser(name: str) -> DeclaredCommand:
    """Return the Typer command of the method `name`, without the batch and video options."""
    declaration = load_plugin(name).declaration
    # Every image argument is optional, since the chain can supply it.
    arguments = [Parameter(item.name, kind=item.kind) for item in declaration.data]
    option_groups = {
        OptionGroup.COMMAND: [*declaration.options, *list_tone_options(load_plugin(name))],
        OptionGroup.INPUT: list_options(ReadOptions),
        OptionGroup.OUTPUT: [OUTPUT, *list_options(WriteOptions)],
    }
    command = Command(declaration, arguments, option_groups, [], run=lambda _: None)
    return build_typer_command(name, command, in_chain=True)


def _add_implicit_links(arguments: list[str], options: list[Parameter]) -> list[str]:
    """Insert "-" after each image option, such as --guide, that has no value.

    Typer has no options with an optional value.
    """
    image_flags = {flag for option in options if option.kind for flag in option.flags}
    result = []
    for argument, following in pairwise([*arguments, "--"]):
        result.append(argument)
        if argument in image_flags and following.startswith("-") and following != STDIO_PATH:
            result.append(STDIO_PATH)
    return result
