"""Run several chains on one image, and collect their scores and estimated parameters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from lle_cli.arrays.samples import Samples
from lle_cli.codecs import Picture
from lle_cli.errors import DataError, about
from lle_cli.files.images import ReadOptions
from lle_cli.pipeline.decisions import Decision
from lle_cli.pipeline.steps import Step
from lle_cli.reports.chains import run_timed_steps
from lle_cli.reports.scoring import Metric, compute_scores, format_score


class Variant(NamedTuple):
    """The input image, an existing file or the result of one chain, with its formatted scores."""

    name: str
    image: Picture
    scores: Mapping[str, str]
    seconds: float | None = None
    decisions: Sequence[Decision] = ()


@dataclass(frozen=True)
class Comparison:
    chains: Mapping[str, Sequence[Step]]
    """The steps of each chain, by its text, with their auxiliary images loaded."""
    files: Mapping[str, Picture]
    """The existing images to compare with the input, by path."""
    metrics: Sequence[Metric]
    read_options: ReadOptions

    def list_labels(self) -> list[str]:
        """Return the notes that tell a report's reader how `metrics` were computed."""
        return [f"{key}: {text}" for m in self.metrics for key, text in m.get_labels().items()]

    def generate_variants(
        self, path: str, source: Picture, reference: Picture | None
    ) -> Iterator[Variant]:
        """Yield `source`, which was read from `path`, then `files`, then each chain's result."""

        def format_scores(image: Picture) -> dict[str, str]:
            row = compute_scores(path, self.metrics, image, reference, original=source)
            return {name: format_score(value) for name, value in row.values.items()}

        yield Variant("input", source, format_scores(source))
        for file_path, image in self.files.items():
            with about(file_path):
                resized = _match_size(image, source)
            yield Variant(file_path, resized, format_scores(resized))
        for text, steps in self.chains.items():
            with about(text):
                result, record, seconds = run_timed_steps(steps, path, source, self.read_options)
            yield Variant(text, result, format_scores(result), seconds, record.steps)


def _match_size(image: Picture, source: Picture) -> Picture:
    """Return `image` resized to the size of `source`, which must have the same aspect ratio."""
    (height, width), (source_height, source_width) = (i.samples.shape[:2] for i in (image, source))
    if (height, width) == (source_height, source_width):
        return image
    # Resizing rounds each dimension of the smaller image, by less than one pixel.
    if abs(width * source_height - height * source_width) > max(
        width, height, source_width, source_height
    ):
        raise DataError(
            f"size {width}×{height} does not have the aspect ratio of the first image, "
            f"{source_width}×{source_height}"
        )

    def resize_samples(samples: Samples) -> Samples:
        interpolation = cv2.INTER_AREA if width > source_width else cv2.INTER_LINEAR
        resized = cv2.resize(samples, (source_width, source_height), interpolation=interpolation)
        return np.asarray(resized, samples.dtype)

    alpha = None if image.alpha is None else resize_samples(image.alpha)
    return Picture(resize_samples(image.samples), alpha, image.metadata)
