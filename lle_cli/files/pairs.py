"""Find the reference of an image by its name, following the conventions of common data sets.

A stem is a path relative to the data set's directory, without its extension.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from lle_cli.codecs import registry
from lle_cli.errors import DataError

_EXPOSURE_SUFFIX = re.compile(r"(?<=\d{5})_\d\d_[\d.]+s$")
"""The See-in-the-Dark data set appends a burst index and an exposure time to a scene's number."""
_INPUT_LABELS, _REFERENCE_LABELS = (
    re.compile(rf"(?<![^\W\d_])(?:{labels})(?![^\W\d_])", re.IGNORECASE)
    for labels in ("low|dark|short|input|noisy", "normal|high|long|gt|target|label|ref|clean")
)


def strip_exposure_suffix(stem: str) -> str:
    return _EXPOSURE_SUFFIX.sub("", stem)


class ReferenceIndex:
    """The reference images in `directory`, whose `paths` are keyed by stem."""

    def __init__(self, directory: Path, paths: Mapping[str, Path]) -> None:
        self.directory, self.paths = directory, paths
        self._stems_by_scene = _group_by_key((strip_exposure_suffix(stem), stem) for stem in paths)
        self._stems_by_unlabelled = _group_by_key(
            (_strip_labels(_REFERENCE_LABELS, stem), stem) for stem in paths
        )
        self._contains_all_stems = cache(
            lambda directory: paths.keys() <= {path.stem for path in directory.iterdir()}
        )

    def find_stem(self, stem: str, image_path: Path) -> str | None:
        """Return the stem of the reference for the image, if any. Raise if it is ambiguous."""
        match = self._match_stem(stem)
        # If SICE's 12/3.JPG is named directly, its stem 3 matches the wrong reference. A directory
        # of results that is called 12 differs from a scene by having an image for each reference.
        parent = image_path.parent.resolve()
        is_scene_name = "/" not in stem and parent.name in self.paths
        if match and is_scene_name and not self._contains_all_stems(parent):
            self._check_unambiguous({match, parent.name})
        return match

    def find_path(self, stem: str, image_path: Path) -> Path:
        """Return the path of the reference for the image, or raise `DataError`."""
        if (match := self.find_stem(stem, image_path)) is None:
            raise DataError(f"has no reference of a matching name in {self.directory}")
        return self.paths[match]

    def _match_stem(self, stem: str) -> str | None:
        # A batch writes IMG.dng as IMG.dng.tif, whose stem still has an extension.
        base, _, extension = stem.rpartition(".")
        if stem not in self.paths and registry.is_readable(f".{extension}"):
            stem = base
        if stem in self.paths:
            return stem
        label_matches = self._stems_by_unlabelled.get(_strip_labels(_INPUT_LABELS, stem), set())
        directory_matches = {stem.rpartition("/")[0]} & self.paths.keys()
        scene_matches = self._stems_by_scene.get(strip_exposure_suffix(stem))
        matches = scene_matches or label_matches | directory_matches
        self._check_unambiguous(matches)
        return min(matches, default=None)

    def _check_unambiguous(self, stems: set[str]) -> None:
        if len(stems) > 1:
            first_path, second_path, *_ = (self.paths[stem] for stem in sorted(stems))
            raise DataError(f"could pair with {first_path} or with {second_path}")


def _strip_labels(labels: re.Pattern[str], stem: str) -> str:
    """Remove the exposure suffix, `labels` and their adjacent separators from `stem`."""
    parts = labels.split(strip_exposure_suffix(stem))
    if len(parts) == 1:
        return parts[0]
    return "_".join(filter(None, (part.strip("/_-. ") for part in parts)))


def _group_by_key(items: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    groups = defaultdict(set)
    for key, value in items:
        groups[key].add(value)
    return groups
