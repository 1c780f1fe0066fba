"""Commands as data, from which the Typer parser, the help and the manual pages are built."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum

from lle_cli.api import Option
from lle_cli.plugins.declaration import Declaration, Parameter, RawOptions

DEBUG = Parameter("debug", bool, False, "Show the traceback of an error.")
PLUGIN = Parameter(
    "plugin", help="Load the method in this Python file, under the file's name. May be repeated."
)
HELP = Parameter("help", bool, False, "Show this message and exit.", Option("-h"))


class OptionGroup(StrEnum):
    """The title of a section of options in the help and in the manual page."""

    COMMAND = "Options"
    NETWORK = "Network options"
    INPUT = "Input options"
    OUTPUT = "Output options"
    BATCH = "Batch options"
    VIDEO = "Video options"
    GENERAL = "General options"


@dataclass(frozen=True)
class Command:
    """The parameters, documentation and handler of one command."""

    declaration: Declaration
    """Supplies the summary, the description and the notes."""
    arguments: Sequence[Parameter]
    """The positional arguments. One whose `default` is None is optional."""
    option_groups: Mapping[OptionGroup, Sequence[Parameter]]
    examples: Sequence[str]
    run: Callable[[RawOptions], int | None]
    """Takes the parameters that the user specified, and returns the exit status, or None for 0."""

    @property
    def options(self) -> list[Parameter]:
        return [option for options in self.option_groups.values() for option in options]


@dataclass(frozen=True)
class Group:
    """Subcommands that can be listed without an import, and are built on demand."""

    summary: str
    list_summaries: Callable[[], Mapping[str, str]]
    """Returns the summary of each subcommand, by name."""
    build_subcommand: Callable[[str], Command | Group | None]
    """Returns the subcommand with that name, or None if there is none."""
    examples: Sequence[str] = ()


def format_argument(argument: Parameter) -> str:
    """Return `argument` as a usage line shows it, such as "[IMAGE...]"."""
    name = argument.name.upper() + "..." * argument.is_multiple
    return f"[{name}]" if argument.default is None else name


def format_option(option: Parameter) -> str:
    """Return the flags and the metavar of `option`, such as "-r, --radius N"."""
    return f"{', '.join(option.flags)} {option.metavar}".strip()


def suggest_names(unknown_name: str, valid_names: Iterable[str]) -> str:
    """Return an error hint: the valid name closest to `unknown_name`, or else all of them."""
    valid_names = list(valid_names)
    if matches := get_close_matches(unknown_name, valid_names, n=1):
        return f"did you mean {matches[0]!r}?"
    return f"choose from {', '.join(valid_names)}"
