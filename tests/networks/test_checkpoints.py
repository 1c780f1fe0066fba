"""Weight files: torch's formats are read, and malicious or damaged files are rejected."""

import os
import pickle
import shutil
import zipfile
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from helpers import ROOT, assert_command_fails

from lle_cli.errors import DataError
from lle_cli.networks.checkpoints import read_checkpoint
from lle_cli.networks.weights import load_net, read_tensors, write_tensors
from lle_plugins.net import mbllen, zero_dce

pytestmark = pytest.mark.usefixtures("working_directory")
each_container = pytest.mark.parametrize("zipped", [False, True])


def save_checkpoint(content, zipped=False):
    torch.save(content, "weights.pth", _use_new_zipfile_serialization=zipped)
    return Path("weights.pth")


def load_network(plugin, path):
    return load_net(plugin.NETWORK.import_net_class(), plugin.NETWORK.name, Path(path))[0]


def make_state_dict():
    return zero_dce.NETWORK.import_net_class()(width=2).state_dict()


@each_container
def test_every_tensor_layout_and_dtype_round_trips(zipped):
    shared, annotated = torch.arange(24.0).view(4, 6), torch.ones(2)
    annotated.comment = "an attribute"
    tensors = {
        **torch.nn.BatchNorm2d(2).state_dict(),
        "turned": shared.T,
        "part": shared[1:, ::2],
        "expanded": shared[0].expand(3, 6),
        "parameter": torch.nn.Parameter(shared + 1),
        "half": shared.half(),
        "bfloat16": shared.bfloat16(),
        "uint16": shared.to(torch.uint16),
        "annotated": annotated,
        "listed": [shared + 2],
        "empty": torch.ones(0, 3),
    }
    other_state = {
        "epoch": 7,
        "milestones": Counter([30, 60]),
        "values": [{1, 2}, b"\xff", bytearray(b"a"), 1j, shared.shape, shared.dtype, shared.device],
    }
    actual = read_checkpoint(save_checkpoint({**other_state, "params": tensors}, zipped))
    torch.testing.assert_close(actual.pop("params"), tensors, rtol=0, atol=0)
    assert actual == other_state


def test_archive_without_checksums_is_read():
    with torch.utils.serialization.config.patch({"save.compute_crc32": False}):
        path = save_checkpoint({"weight": torch.arange(3)}, zipped=True)
    assert read_checkpoint(path)["weight"].tolist() == [0, 1, 2]


@each_container
@pytest.mark.parametrize("key", ["params_ema", "model", "netG", "ema/module", None])
def test_state_dict_is_found_beside_training_state(key, zipped):
    expected = make_state_dict()
    content = {f"_orig_mod.module.{name}": tensor for name, tensor in expected.items()}
    for part in reversed(key.split("/") if key else []):
        content = {part: content, "loss": torch.tensor(0.5)}
    content |= {"epoch": 3, "optimizer": {"state": {0: {"exp_avg": torch.ones(2)}}}}
    actual = load_network(zero_dce, save_checkpoint(content, zipped)).state_dict()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_params_precede_params_ema_and_unknown_keys_are_ambiguous():
    first, second = make_state_dict(), make_state_dict()
    actual = read_tensors(save_checkpoint({"params_ema": second, "params": first})).tensors
    torch.testing.assert_close(actual, first, rtol=0, atol=0)
    with pytest.raises(DataError, match="under each of teacher, student"):
        read_tensors(save_checkpoint({"teacher": first, "student": second}))


@each_container
@pytest.mark.parametrize("wrap", [lambda x: {"a": x, "b": x}, lambda x: [x, x], lambda x: (x, x)])
def test_exponentially_shared_objects_are_refused(wrap, zipped):
    content = {}
    for _ in range(21):
        content = wrap(content)
    with pytest.raises(DataError, match="shared objects expand to more than 16 times"):
        read_checkpoint(save_checkpoint({"params": content}, zipped))


def test_cycle_and_deep_nesting_are_refused():
    cyclic, deep = {}, ()
    cyclic["self"] = cyclic
    for _ in range(150):
        deep = (deep,)
    for content, cause in [(cyclic, "refers to itself"), ({deep: 1}, "more than 100 levels")]:
        with pytest.raises(DataError, match=cause):
            read_checkpoint(save_checkpoint(content))


@each_container
def test_zero_stride_tensor_is_refused(zipped):
    with pytest.raises(DataError, match="tensors expand to more than 16 times"):
        read_checkpoint(save_checkpoint({"weight": torch.zeros(1).expand(1000, 1000)}, zipped))


def test_deflated_archive_is_read_up_to_the_limit():
    def save_deflated(tensor):
        with (
            zipfile.ZipFile(save_checkpoint({"weight": tensor}, zipped=True)) as source,
            zipfile.ZipFile("deflated.pth", "w", zipfile.ZIP_DEFLATED) as target,
        ):
            for name in source.namelist():
                target.writestr(name, source.read(name))
        return Path("deflated.pth")

    assert read_checkpoint(save_deflated(torch.arange(3)))["weight"].tolist() == [0, 1, 2]
    with pytest.raises(DataError, match="compressed members expand to more than 16 times"):
        read_checkpoint(save_deflated(torch.zeros(1 << 20)))


