"""One distribution's malformed entry points do not affect the others."""

from helpers import install

from lle_cli.system.entry_points import find_entry_points


def test_malformed_distribution_is_reported_only_for_its_own_group(working_directory, monkeypatch):
    install(monkeypatch, "valid", "one = os.path", group="lle.test")
    install(monkeypatch, "garbled", "no equals sign", group="lle.test")
    install(monkeypatch, "unrelated", "no equals sign", group="other")
    monkeypatch.syspath_prepend(working_directory / "site")

    entry_points, errors = find_entry_points("lle.test")

    assert [(entry.name, entry.module) for entry in entry_points] == [("one", "os.path")]
    assert [error.partition(":")[0] for error in errors] == ["garbled"]
