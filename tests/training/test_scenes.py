"""The `--scenes` table keeps each scene in one subset of the split, or is rejected."""

from pathlib import Path

import pytest

from lle_cli.errors import DataError
from lle_cli.training.corpus import Corpus, Example, read_scenes, split_corpus

STEMS = [f"{number:03}" for number in range(96, 104)]
ROWS = [f"{stem},{scene}" for stem, scene in zip(STEMS, "abcdabcd", strict=True)]


def list_validation_stems(rows, stems=STEMS, photos=()):
    Path("scenes.csv").write_text("\n".join(["stem,scene", *rows]))
    real, photos = ([Example(stem, None, None) for stem in group] for group in (stems, photos))
    _, validation = split_corpus(Corpus(real, [photos]), 0.5, read_scenes(Path("scenes.csv")))
    return [example.stem for example in validation.real]


@pytest.mark.parametrize(
    "rows",
    [
        [row.lstrip("0") for row in ROWS],
        [row.lstrip("0").replace(",", ".0,") for row in ROWS],
        ROWS[:4] + [row.upper() for row in ROWS[4:]],
        [*ROWS, ",", "", ROWS[0], "500,e", "Total"],
    ],
    ids=["zeros dropped", "decimals", "capitals", "other rows"],
)
def test_spreadsheet_formatting_does_not_change_split(working_directory, rows):
    validation = list_validation_stems(rows, photos=["unlisted"])
    assert validation == list_validation_stems(ROWS)
    assert [int(stem) + 4 for stem in validation[:2]] == [int(stem) for stem in validation[2:]]


@pytest.mark.parametrize(
    ("rows", "stems", "message"),
    [
        (["096.png,a", *ROWS[1:]], STEMS, "'096.png', which matches no image, and lacks '096'"),
        (["96,a", *ROWS[1:]], [*STEMS, "0096"], "could be '0096' or '096'"),
        ([*ROWS, "096,b"], STEMS, "'096' in both"),
        (["096,", *ROWS[1:]], STEMS, "'096' no scene"),
        (["096", *ROWS[1:]], STEMS, "'096' no scene"),
        ([",a", *ROWS[1:]], STEMS, "lacks '096'"),
        ([], STEMS, "no rows"),
    ],
)
def test_ambiguous_scene_table_is_rejected(working_directory, rows, stems, message):
    with pytest.raises(DataError, match=message):
        list_validation_stems(rows, stems)
