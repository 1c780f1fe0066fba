"""The network runtime, with the shipped networks and with the authors' checkpoints."""

import pickle
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
import torch
from descriptors import NETWORKS, ON_PICTURES, in_torch, module, run
from helpers import (
    DATA,
    ROOT,
    SAMPLE,
    assert_command_fails,
    imports_of,
    load,
    make_test_image,
    needs_data,
    run_shell,
    save,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch.nn import functional

from lle_cli.errors import DataError
from lle_cli.networks import Enlarged
from lle_cli.networks.graphs import get_graph_name, read_directly
from lle_cli.networks.weights import read_tensors, write_tensors
from lle_cli.plugins.plugin import load_plugin
from lle_plugins.net.sclm.branches import Branches
from lle_plugins.score.psnr import psnr

APPROXIMATE = {"enhance", "net enlightengan", "net retinexformer"}
"""Their halo is smaller than their receptive field."""
SHIPPED = [
    (name, weights) for name in ON_PICTURES for weights in NETWORKS[name].list_shipped_sets()
]
AUTHORS = {
    "net iat": ("iat/best_Epoch_lol_v1.pth", "iat-lol-v1"),
    "net retinexformer": ("retinexformer/untrained-width8.pth", "retinexformer-untrained-width8"),
    "net sci": ("sci/medium.pt", "sci-medium"),
    "net zero-dce": ("zero-dce/Epoch99.pth", "zero-dce"),
    "net zero-dce-pp": ("zero-dce-pp/Epoch99.pth", "zero-dce-pp"),
}
WEIGHTS = ROOT / "weights" / "lle_weights"
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("name", NETWORKS)
def test_shipped_graphs_match_network_parts(name):
    network, expected = NETWORKS[name], set()
    assert "default" in network.list_shipped_sets()
    for weights, path in network.list_shipped_sets().items():
        parameters = read_directly(network, path)
        expected |= {
            get_graph_name(network, parameters, part) for part in module(name, weights).parts
        }
    assert {file.name for file in network.shipped.glob("*.onnx")} == expected


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("shape", [(1, 1), (5, 19), (43, 1303), (1303, 43), (281, 263)])
@pytest.mark.parametrize(("name", "weights"), SHIPPED)
def test_tiled_shipped_graphs_match_untiled_torch(name, weights, shape, device):
    image = make_test_image(*shape)
    expected = run(name, image, weights=in_torch(name, weights))
    result = run(name, image, weights=weights, device=device)
    if name in APPROXIMATE:
        assert psnr(result, expected) > 50
    else:
        assert_allclose(result, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "shape"),
    [("net retinexformer", (700, 1000)), ("net enlightengan", (96, 1600)), ("net iat", (64, 4000))],
)
def test_tiling_preserves_global_context(name, shape):
    image = cv2.resize(load(SAMPLE).astype(np.float32) / 3, shape[::-1])
    with torch.no_grad():
        expected = module(name)(torch.tensor(image).permute(2, 0, 1)[None])
    assert psnr(run(name, image), expected[0].permute(1, 2, 0).numpy()) > 45


@pytest.mark.parametrize("name", ON_PICTURES)
def test_network_brightens_16_bit_grey_file_without_torch(working_directory, name):
    save("grey.png", make_test_image(level=0.15)[..., 0], np.uint16)
    modules = imports_of(f"lle {name} --device cpu grey.png -o out.png")
    assert "onnxruntime" in modules
    assert not modules & {"torch", "scipy", "onnx"}
    assert load("out.png").shape == (48, 64)
    assert load("out.png").mean() > 2 * load("grey.png").mean()
    assert len(np.unique(load("out.png"))) > 256


@needs_data
@pytest.mark.parametrize("name", AUTHORS)
def test_published_checkpoint_reproduces_output_in_both_runtimes(name):
    checkpoint, reference = DATA / "checkpoints" / AUTHORS[name][0], AUTHORS[name][1]
    image = load(DATA / "reference" / "input.png").astype(np.float32)
    for weights in (checkpoint, in_torch(name, checkpoint)):
        result = run(name, image, weights=weights, device="cpu").clip(0, 1)
        assert_allclose(result, load(DATA / "reference" / f"{reference}.tif"), atol=1e-4, rtol=0)


