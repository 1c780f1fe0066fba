"""`lle --plugin FILE`."""

import json
from pathlib import Path

import pytest
from helpers import assert_command_fails, curve_plugin, load, make_test_image, run_shell, save
from numpy.testing import assert_allclose

pytestmark = pytest.mark.usefixtures("working_directory")


def test_plugin_file_and_its_sibling_module_reach_batch_workers():
    Path("ideas").mkdir()
    Path("ideas/settings.py").write_text("GAIN = 3")
    Path("ideas/my_gain.py").write_text(
        curve_plugin("return image * GAIN", "from settings import *")
    )
    for seed in range(2):
        save(f"low/{seed}.png", make_test_image(seed=seed))

    run_shell("lle --plugin ideas/my_gain.py run 'curve my-gain' low --out-dir out -j 2")

    for seed in range(2):
        assert_allclose(load(f"out/{seed}.png"), 3 * load(f"low/{seed}.png"))


def test_long_lived_worker_reloads_an_edited_file_and_rejects_a_stale_job():
    Path("worker.py").write_text(f"""
import json
from pathlib import Path
from lle_cli.pipeline.steps import Step
from lle_cli.plugins.plugin_files import register_plugin_file

jobs = []
for value in "12":
    Path("idea.py").write_text({curve_plugin("return VALUE")!r}.replace("VALUE", value))
    register_plugin_file(Path("idea.py"))
    jobs.append(Step.from_options("curve idea", {{}}).to_json())
results = [Step.from_json(jobs[1]).plugin.call_method(None)]
try:
    Step.from_json(jobs[0])
except ValueError as error:
    results.append(str(error).partition(": ")[2])
Path("idea.py").write_text(Path("idea.py").read_text().replace("return 2", "return 1"))
print(json.dumps([*results, Step.from_json(jobs[0]).plugin.call_method(None)]))
""")
    assert json.loads(run_shell("python worker.py").out) == [
        2,
        "changed while the batch was running",
        1,
    ]


@pytest.mark.parametrize(
    ("name", "source", "status", "message"),
    [
        ("absent.py", None, 1, "No such file"),
        ("syntax.py", "def", 1, "SyntaxError"),
        ("empty.py", "", 1, "lle_method"),
        ("gamma.py", curve_plugin("return image"), 2, "already defines curve gamma"),
    ],
    ids=["absent", "syntax", "empty", "conflict"],
)
def test_invalid_plugin_file_is_named_in_one_error(name, source, status, message):
    if source is not None:
        Path(name).write_text(source)
    assert_command_fails(f"lle --plugin {name} curve he in.png -o out.png", status, name, message)