def test_pickle_cannot_allocate_from_an_integer():
    class Allocation:
        def __reduce__(self):
            return bytearray, (1 << 24,)

    large_memo_index = pickle.LONG_BINPUT + (1 << 22).to_bytes(4, "little")
    with zipfile.ZipFile("memo.pth", "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02}" + large_memo_index + b".")
    for path in (save_checkpoint({"weight": Allocation()}, zipped=True), Path("memo.pth")):
        with pytest.raises(DataError, match="damaged"):
            read_checkpoint(path)


def test_small_file_cannot_describe_a_huge_network():
    save_checkpoint(
        {**make_state_dict(), "e_conv1.weight": torch.zeros(1500, 0, 3, 3)}, zipped=True
    )
    assert_command_fails(
        "lle net zero-dce --weights weights.pth in.png", 1, "network with more than 16 times"
    )


def test_recorded_option_out_of_range_is_refused():
    tensors = mbllen.NETWORK.import_net_class()(width=4).state_dict()
    write_tensors(Path("weights"), tensors, method="mbllen", options={"margin": 20000})
    with pytest.raises(DataError, match="margin=20000, which is out of range"):
        load_network(mbllen, "weights")


def test_hdf5_chunk_larger_than_the_limit_is_refused():
    with h5py.File("weights.h5", "w") as file:
        options = {"maxshape": (None,), "chunks": (1 << 20,), "compression": "gzip"}
        file.create_dataset("layer/bias:0", data=np.ones(2, np.float32), **options)
    with pytest.raises(DataError, match="arrays expand to more than 16 times"):
        read_tensors(Path("weights.h5"))


def test_tensorflow_index_with_repeated_blocks_is_refused():
    def encode_block(value, entry_count):
        return (bytes([0, 1, len(value)]) + b"k" + value) * entry_count + bytes(4)

    # Both handles are (offset, size) in varints: (0, 16004) and (16004, 1404).
    data_block, index_block = encode_block(b"", 4000), encode_block(b"\0\x84\x7d", 200)
    footer = (b"\0\0" + b"\x84\x7d\xfc\x0a").ljust(40, b"\0") + bytes.fromhex("57fb808b247547db")
    Path("model.index").write_bytes(data_block + index_block + footer)
    Path("model.data-00000-of-00001").touch()
    with pytest.raises(DataError, match="index entries expand to more than 16 times"):
        read_tensors(Path("model.index"))


def mutate_bytes(data, rng):
    """Overwrite, delete or repeat a few short runs of `data`."""
    mutated = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(len(mutated))
        run = slice(start, start + rng.integers(1, 5))
        replacements = [rng.bytes(run.stop - start), b"\xff\xff\xff\x7f", b"", mutated[run] * 8]
        mutated[run] = replacements[rng.integers(len(replacements))]
    return bytes(mutated)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("container", ["legacy", "zip", "zipped pickle", "tensorflow"])
def test_mutated_file_is_refused_or_has_bounded_tensors(container):
    content = {"epoch": 1, "model": torch.nn.BatchNorm2d(8).state_dict()}
    path = save_checkpoint(content, zipped=container != "legacy")
    if container == "tensorflow":
        shutil.copytree(ROOT / "tests" / "networks" / "tensorflow" / "retinexnet" / "Decom", "tf")
        path = next(Path("tf").glob("*.index"))
    original, write_mutation = path.read_bytes(), path.write_bytes
    if container == "zipped pickle":  # With valid checksums, which would else reject each mutation.
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        original = members["weights/data.pkl"]

        def write_mutation(data):
            with zipfile.ZipFile(path, "w") as archive:
                for name, member in (members | {"weights/data.pkl": data}).items():
                    archive.writestr(name, member)

    rng, outcomes = np.random.default_rng(0), Counter()
    for _ in range(1000):
        write_mutation(mutate_bytes(original, rng))
        try:
            tensors = read_tensors(path).tensors
        except DataError as error:
            assert "not enough memory" not in str(error)
            outcomes["refused"] += 1
        else:
            assert sum(tensor.clone().nbytes for tensor in tensors.values()) <= 1 << 20
            outcomes["read"] += 1
    assert outcomes.keys() == {"read", "refused"}


@each_container
def test_pickled_code_is_refused_and_not_executed(zipped):
    class CodeExecutingObject:
        def __reduce__(self):
            return os.mkdir, ("executed",)

    with pytest.raises(DataError, match="plain tensors"):
        read_checkpoint(save_checkpoint({"weight": CodeExecutingObject()}, zipped))
    assert not Path("executed").exists()


def test_file_truncated_at_any_offset_is_refused():
    path = save_checkpoint({"weight": torch.ones(3), "bias": torch.ones(2)})
    data = path.read_bytes()
    for length in range(len(data)):
        path.write_bytes(data[:length])
        with pytest.raises(DataError):
            read_checkpoint(path)
