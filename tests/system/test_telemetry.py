"""No library is imported with its telemetry on, for any entry point into lle."""

import os
from pathlib import Path

import pytest
from helpers import ROOT, make_test_image, run_shell, save

TELEMETRY_VARIABLES = {
    "onnxruntime": "ORT_DISABLE_TELEMETRY",
    "huggingface_hub": "HF_HUB_DISABLE_TELEMETRY",
}

# The hook exits before an import with telemetry on, so that a failing test sends no data.
IMPORT_HOOK = f"""
import os, sys

class ImportHook:
    def find_spec(self, name, path=None, target=None):
        if variable := {TELEMETRY_VARIABLES}.get(name):
            with open("imports", "a") as log:
                print(name, os.environ.get(variable), file=log)
            if os.environ.get(variable) != "1":
                os._exit(9)

sys.meta_path.insert(0, ImportHook())
"""


@pytest.fixture(autouse=True)
def install_import_hook(working_directory, monkeypatch):
    Path("sitecustomize.py").write_text(IMPORT_HOOK)
    Path("home").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(working_directory), prepend=os.pathsep)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(working_directory / "home"))


def run_and_list_imports(command):
    """Run `command`, and return "LIBRARY VALUE" for each import and its telemetry variable."""
    run_shell(
        command, env={k: v for k, v in os.environ.items() if k not in TELEMETRY_VARIABLES.values()}
    )
    assert not list(Path("home").iterdir())
    return set(Path("imports").read_text().splitlines())


@pytest.mark.parametrize(
    "command",
    [
        "lle enhance in.png -o out.png",
        "lle net sci in.png other.png --out-dir out -j 2",
        "python -c 'import lle_plugins.net.onnx, onnxruntime'",
        "python -c 'import lle_cli.networks.onnx_backend'",
        # A Dask worker imports this module to unpickle a task.
        "python -c 'import lle_cli.batch.worker, onnxruntime'",
        f"PYTHONPATH=$PYTHONPATH:{ROOT / 'tests'} python -B -c 'import conftest, onnxruntime'",
    ],
    ids=["command", "batch", "plugin", "runtime", "cluster", "tests"],
)
def test_onnx_runtime_is_imported_with_telemetry_off(command):
    save("other.png", make_test_image())
    assert run_and_list_imports(command) == {"onnxruntime 1"}


def test_hub_client_has_telemetry_off():
    pytest.importorskip("huggingface_hub")
    check = "from huggingface_hub import constants; assert constants.HF_HUB_DISABLE_TELEMETRY"
    assert run_and_list_imports(f"python -c 'import lle_plugins; {check}'") == {"huggingface_hub 1"}