@needs_data
@pytest.mark.parametrize(
    ("name", "checkpoint", "expected_psnr"),
    [
        ("net zero-dce", "zero-dce/Epoch99.pth", 14.86),
        ("net sci", "sci/medium.pt", 14.85),
        ("net iat", "iat/best_Epoch_lol_v1.pth", 23.38),
        ("net ruas", "ruas/lol.pt", 16.44),
    ],
)
def test_published_checkpoint_reproduces_psnr(name, checkpoint, expected_psnr):
    weights, scores = DATA / "checkpoints" / checkpoint, []
    for low in (DATA / "lol" / "test" / "low").iterdir():
        result = run(name, load(low).astype(np.float32), weights=weights, device="cpu")
        scores.append(
            psnr(
                np.round(result * 255) / 255, load(next(low.parents[1].glob(f"high/{low.stem}.*")))
            )
        )
    assert np.mean(scores) == pytest.approx(expected_psnr, abs=0.01)


@needs_data
@pytest.mark.parametrize(
    ("checkpoint", "name", "denoise"),
    [("upe", "lol", "no"), ("dark", "x", "no"), ("lol", "upe", "yes")],
)
def test_ruas_identifies_published_checkpoint_by_content(
    working_directory, checkpoint, name, denoise
):
    weights = shutil.copy(DATA / "checkpoints" / "ruas" / f"{checkpoint}.pt", f"{name}.pt")
    model = in_torch("net ruas", weights)
    results = {
        d: run("net ruas", make_test_image(), weights=model, denoise=d)
        for d in ("auto", "yes", "no")
    }
    assert not np.allclose(results["yes"], results["no"])
    assert np.array_equal(results["auto"], results[denoise])


def test_iat_infers_input_range_from_batch_norm_statistics(working_directory):
    image, net = make_test_image(), module("net iat").train()
    torch.save(net.state_dict(), "best_Epoch_lol.pth")
    for _ in range(50):  # Its batch norms learn the mean of dark pictures in -1..1.
        net.run_global_branch(2 * torch.tensor(image).permute(2, 0, 1)[None] - 1)
    torch.save(net.state_dict(), "renamed.pth")

    for weights, range_ in ("best_Epoch_lol.pth", "unit"), ("renamed.pth", "signed"):
        expected = run("net iat", image, weights=in_torch("net iat", weights), range_=range_)
        assert_allclose(run("net iat", image, weights=weights, device="cpu"), expected, atol=1e-4)


def test_retinexnet_tensorflow_checkpoint_reproduces_output(working_directory):
    shutil.copytree(ROOT / "tests" / "networks" / "tensorflow" / "retinexnet", "model")
    fixture = np.load(ROOT / "tests" / "networks" / "tensorflow" / "retinexnet.npz")
    save("given.tif", fixture["given"])

    run_shell("lle net retinexnet --weights model given.tif -o out.tif")

    assert fixture["result"].std() > 0.01
    assert_allclose(load("out.tif"), fixture["result"], atol=1e-5)
    with pytest.raises(DataError, match="Decom and Relight"):
        in_torch("net retinexnet", "model/Decom")
    shutil.copytree("model/Decom", "model/Older")
    with pytest.raises(DataError, match="several checkpoints"):
        in_torch("net retinexnet", "model")


@needs_data
def test_retinexnet_pytorch_checkpoint_estimates_illumination_and_brightens():
    image = load(DATA / "reference" / "input.png").astype(np.float32)
    weights, maps = in_torch("net retinexnet", DATA / "checkpoints" / "retinexnet-pytorch"), []
    result = run("net retinexnet", image, weights=weights, map_out=maps.append)
    assert np.corrcoef(maps[0].ravel(), image.max(2).ravel())[0, 1] > 0.9
    assert result.mean() > 2 * image.mean()


def test_saved_maps_reconstruct_result(working_directory):
    run_shell("lle net sci in.png --map-out light.tif --depth float -o sci.tif")
    run_shell("lle net zero-dce in.png --map-out curves.tif --depth float -o dce.tif")
    run_shell("lle net zero-dce-pp in.png --map-out curve.tif --depth float -o pp.tif")

    assert_allclose(load("sci.tif"), load("in.png") / load("light.tif"), atol=1e-5)
    for result, curves in {
        "dce.tif": np.split(load("curves.tif"), 8, 2),
        "pp.tif": [load("curve.tif")] * 8,
    }.items():
        image = load("in.png")
        for curve in curves:
            image = image + curve * (image * image - image)
        assert_allclose(load(result), image, atol=1e-5)
    maps = tifffile.imread("curves.tif")
    variation = 48 * sum((np.diff(maps, axis=axis) ** 2).mean() for axis in (0, 1))
    assert float(run_shell("lle score smoothness curves.tif").out) == pytest.approx(variation, 1e-3)


def test_map_out_cannot_replace_input_or_output(working_directory):
    before = Path("in.png").read_bytes()
    for arguments in ("./in.png -o out.png", "out.png -o out.png", "-"):
        assert_command_fails(f"lle net sci in.png --map-out {arguments}", 2, "--map-out")
    assert [path.read_bytes() for path in working_directory.iterdir()] == [before]


