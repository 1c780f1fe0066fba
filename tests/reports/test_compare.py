"""`lle compare`."""

import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import assert_command_fails, load, make_test_image, run_shell, save

pytestmark = pytest.mark.usefixtures("working_directory")


def contains_image(sheet, image):
    return (
        cv2.matchTemplate(*(a.astype(np.float32) for a in (sheet, image)), cv2.TM_SQDIFF).min()
        < 0.01
    )


def test_sheet_contains_each_result_and_reports_duration_and_scores():
    run_shell("lle curve gamma -g 0.5 in.png -o root.png; lle curve le in.png -o le.png")

    process = run_shell(
        "lle compare in.png 'curve gamma -g 0.5' 'curve le' --ref root.png -o sheet.png"
    )

    assert all(
        contains_image(load("sheet.png"), load(name)) for name in ("in.png", "root.png", "le.png")
    )
    assert not contains_image(load("sheet.png"), 1 - load("in.png"))
    assert " s, psnr inf, ssim 1.0000" in process.err.splitlines()[1]


@pytest.mark.parametrize("ref", ["", "--ref truth.png"])
def test_loe_uses_input_image_instead_of_reference(ref):
    save("truth.png", 1 - load("in.png"))
    process = run_shell(f"lle compare in.png 'curve gamma -g 1' --metrics loe {ref} -o sheet.png")
    assert process.err.count("loe 0.0000") == 2


@pytest.mark.parametrize("crop", ["500,300,90,60", "90x60+500+300", "545,330"])
def test_crop_is_shown_at_full_resolution(crop):
    save("large.png", make_test_image(600, 900, level=1))
    run_shell(f"lle compare large.png 'curve le' --width 200 --crop {crop} -o sheet.png")
    assert contains_image(load("sheet.png"), load("large.png")[300:360, 500:590])


def test_default_chains_include_enhance():
    assert "enhance: " in run_shell("lle compare in.png -o sheet.jpg").err


def test_crop_outside_image_is_usage_error():
    assert_command_fails("lle compare in.png 'curve le' --crop 99,0,5,5", 2, "64×48")


def test_two_files_give_a_sheet_or_on_a_terminal_a_new_page():
    save("b.png", make_test_image(seed=1, level=0.8))
    run_shell("lle compare in.png b.png -o sheet.png")
    assert all(contains_image(load("sheet.png"), load(name)) for name in ("in.png", "b.png"))

    Path("in-vs-b.html").write_text("An earlier page")
    _, terminal = descriptors = os.openpty()
    run_shell(f"lle compare in.png b.png > {os.ttyname(terminal)}")
    for descriptor in descriptors:
        os.close(descriptor)
    assert Path("in-vs-b.html").read_text() == "An earlier page"
    assert '"label":"b.png"' in Path("in-vs-b-2.html").read_text()
