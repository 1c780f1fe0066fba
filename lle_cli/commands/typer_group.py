"""Typer groups that build a subcommand, and import its method, only when it is selected."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from lle_cli import __version__
from lle_cli.errors import UsageError, about
from lle_cli.plugins.command import DEBUG, PLUGIN, Command, Group, suggest_names
from lle_cli.plugins.plugin_files import register_plugin_file
from lle_cli.plugins.typer_command import (
    CONTEXT_SETTINGS,
    Invocation,
    build_typer_command,
    format_epilog,
    translate_usage_errors,
)


def parse_command_line(program: Group, arguments: Sequence[str]) -> Invocation | int:
    """Return the invocation that `arguments` specify, or the exit status of --help or --version."""
    app = typer.Typer(
        cls=_LazyGroup,
        callback=_declare_program_options,
        invoke_without_command=True,
        **_get_group_settings(program),
    )
    result: Invocation | int = _build_typer_group(app, program).main(
        arguments, "lle", standalone_mode=False
    )
    return result


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"lle {__version__}")
        raise typer.Exit


def _register_plugin_files(context: typer.Context, paths: list[Path] | None) -> None:
    if not context.resilient_parsing:  # Completion must not execute a file.
        for path in paths or ():
            register_plugin_file(path)


def _declare_program_options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
    debug: Annotated[bool, typer.Option(DEBUG.flag, help=DEBUG.help)] = False,
    plugin: Annotated[
        list[Path] | None,
        typer.Option(
            PLUGIN.flag, metavar="FILE", callback=_register_plugin_files, help=PLUGIN.help
        ),
    ] = None,
) -> None:
    """The signature declares the options that precede COMMAND."""
    if not context.invoked_subcommand:
        raise UsageError("lle: COMMAND is missing; see 'lle --help'")


class _LazyGroup(TyperGroup):
    """Lists placeholders for help and completion, and builds the subcommand that is resolved.

    The overrides take `Any`, because Typer does not export the types of their parameters.
    """

    group: Group

    @cached_property
    def summaries(self) -> Mapping[str, str]:
        return self.group.list_summaries()

    def list_commands(self, ctx: Any) -> list[str]:
        return list(self.summaries)

    def get_command(self, ctx: Any, cmd_name: str) -> TyperCommand:
        return TyperCommand(cmd_name, short_help=self.summaries[cmd_name])

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with translate_usage_errors(ctx.command_path, f"see '{ctx.command_path} --help'"):
            if ctx.parent and args in ([], ["--"]) and not ctx.resilient_parsing:
                raise UsageError(self._describe_missing_method(ctx.command_path))
            return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, *remaining = args
        command_path = f"{ctx.command_path} {name}"
        with about(command_path):
            subcommand = None if name.startswith("-") else self.group.build_subcommand(name)
            if isinstance(subcommand, Command):
                return name, build_typer_command(command_path, subcommand), remaining
        if subcommand:
            return name, _build_method_group(name, subcommand), remaining
        if ctx.resilient_parsing:
            return None, None, remaining
        if ctx.parent and name.startswith("-"):
            message = self._describe_missing_method(ctx.command_path)
        else:
            noun = "method" if ctx.parent else "command"
            message = f"{name!r} is not a {noun}; {suggest_names(name, self.summaries)}"
        raise UsageError(f"{ctx.command_path}: {message}")

    def _describe_missing_method(self, command_path: str) -> str:
        return f"METHOD must follow '{command_path}'; choose from {', '.join(self.summaries)}"


def _build_method_group(name: str, group: Group) -> _LazyGroup:
    settings = _get_group_settings(group)
    # An option in place of METHOD then reaches `resolve_command`, whose error lists the methods.
    settings["context_settings"]["ignore_unknown_options"] = True
    app = typer.Typer(
        name=name,
        cls=_LazyGroup,
        callback=lambda: None,  # Typer builds a group only for an app that has a callback.
        add_completion=False,
        subcommand_metavar="METHOD [ARGS]...",
        **settings,
    )
    return _build_typer_group(app, group)


def _get_group_settings(group: Group) -> dict[str, Any]:
    return {
        "help": group.summary,
        "epilog": format_epilog(group.examples),
        "context_settings": dict(CONTEXT_SETTINGS),
        "rich_markup_mode": None,
    }


def _build_typer_group(app: typer.Typer, group: Group) -> _LazyGroup:
    typer_group = typer.main.get_command(app)
    assert isinstance(typer_group, _LazyGroup)
    typer_group.group = group
    return typer_group
