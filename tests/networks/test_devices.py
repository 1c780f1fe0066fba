"""Device selection, with a mocked driver and GPU."""

import ctypes
import runpy
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
import pytest
import torch
from helpers import make_test_image, run_shell
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession as Session

from lle_cli import networks
from lle_cli.api import State, arrays_checked
from lle_cli.codecs import Picture
from lle_cli.errors import LleError
from lle_cli.jobs.job import Job, MemoryDestination, Source
from lle_cli.jobs.runner import run_job
from lle_cli.networks import devices
from lle_cli.networks.torch_backend import TorchBackend
from lle_cli.pipeline.parsing import parse_chain
from lle_cli.plugins.plugin import load_plugin
from lle_plugins.net.onnx import onnx as run_onnx
from lle_plugins.net.sci import NETWORK, sci

OUT_OF_MEMORY = torch.OutOfMemoryError("CUDA out of memory")
NO_KERNEL = RuntimeError("CUDA error: no kernel image is available\nFor debugging consider")
CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def make_failing_function(error):
    def raise_error(*arguments, **options):
        raise error

    return raise_error


@pytest.fixture
def mock_gpu(monkeypatch):
    """Mock a driver, and a CUDA build of torch that detects a GPU."""
    library = ctypes.CDLL
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(
        ctypes, "CDLL", lambda n, *a, **k: "libcuda" in str(n) or library(n, *a, **k)
    )
    monkeypatch.setattr(runpy, "run_path", lambda path: {"cuda": "13.0"})
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    yield
    networks.resolve_device.cache_clear()
    devices._load_cached.cache_clear()


@pytest.fixture(autouse=True)
def clear_device_cache():
    networks.resolve_device.cache_clear()


@pytest.mark.parametrize("error", [OUT_OF_MEMORY, NO_KERNEL])
def test_auto_falls_back_to_cpu_if_gpu_probe_fails(mock_gpu, monkeypatch, capsys, error):
    monkeypatch.setattr(torch, "ones", make_failing_function(error))
    cause = str(error).splitlines()[0]
    for _ in range(2):
        assert_array_equal(sci(make_test_image()), sci(make_test_image(), device="cpu"))
    assert capsys.readouterr().err == f"lle: using the CPU, since the GPU failed: {cause}\n"
    with pytest.raises(LleError, match=cause):
        sci(make_test_image(), device="cuda")


@pytest.mark.parametrize("step", ["__init__", "run"])
def test_auto_falls_back_to_cpu_if_gpu_runs_out_of_memory(mock_gpu, monkeypatch, capsys, step):
    ones = torch.ones
    monkeypatch.setattr(torch, "ones", lambda *size, **options: ones(*size))
    monkeypatch.setattr(torch.nn.Module, "to", lambda net, device: net)
    monkeypatch.setattr(TorchBackend, step, make_failing_function(OUT_OF_MEMORY))
    image = make_test_image(40, 2500)
    assert load_plugin("net sci").on_gpu({})
    assert_allclose(sci(image), sci(image, device="cpu"), atol=1e-6)
    assert capsys.readouterr().err.count("out of memory") == 1


@pytest.mark.parametrize(("build", "visible"), [(None, "0"), ("13.0", ""), ("13.0", "-1")])
def test_torch_is_not_imported_without_usable_gpu(working_directory, build, visible):
    Path("torch").mkdir()
    Path("torch/__init__.py").write_text("raise SystemExit('imported torch')")
    Path("torch/version.py").write_text(f"cuda = {build!r}")
    Path("choose.py").write_text(
        "import ctypes\nfrom lle_cli.networks import resolve_device\n"
        "ctypes.CDLL = lambda name: None\nprint(resolve_device('auto'))"
    )
    assert run_shell(f"CUDA_VISIBLE_DEVICES={visible} python choose.py").out == "cpu\n"


@pytest.fixture
def mock_onnx_gpu(mock_gpu, working_directory, monkeypatch):
    """Mock ONNX Runtime with CUDA sessions that run out of memory. Return the list of its calls."""
    graph = "g (float[1,3,H,W] x) => (float[1,3,H,W] y) { y = Sqrt(x) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}'), "m")
    calls, on_cpu = [], onnxruntime.InferenceSession

    def open_mock_session(path, options, providers):
        calls.append(providers)
        opened = on_cpu(path, options, [CPU])
        if providers == [CUDA]:
            opened.get_providers, opened.run = (
                lambda: providers,
                make_failing_function(OUT_OF_MEMORY),
            )
        return opened

    monkeypatch.setattr(onnxruntime, "InferenceSession", open_mock_session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: calls.append("libraries"))
    return calls


def test_net_onnx_preloads_cuda_libraries_and_falls_back_to_cpu(mock_onnx_gpu, capsys):
    assert_allclose(
        run_onnx(make_test_image(), weights=Path("m")), np.sqrt(make_test_image()), atol=1e-6
    )
    assert mock_onnx_gpu == ["libraries", [CUDA], [CPU]]
    assert "using the CPU" in capsys.readouterr().err
    with pytest.raises(LleError, match="out of memory"):
        run_onnx(make_test_image(), weights=Path("m"), device="cuda")


def test_new_runtime_entry_selects_its_execution_provider(mock_onnx_gpu, monkeypatch):
    runtime = devices.Runtime("onnx", "OtherExecutionProvider", min_tile_size=4000)
    monkeypatch.setitem(devices.RUNTIMES, "other", runtime)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [runtime.provider])
    monkeypatch.setattr(Session, "get_providers", lambda _: [runtime.provider, CPU])

    with arrays_checked():  # A direct call would reject a value that `Device` does not list.
        assert_allclose(
            sci(make_test_image(), device="other"), sci(make_test_image(), device="cpu")
        )
        result = run_onnx(make_test_image(), weights=Path("m"), device="other")
    assert_allclose(result, np.sqrt(make_test_image()), 1e-6)
    assert mock_onnx_gpu.count([runtime.provider]) == 2
    assert NETWORK.load("default", "other").rendering("forward", State()).tile == 4000


def test_net_onnx_reports_gpu_use(mock_onnx_gpu):
    assert load_plugin("net onnx").on_gpu({})
    assert not load_plugin("net onnx").on_gpu({"device": "cpu"})
    assert not load_plugin("curve he").on_gpu({})


@pytest.mark.parametrize(("job_count", "uses_gpu"), [(1, False), (100_000, True), (None, True)])
def test_auto_starts_gpu_only_for_large_job(mock_gpu, monkeypatch, capsys, job_count, uses_gpu):
    monkeypatch.setattr(
        torch, "ones", make_failing_function(OUT_OF_MEMORY)
    )  # Any attempt to start it is reported.
    source, steps = Source("image", image=Picture(make_test_image())), parse_chain("net sci").steps
    run_job(Job(source, steps, MemoryDestination(), batch_size=job_count))
    assert ("the GPU failed" in capsys.readouterr().err) == uses_gpu