@pytest.mark.parametrize("name", ON_PICTURES)
def test_out_of_range_floats_are_clipped_for_network(name):
    image = make_test_image()
    image[10:30, 10:30], image[40:, 40:] = 8, -0.05
    excess = image - image.clip(0, 1) if name == "enhance" else 0
    assert abs(run(name, image) - run(name, image.clip(0, 1)) - excess).mean() < 0.005


@pytest.mark.parametrize("name", NETWORKS)
def test_method_has_help_for_weights_and_device(name):
    helps = {option.name: option.help for option in load_plugin(name).declaration.options}
    assert "`lle train" in helps["weights"]
    assert "CUDA" in helps["device"]


class CodeExecutingObject:
    def __reduce__(self):
        return Path("executed").touch, ()


def test_invalid_checkpoint_errors_name_cause(working_directory):
    good = WEIGHTS / "sci" / "default.safetensors"
    (tensors, record), name = read_tensors(good), "enhance.in_conv.0.weight"
    Path("cut").write_bytes(good.read_bytes()[:-50])
    Path("empty").touch()
    torch.save({"other.weight": torch.zeros(2)}, "foreign")
    torch.save({**tensors, name: torch.zeros(4, 3, 3, 3)}, "wide")
    torch.save({**tensors, name: tensors[name] * np.nan}, "nan")
    torch.save(CodeExecutingObject(), "malicious", pickle_module=pickle)
    write_tensors(Path("future"), tensors, **record | {"format": 2})
    write_tensors(Path("own-nan"), {**tensors, name: tensors[name] * np.nan}, **record)

    for file, message in {
        WEIGHTS / "sclm" / "default.safetensors": "weights for sclm; expected sci",
        "cut": "damaged safetensors",
        "empty": "is empty",
        "in.png": "not a weight file",
        "foreign": f"other.weight; expected weights for sci, with {name}",
        "wide": r"\[4, 3, 3, 3\]; expected \[3, 3, 3, 3\]",
        "nan": "not finite",
        "own-nan": "not finite",
        "malicious": "more than tensors",
        "future": "format version 2",
        "absent": r"no shipped set \(default\)",
    }.items():
        with pytest.raises(DataError, match=message):
            run("net sci", make_test_image(), weights=str(file))
    assert not Path("executed").exists()
    assert_command_fails("lle net sci --weights malicious in.png", 1, "net sci", "malicious")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_cuda_without_gpu_is_usage_error(working_directory):
    assert_command_fails("lle net sci --device cuda in.png", 2, "cuda", "no GPU")


@pytest.mark.parametrize("topology", ["diverse", "asymmetric", "triple"])
def test_merged_branches_match_original_including_borders(topology):
    torch.manual_seed(0)
    block = Branches(topology).eval()
    for name, tensor in block.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(0.5 if "var" in name else -1, 1)
    image = torch.rand(2, 3, 5, 7)
    torch.testing.assert_close(block.merge_layers()(image), block(image))


def test_shipped_sclm_has_87_parameters_and_matches_formula():
    tensors = read_tensors(WEIGHTS / "sclm" / "default.safetensors").tensors
    assert sum(tensor.numel() for tensor in tensors.values()) == 87

    image = torch.tensor(make_test_image(21, 33, level=0.6))
    planes, luma = image.permute(2, 0, 1), image @ torch.tensor([0.299, 0.587, 0.114])
    level = functional.max_pool2d(((luma - luma.median() + 1) / 2)[None], 3, 1, 1)
    light = functional.conv2d(planes, tensors["conv.weight"], tensors["conv.bias"], padding=1)
    coarse = planes / (light.sigmoid() + planes).clamp(1e-4, 1)
    alpha, beta, gamma = tensors["curve"]
    expected = (coarse * (alpha * level**2 + beta * level + gamma)).clamp(0, 1).permute(1, 2, 0)
    for weights in "default", in_torch("net sclm"):
        assert_allclose(run("net sclm", image.numpy(), weights=weights), expected, atol=1e-5)


@given(st.tuples(*[st.integers(1, 9)] * 2), st.tuples(*[st.integers(1, 300)] * 2), st.booleans())
def test_enlarged_maps_match_torch_bilinear_resize(small, large, corners):
    maps = torch.rand(1, 2, *small, generator=torch.Generator().manual_seed(0))
    expected = functional.interpolate(maps, large, mode="bilinear", align_corners=corners)
    result = Enlarged(maps[0].permute(1, 2, 0).numpy(), corners).to_array(large)
    assert_allclose(result, expected[0].permute(1, 2, 0), atol=1e-5)
