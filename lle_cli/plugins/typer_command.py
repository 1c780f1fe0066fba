"""Build the Typer command that parses a command line, or one stage of a chain."""

import inspect
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand

from lle_cli.errors import PluginError, UsageError, about
from lle_cli.plugins.command import (
    DEBUG,
    HELP,
    Command,
    OptionGroup,
    format_argument,
    format_option,
)
from lle_cli.plugins.declaration import REQUIRED, Parameter, RawOptions

CONTEXT_SETTINGS = {"help_option_names": HELP.flags, "max_content_width": 100}


class Invocation(NamedTuple):
    """The result of parsing: a command, and the parameters that the user specified."""

    command_path: str
    """The prefix of its error messages, such as "lle curve gamma"."""
    command: Command
    raw_options: RawOptions


class _ConversionError(typer.BadParameter):
    """A `UsageError` from a value parser. Pydantic would reword that, as it is a `ValueError`."""


class DeclaredCommand(TyperCommand):
    """A Typer command with one-line errors, and with its options grouped in the help.

    The overrides take `Any`, because Typer does not export the types of their parameters.
    """

    command: Command
    error_hint: str
    """Follows the message of a syntax error."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with translate_usage_errors(ctx.command_path, self.error_hint):
            if not ctx.resilient_parsing:
                _reject_short_flag_with_equals(args, self.command.options)
            extra_arguments = super().parse_args(ctx, args)
            if extra_arguments and not ctx.resilient_parsing:
                message = f"unexpected argument {extra_arguments[0]!r}"
                if self.add_help_option and any("-o" in o.flags for o in self.command.options):
                    message += f"; {suggest_output_option(extra_arguments[0])}"
                raise UsageError(message)
        return extra_arguments

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *map(format_argument, self.command.arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        # Typer groups options only in its Rich output, and shows types such as <list[str]>.
        sections = {"Arguments": [(a.name.upper(), a.help) for a in self.command.arguments]}
        option_groups = {**self.command.option_groups, OptionGroup.GENERAL: [DEBUG, HELP]}
        for group, options in option_groups.items():
            sections[group] = [(format_option(option), option.full_help) for option in options]
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def build_typer_command(
    command_path: str, command: Command, *, in_chain: bool = False
) -> DeclaredCommand:
    """Return a Typer command whose callback returns the `Invocation` of `command`.

    The caller runs it, because Typer would replace a `BrokenPipeError` or an `EOFError` of the
    handler with its own exit status. A stage `in_chain` has neither --help nor --debug.
    """
    _check_name_conflicts(command.arguments, [*command.options, DEBUG, HELP])
    options = command.options if in_chain else [*command.options, DEBUG]

    def create_invocation(**values: Any) -> Invocation:
        raw_options = {name: value for name, value in values.items() if value is not None}
        return Invocation(command_path, command, raw_options)

    vars(create_invocation)["__signature__"] = inspect.Signature(
        [*map(_declare_argument, command.arguments), *map(_declare_option, options)]
    )
    declaration = command.declaration
    notes = [f"{title}: {text}" for title, text in declaration.sections.items()]
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(
        command_path.rpartition(" ")[2],
        cls=DeclaredCommand,
        context_settings={**CONTEXT_SETTINGS, "allow_extra_args": True},
        add_help_option=not in_chain,
        help="\n\n".join(filter(None, [declaration.summary, declaration.description, *notes])),
        epilog=format_epilog(command.examples),
    )(create_invocation)
    typer_command = typer.main.get_command(app)
    assert isinstance(typer_command, DeclaredCommand)
    typer_command.command = command
    typer_command.error_hint = (
        f"in a chain, a stage takes only the method, input and output options of "
        f"'lle {command_path} --help'"
        if in_chain
        else f"see '{command_path} --help'"
    )
    return typer_command


@contextmanager
def translate_usage_errors(command_path: str, hint: str) -> Iterator[None]:
    """Raise Typer's errors as a `UsageError` that starts with `command_path` and ends in `hint`."""
    with about(command_path):
        try:
            yield
        except _ConversionError as error:
            raise UsageError(error.message) from error
        except typer.TyperException as error:
            raise UsageError(f"{error.format_message().rstrip('.')}; {hint}") from error


def suggest_output_option(path: str) -> str:
    """Return the error hint for an output `path` that was passed as a positional argument."""
    return f"to name the output file, use -o {shlex.quote(path)}"


def format_epilog(examples: Sequence[str]) -> str | None:
    # Typer does not rewrap a paragraph that starts with \b.
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in examples) if examples else None


def _reject_short_flag_with_equals(arguments: Sequence[str], options: Sequence[Parameter]) -> None:
    """Raise `UsageError` for an argument such as -o=out.png, which Typer reads as =out.png."""
    value_options = {flag: o for o in options if o.type is not bool for flag in o.flags}
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            return
        if argument in value_options:
            next(remaining, None)  # The value may itself look like a flag.
        elif re.match("-[^-]", argument):
            # Boolean flags may be combined with, and precede, the flag that takes a value.
            for index, letter in enumerate(argument[1:], 2):
                if option := value_options.get(f"-{letter}"):
                    if argument[index:].startswith("="):
                        value = shlex.quote(argument[index + 1 :])
                        raise UsageError(
                            f"-{letter} does not take '='; "
                            f"use -{letter} {value} or {option.flag}={value}"
                        )
                    break


def _check_name_conflicts(arguments: Sequence[Parameter], options: Sequence[Parameter]) -> None:
    """Raise `PluginError` if a method reuses the name or the flag of a host option."""
    names = [parameter.name for parameter in (*arguments, *options)]
    names += [flag for option in options for flag in option.flags]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise PluginError(f"the option {min(duplicates)} conflicts with another of this command")


def _declare_argument(argument: Parameter) -> inspect.Parameter:
    name = argument.name.upper()
    info = typer.Argument(metavar=name, parser=partial(_convert_value, name, str))
    return _build_signature_parameter(argument, info, is_required=argument.default is not None)


def _declare_option(option: Parameter) -> inspect.Parameter:
    if option.type is bool:
        flags = ["/".join(option.flags)] if option.default is True else option.flags
        info = typer.Option(*flags, help=option.help)
    else:
        # Typer's own conversion would reject file names that are not UTF-8, and Python callers
        # need the same range checks. A path stays text, because `Path` drops a trailing slash.
        parse_value = str if option.type is Path else option.parse_value
        parser = partial(_convert_value, option.flag, parse_value, allow_empty=option.allows_empty)

        def list_completions() -> list[str]:
            suggest = option.option.suggest
            return list(map(str, suggest() if suggest else option.choices))

        info = typer.Option(
            *option.flags, help=option.help, parser=parser, autocompletion=list_completions
        )
    return _build_signature_parameter(option, info, is_required=option.default is REQUIRED)


def _build_signature_parameter(
    parameter: Parameter, info: Any, *, is_required: bool
) -> inspect.Parameter:
    """Return `parameter` as Typer reads it from a signature. None means "not specified"."""
    value_type: Any = bool if parameter.type is bool else str
    if parameter.is_multiple:
        value_type = list[value_type]
    return inspect.Parameter(
        parameter.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=REQUIRED if is_required else None,
        annotation=Annotated[value_type | None, info],
    )


def _convert_value(
    name: str, parse_value: Callable[[str], Any], text: str, *, allow_empty: bool = False
) -> Any:
    # An unset shell variable expands to an empty string, which as a path is the working directory.
    if not (text or allow_empty):
        raise _ConversionError(f"{name} is empty")
    try:
        return parse_value(text)
    except UsageError as error:
        raise _ConversionError(str(error)) from error
