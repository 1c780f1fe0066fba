"""The data from which the web page builds a manifest, and the command that runs it."""

import hashlib
import os
import shlex
from base64 import b64encode
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lle_cli.api import Floats, Kind
from lle_cli.arrays.samples import to_depth
from lle_cli.files.images import ReadOptions, WriteOptions
from lle_cli.pipeline.parsing import parse_chain
from lle_cli.plugins.declaration import Parameter, RawOptions, list_options
from lle_cli.plugins.discovery import load_selection

_MAX_EV, _STEPS_PER_EV = 3, 10


class ExposureControl(NamedTuple):
    """The "exposure" selection that the built-in plugins declare."""

    neutral_stage: str
    """A stage that returns its input, unless it is given the option `option_name`."""
    option_name: str
    apply_curve: Callable[[Floats, float], Floats]
    """Maps sRGB levels and a value in EV to the levels that the stage writes."""


def load_exposure_control() -> ExposureControl:
    return ExposureControl(*load_selection("exposure"))


def describe_exposure_curves(control: ExposureControl) -> dict[str, Any]:
    """Return the slider's range, and a table of 256 bytes for each of its values, in base64."""
    levels = np.linspace(0, 1, 256, dtype=np.float32)
    steps = range(-_MAX_EV * _STEPS_PER_EV, _MAX_EV * _STEPS_PER_EV + 1)
    tables = np.stack([control.apply_curve(levels, step / _STEPS_PER_EV) for step in steps])
    return {
        "max": _MAX_EV,
        "step": 1 / _STEPS_PER_EV,
        "tables": b64encode(to_depth(tables, "8").tobytes()).decode(),
    }


def build_exposure_prefix(text: str, control: ExposureControl) -> str | None:
    """Return the chain `text`, extended so that appending a number adds that many EV to its result.

    Return None if the result is a map.
    """
    steps, io_options = parse_chain(text)
    if steps[-1].plugin.stage.output_kind is not Kind.IMAGE:
        return None
    flag = Parameter(control.option_name).flag
    # Values of opposite signs do not cancel, so a chain's own value needs a separate stage.
    if (
        control.neutral_stage.startswith(f"{steps[-1].name} ")
        and control.option_name not in steps[-1].options
    ):
        return f"{text} {flag} "
    # Only the last stage's output options take effect.
    output_arguments = _format_arguments(WriteOptions, io_options)
    return " ".join([text, "|", control.neutral_stage, *output_arguments, flag, ""])


def build_run_arguments(root: Path, paths: Sequence[str], raw_options: RawOptions) -> str:
    """Return the arguments of `lle run` that follow the manifest of the photos `paths` in `root`.

    The command has --overwrite, so that it can be repeated. Memory cards repeat both mount points
    and file names, so the oldest photo's modification time makes the output directory unique.
    """
    root = root.resolve()
    modification_times = []
    for path in paths:
        with suppress(OSError):
            modification_times.append(Path(path).stat().st_mtime_ns)
    digest = _compute_key(root, min(modification_times, default=0))[:4]
    # Outputs inside `root` would become inputs of a rebuilt page.
    parent = root.parent if Path.cwd().is_relative_to(root) else Path.cwd()
    output_directory = os.path.relpath(parent / f"picked-{root.stem}-{digest}")
    arguments = ["--out-dir", shlex.quote(output_directory), "--overwrite"]
    return " ".join([*arguments, *_format_arguments(ReadOptions, raw_options)])


def compute_storage_key(path: str) -> str:
    """Return the key of the photo `path` in the browser's storage, which is equal on every page.

    The file size distinguishes photos of two memory cards that have the same path.
    """
    try:
        file_size = Path(path).stat().st_size
    except OSError:
        file_size = 0
    return _compute_key(Path(os.path.realpath(path)), file_size)


def _compute_key(path: Path, number: int) -> str:
    return hashlib.sha256(b"%b\0%d" % (bytes(path), number)).hexdigest()[:16]


def _format_arguments(options_class: Callable[..., Any], raw_options: RawOptions) -> list[str]:
    """Return the shell arguments that set the fields of `options_class` as in `raw_options`."""
    arguments = []
    for option in list_options(options_class):
        if option.name in raw_options:
            value = shlex.quote(str(raw_options[option.name]))
            arguments.append(option.flag if option.type is bool else f"{option.flag} {value}")
    return arguments
