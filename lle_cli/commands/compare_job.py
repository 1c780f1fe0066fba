"""The validated options of `lle compare`, from which a web page or a contact sheet is built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Self

from lle_cli.api import Kind, Option
from lle_cli.codecs import Picture
from lle_cli.commands.outputs import protect_inputs
from lle_cli.commands.score import load_metrics
from lle_cli.errors import UsageError, about
from lle_cli.files.images import ReadOptions, WriteOptions
from lle_cli.pipeline.operands import check_size
from lle_cli.pipeline.steps import Step
from lle_cli.plugins.declaration import RawOptions, build_options
from lle_cli.plugins.discovery import load_selection
from lle_cli.reports.comparison import Comparison
from lle_cli.reports.detail import Crop
from lle_cli.reports.scoring import Metric


@dataclass(frozen=True, kw_only=True)
class CompareOptions:
    """The content of a web page or a contact sheet.

    Parameters
    ----------
    ref
        A reference image to score each result against; a sheet shows it too. For a directory,
        a directory of references, which are paired with the photos by name.
    metrics
        The scores to show, joined by commas. With --ref, the default is a recommended list.
    crop
        Show a detail at 100%: X,Y,WIDTH,HEIGHT or WIDTHxHEIGHT+X+Y from its top left corner, or
        X,Y or center for a square around that point. By default, a page shows the region that
        gained the most detail.
    width
        The maximum width of an image in pixels: 640 on a sheet. On a page it limits the height too,
        and the default is from 2000 for a few photos to 720 for many hundreds.
    full_size
        Let a page zoom to 100% anywhere, by writing full-size images into a directory beside it:
        gallery_files for gallery.html.
    """

    ref: Annotated[str | None, Kind.IMAGE] = None
    metrics: str | None = None
    crop: str | None = None
    width: Annotated[int | None, Option(at_least=64, at_most=8192)] = None
    full_size: bool = False


@dataclass(frozen=True)
class CompareJob:
    chains: Mapping[str, Sequence[Step]]
    """The steps of each chain, by its text."""
    file_paths: Sequence[str]
    """The existing images to compare with the input."""
    metrics: Sequence[Metric]
    reference_path: str | None
    crop: Crop | None
    max_width: int | None
    has_full_size: bool
    read_options: ReadOptions
    write_options: WriteOptions
    raw_options: RawOptions

    @classmethod
    def from_options(
        cls,
        raw_options: RawOptions,
        chains: Mapping[str, Sequence[Step]],
        file_paths: Sequence[str],
    ) -> Self:
        options = build_options(CompareOptions, raw_options)
        read_options = build_options(ReadOptions, raw_options)
        write_options = build_options(WriteOptions, raw_options)
        crop = Crop.from_text(options.crop) if options.crop else None
        names = options.metrics or (",".join(load_selection("metrics")) if options.ref else "")
        metrics = [Metric(plugin, {}) for plugin in load_metrics(names)] if names else []
        if not options.ref and any(m.needs_reference and not m.needs_original for m in metrics):
            raise UsageError(f"--metrics {names} needs --ref")
        return cls(
            chains,
            file_paths,
            metrics,
            options.ref,
            crop,
            options.width,
            options.full_size,
            read_options,
            write_options,
            raw_options,
        )

    @property
    def _steps(self) -> list[Step]:
        return [step for steps in self.chains.values() for step in steps]

    @property
    def auxiliary_image_paths(self) -> list[str]:
        """The --ref path, `file_paths`, and the guides and maps that the chains read."""
        step_paths = (path for step in self._steps for path in step.files.values())
        return [*filter(None, [self.reference_path]), *self.file_paths, *step_paths]

    def protect_inputs(self, output: str, photo_paths: Sequence[str]) -> None:
        """Raise `UsageError` if `output` is one of `photo_paths` or another input of the job."""
        step_paths = (path for step in self._steps for path in step.list_input_files())
        input_paths = [*photo_paths, *self.auxiliary_image_paths, *step_paths]
        protect_inputs(output, input_paths, self.raw_options)

    def read_reference(self, path: str | None, source: Picture) -> Picture | None:
        """Return the image at `path`, which must have the size of `source`, or None for no path."""
        if not path:
            return None
        reference = self.read_options.read(path)
        check_size(reference.samples.shape, source.samples.shape, path)
        return reference

    def create_comparison(self) -> Comparison:
        """Load the images that the chains read, and return the object that runs and scores them."""
        chains = {}
        for text, steps in self.chains.items():
            with about(text):
                chains[text] = [step.load_images(self.read_options) for step in steps]
        files = {path: self.read_options.read(path) for path in self.file_paths}
        return Comparison(chains, files, self.metrics, self.read_options)
