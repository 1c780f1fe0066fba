"""The stages to which a plugin can add a method."""

from typing import NamedTuple

from lle_cli.api import Kind

IMAGE, MAP = Kind.IMAGE, Kind.MAP


class Stage(NamedTuple):
    summary: str
    input_kinds: tuple[Kind, ...] = ()
    """The kinds of a method's positional parameters. The last one is read from a pipe."""
    output_kind: Kind | None = None
    """None for a stage that cannot be part of a pipeline or a chain."""
    example: str = ""
    """A command line, with {} for the stage and its method."""

    @property
    def kinds(self) -> tuple[Kind | None, ...]:
        return (*self.input_kinds, self.output_kind)

    @property
    def is_image_filter(self) -> bool:
        """Whether the stage takes one image and returns one image."""
        return self.input_kinds == (self.output_kind,) == (IMAGE,)


def _define_image_filter(summary: str) -> Stage:
    return Stage(summary, (IMAGE,), IMAGE, "lle {} in.jpg > out.jpg")


STAGES = {
    "enhance": _define_image_filter("Brighten any photo: the one to use when in doubt."),
    "illum": Stage(
        "Estimate the illumination map of an image.", (IMAGE,), MAP, "lle {} in.png > light.tif"
    ),
    "refine": Stage("Smooth an illumination map.", (MAP,), MAP, "lle {} light.tif > smooth.tif"),
    "divide": Stage(
        "Divide an image by its illumination map.",
        (IMAGE, MAP),
        IMAGE,
        "lle {} in.png light.tif > out.png",
    ),
    "curve": _define_image_filter("Apply a tone curve."),
    "retinex": _define_image_filter("Apply a complete Retinex method."),
    "denoise": _define_image_filter("Remove noise."),
    "net": _define_image_filter("Run a published network."),
    "merge": Stage("Merge a hand-held burst into one photo with less noise."),
    "score": Stage("Measure images; join several metrics with commas."),
    "train": Stage("Train a network, or fit a model, on directories of images."),
}
METHOD_STAGES = ("illum", "refine", "curve", "retinex", "denoise", "net")
"""The chainable stages whose name is followed by that of a method."""


def get_stage(method_name: str) -> Stage:
    """Return the stage of `method_name`, such as "curve gamma" or "enhance"."""
    return STAGES[method_name.partition(" ")[0]]
