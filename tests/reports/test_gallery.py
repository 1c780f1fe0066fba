"""The web page of `lle compare`, in a real browser."""

import base64
import io
import json
import re
import shlex
import shutil
import stat
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import assert_command_fails, load, make_test_image, read_all_files, run_shell, save
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from lle_cli.codecs import icc

pytestmark = pytest.mark.usefixtures("working_directory")
OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
DESKTOP = {"viewport": {"width": 1200, "height": 860}}
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
SQRT_CHAIN = "'curve gamma -g 0.5'"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS)


@pytest.fixture
def open_gallery(browser):
    """Yield a function that opens a tab. Fail on any script error or external request."""
    contexts, errors, root_url = [], [], Path.cwd().as_uri()

    def open_tab(device=DESKTOP, name="gallery.html"):
        if not contexts:
            contexts.append(browser.new_context(**device, permissions=["clipboard-read"]))
        page = contexts[0].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.on("request", lambda item: item.url.startswith(root_url) or errors.append(item.url))
        page.goto(f"{root_url}/{name}")
        return page

    yield open_tab
    for context in contexts:
        context.close()
    assert not errors


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def capture_element(page, selector):
    return np.asarray(Image.open(io.BytesIO(page.locator(selector).screenshot())))[..., :3] / 255


def save_and_run_manifest(page):
    """Click Save and Copy, run the clipboard's command, and return the outputs by relative path."""
    with page.expect_download() as download:
        page.click("#save")
    manifest_path = Path("Downloads", download.value.suggested_filename)
    assert not manifest_path.exists()  # A browser would rename the download.
    download.value.save_as(manifest_path)
    for selector in ("#save-status", "#command", "#copy"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    run_shell(f"HOME=$PWD; {page.evaluate('navigator.clipboard.readText()')} -j 1")
    (directory,) = Path().glob("picked-*")
    return {path.relative_to(directory).as_posix(): path for path in read_all_files(directory)}


def drag_mouse(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end)
    page.mouse.up()


def read_records(path="gallery.html"):
    blocks = re.findall('<script type="application/json">(.*)</script>', read_page(path))
    return [json.loads(block) for block in blocks]


def read_page(path="gallery.html"):
    return Path(path).read_text()


def decode_data_url(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def test_slider_and_keys_move_before_after_divider(open_gallery):
    save("photos/a.png", np.full((60, 90, 3), 0.16))
    run_shell(f"lle compare photos {SQRT_CHAIN} 'curve gamma -g 2' -o gallery.html")
    page = open_gallery()

    def sample_stage_row():
        stage = capture_element(page, "#stage")
        return stage[
            len(stage) * 3 // 4, (np.array([0.1, 0.4, 0.9]) * stage.shape[1]).astype(int), 1
        ]

    assert sample_stage_row() == pytest.approx([0.16, 0.16, 0.4], abs=0.01)
    page.locator("#stage").click(position={"x": 180, "y": 200})
    assert sample_stage_row() == pytest.approx([0.16, 0.4, 0.4], abs=0.01)
    page.keyboard.down("b")
    assert sample_stage_row() == pytest.approx([0.16] * 3, abs=0.01)
    page.keyboard.up("b")
    press_keys(page, "ArrowDown", *"." * 8)
    assert sample_stage_row() == pytest.approx([0.16, 0.16, 0.16**2], abs=0.01)


def test_detail_shows_brightened_subject_at_full_resolution(open_gallery):
    photo = np.full((900, 1400, 3), 0.1, np.float32)
    photo[600:760, 1000:1240] = make_test_image(160, 240, level=0.4)
    save("photo.png", photo)
    run_shell(f"lle compare photo.png {SQRT_CHAIN} --width 300 -o gallery.html")

    # Exclude the label.
    detail = capture_element(open_gallery(), "#detail-after")[40:-2].astype(np.float32)

    errors = cv2.matchTemplate(np.sqrt(load("photo.png")).astype(np.float32), detail, cv2.TM_SQDIFF)
    assert np.sqrt(errors.min() / detail.size) < 0.02  # JPEG attenuates the noise.
    assert detail.std() > 0.05


def test_zoom_and_pan_show_full_size_pixels_on_both_sides_of_divider(open_gallery):
    photo = np.random.default_rng(0).uniform(0.05, 0.3, (1000, 1400))
    save("photos/a.png", photo)
    run_shell(f"lle compare photos {SQRT_CHAIN} --full-size --width 200 -o gallery.html")
    page = open_gallery()

    press_keys(page, "z")
    expect(page.locator("#zoom")).to_have_text("100%")
    expect(page.locator("#stage .full")).to_have_count(2)
    drag_mouse(page, (700, 550), (100, 120))  # To the bottom right corner.
    box = page.locator("#stage").bounding_box()
    drag_mouse(page, (box["x"] + box["width"] / 2, 300), (box["x"] + 200, 300))

    stage = capture_element(page, "#stage")[..., 1]
    # The stage's height is fractional, so find the row offset. Any blur would give about 0.06.
    for columns, expected in ((slice(20, 170), photo), (slice(230, -10), np.sqrt(photo))):
        patch, corner = stage[-200:-10, columns], expected[-202:-8, -stage.shape[1] :][:, columns]
        errors = cv2.matchTemplate(np.float32(corner), np.float32(patch), cv2.TM_SQDIFF)
        assert np.sqrt(errors.min() / patch.size) < 0.02


def test_pinch_zooms_and_reduced_copy_is_labelled(open_gallery):
    save("photos/a.png", make_test_image(600, 800))
    run_shell(f"lle compare photos {SQRT_CHAIN} --width 200 -o gallery.html")
    page = open_gallery(PHONE)
    expect(page.locator("#resolution-note")).to_be_hidden()

    session = page.context.new_cdp_session(page)
    for event_type, radius in (("touchStart", 40), ("touchMove", 80), ("touchMove", 128)):
        points = [{"x": 187 + sign * radius, "y": 230} for sign in (-1, 1)]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})

    fit_percent = 100 * page.locator("#viewport").bounding_box()["height"] / 600
    expect(page.locator("#zoom")).to_have_text(f"{min(fit_percent, 37500 / 800) * 3.2:.0f}%")
    expect(page.locator("#resolution-note")).to_contain_text("--full-size")
    assert not Path("gallery_files").exists()


