"""Records (--json, --dry-run), copies of unchanged files, modification times and sidecars."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    assert_command_fails,
    curve_plugin,
    install,
    load,
    make_test_image,
    read_all_files,
    run_shell,
    save,
)
from numpy.testing import assert_array_equal
from PIL import Image

from lle_cli import chains
from lle_cli.errors import UsageError

pytestmark = pytest.mark.usefixtures("working_directory")
TRAILER = b"what a camera appends"
SIDECAR = '<x:xmpmeta><rdf:Description xmp:Rating="4" tiff:Orientation="6"/></x:xmpmeta>'


@pytest.fixture
def mixed_exposures(working_directory):
    """Create a dark JPEG, and a well-exposed one whose `TRAILER` identifies a byte-exact copy."""
    save("shots/dark.jpg", make_test_image(level=0.1))
    save("shots/day/lit.jpg", 0.65 + make_test_image(level=0.3))
    with Path("shots/day/lit.jpg").open("ab") as file:
        file.write(TRAILER)


def parse_records(process):
    return {record["input"]: record for record in map(json.loads, process.out.splitlines())}


def normalise_record(record):
    return json.loads(json.dumps({**record, "seconds": None}))


def test_json_dry_run_and_python_return_equal_records(mixed_exposures):
    run_shell("echo no > shots/bad.png; touch shots/layers.psd; mkdir out; cp in.png out/old.png")
    save("shots/old.png", make_test_image())
    before = read_all_files()
    dry_process = run_shell("lle enhance shots --out-dir out --skip-existing --dry-run -j 1", 1)
    summary = chains.run("enhance", "shots", "out", skip_existing=True, dry_run=True, jobs=1)
    assert read_all_files() == before
    assert not Path("out/day").exists()
    real = run_shell("lle enhance shots --out-dir out --skip-existing --json -j 1", 1)

    records = parse_records(real)
    assert {name: (r["output"], r["status"], r["copied"]) for name, r in records.items()} == {
        "shots/dark.jpg": ("out/dark.jpg", "enhanced", False),
        "shots/day/lit.jpg": ("out/day/lit.jpg", "unchanged", True),
        "shots/bad.png": ("out/bad.png", "failed", False),
        "shots/old.png": ("out/old.png", "skipped", False),
        "shots/layers.psd": (None, "skipped", False),
    }
    expected = list(map(normalise_record, records.values()))
    assert list(map(normalise_record, parse_records(dry_process).values())) == expected
    assert [normalise_record(record._asdict()) for record in summary.records] == expected
    assert real.err.endswith(": 1 enhanced, 1 unchanged\n")
    assert "2 written, 2 skipped, 1 failed" in real.err
    assert "2 to write" in dry_process.err

    (dark,), (lit,) = (records[f"shots/{name}.jpg"]["steps"] for name in ("dark", "day/lit"))
    assert (dark["stage"], dark["left_alone"], lit["left_alone"]) == ("enhance", False, True)
    # Gamma 2.2 approximates the sRGB curve except near black.
    old, new = (np.log2(load(f"{f}/dark.jpg").mean(2)).mean() for f in ("shots", "out"))
    assert dark["stops"] == pytest.approx(2.2 * (new - old), rel=0.4)
    assert dark["noise"] > 0
    assert records["shots/dark.jpg"]["seconds"] > 0
    assert "not a PNG" in records["shots/bad.png"]["reason"]


def test_dry_run_without_out_dir_renders_only_inputs_of_analyses(monkeypatch):
    install(monkeypatch, "loud", "curve.loud = loud", loud=curve_plugin("sys.exit('rendered')"))
    save("other/in.png", make_test_image())
    before = read_all_files()
    chain = "curve gamma -g 2 | curve gamma | curve loud"
    process = run_shell(f"PYTHONDONTWRITEBYTECODE=1 lle run '{chain}' in.png other --dry-run -j 1")
    assert read_all_files() == before
    assert [r["output"] for r in parse_records(process).values()] == [None, None]
    (real,) = chains.run("curve gamma -g 2 | curve gamma", "in.png", "out").records
    assert parse_records(process)["in.png"]["steps"] == real.steps


def test_unchanged_image_is_copied_with_private_permissions(mixed_exposures):
    path = Path("shots/day/lit.jpg")
    path.chmod(0o600)
    run_shell(f"lle enhance {path} -o lone.jpeg; cat {path} | lle curve gamma > piped.jpg")
    chains.run("curve le | curve gamma", path, "out", depth="8", format="jpeg")
    for name in ("lone.jpeg", "piped.jpg", "out/lit.jpg"):
        assert Path(name).read_bytes() == path.read_bytes()
    assert {Path(name).stat().st_mode & 0o777 for name in ("lone.jpeg", "out/lit.jpg")} == {0o600}


def test_status_without_analysis_is_determined_by_comparing_pixels(mixed_exposures):
    summary = chains.run("illum luma | divide -g 0", "shots/day/lit.jpg", "out")
    assert (summary.enhanced, summary.unchanged) == (0, 1)
    assert Path("out/lit.jpg").read_bytes().endswith(TRAILER)


@pytest.mark.parametrize(
    "options", [{"strip": True}, {"quality": 60}, {"format": "png"}, {"page": 1}]
)
def test_encoding_options_prevent_copy(mixed_exposures, options):
    (record,) = chains.run("curve gamma", "shots/day", "out", **options).records
    assert (record.status, record.copied) == ("unchanged", False)
    assert Path(record.output).read_bytes() != Path(record.input).read_bytes()


def test_depth_option_or_mismatched_extension_prevents_copy():
    Image.open("in.png").quantize(4).save("palette.png")
    Image.open("in.png").save("named.jpg", "PNG")
    chains.run("curve gamma -g 1", "palette.png", "out", depth="8")
    chains.run("curve gamma -g 1", "named.jpg", "out")
    assert Image.open("out/palette.png").mode == "RGB"
    assert Image.open("out/named.jpg").format == "JPEG"


def test_modification_time_is_kept_only_with_keep_dates(mixed_exposures):
    Path("shots/dark.xmp").write_text(SIDECAR)
    dates = {"dark.jpg": 10**18, "day/lit.jpg": 11 * 10**17, "dark.xmp": 12 * 10**17}
    for name, date in dates.items():
        os.utime(f"shots/{name}", ns=(date, date))
    chains.run("curve gamma", "shots", "kept", keep_dates=True, jobs=1)
    chains.run("curve gamma", "shots", "new", jobs=1)
    assert {name: Path("kept", name).stat().st_mtime_ns for name in dates} == dates
    assert all(Path("new", name).stat().st_mtime_ns > 13 * 10**17 for name in dates)

    process = run_shell("lle curve gamma shots/dark.jpg -o lone.png --keep-dates --json")
    assert Path("lone.png").stat().st_mtime_ns == dates["dark.jpg"]
    assert parse_records(process)["shots/dark.jpg"]["output"] == "lone.png"
    assert_command_fails("lle curve gamma in.png --json", 2, "--json", "-o FILE")
    assert_command_fails("lle curve gamma in.png --json -o in.png", 2, "is an input too")


def test_format_option_applies_to_single_file_with_record():
    Path("in.y4m").write_bytes(b"YUV4MPEG2 W2 H2 F25:1 C444\nFRAME\n" + b"\x80" * 12)
    run_shell("lle curve le -a 0.5 in.y4m --format png --json -o frames")
    assert Path("frames").read_bytes().startswith(b"\x89PNG")
    assert (
        "is for clips" in run_shell("lle curve le in.png --format mkv --keep-dates -o out", 2).err
    )
    assert not Path("out").exists()


def test_json_option_does_not_change_outputs():
    command = "lle net sci in.png -o {0}.png --map-out {0}.tif"
    run_shell(command.format("plain"))
    record = json.loads(run_shell(command.format("recorded") + " --json").out)
    assert (record["output"], record["status"]) == ("recorded.png", "enhanced")
    for suffix in (".png", ".tif"):
        assert Path(f"recorded{suffix}").read_bytes() == Path(f"plain{suffix}").read_bytes()


def test_json_option_adds_failure_record_to_same_error():
    command = "lle curve le absent.png -o out.png"
    plain, recorded = run_shell(command, 1), run_shell(f"{command} --json", 1)
    assert recorded.err == plain.err
    record = json.loads(recorded.out)
    assert record["status"] == "failed" and record["reason"] in plain.err


def test_sidecars_are_written_under_both_naming_conventions(mixed_exposures):
    Image.open("in.png").save("shots/old.gif")
    for name in ("dark.xmp", "dark.jpg.xmp", "day/lit.XMP", "old.xmp", "old.gif.xmp", "orphan.xmp"):
        Path("shots", name).write_text(SIDECAR)
    Path("shots/dark.xmp").chmod(0o600)
    assert chains.run("curve gamma", "shots", "out", jobs=1).written == 3
    # A re-encoded image has its orientation applied, so the sidecar's tag must be reset.
    reset_sidecar = SIDECAR.replace('"6"', '"1"')
    sidecars = {str(p.relative_to("out")): p.read_text() for p in Path("out").rglob("*.[xX]??")}
    assert sidecars == {
        "dark.xmp": reset_sidecar,
        "dark.jpg.xmp": reset_sidecar,
        "day/lit.XMP": SIDECAR,
        "old.gif.xmp": reset_sidecar,
        "old.gif.png.xmp": reset_sidecar,
    }
    assert Path("out/dark.xmp").stat().st_mode & 0o777 == 0o600
    chains.run("curve gamma", "shots/dark.jpg", "bare", strip=True)
    assert list(read_all_files("bare")) == [Path("bare/dark.jpg")]


def test_sidecar_is_replaced_only_with_overwrite_and_never_if_input():
    run_shell("mkdir out; echo mine > in.xmp; echo edited > out/in.xmp")
    with pytest.raises(UsageError, match=r"in\.xmp exists already"):
        chains.run("curve gamma", "in.png", "out")
    assert chains.run("curve gamma", "in.png", "out", skip_existing=True).written == 1
    assert Path("out/in.xmp").read_text() == "edited\n"
    chains.run("curve gamma", "in.png", "out", overwrite=True)
    assert Path("out/in.xmp").read_text() == "mine\n"

    Path("in.xmp").write_text(SIDECAR)
    assert chains.run("curve gamma", "in.png", ".", format="jpeg", overwrite=True).written == 1
    assert Path("in.xmp").read_text() == SIDECAR


def test_run_reads_one_image_from_pipe_or_file():
    chain = "illum max-rgb | refine guided --guide | divide {}"
    run_shell(f"cat in.png | lle run '{chain}' > piped.png; lle run '{chain}' in.png -o named.png")
    expected = chains.apply(chain, np.asarray(Image.open("in.png")))
    assert expected.mean() > 2 * 255 * load("in.png").mean()
    for name in ("piped.png", "named.png"):
        assert_array_equal(Image.open(name), expected)
    assert_command_fails(f"lle run '{chain}' in.png -o in.png", 2, "is an input too")
    assert_command_fails(f"lle run '{chain}' .", 2, "--out-dir")


def test_strip_removes_sidecars_of_earlier_run_and_reports_others():
    run_shell("mkdir shots; cp in.png shots/a.png; cp in.png shots/b.png")
    for name in ("a.xmp", "a.png.xmp"):
        Path("shots", name).write_text(SIDECAR)
    run_shell("lle curve le shots --out-dir out -j 1; echo edited > out/b.xmp")
    before = read_all_files()
    command = "lle curve le shots --out-dir out -j 1 --strip"

    run_shell(f"{command} --overwrite --dry-run")
    assert "out/a.xmp: remains" in run_shell(f"{command} --skip-existing").err
    assert read_all_files() == before
    assert "out/b.xmp: remains" in run_shell(f"{command} --overwrite").err
    assert sorted(path.name for path in read_all_files("out")) == ["a.png", "b.png", "b.xmp"]
    assert "out/b.xmp: remains" in run_shell("lle curve le in.png --strip -o out/b.png").err


def test_strip_never_removes_the_sidecar_of_an_input():
    Path("in.xmp").write_text(SIDECAR)
    assert chains.run("curve le", "in.png", ".", format="jpeg", strip=True, overwrite=True).written
    assert Path("in.xmp").read_text() == SIDECAR
