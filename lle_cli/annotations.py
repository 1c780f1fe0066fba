"""The metadata in a method's type annotations, from which its options are parsed and validated."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum
from numbers import Real
from types import NoneType
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin

from lle_cli.errors import UsageError


class Kind(Enum):
    """The kind of array that a parameter or a result carries."""

    IMAGE = "image"
    MAP = "map"
    SINK = "sink"


@dataclass(frozen=True)
class Option:
    """The short flag and the valid range of a keyword-only parameter."""

    short: str | None = None
    _: KW_ONLY
    at_least: float | None = None
    at_most: float | None = None
    suggest: Callable[[], Iterable[str]] | None = None
    """Returns values for help and shell completion, and is called only for those."""

    @property
    def range_text(self) -> str:
        """The valid range, such as "from 1 to 99", or "" if the option is unbounded."""
        minimum, maximum = self.at_least, self.at_most
        bounds = (("from", minimum), ("to" if minimum is not None else "up to", maximum))
        return " ".join(f"{label} {bound:.10g}" for label, bound in bounds if bound is not None)

    def is_in_range(self, value: float) -> bool:
        return (
            math.isfinite(value)
            and (self.at_least is None or self.at_least <= value)
            and (self.at_most is None or value <= self.at_most)
        )

    def describe_values(self, value_type: type) -> str:
        """Return the valid values of an int or float option, such as "an integer from 1"."""
        noun = "an integer" if value_type is int else "a finite number"
        return f"{noun} {self.range_text}".strip()


def parse_annotation(annotation: Any) -> dict[str, Any]:
    """Return those of `type`, `option`, `kind`, `choices` and `is_multiple` that it specifies."""
    if isinstance(annotation, TypeAliasType):
        return parse_annotation(annotation.__value__)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        field_names: dict[type, str] = {Option: "option", Kind: "kind"}
        metadata = (item for item in arguments[1:] if type(item) in field_names)
        return parse_annotation(arguments[0]) | {field_names[type(m)]: m for m in metadata}
    if origin is Union:  # A command-line value is converted to the first type that is not None.
        return parse_annotation(next(member for member in arguments if member is not NoneType))
    if origin in (Sequence, list):
        return parse_annotation(arguments[0]) | {"is_multiple": True}
    if origin is Literal:
        return {"choices": arguments}
    return {"type": annotation}


def check_option_value(name: str, annotation: Any, value: Any) -> None:
    """Raise `UsageError` if the Python `value` is outside the range or choices of `annotation`."""
    if value is None:
        return
    fields = parse_annotation(annotation)
    option, choices = fields.get("option", Option()), fields.get("choices")
    for item in value if fields.get("is_multiple") else [value]:
        if choices and item not in choices:
            expected = ", ".join(map(repr, choices))
            raise UsageError(f"{name} must be one of {expected}, not {item!r}")
        if fields.get("type") in (int, float) and not (
            isinstance(item, Real)
            and option.is_in_range(number := float(item))
            and (fields["type"] is float or number.is_integer())
        ):
            expected = option.describe_values(fields["type"])
            raise UsageError(f"{name} must be {expected}, not {item!r}")