def test_rebuilt_page_replaces_only_its_own_private_full_size_images():
    save("photos/a.png", make_test_image())
    Path("photos/a.png").chmod(0o600)
    run_shell("cd photos; lle compare . 'curve le' --full-size -o gallery.html")
    Path("photos/gallery_files/notes.txt").touch()
    run_shell(f"cd photos; lle compare . {SQRT_CHAIN} --full-size -o gallery.html")

    (record,) = read_records("photos/gallery.html")
    paths = {Path("photos", urls["full"]) for urls in (record["before"], *record["results"])}
    assert read_all_files("photos/gallery_files").keys() == {
        *paths,
        Path("photos/gallery_files/notes.txt"),
    }
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600}


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_written_files_match_exposure_previews(open_gallery, device):
    ramp = np.linspace(0.02, 1, 96)[None, :, None] * np.ones((64, 1, 1))
    for name in ("a", "b"):
        save(f"photos/{name}.png", ramp * (0.5, 0.4, 0.3))
    run_shell("lle compare photos enhance 'curve gamma -g 0.5 --depth 16' -o gallery.html")
    page = open_gallery(device)

    def capture_preview(exposure):
        page.locator("#exposure").fill(exposure)
        page.keyboard.down("a")
        preview = cv2.resize(
            capture_element(page, "#stage"), (96, 64), interpolation=cv2.INTER_AREA
        )
        page.keyboard.up("a")
        return preview

    previews = {"a.png": capture_preview("-1.2")}
    page.click("#next")
    page.get_by_role("button", name="curve gamma").click()
    previews["b.png"] = capture_preview("1.5")
    outputs = save_and_run_manifest(page)

    for name, preview in previews.items():
        # Exclude the label and the edges. 0.1 EV changes the mean by about four levels.
        assert abs(preview - load(outputs[name]))[12:-2, 2:-2].mean() < 1.5 / 255
    assert cv2.imread(outputs["b.png"], cv2.IMREAD_UNCHANGED).dtype == np.uint16


