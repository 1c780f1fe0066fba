"""Find the images of a data set, pair them with their references, and score them."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lle_cli.api import Kind
from lle_cli.codecs import Picture
from lle_cli.errors import DataError, about, escape_controls
from lle_cli.files.directories import SkippedPath, index_images_by_stem, list_images_with_stems
from lle_cli.files.images import ReadOptions
from lle_cli.files.pairs import ReferenceIndex
from lle_cli.files.streams import STDIO_PATH, get_input_name
from lle_cli.pipeline.operands import check_size
from lle_cli.reports.chains import ScoredChain
from lle_cli.reports.scoring import Metric, Row, compute_scores


class Dataset:
    """The images in `paths`. One that cannot be read is reported once, and then skipped."""

    def __init__(
        self,
        paths: Sequence[str],
        reference_path: str | None,
        metrics: Sequence[Metric],
        read_options: ReadOptions,
        match_mean: bool,
    ) -> None:
        self.metrics, self._read_options, self._match_mean = metrics, read_options, match_mean
        self.has_failures = False
        self._references: ReferenceIndex | None = None
        self._single_reference: Picture | None = None
        directory = None
        if reference_path and Path(reference_path).is_dir():
            directory = Path(reference_path)
            index = index_images_by_stem(directory, self._report_error)
            self._references = ReferenceIndex(directory, index)
        elif reference_path:
            self._single_reference = read_options.read(reference_path)
        self._files = list(self._find_files(paths, directory))
        self._streamed_images: dict[str, Picture] = {}
        self._has_been_scored = False

    def score_file(self, path: str) -> Row:
        """Return the scores of the image at `path`, or raise its error."""
        return self._score_image(path, *self._read_pair(path, Path(path).stem))

    def generate_rows(self, chains: Sequence[ScoredChain] = ()) -> Iterator[Row]:
        """Yield a row for each file, or for each file and each of `chains`.

        The means of all chains must cover the same images. So an error in a chain propagates, as
        does one in a file that an earlier call has scored.
        """
        for path, stem in self._files.copy():
            try:
                image, reference = self._read_pair(path, stem, reads_stacks=not chains)
                if not chains:
                    yield self._score_image(path, image, reference)
            except DataError as error:
                if self._has_been_scored:
                    raise
                self._report_error(error)
                self._files.remove((path, stem))
                continue
            for chain in chains:
                with about(get_input_name(path)):
                    result, seconds = chain.run_steps(path, image)
                row = self._score_image(path, result, reference, image)
                yield replace(row, chain=chain.text, seconds=seconds)
        self._has_been_scored = True

    def _report_error(self, error: SkippedPath | DataError) -> None:
        print(escape_controls(f"lle score: {error}"), file=sys.stderr)
        self.has_failures |= isinstance(error, DataError) or error.is_failure

    def _find_files(
        self, paths: Sequence[str], reference_directory: Path | None
    ) -> Iterator[tuple[str, str]]:
        """Yield each image file in `paths`, with the stem that identifies its reference."""
        for path in paths:
            if Path(path).is_dir():
                files = list_images_with_stems(Path(path), self._report_error, reference_directory)
                yield from ((str(file), stem) for stem, file in files)
            else:
                yield path, Path(path).stem

    def _read_pair(
        self, path: str, stem: str, reads_stacks: bool = True
    ) -> tuple[Picture, Picture | None]:
        """Return the image at `path` and its reference, which must have the same size."""
        scores_maps = all(m.plugin.declaration.data[0].kind is Kind.MAP for m in self.metrics)
        image = self._streamed_images.get(path) or self._read_options.read(
            path, stacks=scores_maps and reads_stacks
        )
        if path == STDIO_PATH or not Path(path).is_file():  # A pipe can be read only once.
            self._streamed_images[path] = image
        reference = self._single_reference
        with about(get_input_name(path)):
            if self._references:
                reference_path = self._references.find_path(stem, Path(path))
                reference = self._read_options.read(str(reference_path))
            if reference:
                check_size(reference.samples.shape, image.samples.shape, "its reference")
        return image, reference

    def _score_image(
        self, path: str, image: Picture, reference: Picture | None, original: Picture | None = None
    ) -> Row:
        with about(get_input_name(path)):
            return compute_scores(
                path, self.metrics, image, reference, original=original, match_mean=self._match_mean
            )
