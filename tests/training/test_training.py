"""`lle train`."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from descriptors import ON_PICTURES
from helpers import (
    ROOT,
    assert_command_fails,
    install,
    load,
    make_test_image,
    run_shell,
    save,
    wait_for,
)
from numpy.testing import assert_allclose

from lle_cli.api import Frame
from lle_cli.errors import DataError
from lle_cli.networks.weights import read_tensors
from lle_cli.plugins.plugin import load_plugin
from lle_cli.training import corpus
from lle_cli.training.darkness import Darkness, _CameraResponse
from lle_cli.training.prefetch import PrefetchingSampler
from lle_cli.training.trainer import train
from lle_plugins.score.psnr import psnr

SHORT_RUNS = {
    "net zero-dce": ({"width": 4}, 20),
    "net zero-dce-pp": ({"width": 4}, 20),
    "net ruas": ({}, 20),
    "net sci": ({}, 60),
    "net iat": ({"width": 4}, 10),
    "net mbllen": ({"width": 4}, 30),
    "net retinexnet": ({"width": 8}, 30),
    "net retinexformer": ({"width": 4}, 15),
    "net enlightengan": ({"width": 4, "preserve": 0}, 30),
    "enhance": ({"tone_width": 4, "restorer_width": 2}, 30),
}
"""Options and steps for the networks that are slow at their full size, or slow to learn."""
RATES = {"net enlightengan": 3e-2}
"""The learning rate, where 1e-2 does not suit such a short run."""
PAIRS = {"low": Path("low"), "high": Path("high")}
CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
)


@pytest.fixture(autouse=True)
def write_pairs(working_directory):
    for number in range(6):
        save(f"low/{number}.png", make_test_image(seed=number, level=0.2))
        save(f"high/{number}.jpg", make_test_image(seed=number, level=1))


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("name", ON_PICTURES)
def test_every_network_learns(name, device):
    options, steps = SHORT_RUNS.get(name, ({}, 30))
    method = load_plugin(name).method
    common = {**PAIRS, "output": Path("w"), "device": device}

    before = train(method, options, steps=1, rate=1e-9, **common)
    after = train(method, options, steps=steps, rate=RATES.get(name, 1e-2), **common)

    # Random weights can score below the input, so the baseline is the better of the two.
    (validation_example,) = corpus.split_corpus(corpus.load_corpus(**PAIRS, photos=[]), 0.1, {})[
        1
    ].real
    start = max(before["psnr_pairs"], psnr(validation_example.low, validation_example.high))
    assert after["psnr_pairs"] > start + 2.5
    record = read_tensors(Path("w")).record
    assert (record["format"], record["method"]) == (1, name.split()[-1])
    assert record["options"].items() >= options.items()


def test_killed_run_resumes_to_identical_weights():
    command = (
        "lle train enhance --low low --high high --photos high --tone-width 2 --restorer-width 1 "
        "--steps 30 --device cpu -o"
    )
    run_shell(f"{command} whole")
    with subprocess.Popen([*command.split(), "resumed"], stderr=subprocess.DEVNULL) as run:
        wait_for(Path("resumed.checkpoint").exists)
        run.kill()
    assert not Path("resumed").exists()

    assert_command_fails(f"{command} resumed --seed 1", 1, "resumed.checkpoint", "seed")
    assert "resuming from step" in run_shell(f"{command} resumed").err

    assert Path("resumed").read_bytes() == Path("whole").read_bytes()
    assert not Path("resumed.checkpoint").exists()


def test_fine_tuning_starts_from_weights_option_and_stops_at_time_budget():
    method = load_plugin("enhance").method
    report = train(
        method, {}, **PAIRS, output=Path("w"), weights="default", minutes=0.005, rate=1e-9
    )
    start = read_tensors(method.network.locate("default")).tensors
    torch.testing.assert_close(read_tensors(Path("w")).tensors, start)
    assert report["steps"] < method.network.import_net_class().recipe.steps


@pytest.mark.parametrize(("rate", "keeps_start"), [(1, True), (1e-2, False)])
def test_fine_tuning_reports_when_it_keeps_the_starting_weights(capsys, rate, keeps_start):
    method = load_plugin("net zero-dce").method
    train(method, {"width": 2}, **PAIRS, output=Path("start"), steps=1, rate=1e-9)
    train(method, {}, **PAIRS, output=Path("tuned"), weights="start", steps=3, rate=rate)

    start, tuned = (read_tensors(Path(name)).tensors for name in ("start", "tuned"))
    assert all(torch.equal(start[name], tuned[name]) for name in start) == keeps_start
    assert ("has the starting weights" in capsys.readouterr().err) == keeps_start


def test_diverging_fine_tuning_writes_initial_weights():
    method = load_plugin("enhance").method
    train(
        method, {"learn": "tone"}, **PAIRS, output=Path("w"), weights="default", steps=2, rate=0.5
    )
    start = read_tensors(method.network.locate("default")).tensors
    torch.testing.assert_close(read_tensors(Path("w")).tensors, start)


def test_enlightengan_trains_on_unpaired_images():
    save("lit/other.png", make_test_image(seed=9, level=1))
    data = {"low": Path("low"), "photos": [Path("lit")], "simulated": 0, "output": Path("w")}
    report = train(
        load_plugin("net enlightengan").method, {"width": 2, "preserve": 0}, **data, steps=2
    )
    assert "error" not in report
    assert not any("critics" in name for name in read_tensors(Path("w")).tensors)


def test_unpaired_files_are_reported_and_skipped(capsys):
    save("low/alone.png", make_test_image())
    save("high/spare.png", make_test_image())
    assert len(corpus.load_corpus(**PAIRS, photos=[]).real) == 6
    assert capsys.readouterr().err.split()[3::4] == ["high/spare.png", "low/alone.png"]

    save("low/0.png", make_test_image(9, 9))
    with pytest.raises(DataError, match="differ in size"):
        corpus.load_corpus(**PAIRS, photos=[])


def test_exposures_of_one_reference_pair_with_it_and_stay_in_one_subset():
    for number in range(4):
        save(f"sice/Label/{number}.png", make_test_image(seed=number, level=1))
        for exposure in range(3):
            save(
                f"sice/{number}/{exposure}.png",
                make_test_image(seed=number, level=0.1 * (exposure + 1)),
            )

    loaded = corpus.load_corpus(Path("sice"), Path("sice/Label"), [])

    assert len(loaded.real) == 12
    for example in loaded.real:
        assert_allclose(example.high / 255, load(f"sice/Label/{example.stem[0]}.png"))
    with pytest.raises(DataError, match="could pair with"):
        corpus.load_corpus(Path("sice/3"), Path("sice/Label"), [])
    training_stems, validation_stems = (
        {e.stem[0] for e in subset.real} for subset in corpus.split_corpus(loaded, 0.5, {})
    )
    assert (len(training_stems), len(validation_stems), training_stems & validation_stems) == (
        2,
        2,
        set(),
    )


@pytest.mark.parametrize("table", ["stem,scene\n{}", "\ufeffScenes\r\n\r\nStem ; Scene\r\n{}"])
def test_training_and_validation_scenes_are_disjoint(table):
    delimiter = ";" if ";" in table else ","
    Path("scenes.csv").write_text(
        table.format("".join(f"{n}{delimiter}{n // 2}\n" for n in range(6)))
    )
    loaded = corpus.load_corpus(**PAIRS, photos=[Path("high")])

    subsets = corpus.split_corpus(loaded, 0.3, corpus.read_scenes(Path("scenes.csv")))

    training_stems, validation_stems = (
        {int(example.stem) // 2 for example in subset.examples()} for subset in subsets
    )
    assert (len(training_stems), len(validation_stems), training_stems & validation_stems) == (
        2,
        1,
        set(),
    )
    with pytest.raises(DataError, match="names no image"):
        corpus.split_corpus(loaded, 0.3, {"0.png": "hall"})


def test_camera_response_inverse_round_trips():
    levels = np.linspace(0, 1, 256, dtype=np.float32)
    camera = _CameraResponse(toe=0.15, knee=0.6)
    assert_allclose(camera.apply(camera.invert_curve(levels)), levels, atol=1e-5)
    assert _CameraResponse(0, 0).invert_curve(np.float32([0.5]))[0] == pytest.approx(
        0.21404, abs=1e-5
    )  # sRGB.


def test_simulated_darkness_covers_its_range():
    photo, rng = np.full((32, 32, 3), 0.5, np.float32), np.random.default_rng(0)
    darkened = [Darkness()(photo, rng) for _ in range(200)]
    means = np.array([image.mean() for image in darkened])
    assert 25 < sum(image is photo for image in darkened) < 55
    assert means.min() < 0.04
    assert np.histogram(means, 5, (0, 0.5))[0].min() > 5


def test_missing_high_or_output_is_usage_error():
    assert_command_fails("lle train sclm --low low -o w", 2, "--high")
    assert_command_fails("lle train sclm --low low --high high", 2, "--output")


def test_example_makefile_trains_and_enhances():
    process = run_shell(f"make -s -j2 -f {ROOT}/examples/train/Makefile DARK=low STEPS=60")
    assert json.loads(process.out)["steps"] == 60
    assert all(abs(load(f"bright/{n}.png") - load(f"high/{n}.jpg")).mean() < 0.1 for n in range(6))


@pytest.mark.parametrize("guide", ["current", "released"])
def test_plugin_guide_network_trains_and_runs(monkeypatch, guide):
    install(monkeypatch, "tiny", "net.tiny = lle_tiny")
    if guide == "released":
        shutil.copytree(ROOT / "tests" / "released" / "plugin", "site", dirs_exist_ok=True)
    else:
        Path("site/lle_tiny").mkdir()
        page = (ROOT / "docs" / "network-plugins.md").read_text()
        for name, source in re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.S):
            Path("site", name).write_text(source)

    run_shell("lle train tiny --low low --high high --width 4 --steps 60 -o tiny.safetensors")
    run_shell("lle net tiny --weights tiny.safetensors low/0.png -o out.png")

    assert abs(load("out.png") - load("high/0.jpg")).mean() < 0.1


def test_scene_classifier_learns_labels():
    rows = ["stem,label"]
    for number in range(8):
        save(f"labelled/{number}.png", make_test_image(seed=number, level=1))
        rows.append(f"{number},Night")  # The shipped classifier calls none of them that.
    Path("labels.csv").write_text("\n".join(rows))
    method, image = load_plugin("enhance").method, make_test_image(seed=99, level=1)
    data = {"photos": [Path("labelled")], "labels": Path("labels.csv"), "validation": 0}

    train(
        method,
        {"learn": "classifier"},
        **data,
        weights="default",
        steps=6,
        rate=0.02,
        output=Path("w"),
    )

    plans = [
        load_plugin("enhance").analyse(Frame.of(image), {"weights": name}).state
        for name in ("default", "w")
    ]
    assert [plan.summary()["scene"] == "night" for plan in plans] == [False, True]


def test_prefetched_batches_have_the_requested_size_and_differ():
    pairs = corpus.load_corpus(**PAIRS, photos=[])
    sampler = PrefetchingSampler(pairs, Darkness(), 0, torch.device("cpu"), 3)
    first, second = sampler.crops(2, 16), sampler.crops(2, 16)
    assert first.low.shape == second.high.shape == (6, 3, 16, 16)
    assert not torch.equal(first.low, second.low)
    assert first.high.mean() > 3 * first.low.mean()
