"""Metrics compared with independent implementations, and the reports of `lle score`."""

import csv
import json

import cv2
import numpy as np
import pytest
import torch
from helpers import DATA, assert_command_fails, load, make_test_image, needs_data, run_shell, save
from pytest import approx
from scipy.io import savemat
from scipy.ndimage import maximum_filter
from skimage import metrics
from torch.nn import functional

from lle_plugins.blocks import losses
from lle_plugins.score.colour import colour
from lle_plugins.score.exposure import exposure
from lle_plugins.score.loe import loe
from lle_plugins.score.mae import mae
from lle_plugins.score.niqe import niqe
from lle_plugins.score.psnr import psnr
from lle_plugins.score.smoothness import smoothness
from lle_plugins.score.spatial import spatial
from lle_plugins.score.ssim import ssim

pytestmark = pytest.mark.usefixtures("working_directory")
STANDARD_NIQE = DATA / "iqa" / "niqe_pris_params.npz"


@pytest.mark.parametrize("shape", [(11, 11), (150, 290)])
@pytest.mark.parametrize("channels", [0, slice(None)])
def test_reference_metrics_match_scikit_image(shape, channels):
    a = make_test_image(*shape, level=0.9)[..., channels]
    b = (0.8 * a + 0.2 * make_test_image(*shape, seed=1, level=0.9)[..., channels]).astype(
        np.float32
    )
    expected = metrics.structural_similarity(
        a.astype(float),
        b.astype(float),
        gaussian_weights=True,
        sigma=1.5,
        use_sample_covariance=False,
        data_range=1,
        channel_axis=-1 if a.ndim == 3 else None,
    )
    assert ssim(a, b) == approx(expected, abs=1e-5)
    assert psnr(a, b) == approx(metrics.peak_signal_noise_ratio(a, b, data_range=1), abs=1e-4)
    assert mae(a, b) == approx(abs(a - b).mean(), abs=1e-6)


def test_zero_reference_metrics_match_definitions_and_training_losses():
    image, original = make_test_image(50, 67, level=1), make_test_image(50, 67, seed=1)
    after, before = (torch.tensor(a).permute(2, 0, 1)[None] for a in (image, original))
    change = functional.pad(functional.avg_pool2d((after - before).mean(1), 4), (1, 1, 1, 1))
    differences = [
        (change - change.roll(s, axis))[:, 1:-1, 1:-1] for s in (1, -1) for axis in (1, 2)
    ]
    red, green, blue = image.mean((0, 1), np.float64)
    variation = sum(
        (np.diff(image, axis=a) ** 2).sum() / np.diff(image[..., 0], axis=a).size for a in (0, 1)
    )

    assert exposure(image) == approx(
        (functional.avg_pool2d(after.mean(1), 16) - 0.6).abs().mean().item(), 1e-5
    )
    for expected, scored, trained in [
        (
            sum(s**2 for s in differences).mean(),
            spatial(image, original),
            losses.compute_spatial_loss(after, before),
        ),
        (
            np.sqrt((red - green) ** 4 + (red - blue) ** 4 + (green - blue) ** 4),
            colour(image),
            losses.compute_colour_loss(after),
        ),
        (2 * variation, smoothness(image), losses.compute_smoothness_loss(after)),
    ]:
        assert [scored, float(trained)] == approx([float(expected)] * 2, 1e-3)


def test_loe_counts_lightness_order_inversions():
    image, original = make_test_image(100, 120), make_test_image(100, 120, seed=1)
    a, b = (maximum_filter(x.max(2), 15)[::2, ::2].ravel() for x in (image, original))
    assert loe(image, original) == approx(((a[:, None] >= a) ^ (b[:, None] >= b)).sum() / len(a))
    assert loe(2 * original, original) == 0


@needs_data
def test_niqe_with_standard_model_matches_authors_scores():
    model = np.load(STANDARD_NIQE)
    savemat(
        "model.mat",
        {"mu_prisparam": model["mu_pris_param"], "cov_prisparam": model["cov_pris_param"]},
    )
    for params in (STANDARD_NIQE, "model.mat"):
        rows = map(
            json.loads,
            run_shell(f"lle score niqe {DATA}/iqa --params {params} --json").out.splitlines(),
        )
        assert [(row["niqe"], row["niqe_model"]) for row in rows] == [
            (approx(expected, abs=0.02), str(params)) for expected in (3.6549, 3.2355, 3.1840)
        ]


