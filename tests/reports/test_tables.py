"""`lle score --chain`, and the table formats."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_command_fails, load, make_test_image, run_shell, save
from markdown_it import MarkdownIt
from pytest import approx
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from lle_cli.reports.chain_table import (
    ChainEntry,
    ChainTable,
    Column,
    Means,
    format_parameter_count,
)
from lle_cli.reports.scoring import Row
from lle_cli.reports.tables import write_file_table
from lle_plugins.score.loe import loe
from lle_plugins.score.psnr_y import psnr_y
from lle_plugins.score.ssim_y import ssim_y

CHAINS = ["curve gamma -g 0.5", "illum max-rgb | refine gaussian | divide"]
OPTIONS = " ".join(f"--chain '{chain}'" for chain in CHAINS)
SPECIAL_CHARACTERS = r"""[a]_b_ *c* | <i>d</i> & `e` \f ~~g~~ $h$ 5% #1 {j}^ --k 'l' "m" &amp;"""


@pytest.fixture
def image_pairs(working_directory):
    for n in range(2):
        save(f"low/low{n}.png", make_test_image(seed=n), np.uint16)
        save(f"high/normal{n}.png", make_test_image(seed=n, level=1))


@pytest.mark.usefixtures("image_pairs")
def test_chain_scores_match_scores_of_saved_8_bit_files():
    out = run_shell(f"lle score psnr,loe low --ref high {OPTIONS} --csv").out

    rows = list(csv.DictReader(out.splitlines()))
    assert [(row["chain"], row["pictures"]) for row in rows] == [(c, "2") for c in CHAINS]
    for row in rows:
        run_shell(f"lle run '{row['chain']}' low --out-dir out --depth 8 --overwrite -j 1")
        results, originals = ([load(f"{f}/low{n}.png") for n in range(2)] for f in ("out", "low"))
        errors = [((results[n] - load(f"high/normal{n}.png")) ** 2).mean() for n in range(2)]
        assert float(row["psnr"]) == approx(np.mean(-10 * np.log10(errors)), abs=1e-5)
        assert float(row["loe"]) == approx(np.mean(list(map(loe, results, originals, strict=True))))


@pytest.mark.usefixtures("image_pairs")
def test_invalid_pair_is_skipped_for_all_chains_and_invalid_chain_fails():
    Path("low/low0.png").write_bytes(b"")
    process = run_shell(f"lle score mae low --ref high {OPTIONS} --json", 1)
    rows = map(json.loads, process.out.splitlines())
    assert [(row["file"], row["chain"]) for row in rows] == [("low/low1.png", c) for c in CHAINS]
    assert process.err.count("low0.png") == 1

    score = "lle score mae in.png --ref in.png --chain 'curve le' --chain"
    assert_command_fails(f"{score} 'net sci --weights absent'", 1, "absent")
    assert_command_fails(f"{score} 'illum luma'", 2, "to an image")
    assert_command_fails(f"{score} 'curve he --format jpeg'", 2, "--format")
    assert_command_fails(f"{score} 'curve he' --latex --csv", 2, "not both")


def test_chain_mean_is_undefined_if_any_score_is_undefined():
    for scores, expected in ([1, 2], 1.5), ([5, None], None):
        rows = [Row("a", {"niqe": score}) for score in scores]
        assert Means.from_rows(rows) == ({"niqe": expected}, 2)


def test_latex_table_has_labels_column_groups_parameter_counts_and_bold_best_values(
    working_directory,
):
    for name, level in {"low": 51, "bright": 204, "dark": 102}.items():
        save(f"{name}.png", np.full((16, 16, 3), level / 255))
    options = (
        "low.png low.png low.png --ref bright.png --ref dark.png --dataset A --dataset B_2 "
        "--dataset C --chain 'curve gamma -g 1' --label Input "
        "--chain 'curve gamma -g 0.25' --label '+ gamma'"
    )

    lines = re.sub(" +", " ", run_shell(f"lle score psnr,loe {options} --parameters --latex").out)

    # The chains give the levels 51 and 171, so PSNR is 20 log10(255 / difference).
    assert lines.splitlines()[2:-1] == [
        r"\multicolumn{2}{c}{} & \multicolumn{2}{c}{A} & \multicolumn{2}{c}{B\_2} "
        r"& \multicolumn{1}{c}{C} \\",
        r"\cline{3-4} \cline{5-6} \cline{7-7}",
        r"method & parameters & psnr & loe & psnr & loe & loe \\",
        r"\hline",
        r"Input & - & 4.44 & \textbf{0.0} & \textbf{13.98} & \textbf{0.0} & \textbf{0.0} \\",
        r"+ gamma & - & \textbf{17.76} & \textbf{0.0} & 11.35 & \textbf{0.0} & \textbf{0.0} \\",
        r"\hline",
        r"\multicolumn{7}{l}{\footnotesize pictures: A 1, B\_2 1, C 1} \\",
    ]
    rows = csv.DictReader(run_shell(f"lle score psnr,loe {options} --csv").out.splitlines())
    assert [(row["label"], row["dataset"], row["psnr"][:4]) for row in rows][2:5] == [
        ("Input", "C", ""),
        ("'+ gamma", "A", "17.7"),
        ("'+ gamma", "B_2", "11.3"),
    ]
    assert_command_fails(
        f"lle score psnr,loe {options} --label extra", 2, "--label for each --chain"
    )
    assert_command_fails(f"lle score psnr {options}", 2, "--ref for the data set C")


