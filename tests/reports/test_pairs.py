"""Pairing of images with their references by file name."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import run_shell, save

from lle_cli.errors import DataError
from lle_cli.files.pairs import ReferenceIndex


def find_reference_stem(stem, stems):
    return ReferenceIndex(Path("ref"), {name: Path(name) for name in stems}).find_stem(
        stem, Path(stem)
    )


@pytest.mark.parametrize(
    ("stem", "expected", "others"),
    [
        ("1", "1", ["11", "01", "normal1"]),  # LOL-v1 and LSRW
        ("r000da54ft", "r000da54ft", ["r000da54f"]),  # LOL-v2, synthetic
        ("low00019", "normal00019", ["normal00190", "normal0019"]),  # LOL-v2, real
        ("low00019", "low00019", ["normal00019"]),
        ("low00019.dng", "Normal00019", []),
        ("00019", "normal00019", []),
        ("12/3", "12", ["3", "1"]),  # SICE
        ("12/3", "12/3", ["12"]),
        ("part1/12/3", "part1/12", ["part1", "12"]),
        ("00001_04_0.033s", "00001_00_10s", ["00011_00_10s"]),  # See-in-the-Dark
        ("short/00001_04_0.033s", "00001_00_10s", ["00011_00_10s"]),
        ("IMG.dng", "IMG", []),
        ("IMG.dng", "IMG.dng", ["IMG"]),
        ("Nikon/low/7", "Nikon/high/7", ["Huawei/high/7"]),
        ("hall_LOW", "hall-gt", ["hall2-gt"]),
        ("0001_NOISY_SRGB_010", "0001_GT_SRGB_010", ["0001_GT_SRGB_011"]),
    ],
)
def test_common_dataset_naming_schemes_are_paired(stem, expected, others):
    assert (
        find_reference_stem(stem, [expected, *others])
        == find_reference_stem(stem, [*others, expected])
        == expected
    )


@pytest.mark.parametrize(
    ("stem", "other"),
    [
        ("yellow1", "yel1"),
        ("lower1", "higher1"),
        ("low1", "dark1"),
        ("normal1", "high1"),
        ("low1", "normal01"),
        ("1low2", "12"),
        ("a1", "b1"),
        ("x/1", "1"),
    ],
)
def test_similar_but_unrelated_stems_are_not_paired(stem, other):
    assert find_reference_stem(stem, [other]) is None


@pytest.mark.parametrize(
    ("stem", "candidates"),
    [
        ("low1", ["high1", "normal1"]),
        ("5/low1", ["5", "5/normal1"]),
        ("00001_00_0.1s", ["00001_00_10s", "00001_01_30s"]),
    ],
)
def test_ambiguous_stem_raises_error_naming_both_candidates(stem, candidates):
    with pytest.raises(DataError, match="could pair with {} or with {}".format(*candidates)):
        find_reference_stem(stem, candidates)


def test_sice_layout_with_nested_label_directory_is_paired(working_directory):
    levels = {"1/1": 0, "1/2": 0.2, "2/1": 0.2, "2/2": 0.4, "Label/1": 0.4, "Label/2": 1}
    for name, level in levels.items():
        save(f"part/{name}.PNG", np.full((4, 4), level))

    lines = run_shell("lle score mae part --ref part/Label --json").out.splitlines()

    assert [json.loads(line)["mae"] for line in lines] == pytest.approx([0.4, 0.2, 0.8, 0.6])
    run_shell("lle compare part 'curve le' --ref part/Label --metrics mae -o page.html")
    input_errors = re.findall(r'\["mae","([\d.]+)"\]\]},"results"', Path("page.html").read_text())
    assert input_errors == ["0.4000", "0.2000", "0.8000", "0.6000"]


def test_exposure_index_is_not_mistaken_for_scene_index(working_directory):
    labels = ReferenceIndex(Path("ref"), {stem: Path(f"ref/{stem}.png") for stem in "123"})
    for name in ("scenes/2/1", "scenes/2/2", "epochs/2/1", "epochs/2/2", "epochs/2/3"):
        save(f"{name}.png", np.zeros((1, 1)))

    with pytest.raises(DataError, match=r"ref/1\.png or with ref/2\.png"):
        labels.find_path("1", Path("scenes/2/1.png"))
    assert labels.find_path("2/1", Path("scenes/2/1.png")).stem == "2"
    assert labels.find_path("2", Path("scenes/2/2.png")).stem == "2"
    assert labels.find_path("1", Path("epochs/2/1.png")).stem == "1"
