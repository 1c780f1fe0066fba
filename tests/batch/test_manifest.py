"""`lle run --manifest`."""

import json
from pathlib import Path

import pytest
from helpers import assert_command_fails, load, make_test_image, read_all_files, run_shell, save
from numpy.testing import assert_allclose

pytestmark = pytest.mark.usefixtures("working_directory")
COMMAND = "lle run --manifest picks.jsonl --out-dir out -j 1"


def write_manifest(*entries):
    lines = (json.dumps({"input": path, "chain": chain}) for path, chain in entries)
    Path("picks.jsonl").write_text("\ufeff" + "\r\n\r\n".join(lines) + "\r\n")


def assert_gamma(output_path, input_path, gamma):
    # Half an 8-bit level of rounding.
    assert_allclose(load(output_path), load(input_path) ** gamma, atol=0.51 / 255)


def test_each_line_has_its_own_chain_and_a_changed_manifest_runs_again():
    for seed, path in enumerate(["day1/é.png", "day2/é.png", "day2/b.png"]):
        save(path, make_test_image(seed=seed))
    first_entry = "day1/é.png", "curve gamma --gamma 0.5"
    write_manifest(first_entry, ("day2/é.png", "curve gamma --gamma 0.3"), first_entry)
    assert "2 written" in run_shell(COMMAND).err
    assert_gamma("out/day1/é.png", "day1/é.png", 0.5)
    assert_gamma("out/day2/é.png", "day2/é.png", 0.3)

    write_manifest(
        first_entry,
        ("missing.png", "curve le"),
        ("day2/é.png", "curve gamma --gamma 0.7"),
        ("day2/b.png", "curve gamma --gamma 0.4 --format tiff"),
    )
    assert "picks.jsonl, line 3: missing.png" in run_shell(f"{COMMAND} --overwrite", 1).err
    assert_gamma("out/day2/é.png", "day2/é.png", 0.7)
    assert_gamma("out/day2/b.tif", "day2/b.png", 0.4)


@pytest.mark.parametrize(
    ("line", "status", "expected"),
    [
        ('{"input": "in.png",', 1, "invalid JSON"),
        ('{"input": "in.png"}', 1, "'chain' must be"),
        ('{"input": "in.png", "chain": "curve le", "exposure": 1}', 1, "'exposure'"),
        ('{"input": "in.png", "chain": "curve le", "name": "../a.png"}', 1, "'name' must be"),
        ('{"input": "in.png", "chain": "curve gamma --gamma x"}', 2, "--gamma"),
        ('{"input": "./in.png", "chain": "curve he"}', 2, "line 1) and"),
        ('{"input": "out/b.png", "chain": "curve le"}', 2, "is an input too"),
    ],
)
def test_invalid_line_is_named_before_any_file_is_written(line, status, expected):
    save("out/b.png", make_test_image())
    Path("picks.jsonl").write_text(f'{{"input": "in.png", "chain": "curve le"}}\n\n{line}\n')
    original_files = read_all_files()
    assert_command_fails(f"{COMMAND} --overwrite", status, "picks.jsonl, line 3", expected)
    assert read_all_files() == original_files
