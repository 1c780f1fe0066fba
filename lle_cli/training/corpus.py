"""Find, pair and decode the images of a training run, and split them by scene."""

import hashlib
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lle_cli.arrays.samples import Samples
from lle_cli.codecs import Picture, decode
from lle_cli.errors import DataError, about, escape_controls
from lle_cli.files.directories import index_images_by_stem, list_images_with_stems
from lle_cli.files.pairs import ReferenceIndex, strip_exposure_suffix
from lle_cli.mosaic import Mosaic
from lle_cli.training.scenes import match_scenes, read_scenes

__all__ = ["Corpus", "Example", "assign_labels", "load_corpus", "read_scenes", "split_corpus"]


@dataclass(frozen=True, eq=False)
class Example:
    """A real pair, an unpaired dark image, or a well-exposed photo to darken."""

    stem: str
    low: Samples | None
    high: Samples | None
    mosaic: Mosaic | None = None
    """For a raw pair, `low` with the white level at which it is as bright as `high`."""
    reference: str | None = None
    """For a real pair, the stem of `high`, which several exposures may share."""
    label: str = ""
    """For a photo, its value in the table of `--labels`."""


class Corpus(NamedTuple):
    real: Sequence[Example]
    photos: Sequence[Sequence[Example]]
    """One sequence for each directory."""

    def examples(self) -> Iterator[Example]:
        for group in (self.real, *self.photos):
            yield from group


def load_corpus(
    low: Path | None, high: Path | None, photos: Sequence[Path], *, raw: bool = False
) -> Corpus:
    low_paths = index_images_by_stem(low, excluded_directory=high) if low else {}
    high_paths = {}
    if high:
        references = ReferenceIndex(high, index_images_by_stem(high))
        if not (pairs := _pair_references(low_paths, references)):
            raise DataError(f"no image in {low} has a reference with a matching name in {high}")
        low_paths = {stem: low_paths[stem] for stem in pairs}
        high_paths = {stem: references.paths[match] for stem, match in pairs.items()}
    directories = [list_images_with_stems(directory) for directory in photos]
    requests = {(path, raw) for path in (*low_paths.values(), *high_paths.values())}
    requests |= {
        (path, False) for listing in (high_paths.items(), *directories) for _, path in listing
    }
    images = _decode_images(requests)

    def make_real_example(stem: str) -> Example:
        low_image = images[low_paths[stem], raw]
        if not high:
            return Example(stem, low_image.samples, None)
        high_samples = images[high_paths[stem], False].samples
        long = images[high_paths[stem], raw].mosaic
        if high_samples.shape[:2] != low_image.samples.shape[:2]:
            raise DataError(f"{low_paths[stem]} and {high_paths[stem]} differ in size")
        mosaic = low_image.mosaic and long and _match_exposure(low_image.mosaic, long)
        return Example(stem, low_image.samples, high_samples, mosaic, pairs[stem])

    return Corpus(
        [make_real_example(stem) for stem in low_paths],
        [[Example(s, None, images[p, False].samples) for s, p in f] for f in directories],
    )


def assign_labels(corpus: Corpus, path: Path) -> Corpus:
    """Return `corpus` with the labels of the table at `path` on its photos."""
    stems = [{example.stem for example in group} for group in corpus.photos]
    labels = match_scenes(read_scenes(path, "label"), stems, "label")
    photos = [
        [replace(example, label=labels.get(example.stem, "").casefold()) for example in group]
        for group in corpus.photos
    ]
    return corpus._replace(photos=photos)


def _pair_references(low_paths: Mapping[str, Path], references: ReferenceIndex) -> dict[str, str]:
    """Return the reference stem of each paired stem in `low_paths`. Report unpaired files."""
    pairs = {}
    for stem, path in low_paths.items():
        with about(path):
            if match := references.find_stem(stem, path):
                pairs[stem] = match
    unpaired = [low_paths[stem] for stem in low_paths.keys() - pairs.keys()]
    unpaired += [references.paths[stem] for stem in references.paths.keys() - pairs.values()]
    for path in sorted(unpaired):
        print(escape_controls(f"unpaired, so skipped: {path}"), file=sys.stderr)
    return pairs


def _decode_images(requests: set[tuple[Path, bool]]) -> dict[tuple[Path, bool], Picture]:
    """Decode into one mapped temporary file, so that a corpus may be larger than memory."""
    layout = {}
    with tempfile.TemporaryFile() as file:
        for path, raw in sorted(requests):
            with about(path):
                image = decode(path.read_bytes(), raw=raw, is_named_file=True)
            samples = image.samples
            sensor = image.mosaic and image.mosaic._replace(counts=np.empty(0))
            layout[path, raw] = samples.shape, samples.dtype, file.tell(), sensor
            with about(tempfile.gettempdir()):
                file.write(samples.data)
                file.write(bytes(-file.tell() % 4))  # Keeps the next array aligned.
                file.flush()
        store = np.memmap(file, mode="r")
    images = {}
    for key, (shape, dtype, offset, sensor) in layout.items():
        samples = np.ndarray(shape, dtype, store, offset)
        images[key] = Picture(samples, mosaic=sensor and sensor._replace(counts=samples))
    return images


def _match_exposure(short: Mosaic, long: Mosaic) -> Mosaic:
    """Return `short` scaled to the exposure of `long`, measured on unclipped pixels."""
    short_levels, long_levels = short.levels(), long.levels()
    is_unclipped = long_levels < 0.9
    short_sum = max(float(short_levels[is_unclipped].sum()), 1e-6)
    return short.scale_exposure(float(long_levels[is_unclipped].sum()) / short_sum)


def split_corpus(
    corpus: Corpus, validation_fraction: float, scenes: Mapping[str, str]
) -> tuple[Corpus, Corpus]:
    """Return the training and the validation corpus. Unlisted stems are grouped by reference.

    Scenes are selected by a hash of their name, so the split does not depend on the seed.
    """
    if scenes:
        directories = [
            {example.stem for example in group} for group in (corpus.real, *corpus.photos)
        ]
        scenes = match_scenes(scenes, directories)

    def hash_scene(example: Example) -> bytes:
        listed = scenes.get(example.stem)
        name = strip_exposure_suffix(
            f"scene {listed}" if listed else example.reference or example.stem
        )
        return hashlib.sha256(name.encode(errors="replace")).digest()

    validation_scenes: set[bytes] = set()
    for group in (corpus.real, *corpus.photos):
        names = sorted(set(map(hash_scene, group)))
        validation_scenes.update(
            names[: min(int(np.ceil(validation_fraction * len(names))), len(names) - 1)]
        )

    def select_subset(is_validation: bool) -> Corpus:
        real, *photos = (
            [
                example
                for example in group
                if (hash_scene(example) in validation_scenes) == is_validation
            ]
            for group in (corpus.real, *corpus.photos)
        )
        return Corpus(real, [group for group in photos if group])

    return select_subset(False), select_subset(True)
