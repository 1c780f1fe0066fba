"""Read a function's signature and docstring, which define its options, help and manual page."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from lle_cli.annotations import Kind, Option, parse_annotation
from lle_cli.errors import PluginError, UsageError

REQUIRED = inspect.Parameter.empty
RawOptions = Mapping[str, Any]
"""The parameters that the user specified, by name, without defaults. A value may still be text."""


@dataclass(frozen=True)
class Parameter:
    """A positional argument, an option or the return value of a declared function."""

    name: str
    type: Any = str
    default: Any = None
    help: str = ""
    option: Option = Option()  # noqa: RUF009
    kind: Kind | None = None
    choices: tuple[Any, ...] = ()
    is_multiple: bool = False

    @property
    def flag(self) -> str:
        return "--" + self.name.rstrip("_").replace("_", "-")

    @property
    def flags(self) -> list[str]:
        if self.type is bool and self.default is True:
            return [self.flag, self.flag.replace("--", "--no-", 1)]
        return [self.option.short, self.flag] if self.option.short else [self.flag]

    @property
    def allows_empty(self) -> bool:
        """Whether "" is a valid value: only for a `str` option whose default is a string."""
        return self.type is str and isinstance(self.default, str)

    @property
    def metavar(self) -> str:
        if self.kind:
            return "FILE" if self.kind is Kind.SINK else self.kind.name
        if self.choices:
            return "|".join(map(str, self.choices))
        return {int: "N", float: "X", Path: "PATH", bool: ""}.get(self.type, self.flag[2:].upper())

    @property
    def full_help(self) -> str:
        """`help`, followed by the range, the suggested values and the default."""
        details = [self.option.range_text] if self.option.range_text else []
        if self.option.suggest and len(values := list(self.option.suggest())) > 1:
            details.append(", ".join(values))
        if self.default is REQUIRED:
            details.append("required")
        elif self.default not in (None, ()) and self.default is not False:
            details.append(f"default: {self.default}")
        return f"{self.help} [{'; '.join(details)}]".strip() if details else self.help

    def parse_value(self, raw_value: Any) -> Any:
        """Convert one `raw_value` to the parameter's type, or raise `UsageError`.

        A value that has already been converted is returned unchanged.
        """
        if self.choices:
            choices = {str(choice).lower(): choice for choice in self.choices}
            if (name := str(raw_value).lower()) in choices:
                return choices[name]
            raise UsageError(f"{self.flag} must be one of {', '.join(choices)}, not {raw_value!r}")
        if self.type not in (int, float):
            return raw_value if self.kind else self.type(raw_value)
        with suppress(ValueError, OverflowError):
            if self.option.is_in_range(value := self.type(raw_value)):
                return value
        expected = self.option.describe_values(self.type)
        raise UsageError(f"{self.flag} must be {expected}, not {raw_value!r}")


@dataclass(frozen=True)
class Declaration:
    """The documentation and the parameters of a function or of an options class."""

    summary: str
    description: str
    sections: Mapping[str, str]
    """The docstring sections other than Parameters, such as Notes, by title."""
    data: tuple[Parameter, ...]
    """The positional parameters."""
    options: tuple[Parameter, ...]
    """The keyword-only parameters."""
    result: Parameter

    @property
    def kinds(self) -> tuple[Kind | None, ...]:
        """The kinds of the positional parameters, then that of the result."""
        return tuple(parameter.kind for parameter in (*self.data, self.result))


def parse_options(parameters: Iterable[Parameter], raw_options: RawOptions) -> dict[str, Any]:
    """Return the typed values of the `parameters` that are in `raw_options`, without defaults."""
    values = {}
    for parameter in parameters:
        name = parameter.name
        if name in raw_options and parameter.is_multiple:
            values[name] = tuple(map(parameter.parse_value, raw_options[name]))
        elif name in raw_options:
            values[name] = parameter.parse_value(raw_options[name])
        elif parameter.default is REQUIRED:
            raise UsageError(f"{parameter.flag} is required")
    return values


def build_options[T](options_class: Callable[..., T], raw_options: RawOptions) -> T:
    """Return an instance of `options_class` with those of its fields that are in `raw_options`."""
    return options_class(**parse_options(read_declaration(options_class).options, raw_options))


def list_options(*options_classes: Callable[..., Any]) -> list[Parameter]:
    """Return the keyword-only parameters of all `options_classes`."""
    return [option for cls in options_classes for option in read_declaration(cls).options]


@cache
def read_declaration(function: Callable[..., Any]) -> Declaration:
    """Parse the signature and the numpydoc docstring of `function`."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(function.__doc__ or ""), flags=re.M)
    summary, _, description = parts[0].strip().partition("\n\n")
    sections = {
        title: text.strip("\n") for title, text in zip(parts[1::2], parts[2::2], strict=True)
    }
    entries = re.findall(r"^(\w+).*\n((?: .*\n?)+)", sections.pop("Parameters", ""), flags=re.M)
    help_texts = {name: " ".join(text.split()) for name, text in entries}

    signature = inspect.signature(function, eval_str=True)
    data, options = [], []
    for name, inspected in signature.parameters.items():
        fields = parse_annotation(inspected.annotation)
        help_text = help_texts.get(name, "")
        parameter = Parameter(name, default=inspected.default, help=help_text, **fields)
        if inspected.kind is not inspected.KEYWORD_ONLY:
            data.append(parameter)
        elif parameter.kind or parameter.choices or parameter.type in (bool, int, float, str, Path):
            options.append(parameter)
        else:
            raise PluginError(
                f"option {name} must have the type bool, int, float, str, Path, Literal or Image"
            )
    result = Parameter("result", **parse_annotation(signature.return_annotation))
    return Declaration(
        " ".join(summary.split()), description, sections, (*data,), (*options,), result
    )