def test_parameter_counts_match_the_papers_and_standard_input_serves_each_chain(working_directory):
    chains = "--chain 'net zero-dce' --chain 'net sci | curve he'"
    out = run_shell(f"cat in.png | lle score exposure {chains} --parameters --csv").out
    assert [row["parameters"] for row in csv.DictReader(out.splitlines())] == ["79416", "258"]
    counts = [258, 79_416, 999_999, 1_605_701, 123_000]
    assert [*map(format_parameter_count, counts)] == ["258", "79.4K", "1.00M", "1.61M", "123K"]


def test_row_is_printed_before_the_next_chain_runs_and_lowest_error_is_bold(capsys):
    def generate_means():
        yield {"": Means({"mae": 0.5}, 3)}
        assert capsys.readouterr().err == "# pictures: 3\nchain      mae\nx         0.50\n"
        yield {"": Means({"mae": 0.25}, 3)}

    table = ChainTable([ChainEntry("x"), ChainEntry("y")], [Column("mae", "", "lower", 2)], {})
    table.write_rows(generate_means(), "markdown")
    assert "| x     |     0.50 |\n| y     | **0.25** |" in capsys.readouterr().out


def test_y_channel_metrics_match_scikit_image():
    images = make_test_image(level=0.8), make_test_image(seed=1, level=1)
    planes = [rgb2ycbcr(image.astype(float))[..., 0] for image in images]
    expected_ssim = structural_similarity(
        *planes, data_range=255, gaussian_weights=True, use_sample_covariance=False
    )
    assert psnr_y(*images) == approx(peak_signal_noise_ratio(*planes, data_range=255), abs=1e-4)
    assert ssim_y(*images) == approx(expected_ssim, abs=1e-5)


def render_table(capsys, table_format, name):
    write_file_table([Row(name, {"mae": 0.5})], ["mae"], {"model": name}, table_format)
    return capsys.readouterr().out


def test_names_are_escaped_in_markdown(capsys):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = parser.parse(render_table(capsys, "markdown", f"{SPECIAL_CHARACTERS}\n# n"))
    inline_tokens = [inline_token for token in tokens for inline_token in token.children or ()]
    assert {inline_token.type for inline_token in inline_tokens} == {"text"}
    name = rf"{SPECIAL_CHARACTERS}\n# n"
    assert [inline_token.content for inline_token in inline_tokens] == [
        "file",
        "mae",
        name,
        "0.5000",
        f"model: {name}",
    ]


def test_names_are_escaped_in_latex(capsys):
    name = (
        r"{[}a]\_b\_ {*}c{*} \textbar{} \textless{}i\textgreater{}d\textless{}/i\textgreater{} \& "
        r"\textasciigrave{}e\textasciigrave{} \textbackslash{}f \textasciitilde{}\textasciitilde{}g"
        r"\textasciitilde{}\textasciitilde{} \$h\$ 5\% \#1 \{j\}\textasciicircum{} -{}-k "
        r"\textquotesingle{}l\textquotesingle{} \texttt{\char34}m\texttt{\char34} \&amp;"
    )
    assert re.sub(" +", " ", render_table(capsys, "latex", SPECIAL_CHARACTERS)).splitlines() == [
        r"\begin{tabular}{lr}",
        r"\hline",
        r"file & mae \\",
        r"\hline",
        rf"{name} & 0.5000 \\",
        r"\hline",
        rf"\multicolumn{{2}}{{l}}{{\footnotesize model: {name}}} \\",
        r"\end{tabular}",
    ]


def test_names_are_escaped_in_text_and_csv(capsys):
    assert r"a\x1b[2J\nb\udcff  0.5000" in render_table(capsys, "text", "a\x1b[2J\nb\udcff")
    _, row = csv.reader(render_table(capsys, "csv", '=a,"b"').splitlines())
    assert row == ['./=a,"b"', "0.5", './=a,"b"']
