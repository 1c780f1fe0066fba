"""Version bounds exclude library releases that are known not to work."""

import tomllib

import pytest
from helpers import ROOT
from packaging.requirements import Requirement


@pytest.mark.parametrize(
    ("name", "broken", "working"),
    [
        ("pyvips-binary", "8.18.4", "8.18.5"),  # It cannot set the number of threads.
        ("opencv-python-headless", "4.14.0.94", "5.0.0.93"),  # Its warps round positions.
    ],
)
def test_the_lower_bound_is_the_first_release_that_works(name, broken, working):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    bounds = {r.name: r.specifier for r in map(Requirement, project["dependencies"])}
    assert list(bounds[name].filter([broken, working])) == [working]
