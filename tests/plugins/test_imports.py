"""A stage imports only its own method, and the methods that this one calls."""

import json
import os
from pathlib import Path

import pytest
from helpers import run_shell

from lle_cli.plugins.declaration import REQUIRED
from lle_cli.plugins.discovery import get_plugin_registry
from lle_cli.plugins.plugin import load_plugin

DEPENDENCIES = {
    "denoise cnn": {"enhance"},
    "net zero-dce-pp": {"net zero-dce"},
    "retinex lime": {"denoise nlm", "divide", "refine lime"},
    "retinex msrcp": {"retinex msr"},
    "retinex pie": {"illum pie"},
    "retinex robust": {"illum robust"},
    "retinex srie": {"illum srie"},
    "retinex ssr": {"retinex msr"},
    "score psnr-y": {"score psnr"},
    "score ssim-y": {"score ssim"},
}

# Forking for each command isolates `sys.modules`, and starts Python only once.
RUNNER_SCRIPT = """
import json, os, sys
import cv2, onnxruntime
import lle_cli.codecs.png, lle_cli.commands.score, lle_cli.commands.stage
from lle_cli.commands.program import run_program

for name, arguments in json.load(sys.stdin).items():
    if not os.fork():
        run_program([*name.split(), *arguments])
        with open(f"{name}.modules", "w") as file:
            print(*sys.modules, file=file)
        os._exit(0)
    assert not os.wait()[1], name
"""


def build_arguments(plugin):
    """Return the arguments that run `plugin` on in.png, or --help if it needs other files."""
    has_required_option = any(option.default is REQUIRED for option in plugin.declaration.options)
    if has_required_option or plugin.reads_raw or not plugin.stage.output_kind:
        return ["--help"]
    flags = [f"--{name}={value}" for name, value in plugin.method.check_options.items()]
    return [*["in.png"] * len(plugin.stage.input_kinds), *flags, "-o", "out.tif"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_method_imports_only_its_declared_dependencies(working_directory):
    modules = {name: load_plugin(name).entry_point.module for name in get_plugin_registry().entries}
    Path("each.py").write_text(RUNNER_SCRIPT)

    run_shell(
        "python each.py",
        input=json.dumps({n: build_arguments(load_plugin(n)) for n in modules}).encode(),
    )

    imported = {name: set(Path(f"{name}.modules").read_text().split()) for name in modules}
    imported_methods = {
        name: {m for m in modules if modules[m] in imported[name]} for name in modules
    }
    assert imported_methods == {name: {name, *DEPENDENCIES.get(name, ())} for name in modules}
