"""docs/plugins.md lists the modules that `lint-imports` lets the built-in plugins import."""

import re
import tomllib
from importlib import import_module

from helpers import ROOT


def test_documented_public_modules_match_the_import_contract():
    listed = re.findall(r"(?m)^\| `(lle_cli[\w.]+)` \|", (ROOT / "docs/plugins.md").read_text())
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    (rules,) = (c["ignored_imports"] for c in contracts["contracts"] if c["type"] == "forbidden")
    assert listed == [rule.partition(" -> ")[2] for rule in rules if "*" in rule]
    assert all(map(import_module, listed))
