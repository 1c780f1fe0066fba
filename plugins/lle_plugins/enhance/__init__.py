"""The `lle enhance` method."""

from typing import Annotated, Literal

from lle_cli.api import Frame, Gain, Method, Option, analysed, hookimpl
from lle_cli.networks import Device, Weights
from lle_plugins.enhance.analysis import compute_camera_ev, find_content_window, make_plan
from lle_plugins.enhance.network import NETWORK, load_model
from lle_plugins.enhance.rendering import make_rendering
from lle_plugins.enhance.state import Plan, encode_controls
from lle_plugins.enhance.temporal import TemporalDenoiser


@analysed
def enhance(
    image: Frame,
    *,
    scene: Literal["auto", "night", "backlit", "under-exposed", "well-lit"] = "auto",
    exposure: Annotated[float, Option(at_least=-6, at_most=6)] = 0.0,
    strength: Annotated[float, Option("-s", at_least=0, at_most=4)] = 1.0,
    shadows: Annotated[float | None, Option(at_least=0, at_most=1)] = None,
    white_balance: Annotated[float | None, Option(at_least=0, at_most=1)] = None,
    denoise: Annotated[float, Option(at_least=0, at_most=1)] = 1.0,
    weights: Weights = "default",
    device: Device = "auto",
) -> Gain[Plan]:
    """Brighten a photo as far as it needs, and remove the noise that this reveals.

    The method to use when in doubt. Lit areas keep their tones, a night stays a night, and a photo
    that is well exposed and clean is left unchanged.

    Parameters
    ----------
    image
        The photo. Black bars and a plain border are left unchanged.
    scene
        The kind of lighting, which selects the tone. By default, a classifier decides it from the
        pixels and the EXIF exposure tags.
    exposure
        EV to add to the result, also to a photo that would be left unchanged. May be negative.
    strength
        Multiplies the EV that were chosen for the photo; 0 returns the input.
    shadows
        Sets the gain of the deepest shadows, whatever the scene and the strength: 1 multiplies
        their levels by eight. By default, backlit photos get up to 0.9, and most others none.
    white_balance
        The fraction of a colour cast to remove. By default, only a strong warm cast is reduced, and
        only in an under-exposed photo, so that candles and sunsets stay warm.
    denoise
        The fraction of the noise to remove. 0 skips the denoiser, which takes most of the time.
    """
    model = load_model(weights, device)
    controls = encode_controls(
        scene,
        strength=strength,
        exposure=exposure,
        shadows=shadows,
        white_balance=white_balance,
        denoise=denoise,
        camera_ev=compute_camera_ev(image.capture),
    )
    window = find_content_window(image, model)
    plan = make_plan(image.crop(window), model, controls)
    return make_rendering(model, plan, window, denoise=denoise > 0)


@hookimpl
def lle_method() -> Method:
    graph = f"{__name__}.model.graph:build_enhance_graph"
    return Method(enhance, api=1, network=NETWORK, temporal=TemporalDenoiser, graph=graph)