def test_picks_survive_second_tab_rebuilt_page_and_second_round(open_gallery):
    for name, level in (("x/a.png", 0.16), ("y/a.png", 0.36), ("z.png", 0.64)):
        save(f"photos/{name}", np.full((20, 30, 3), level))
    run_shell(f"lle compare photos {SQRT_CHAIN} -o gallery.html")
    first_tab, second_tab = open_gallery(), open_gallery()
    press_keys(second_tab, "Space")
    assert save_and_run_manifest(second_tab).keys() == {"x/a.png"}

    press_keys(first_tab, "ArrowRight", "Space")
    expect(second_tab.locator("#save")).to_have_text("Save 2 picks")
    expect(second_tab.locator("#command")).to_be_hidden()
    first_tab.close()
    second_tab.close()
    save("photos/new.png", make_test_image())
    run_shell("lle compare photos 'curve gamma -g 2' -o gallery.html")
    page = open_gallery()
    press_keys(page, "End", "Space")

    levels = {name: load(path).mean() for name, path in save_and_run_manifest(page).items()}
    assert levels == pytest.approx({"x/a.png": 0.4, "y/a.png": 0.6, "z.png": 0.41}, abs=0.005)


def test_picks_persist_after_reload_and_special_file_names_reach_batch(open_gallery):
    names = [
        "a.png",
        "b<!--<script>.png",
        "c</script><img src=x>$&.png",
        "d\n.png",
        "e\udcff é.png",
    ]
    directory = "it's $(a) card"
    for name in names:
        save(f"{directory}/{name}", make_test_image())
    run_shell(f"lle compare {shlex.quote(directory)} 'curve le' -o gallery.html")
    page = open_gallery()

    for name in names[:4]:
        assert page.locator("#name").text_content() == name
        press_keys(page, "ArrowRight")
    press_keys(
        page, "Space", "Home", "Space", "ArrowRight", "Space", "Space", "ArrowRight", "Space"
    )
    press_keys(page, "ArrowRight", "Space")
    page.evaluate("localStorage.clear()")
    page.reload()
    press_keys(page, "f", "ArrowRight")
    expect(page.locator("#position")).to_have_text("3 / 5")

    assert save_and_run_manifest(page).keys() == {names[index] for index in (0, 2, 3, 4)}


def test_focused_control_keeps_space_and_arrows(open_gallery):
    for name in "abc":
        save(f"photos/{name}.png", make_test_image())
    run_shell(f"lle compare photos {SQRT_CHAIN} -o gallery.html")
    page = open_gallery()

    page.focus("#next")
    press_keys(page, "Space")
    expect(page.locator("#name")).to_have_text("b.png")
    expect(page.locator("#save")).to_have_text("Save 0 picks")
    page.focus("#exposure")
    press_keys(page, "ArrowRight", "ArrowRight")
    expect(page.locator("#reset-exposure")).to_have_text("+0.2 EV")
    expect(page.locator("#name")).to_have_text("b.png")
    page.click("#previous")
    press_keys(page, "Space")
    expect(page.locator("#name")).to_have_text("a.png")
    expect(page.locator("#save")).to_have_text("Save 2 picks")


def test_two_existing_files_are_labelled_by_name(open_gallery):
    save("a.png", np.full((60, 90, 3), 0.2))
    save("small b.png", np.full((30, 45, 3), 0.6))
    save("square.png", np.full((60, 60, 3), 0.6))
    run_shell("lle compare a.png 'small b.png' -o gallery.html")
    assert_command_fails(
        "lle compare a.png square.png -o other.html", 1, "square.png", "aspect ratio"
    )
    page = open_gallery()

    assert page.locator(".layer .tag").all_inner_texts() == ["small b.png", "a.png"]
    assert capture_element(page, "#stage")[100, [50, -50], 1] == pytest.approx([0.2, 0.6], abs=0.01)
    expect(page.locator("#save")).to_be_hidden()


