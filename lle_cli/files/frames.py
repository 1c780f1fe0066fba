"""Select and order the image files that are the frames of a sequence."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from lle_cli.codecs.builtin import RAW
from lle_cli.errors import DataError, escape_controls
from lle_cli.files.directories import SkippedPath, find_images, report_skipped_path


def list_frames(arguments: Iterable[str], *, raw: bool) -> list[str]:
    """Return the frames of the files and directories in `arguments`, in playback order.

    A shell expands *.png to 1, 10, 2, so consecutive arguments that are numbered alike are sorted.
    """
    files: list[str] = []
    for _, numbered_arguments in groupby(arguments, _get_name_pattern):
        for name in sorted(numbered_arguments, key=make_natural_sort_key):
            files += _list_directory(Path(name)) if Path(name).is_dir() else [name]
    frames, *duplicates = split_formats(files, raw=raw)
    if duplicates:
        message = (
            f"lle: {duplicates[0][0]}: is skipped, as is each file that repeats a frame in "
            f"another format ({len(files) - len(frames)} in all); to choose the format, name "
            f"the files, as in *{Path(duplicates[0][0]).suffix}"
        )
        print(escape_controls(message), file=sys.stderr)
    return frames


def make_natural_sort_key(name: str) -> list[str | int]:
    """Return a sort key that puts 9.png before 10.png."""
    parts = re.split(r"(\d+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def split_formats(files: Sequence[str], *, raw: bool) -> list[list[str]]:
    """Split `files` into sequences that each have a frame in one format only, preferred first.

    The preferred format is camera raw if `raw`. Otherwise it is the most frequent one, and of
    RAW+JPEG pairs the JPEG.
    """
    suffix_counts = Counter(Path(file).suffix for file in files)

    def rank_suffix(suffix: str) -> tuple[bool, int, bool, str]:
        is_raw = suffix.lower() in RAW.extensions
        return raw and not is_raw, -suffix_counts[suffix], is_raw, suffix

    suffixes_by_stem: defaultdict[Path, set[str]] = defaultdict(set)
    for path in map(Path, files):
        suffixes_by_stem[path.parent / path.stem].add(path.suffix)
    sequences: defaultdict[int, list[str]] = defaultdict(list)
    for file in files:
        path = Path(file)
        suffixes = sorted(suffixes_by_stem[path.parent / path.stem], key=rank_suffix)
        sequences[suffixes.index(path.suffix)].append(file)
    return [sequences[rank] for rank in sorted(sequences)]


def _get_name_pattern(name: str) -> tuple[str, str]:
    """Return the directory without its numbers, and the file name up to its first digit."""
    path = Path(name)
    return re.sub(r"\d+", "0", str(path.parent)), re.split(r"\d", path.name)[0]


def _list_directory(directory: Path) -> list[str]:
    skipped: list[SkippedPath] = []
    if not (files := [*map(str, find_images(directory, skipped.append, recursive=False))]):
        raise DataError(f"{directory}: has no frames; --sequence does not search subdirectories")
    for skipped_path in skipped:
        report_skipped_path(skipped_path)
    return sorted(files, key=make_natural_sort_key)
