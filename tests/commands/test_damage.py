"""Malformed chains, corrupt maps and weights, and memory exhaustion each raise one clear error."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, assert_command_fails, make_test_image, needs_linux, save
from hypothesis import given, settings
from hypothesis import strategies as st

from lle_cli.codecs import Picture, decode, encode
from lle_cli.errors import DataError, UsageError
from lle_cli.files import reader
from lle_cli.files.images import ReadOptions
from lle_cli.networks.weights import load_net, read_tensors
from lle_cli.pipeline.parsing import parse_chain
from lle_plugins.net import retinexnet, sclm

TOKENS = [
    *["illum", "max-rgb", "refine", "guided", "divide", "net", "sid", "lle", "score", "|", "||"],
    *["-r", "8", "-1", "nan", "1e999", "--guide", "--gamma", "--gamma=", "-o", "--out-dir"],
    *["--help", "--depth", "--map-out", "{}", "-", "--", "'", '"', "\\", "é", "in.png"],
]


def generate_corrupt_copies(data, count):
    """Yield `count` copies of `data`, truncated or with 1 to 3 bytes changed, mostly early."""
    rng = np.random.default_rng(0)
    for index in range(count):
        copy = np.frombuffer(data, np.uint8).copy()
        offsets = (len(copy) * rng.random(rng.integers(1, 4)) ** 2).astype(int)
        copy[offsets] = rng.integers(256, size=len(offsets))
        yield data[: offsets[0]] if index % 8 == 0 else copy.tobytes()


@settings(max_examples=400)
@given(
    st.sampled_from(["", "illum max-rgb | refine guided", "curve gamma", "net sci"]),
    st.lists(st.sampled_from(TOKENS) | st.text(max_size=3), max_size=6),
)
def test_random_chain_parses_or_raises_usage_error(prefix, tokens):
    with suppress(UsageError):
        assert parse_chain(" ".join([prefix, *tokens])).steps


def test_corrupt_map_is_rejected_or_finite():
    outcomes = set()
    for data in generate_corrupt_copies(
        b"".join(encode(Picture(make_test_image(5, 7)[..., 0].copy()), "tiff")), 1500
    ):
        try:
            outcomes.add(bool(np.isfinite(decode(data).samples).all()))
        except DataError:
            outcomes.add("rejected")
    assert outcomes == {True, "rejected"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["safetensors", "pickle", "tensorflow"])
def test_corrupt_weights_are_rejected_or_finite(working_directory, kind):
    network, path, file = sclm.NETWORK, Path("w"), Path("w")
    if kind == "safetensors":
        shutil.copy(network.locate("default"), path)
    elif kind == "pickle":
        torch.save(read_tensors(network.locate("default")).tensors, path)
    else:
        shutil.copytree(ROOT / "tests" / "networks" / "tensorflow" / "retinexnet", path)
        network, file = retinexnet.NETWORK, next(path.glob("Decom/*.index"))
    outcomes = set()
    for data in generate_corrupt_copies(file.read_bytes(), 300):
        file.write_bytes(data)
        try:
            net, _ = load_net(network.import_net_class(), network.name, path)
            outcomes.add(all(tensor.isfinite().all() for tensor in net.parameters()))
        except DataError:
            outcomes.add("rejected")
    assert outcomes == {True, "rejected"}


@needs_linux
def test_out_of_memory_prints_one_line_and_keeps_the_existing_output(working_directory):
    save("large.png", np.zeros((7000, 7000, 3), np.float32))
    Path("out.png").write_text("old")
    assert_command_fails("ulimit -d 600000; lle curve exact large.png -o out.png", 1, "memory")
    assert Path("out.png").read_text() == "old"
    assert {path.name for path in working_directory.iterdir()} == {"in.png", "large.png", "out.png"}


@needs_linux
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("lle curve le < <(yes)", "not a PNG"),
        ("lle curve le /dev/zero", "not a PNG"),
        ("lle merge - < <(yes)", "not a PNG"),
        ("lle score niqe <(yes)", "not a PNG"),
        ("lle curve le < <(cat in.png in.png; yes) > /dev/null", "not a PNG"),
        ("lle curve le < <(cat in.png /dev/zero)", "64 MiB of padding"),
    ],
)
def test_endless_stream_is_rejected(working_directory, command, message):
    assert_command_fails(f"ulimit -d 1000000; {command}", 1, message)


def test_stream_with_a_valid_signature_is_rejected_at_the_size_limit(
    working_directory, monkeypatch
):
    monkeypatch.setattr(reader, "_MAX_STREAM_BYTES", 1 << 27)
    with subprocess.Popen(["cat", "in.png", "/dev/zero"], stdout=subprocess.PIPE) as producer:
        with pytest.raises(DataError, match=r"limit of .* for one image"):
            ReadOptions().read(f"/dev/fd/{producer.stdout.fileno()}")
        producer.kill()
