"""Parse the CSV tables of `--scenes` and `--labels`, tolerating spreadsheet formatting."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from lle_cli.errors import DataError, about


def read_scenes(path: Path, column: str = "scene") -> dict[str, str]:
    """Return each stem's value in `column`, from a table whose header names it and `stem`."""
    with about(path):
        text = path.read_text("utf-8-sig", errors="replace")
        for delimiter in ",;\t":
            rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            for row in rows:
                header = [cell.strip().lower() for cell in row]
                if "stem" in header and column in header:
                    stem, scene = header.index("stem"), header.index(column)
                    padded_rows = (row + [""] * len(header) for row in rows)
                    return _collect_scenes(
                        (row[stem].strip(), row[scene].strip()) for row in padded_rows
                    )
        raise DataError(
            f"expected UTF-8 CSV with a header that names the columns stem and {column}"
        )


def match_scenes(
    table: Mapping[str, str], directories: Sequence[set[str]], column: str = "scene"
) -> dict[str, str]:
    """Return the `table` value for each listed image. `directories` holds each one's stems.

    A table may have extra rows or omit images. Both together raise `DataError`, because a misspelt
    row would make its image a separate scene.
    """
    stems = {stem for directory in directories for stem in directory}
    flag = f"--{column}s"
    unlisted = defaultdict(list)
    for stem in sorted(stems - table.keys()):
        unlisted[_normalise_name(stem)].append(stem)
    scenes: dict[str, str] = {}
    unmatched = []
    for row, scene in table.items():
        match [row] if row in stems else unlisted[_normalise_name(row)]:
            case []:
                unmatched.append(row)
            case [stem] if not scene:
                raise DataError(f"{flag} gives {stem!r} no {column}; fill in every row")
            case [stem]:
                if scenes.setdefault(stem, scene) != scene:
                    raise DataError(f"{flag} puts {stem!r} in both {scenes[stem]} and {scene}")
            case [first, second, *_]:
                raise DataError(f"{flag} has {row!r}, which could be {first!r} or {second!r}")
    if not scenes:
        raise DataError(f"{flag} names no image; its stems are like {min(table)!r}")
    for directory in directories:
        missing = directory - scenes.keys()
        if unmatched and missing and missing != directory:
            raise DataError(
                f"{flag} has {unmatched[0]!r}, which matches no image, and lacks {min(missing)!r}; "
                "correct the stems, or list every image of the directory"
            )
    return scenes


def _collect_scenes(rows: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the scene of each stem in `rows`. Equivalent spellings map to the first one."""
    scenes: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for stem, spelling in rows:
        scene = spellings.setdefault(_normalise_name(spelling), spelling)
        if (stem or scene) and scenes.setdefault(stem, scene) != scene:
            raise DataError(f"puts {stem!r} in both {scenes[stem]!r} and {scene!r}")
    if not scenes:
        raise DataError("has no rows under its header")
    return scenes


def _normalise_name(name: str) -> str:
    """Return `name` without differences in case, spacing, Unicode form and leading zeros."""
    name = " ".join(unicodedata.normalize("NFKC", name).casefold().replace("\\", "/").split())
    number = re.fullmatch(r"'?0*(\d+)(?:[.,]0+)?", name)
    return number[1] if number else name