def test_page_shows_estimated_parameters_and_failures(open_gallery):
    save("photos/dark.png", make_test_image())
    save("photos/white.png", np.full((40, 40, 3), 0.8))
    Path("photos/x.jpg").write_text("no picture")
    assert "x.jpg" in run_shell("lle compare photos > gallery.html", 1).err
    page = open_gallery()

    facts = dict(zip(*(page.locator(tag).all_inner_texts() for tag in ("dt", "dd")), strict=True))
    assert facts["left alone"] == "no"
    assert float(facts["stops"]) > 1
    press_keys(page, "ArrowRight")
    expect(page.locator("#after .tag")).to_have_text("Unchanged")
    expect(page.locator(".tag", has_text="After")).to_have_count(0)
    press_keys(page, "[")
    expect(page.locator(".tag", has_text="After")).to_have_count(2)
    press_keys(page, "ArrowRight")
    expect(page.locator("#failure")).to_contain_text("not a PNG")
    expect(page.locator("#stage")).to_be_hidden()


def test_only_visible_thumbnails_of_1000_are_decoded(open_gallery):
    for index in range(1000):
        save(f"photos/{index:03}.png", np.full((4, 6), index % 200 / 400))
    run_shell(f"lle compare photos {SQRT_CHAIN} --crop center -o gallery.html")
    page = open_gallery()

    press_keys(page, "End", "PageUp")

    expect(page.locator("#name")).to_have_text("989.png")
    expect(page.locator("#strip [aria-current=true]")).to_have_attribute("title", "989.png")
    assert page.locator("#strip button").count() == 1000
    assert page.locator("#strip [style]").count() < 100


def test_images_are_oriented_srgb_without_metadata_or_transparent_colours():
    Path("photos").mkdir()
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x013B: "A secret artist"})
    p3 = icc.from_cicp(12, 13, grey=False)
    Image.new("RGB", (60, 40), (200, 100, 50)).save("photos/a.jpg", exif=exif, icc_profile=p3)
    Image.new("RGBA", (60, 40), (255, 0, 0, 0)).save("photos/b.png")

    run_shell(f"lle compare photos {SQRT_CHAIN} -o gallery.html")

    rotated, transparent = (decode_data_url(record["before"]["view"]) for record in read_records())
    assert rotated.size == (40, 60)
    # Converted with the Display P3 to sRGB matrix.
    assert rotated.getpixel((9, 9)) == pytest.approx((215, 93, 31), abs=3)
    assert transparent.getpixel((9, 9)) == pytest.approx((48, 48, 48), abs=1)
    for url in re.findall('data:image/jpeg[^"]*', read_page()):
        assert [name for name, _ in decode_data_url(url).applist] == ["APP0"]
    assert "secret" not in read_page()


@pytest.mark.parametrize(
    "private_path", ["photos/sub/b.png", "photos/sub", "photos", "truth/a.png"]
)
def test_page_inherits_most_restrictive_source_permissions(private_path):
    for name in ("photos/a.png", "photos/sub/b.png", "truth/a.png", "truth/sub/b.png"):
        save(name, make_test_image())
    run_shell(f"chmod go= {private_path}")
    run_shell("umask 022; lle compare photos 'curve le' --ref truth -o gallery.html")
    assert stat.S_IMODE(Path("gallery.html").stat().st_mode) == 0o600
    assert ["psnr", "inf"] in read_records()[1]["before"]["facts"]


def test_failed_command_writes_no_page():
    save("photos/a.png", make_test_image())
    run_shell("mkdir empty bad; touch bad/a.png bad/b.png; ln -s photos/a.png link.html")
    assert_command_fails("lle compare photos -o sheet.jpg", 2, ".html")
    assert_command_fails("lle compare photos -o link.html", 2, "is an input")
    assert_command_fails("lle compare photos --depth 16 -o gallery.html", 2, "--depth")
    assert_command_fails("lle compare photos --full-size", 2, "-o FILE")
    assert_command_fails("lle compare empty -o gallery.html", 1, "no images")
    assert "no photo" in run_shell("lle compare bad -o gallery.html", 1).err
    assert not Path("gallery.html").exists()
