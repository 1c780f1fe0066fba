"""Open a clip: a video file, a stream of concatenated images, or a sequence of image files."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from lle_cli.codecs import Picture, containers
from lle_cli.errors import DataError, about
from lle_cli.files import concatenated
from lle_cli.files.images import ReadOptions
from lle_cli.files.reader import PeekableReader
from lle_cli.video.clip import Clip, ClipFrame, trim_frames
from lle_cli.video.options import VideoOptions


def open_clip(
    name: str,
    reader: PeekableReader,
    container: containers.Container | None,
    read_options: ReadOptions,
    options: VideoOptions,
) -> Clip:
    """Open the content of `reader`, which is concatenated images if `container` is None."""
    if container is containers.Y4M:
        from lle_cli.video import y4m

        return y4m.read_clip(name, reader, read_options.max_pixels, options)
    if container:
        from lle_cli.video import decoding

        return decoding.read_clip(name, reader, container, read_options.max_pixels, options)
    encoded_frames = trim_frames(
        concatenated.split_images(reader), options.exact_frame_rate, options
    )
    return _create_image_clip(name, _decode_frames(encoded_frames, read_options), options)


def open_sequence(
    name: str, paths: Sequence[str], read_options: ReadOptions, options: VideoOptions, *, raw: bool
) -> Clip:
    """Open `paths` as a clip. An unreadable frame is an omission, unless all are unreadable."""
    selected_paths = list(trim_frames(paths, options.exact_frame_rate, options))
    omissions: list[str] = []

    def read_frames() -> Iterator[tuple[str, Picture]]:
        errors = []
        for path in selected_paths:
            try:
                yield path, read_options.read(path, raw=raw)
            except DataError as error:
                errors.append(str(error))
        if errors and len(errors) == len(selected_paths):
            raise DataError(errors[0])
        omissions.extend(f"an unreadable frame ({error})" for error in errors)

    clip = _create_image_clip(name, read_frames(), options)
    return replace(clip, frame_count=len(selected_paths), omissions=omissions)


def _decode_frames(
    encoded_frames: Iterable[memoryview], read_options: ReadOptions
) -> Iterator[tuple[str, Picture]]:
    for number, data in enumerate(encoded_frames, 1):
        with about(f"frame {number}"):
            image = read_options.decode_image(data)
        yield f"frame {number}", image


def _create_image_clip(
    name: str, labelled_images: Iterable[tuple[str, Picture]], options: VideoOptions
) -> Clip:
    def generate_frames() -> Iterator[ClipFrame]:
        first_shape = None
        for index, (label, image) in enumerate(labelled_images):
            height, width = image.samples.shape[:2]
            shape = f"{width}×{height}{' grey' * (image.channels == 1)}"
            if shape != (first_shape := first_shape or shape):
                raise DataError(f"{label} is {shape}, but the first frame is {first_shape}")
            yield ClipFrame(image, index)

    return Clip(name, generate_frames(), options.exact_frame_rate, 1 / options.exact_frame_rate)
