"""The description of one unit of work: a source, the steps to apply, and a destination."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field

from lle_cli.arrays.samples import Depth
from lle_cli.codecs import Picture
from lle_cli.files.images import ReadOptions, WriteOptions
from lle_cli.pipeline.steps import Step
from lle_cli.system.atomic import IfExists
from lle_cli.video.options import VideoOptions


@dataclass(frozen=True)
class Source:
    """The main input of the first step: one image or one clip."""

    path: str
    """A file, a pipe, or "-" for standard input. It also names the input in the record."""
    options: ReadOptions = field(default_factory=ReadOptions)
    _: KW_ONLY
    frame_paths: Sequence[str] = ()
    """Image files to read as the frames of one clip, instead of `path`."""
    image: Picture | None = None
    """An image that is already decoded, to use instead of reading `path`."""


@dataclass(frozen=True)
class FileDestination:
    path: str
    """A file, or "-" for standard output. Missing parent directories are created."""
    options: WriteOptions = field(default_factory=WriteOptions)
    _: KW_ONLY
    if_exists: IfExists = "replace"
    skip_existing: bool = False
    """Whether an output that `if_exists` refuses to replace counts as skipped, not as failed."""
    regular_file_only: bool = False
    """Whether to reject a device or a named pipe, which could block a batch indefinitely."""
    keep_dates: bool = False
    sidecars: Sequence[tuple[str, str]] = ()
    """The input path and the output path of each XMP sidecar to write."""

    def select_depth(self, default_depth: Depth) -> Depth:
        return self.options.select_depth(self.path, default_depth)


@dataclass(frozen=True)
class MemoryDestination:
    depth: Depth | None = None
    """None keeps the depth of the source, or float for a map."""
    images: list[Picture] = field(default_factory=list)
    """Receives the result."""

    def select_depth(self, default_depth: Depth) -> Depth:
        return self.depth or default_depth


type Destination = FileDestination | MemoryDestination


@dataclass(frozen=True)
class Job[D: Destination]:
    source: Source
    steps: Sequence[Step]
    destination: D
    _: KW_ONLY
    video_options: VideoOptions = field(default_factory=VideoOptions)
    dry_run: bool = False
    """Whether to analyse the source and return the record without writing anything."""
    batch_size: int | None = None
    """The number of jobs in the command, if known. `--device auto` estimates the work from it."""
    show_progress: bool = False
    """Whether to show a progress bar for a clip, if standard error is a terminal."""

    def list_source_paths(self) -> list[str]:
        """Return the paths of all images that the result depends on, the source's first."""
        step_paths = (path for step in self.steps for path in step.files.values())
        return [self.source.path, *self.source.frame_paths, *step_paths]


type FileJob = Job[FileDestination]
