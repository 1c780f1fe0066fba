"""A chain has the syntax of the command line, and is parsed into typed steps."""

import pytest

from lle_cli.errors import UsageError
from lle_cli.pipeline.parsing import parse_chain
from lle_cli.pipeline.steps import Step


@pytest.mark.parametrize(
    ("chain", "options"),
    [
        ("curve le -a -1e-3 -n4", {"alpha": -0.001, "steps": 4}),
        ("curve le --alpha=0.5 --alpha 0.25 -- -", {"alpha": 0.25}),
        ("curve bpdhe --no-keep-mean -c RGB", {"keep_mean": False, "channel": "rgb"}),
        ("curve bpdhe {} --keep-mean --depth 16", {"keep_mean": True}),
        ("retinex msr --sigma 2 --sigma 30", {"sigma": (2.0, 30.0)}),
    ],
)
def test_options_are_typed_and_survive_a_json_round_trip(chain, options):
    (step,) = parse_chain(chain).steps
    assert step.options == options
    assert Step.from_json(step.to_json()) == step


@pytest.mark.parametrize(
    ("arguments", "links", "files"),
    [
        ("--guide -r 2", {"guide": "latest"}, {}),
        ("--guide", {"guide": "latest"}, {}),
        ("--guide {}", {"guide": "source"}, {}),
        ("--guide a.png", {}, {"guide": "a.png"}),
    ],
)
def test_image_option_is_parsed_as_a_link_or_a_file(arguments, links, files):
    step = parse_chain(f"illum luma | refine guided {arguments}").steps[1]
    assert (step.links, step.files) == ({"light": "latest", **links}, files)


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        ("curve gamma --gama 2", "Possible options: --gamma"),
        ("curve gamma --out-dir x", "--out-dir.*in a chain"),
        ("curve gamma -g", "'-g' requires an argument"),
        ("curve bpdhe --keep-mean=no", "does not take a value"),
        ("curve gamma - extra", "unexpected argument 'extra'"),
        ("illum luma | divide ''", "IMAGE is empty"),
    ],
)
def test_syntax_error_names_its_cause(chain, message):
    with pytest.raises(UsageError, match=message):
        parse_chain(chain)
