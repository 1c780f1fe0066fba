"""What releases stored still opens. 0.1.0 wrote the files in `released`, unless named for 0.2."""

import json
import shutil
from pathlib import Path

import numpy as np
import torch
from helpers import load, make_test_image, run_shell, save
from numpy.testing import assert_allclose

from lle_cli.networks.weights import load_net, read_tensors
from lle_plugins.enhance import NETWORK, enhance
from lle_plugins.enhance.model import Enhance

RELEASED = Path(__file__).parent / "released"


def test_weights_of_enhance_restore_as_they_did_and_run(working_directory):
    net, _ = load_net(Enhance, "enhance", RELEASED / "enhance.safetensors")
    image = torch.tensor(make_test_image(16, 16, level=1)).permute(2, 0, 1)[None]
    with torch.no_grad():
        change = net.restorer(image, torch.ones(1, 1, 16, 16), torch.rand(1, 2, 8, 8))
    assert_allclose(change, np.load(RELEASED / "enhance-restorer.npy"), atol=1e-6)

    run_shell(f"lle enhance --weights {RELEASED}/enhance.safetensors in.png -o out.png")
    assert load("out.png").mean() > 2 * load("in.png").mean()


def test_weights_of_enhance_0_2_denoise_as_they_did_and_run(working_directory):
    weights = RELEASED / "enhance-0.2.safetensors"
    net, _ = load_net(Enhance, "enhance", weights)
    image = torch.tensor(make_test_image(16, 16, level=1)).permute(2, 0, 1)[None]
    with torch.no_grad():
        change = net.restorer(image, torch.ones(1, 1, 16, 16), torch.full((1, 2, 8, 8), 0.01))
    assert_allclose(change, np.load(RELEASED / "enhance-0.2-restorer.npy"), atol=1e-5)

    result = enhance(load("in.png"), weights=NETWORK.wrap(net), scene="under-exposed")
    assert result.mean() > 2 * load("in.png").mean()


def resume(method, options):
    """Repeat the command of a run that was killed, which writes the weights to `w`."""
    for number in range(6):
        save(f"low/{number}.png", make_test_image(seed=number, level=0.2))
        save(f"high/{number}.png", make_test_image(seed=number, level=1))
    shutil.copy(RELEASED / f"{method}-checkpoint.safetensors", "w.checkpoint")
    step = read_tensors(Path("w.checkpoint")).record["step"]

    done = run_shell(f"lle train {method} --low low --high high {options} --steps 30 -o w")

    assert f"resuming from step {step}\n" in done.err
    assert json.loads(done.out)["steps"] == 30


def test_a_checkpoint_of_enhance_resumes(working_directory):
    resume("enhance", "--tone-width 1 --restorer-width 1")
    assert load_net(Enhance, "enhance", Path("w"))[1]["restorer_shape"] == "wide"


def test_weights_of_sclm_give_the_result_that_they_gave(working_directory):
    save("small.png", make_test_image(12, 16))
    run_shell(
        f"lle net sclm --weights {RELEASED}/sclm.safetensors small.png --depth float -o out.tif"
    )
    assert_allclose(load("out.tif"), load(RELEASED / "sclm-result.tif"), atol=1e-5)


def test_a_checkpoint_of_sclm_resumes_to_the_weights_of_the_whole_run(working_directory):
    resume("sclm", "--pool 2")
    found, whole = map(read_tensors, (Path("w"), RELEASED / "sclm.safetensors"))
    assert found.record == whole.record
    # Training moves the weights by about 0.3, and a CPU with bfloat16 rounds differently.
    torch.testing.assert_close(found.tensors, whole.tensors, atol=0.05, rtol=0)


def test_a_map_divides_its_picture(working_directory):
    save("small.png", make_test_image(12, 16))
    run_shell(f"lle divide small.png {RELEASED}/max-rgb.tif --gamma 1 --depth float -o out.tif")
    image = load("small.png")
    assert_allclose(load("out.tif"), image / image.max(2, keepdims=True), rtol=1e-5)
