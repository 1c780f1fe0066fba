"""The commands on the cards of the shipped weights."""

import re
import shlex
from pathlib import Path

import pytest
from descriptors import NETWORKS

from lle_cli.commands.program import run_program
from lle_cli.networks.weights import read_tensors
from lle_cli.training import trainer


class OptionsAccepted(BaseException):
    """Raised to end a run after its options have been validated."""


def read_card_commands(network):
    card = (network.shipped / "CARD.md").read_text().replace("\\\n", "")
    return [shlex.split(line) for line in re.findall(r"^lle (train .*)", card, re.MULTILINE)]


@pytest.mark.parametrize("name", [name for name in NETWORKS if name.startswith("net ")])
def test_card_command_matches_steps_and_options_of_each_weight_set(
    working_directory, monkeypatch, name
):
    def abort_run(output):
        raise OptionsAccepted

    monkeypatch.setattr(trainer, "check_writable", abort_run)
    network, options_by_output = NETWORKS[name], {}
    for directory in ("lol/train/low", "lol/train/high", "photos"):
        Path(directory).mkdir(parents=True)
    for arguments in read_card_commands(network):
        with pytest.raises(OptionsAccepted):
            run_program(arguments)
        options = dict(zip(arguments[2::2], arguments[3::2], strict=True))
        options_by_output[options["-o"]] = options
        Path(options["-o"]).touch()  # A later command may fine-tune it.

    for path in network.list_shipped_sets().values():
        options, record = options_by_output[path.name], read_tensors(path).record
        assert record["steps"] == int(
            options.get("--steps", network.import_net_class().recipe.steps)
        )
        for option, value in record["options"].items():
            assert options.get(f"--{option}", str(value)) == str(value)
