"""Read a manifest: JSON lines that each have an `input` path and the `chain` to apply to it."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from lle_cli.batch.plan import BatchInput
from lle_cli.batch.request import BatchRequest
from lle_cli.errors import DataError, about
from lle_cli.files.streams import get_input_name, read_list_file

_REQUIRED_KEYS = ("input", "chain")


class Manifest(NamedTuple):
    requests: list[BatchRequest]
    """One for each distinct chain. `BatchInput.request_index` refers to this list."""
    inputs: list[BatchInput]


def read_manifest(path: str, build_request: Callable[[str], BatchRequest]) -> Manifest:
    """Parse and validate the file `path`. `build_request` returns the request for a chain."""
    manifest = Manifest([], [])
    indices: dict[str, int] = {}
    for line_number, line in enumerate(read_list_file(path).splitlines(), 1):
        if not line.strip():
            continue
        location = f"{get_input_name(path)}, line {line_number}"
        with about(location):
            input_path, chain, name = _parse_line(line)
            if chain not in indices:
                indices[chain] = len(indices)
                manifest.requests.append(build_request(chain))
                manifest.requests[-1].check_steps()
        manifest.inputs.append(BatchInput(input_path, indices[chain], location, name=name))
    if not manifest.inputs:
        raise DataError(f"{get_input_name(path)}: lists no inputs")
    return manifest


def _parse_line(line: bytes) -> tuple[Path, str, Path | None]:
    """Return the input path, the chain and any output name of one `line`."""
    try:
        fields = json.loads(line.decode())
    except UnicodeDecodeError as error:
        raise DataError("is not UTF-8 text; save the manifest as UTF-8") from error
    except json.JSONDecodeError as error:
        raise DataError(
            f"invalid JSON at column {error.colno}: {error.msg}; expected one object on each line"
        ) from error
    if not isinstance(fields, dict):
        raise DataError('expected an object such as {"input": "a.jpg", "chain": "enhance"}')
    # An ignored key, such as "exposure" or "output", would silently give another result.
    if unknown_keys := fields.keys() - {*_REQUIRED_KEYS, "name"}:
        raise DataError(
            f"unknown key {min(unknown_keys)!r}; the keys are 'input', 'chain' and 'name'"
        )
    for key in (*_REQUIRED_KEYS, *fields):
        value = fields.get(key)
        if not (isinstance(value, str) and value):
            raise DataError(f"{key!r} must be a non-empty string")
        if not _is_valid_argument(value):
            raise DataError(f"{key!r} contains a NUL or an unpaired surrogate")
    name = Path(fields["name"]) if "name" in fields else None
    if name and (name.anchor or ".." in name.parts or not name.name):
        raise DataError(f"'name' must be a relative path inside --out-dir, not {fields['name']!r}")
    return Path(fields["input"]), fields["chain"], name


def _is_valid_argument(text: str) -> bool:
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:
        return False
