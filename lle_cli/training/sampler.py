"""Draw augmented batches from a corpus."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from lle_cli.arrays.resize import blur, sample_patches, shrink
from lle_cli.arrays.samples import Floats, Samples, to_float
from lle_cli.colour import as_rgb, luma, scale
from lle_cli.errors import DataError
from lle_cli.mosaic import Mosaic, Pattern
from lle_cli.networks.recipe import Batch, LabelledBatch, RawBatch, Regrade
from lle_cli.training.corpus import Corpus, Example
from lle_cli.training.darkness import Darkness, add_lamp
from lle_cli.training.noise import draw_blurred_noise
from lle_cli.training.references import is_well_lit, make_reference, match_tones
from lle_cli.training.sensor import simulate_raw

Pair = tuple[Floats, Floats]


class Sampler:
    """Implements `Data` for a corpus. After `seed`, the draws depend only on that seed."""

    def __init__(
        self,
        corpus: Corpus,
        darkness: Darkness,
        simulated: float,
        device: torch.device,
        batch_factor: int = 1,
    ) -> None:
        """`batch_factor` multiplies the `count` of every request."""
        self.batch_factor = batch_factor
        self.corpus, self.darkness, self.device = corpus, darkness, device
        self.simulated = simulated if corpus.real and corpus.photos else float(not corpus.real)
        self.progress = 1.0
        self.seed(0)

    def seed(self, *keys: int) -> None:
        self.rng = np.random.default_rng(keys)

    def crops(self, count: int, size: int) -> Batch:
        return self._draw_batch(self._draw_crop, count, size)

    def noisy(self, count: int, size: int) -> Batch:
        return self._draw_batch(self._draw_noisy_pair, count, size)

    def views(self, count: int, size: int, *, regrade: Regrade | None = None) -> Batch:
        return self._draw_batch(partial(self._draw_view, regrade=regrade), count, size)

    def labelled_views(self, count: int, size: int, weights: Mapping[str, float]) -> LabelledBatch:
        groups = [self._photos_by_label.get(label, []) for label in weights]
        label_weights = np.multiply(list(weights.values()), list(map(bool, groups)), dtype=float)
        if self.simulated and not label_weights.any():
            raise DataError(f"no photo is unlabelled or has one of the labels {list(weights)}")
        pairs, labels = [], []
        for _ in range(count * self.batch_factor):
            is_photo = self.rng.random() < self.simulated
            labels.append(
                self.rng.choice(len(label_weights), p=label_weights / label_weights.sum())
                if is_photo
                else -1
            )
            group = groups[labels[-1]] if is_photo else self.corpus.real
            example = group[int(self.rng.integers(len(group)))]
            # A cache of reduced copies would not hold thousands of photos.
            images = _list_images(example) if is_photo else _get_thumbnails(example, 2 * size)
            views = self._crop_views(images, size, min_fraction=0.7 if is_photo else 0.8)
            pairs.append((views[0], views[-1]))
        return LabelledBatch(*self._collate_pairs(pairs), torch.tensor(labels, device=self.device))

    def samples(self, count: int, size: int, patch: int) -> Batch:
        return self._draw_batch(partial(self._draw_patch_grid, patch=patch), count, size)

    def lit(self, count: int, size: int) -> Batch:
        candidates = [example for example in self.corpus.examples() if example.high is not None]
        if not candidates:
            raise DataError("this network also needs well-exposed images: pass --photos DIR")
        indices = self.rng.integers(len(candidates), size=count * self.batch_factor)
        examples = (candidates[index] for index in indices)
        return self._collate_pairs(
            [self._draw_crop(Example(e.stem, None, e.high), size) for e in examples]
        )

    def raws(self, count: int, size: int, pattern: Pattern) -> RawBatch:
        pairs = [
            self._draw_raw_pair(self._draw_example(), size, pattern)
            for _ in range(count * self.batch_factor)
        ]
        columns = zip(
            *(
                (
                    raw.levels()[..., None],
                    raw.balance[None, None],
                    raw.matrix.reshape(1, 1, 9),
                    high,
                )
                for raw, high in pairs
            ),
            strict=True,
        )
        return RawBatch(*map(self._stack_images, columns))

    @cached_property
    def _photos_by_label(self) -> dict[str, list[Example]]:
        groups: dict[str, list[Example]] = {}
        for example in (example for group in self.corpus.photos for example in group):
            groups.setdefault(example.label, []).append(example)
        return groups

    def _draw_batch(self, draw: Callable[[Example, int], Pair], count: int, size: int) -> Batch:
        return self._collate_pairs(
            [draw(self._draw_example(), size) for _ in range(count * self.batch_factor)]
        )

    def _collate_pairs(self, pairs: Sequence[Pair]) -> Batch:
        return Batch(*map(self._stack_images, zip(*pairs, strict=True)))

    def _stack_images(self, images: Sequence[Floats]) -> Tensor:
        return torch.from_numpy(np.stack(images)).to(self.device).permute(0, 3, 1, 2)

    def _draw_example(self) -> Example:
        group = self.corpus.real
        if self.rng.random() < self.simulated:
            group = self.corpus.photos[int(self.rng.integers(len(self.corpus.photos)))]
        return group[int(self.rng.integers(len(group)))]

    def _draw_augmented_crops(self, example: Example, size: int) -> list[Floats]:
        images = _list_images(example)
        # Half of the photos are downscaled, which gives denser and sharper detail.
        crop_size = size if example.low is not None or self.rng.random() < 0.5 else 2 * size
        window = self._draw_window(images[0], crop_size, crop_size)
        crops = self._rotate_and_flip(
            [_pad_to_square(_to_rgb_floats(image[window]), crop_size) for image in images]
        )
        if example.low is not None:
            return crops
        return [self._add_texture(self._jitter_colour(shrink(crops[0], size, size)))]

    def _rotate_and_flip(self, images: list[Floats]) -> list[Floats]:
        rotation_count, step = int(self.rng.integers(4)), self.rng.choice((1, -1))
        return [np.rot90(image, rotation_count)[::step].copy() for image in images]

    def _make_pair(self, example: Example, images: list[Floats]) -> Pair:
        low = self.darkness(images[0], self.rng) if example.low is None else images[0]
        return low, images[-1]

    def _draw_crop(self, example: Example, size: int) -> Pair:
        return self._make_pair(example, self._draw_augmented_crops(example, size))

    def _draw_noisy_pair(self, example: Example, size: int) -> Pair:
        images = self._draw_augmented_crops(example, size)
        if example.low is not None:
            return images[0], match_tones(images[-1], images[0])
        photo, kind = images[0], self.rng.random()
        if kind < 0.2:  # A large photo is soft at full size, and so is a background.
            photo = blur(photo, self.rng.uniform(0.5, 1.5))
        elif kind < 0.26:  # A sky or a wall, where banding and blotches show most.
            photo = blur(shrink(blur(shrink(photo, 3, 3), 1), size, size), size / 6)
        elif kind < 0.56:  # A small, sharpened image, whose dense detail resembles noise.
            detail = photo - blur(photo, self.rng.uniform(0.6, 1.5))
            photo = np.clip(
                photo + as_rgb(luma(detail)) * np.float32(self.rng.uniform(0.5, 3)), 0, 1
            )
        noisy, clean = self.darkness.noisy(photo, self.rng)
        if self.rng.random() < 0.04:  # A grey image, whose noise is achromatic too.
            return as_rgb(luma(noisy)), as_rgb(luma(clean))
        return noisy, clean

    def _draw_patch_grid(self, example: Example, size: int, patch: int) -> Pair:
        images = _list_images(example)
        rows, columns = (images[0].shape[:2] * self.rng.uniform(0.6, 1, 2)).astype(int) + 1
        window = self._draw_window(images[0], rows, columns)
        patch_grids = [
            _pad_to_square(_to_rgb_floats(sample_patches(p[window], size, patch)), size)
            for p in images
        ]
        return self._make_pair(example, self._rotate_and_flip(patch_grids))

    def _draw_raw_pair(
        self, example: Example, size: int, pattern: Pattern
    ) -> tuple[Mosaic, Floats]:
        if example.mosaic is None or example.high is None:
            return simulate_raw(self._draw_augmented_crops(example, size)[0], pattern, self.rng)
        rows, columns = self._draw_window(example.mosaic.counts, *[size + len(pattern)] * 2)
        raw, high = example.mosaic.crop_window(rows, columns), example.high[rows, columns]
        corner = raw.find_pattern(pattern)
        if corner is None or min(raw.counts.shape) < size + len(pattern):
            raise DataError(f"{example.stem}: is too small, or from another kind of sensor")
        rows, columns = (slice(start, start + size) for start in corner)
        return raw.crop_window(rows, columns), _to_rgb_floats(high[rows, columns])

    def _draw_view(self, example: Example, size: int, regrade: Regrade | None) -> Pair:
        # A real pair's exposure applies to its full frame, but any crop of a photo is a valid
        # photo.
        min_fraction = 0.4 if example.low is None else 0.8
        views = self._crop_views(_get_thumbnails(example, 2 * size), size, min_fraction)
        if example.low is not None:
            return views[0], views[-1]
        photo = self._jitter_colour(views[0])
        low = self.darkness(photo, self.rng, reduced=True)
        if low is photo and is_well_lit(photo):
            return photo, photo
        high = make_reference(photo, low, regrade)
        return add_lamp(low, high, self.rng) if self.rng.random() < 0.2 else (low, high)

    def _crop_views(self, images: list[Samples], size: int, min_fraction: float) -> list[Floats]:
        """Return one random window of `images`, reduced to a square and mirrored at random."""
        rows, columns = (images[0].shape[:2] * self.rng.uniform(min_fraction, 1.1, 2)).astype(int)
        window = self._draw_window(images[0], max(rows, 1), max(columns, 1))
        step = self.rng.choice((1, -1))
        return [
            shrink(_to_rgb_floats(image[window]), size, size)[:, ::step].copy() for image in images
        ]

    def _draw_window(self, image: Samples, rows: int, columns: int) -> tuple[slice, slice]:
        top = self.rng.integers(max(image.shape[0] - rows, 0) + 1)
        left = self.rng.integers(max(image.shape[1] - columns, 0) + 1)
        return slice(top, top + rows), slice(left, left + columns)

    def _jitter_colour(self, photo: Floats) -> Floats:
        """Return `photo` with random colour changes, to prevent overfitting to a small corpus."""
        if self.rng.random() < 0.25:
            photo = np.ascontiguousarray(photo[..., self.rng.permutation(3)])
        grey = luma(photo)[..., None]
        saturation = self.rng.uniform(0.6, 1.15) * (self.rng.random() > 0.04)
        varied = np.clip(grey + saturation * (photo - grey), 0, 1)
        return np.power(varied, self.rng.uniform(0.85, 1.15), dtype=np.float32)

    def _add_texture(self, photo: Floats) -> Floats:
        """Sometimes add fine achromatic texture to `photo`, which a denoiser must preserve."""
        if self.rng.random() > 0.2:
            return photo
        surface = np.clip(1.5 - 5 * abs(luma(photo) - luma(photo)[0, 0]), 0, 1)
        texture = draw_blurred_noise(surface.shape, self.rng, self.rng.uniform(0.3, 0.8)) * surface
        return np.clip(scale(photo, 1 + self.rng.uniform(0.02, 0.08) * texture), 0, 1)


def _list_images(example: Example) -> list[Samples]:
    return [image for image in (example.low, example.high) if image is not None]


def _to_rgb_floats(samples: Samples) -> Floats:
    return as_rgb(to_float(samples))


def _pad_to_square(crop: Floats, size: int) -> Floats:
    """Return `crop`, mirror-padded to a square of `size` pixels if it is smaller."""
    if crop.shape[:2] == (size, size):
        return crop
    return np.pad(crop, [(0, size - length) for length in crop.shape[:2]] + [(0, 0)], "symmetric")


@lru_cache(maxsize=2048)
def _get_thumbnails(example: Example, size: int) -> list[Floats]:
    return [shrink(_to_rgb_floats(image), size, size) for image in _list_images(example)]
