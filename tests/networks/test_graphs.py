"""Weightless graphs: which weights use the same graph, and when a graph is exported."""

import os
from dataclasses import replace
from pathlib import Path

import onnx
import pytest
import torch
from descriptors import NETWORKS, ON_PICTURES, in_torch, module, run
from helpers import imports_of, load, make_test_image, run_shell, save
from numpy.testing import assert_allclose

from lle_cli.networks.export import fingerprint_part, ship
from lle_cli.networks.fingerprint import METADATA_KEY
from lle_cli.networks.graphs import get_graph_name, read_directly
from lle_cli.networks.torch_backend import Part
from lle_cli.networks.weights import read_tensors, write_tensors
from lle_cli.plugins.plugin import load_plugin
from lle_cli.training.trainer import train


@pytest.fixture(autouse=True)
def empty_cache(working_directory, monkeypatch):
    monkeypatch.setenv("LLE_CACHE", "cache")


def write_perturbed_weights(name, path, **options):
    """Write the shipped weights with every value changed, as `lle train` would."""
    tensors, record = read_tensors(NETWORKS[name].locate("default"))
    generator = torch.Generator().manual_seed(0)
    for tensor in tensors.values():
        if tensor.is_floating_point():
            tensor *= 0.9 + 0.2 * torch.rand(tensor.shape, generator=generator)
    write_tensors(Path(path), tensors, **record | {"options": record["options"] | options})
    return path


@pytest.mark.parametrize("name", ON_PICTURES)
def test_custom_weights_with_shipped_signature_use_shipped_graphs(name):
    weights, image = write_perturbed_weights(name, "mine"), make_test_image(level=0.2)

    result = run(name, image, weights=weights, device="cpu")

    assert not Path("cache").exists()
    assert_allclose(result, run(name, image, weights=in_torch(name, weights)), atol=1e-4, rtol=0)
    assert abs(result - run(name, image, device="cpu")).max() > 1e-3


def test_changed_training_option_does_not_import_torch():
    write_perturbed_weights("net sci", "mine", smoothness=3)
    assert "torch" not in imports_of("lle net sci --device cpu --weights mine in.png")


def test_pytorch_file_with_shipped_signature_is_converted_once():
    torch.save(module("net sci").state_dict(), "theirs.pt")
    command = "lle net sci --device cpu --weights theirs.pt in.png"
    first = run_shell(command)
    assert (first.stdout, first.err) == (run_shell("lle net sci --device cpu in.png").stdout, "")
    assert "torch" not in imports_of(command)


def test_new_signature_is_exported_once_by_concurrent_processes():
    write_perturbed_weights("net sclm", "mine", pool=3)
    command = "lle net sclm --device cpu --weights mine in.png --depth float"

    process = run_shell(f"seq 8 | xargs -P 8 -I N {command} -o N.tif")

    assert process.err == "lle: exporting sclm's forward graph, once for weights of this shape\n"
    (result,) = {Path(f"{number}.tif").read_bytes() for number in range(1, 9)}
    expected = run("net sclm", load("in.png"), weights=in_torch("net sclm", "mine"))
    assert_allclose(load("1.tif"), expected, atol=1e-5)
    assert "torch" not in imports_of(command)

    (entry,) = Path("cache").glob("*.graph")
    entry.write_bytes(entry.read_bytes()[:-9])
    assert run_shell(command).stdout == result
    assert run_shell(command, env=os.environ | {"LLE_CACHE": "in.png/unwritable"}).stdout == result


def test_ship_replaces_stale_graphs(working_directory):
    network = replace(NETWORKS["net zero-dce-pp"], shipped=working_directory)
    net = network.import_net_class()(width=2)
    write_tensors(
        working_directory / "default.safetensors", net.state_dict()
    )  # With no record of its options.
    stale, foreign = working_directory / "bend.0123456789ab.onnx", working_directory / "other.onnx"
    stale.touch()
    foreign.touch()

    ship(network, "default")

    assert (stale.exists(), foreign.exists()) == (False, True)
    curves = network.load("default", "cpu").run("curves", make_test_image())
    assert_allclose(curves, network.wrap(net).run("curves", make_test_image()), atol=1e-5)
    assert not Path("cache").exists()


@pytest.mark.parametrize("start", [None, "default"])
def test_trained_weights_use_shipped_graphs(start):
    save("photos/0.png", make_test_image(level=1))
    method = load_plugin("net sclm").method
    train(method, {}, output=Path("mine"), photos=[Path("photos")], weights=start, steps=1)
    run("net sclm", make_test_image(), weights="mine", device="cpu")
    assert not Path("cache").exists()


@pytest.mark.parametrize("name", NETWORKS)
def test_shipped_graphs_were_exported_from_the_current_code(name):
    """After a change to a module, `ship` makes this pass again."""
    network = NETWORKS[name]
    for weights, path in network.list_shipped_sets().items():
        net, parameters = module(name, weights), read_directly(network, path)
        for part in net.parts:
            graph = onnx.load(
                network.shipped / get_graph_name(network, parameters, part),
                load_external_data=False,
            )
            recorded = {entry.key: entry.value for entry in graph.metadata_props}[METADATA_KEY]
            assert recorded == fingerprint_part(network, Part(net, part)), part


def test_fingerprint_depends_on_constants_but_not_on_weights(monkeypatch):
    def fingerprint_plan(weights="default"):
        return fingerprint_part(NETWORKS["enhance"], Part(module("enhance", weights), "plan"))

    original = fingerprint_plan()
    assert fingerprint_plan(write_perturbed_weights("enhance", "mine")) == original
    monkeypatch.setattr("lle_plugins.enhance.model.scene._MAX_EV_LOGIT", 5.5)
    assert fingerprint_plan() != original
