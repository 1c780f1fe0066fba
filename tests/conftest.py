import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import lle_cli  # noqa: F401  Turns telemetry off before any test module is imported.

# Test processes share the cores, so idle threads must not spin.
os.environ |= {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}
# A shell starts a background job with SIGINT ignored, and the commands under test would inherit it.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("helpers")


@pytest.fixture(autouse=True, scope="session")
def environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.setenv("LLE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Change to a temporary directory that contains only a dark in.png."""
    from helpers import make_test_image, save

    monkeypatch.chdir(tmp_path)
    save("in.png", make_test_image())
    return tmp_path