@needs_data
def test_fitted_niqe_model_ranks_photo_above_noisy_and_blurred_copies(working_directory):
    run_shell(f"lle train niqe --photos {DATA}/photos/gb82 -o mine.npz")
    photo = load(DATA / "iqa" / "I06.png").astype(np.float32)
    noisy = photo + np.random.default_rng(0).normal(0, 0.05, photo.shape).astype(np.float32)
    for params in (None, working_directory / "mine.npz"):
        good, *bad = (
            niqe(x, params=params) for x in (photo, noisy, cv2.GaussianBlur(photo, (0, 0), 2))
        )
        assert good + 1 < min(bad)


@pytest.fixture
def image_directories(working_directory):
    for name, level in {"=1+1": 0.2, "sub/b": 0.4}.items():
        save(f"out/{name}.png", np.full((20, 20, 3), level))
        save(f"ref/{name}.tif", np.full((20, 20, 3), 0.3 + level / 2))


@pytest.mark.usefixtures("image_directories")
def test_plain_table_and_csv_reports_contain_expected_scores():
    assert float(run_shell("lle score mae --ref ref/sub/b.tif < out/sub/b.png").out) == approx(0.1)
    assert run_shell("lle score psnr,mae out --ref ref").out.splitlines()[-1].split() == [
        "mean",
        "16.9897",
        "0.1500",
    ]
    rows = list(
        csv.DictReader(run_shell("cd out; lle score mae . --ref ../ref --csv").out.splitlines())
    )
    assert [(row["file"], float(row["mae"])) for row in rows] == [
        ("./=1+1.png", approx(0.2)),
        ("sub/b.png", approx(0.1)),
    ]


@pytest.mark.usefixtures("image_directories")
@pytest.mark.parametrize("format_flag", ["", "--csv", "--json"])
def test_match_mean_is_labelled_in_every_report_format(format_flag):
    assert "matched" in run_shell(f"lle score mae out --ref ref --match-mean {format_flag}").out
    assert "matched" not in run_shell(f"lle score mae out --ref ref {format_flag}").out


@pytest.mark.usefixtures("image_directories")
def test_match_mean_cancels_global_gain():
    process = run_shell("lle score mae out/sub/b.png --ref ref/sub/b.tif --match-mean")
    assert float(process.out) == approx(0, abs=1e-6)
    assert "matched" in process.err


@pytest.mark.parametrize("transparent_directory", ["out", "ref"])
def test_colour_under_transparent_pixels_is_ignored(transparent_directory):
    visible = np.hypot(*np.mgrid[-24:24, -32:32]) < 20
    for name, hidden in ("a", 0), ("b", 1):
        for directory, level in ("out", 0.5), ("ref", 1):
            image = np.where(visible[..., None], make_test_image(level=level), hidden * level)
            save(
                f"{directory}/{name}.png",
                np.dstack([image, visible]) if directory == transparent_directory else image,
            )
    save(f"{transparent_directory}/none.png", np.zeros((48, 64, 4)))
    save(f"{'ref' if transparent_directory == 'out' else 'out'}/none.png", make_test_image())

    out = run_shell("lle score mae,ssim,exposure out --ref ref --match-mean --json").out

    a, b, none = map(json.loads, out.splitlines())
    assert a | {"file": b["file"]} == b
    result, reference = (load(f"{directory}/a.png")[visible][:, :3] for directory in ("out", "ref"))
    assert a["mae"] == approx(
        abs(result * reference.mean() / result.mean() - reference).mean(), abs=1e-6
    )
    assert set(none["reasons"].values()) == {"no pixel is visible"}


def test_undefined_score_is_json_null_with_reason():
    save("set/flat.png", np.full((200, 200), 0.5))
    save("set/tiny.png", make_test_image(3, 3))

    lines = run_shell("lle score psnr,ssim,niqe set --ref set --json").out.splitlines()

    flat, tiny = (json.loads(line, parse_constant=pytest.fail) for line in lines)
    assert (flat["psnr"], flat["ssim"], flat["niqe"]) == (None, approx(1), None)
    assert flat["reasons"]["psnr"] == "infinite"
    assert "flat" in flat["reasons"]["niqe"]
    assert "11×11" in tiny["reasons"]["ssim"]
    assert "bundled" in tiny["niqe_model"]


@pytest.mark.usefixtures("image_directories")
def test_invalid_files_are_reported_and_remaining_files_are_scored():
    process = run_shell(
        "cp in.png out/alone.png; touch out/bad.png; lle score mae out --ref ref --json", 1
    )
    assert len(process.out.splitlines()) == 2
    assert "alone.png" in process.err
    assert "bad.png" in process.err


def test_invalid_arguments_fail_with_one_line_error():
    assert_command_fails("lle score psnr in.png", 2, "--ref")
    assert_command_fails("lle score psnr,sim in.png", 2, "'ssim'")
    assert_command_fails("lle score niqe in.png --params in.png", 1, "in.png", "not a NIQE model")
    assert_command_fails("lle score niqe in.png", 1, "undefined")
