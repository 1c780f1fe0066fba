"""Check that a method keeps the plugin contract. `lle plugins --check` runs this as a program."""

import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from lle_cli.api import Kind
from lle_cli.arrays.samples import Floats, read_only
from lle_cli.colour import as_rgb, channel_max
from lle_cli.errors import PluginError, Undefined, about, one_line
from lle_cli.mosaic import BAYER, Mosaic
from lle_cli.plugins.declaration import REQUIRED, Parameter
from lle_cli.plugins.plugin import load_plugin
from lle_cli.plugins.plugin_files import register_plugin_file
from lle_cli.plugins.stages import STAGES


def generate_edge_case_images() -> Iterator[tuple[str, Floats]]:
    """Yield a description and an array for black, white, tiny and odd-sized images."""
    rng = np.random.default_rng(0)
    yield "black", np.zeros((32, 48, 3), np.float32)
    yield "white", np.ones((32, 48, 3), np.float32)
    for shape in ((1, 1, 3), (1, 1), (1, 9, 3), (7, 1), (37, 53, 3), (37, 53)):
        yield f"noise of shape {shape}", rng.random(shape, np.float32) ** 3


def convert_to_argument(image: Floats, parameter: Parameter) -> Any:
    """Return `image` as the mosaic, illumination map or image that `parameter` takes."""
    if parameter.type is Mosaic:
        return Mosaic.from_linear_image(as_rgb(image), BAYER)
    return channel_max(image) if parameter.kind is Kind.MAP else image


def check_plugin(name: str) -> None:
    """Run the method `name` on the edge-case images, and raise its first error.

    A method that has required options, or that fits a model, is only loaded.
    """
    plugin = load_plugin(name)
    declaration, options = plugin.declaration, plugin.method.check_options
    if plugin.stage is STAGES["train"] or any(o.default is REQUIRED for o in declaration.options):
        return
    for description, image in generate_edge_case_images():
        arrays = [convert_to_argument(image, parameter) for parameter in declaration.data]
        with about(description), suppress(Undefined):
            if plugin.stage.output_kind:
                plugin.apply_to_arrays(arrays, options, "float")
            elif declaration.result.kind is Kind.IMAGE:  # It combines several frames.
                if not np.isfinite(plugin.call_method([read_only(image)] * 2, **options)).all():
                    raise PluginError("returned values that are not finite")
            elif math.isnan(plugin.call_method(*map(read_only, arrays), **options)):
                raise PluginError("returned NaN; raise Undefined with the reason instead")


if __name__ == "__main__":
    try:
        for path in sys.argv[2:]:
            register_plugin_file(Path(path))
        check_plugin(sys.argv[1])
    except Exception as error:
        sys.exit(one_line(error))
    print("\nok", file=sys.stderr)
