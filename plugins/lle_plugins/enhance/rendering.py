"""Render a `Plan` in tiles with the network's parts, which `Enhance.render` joins for a GPU."""

from functools import partial

import numpy as np

from lle_cli.api import Floats, Gain, Place
from lle_cli.colour import channel_mean
from lle_cli.networks import Enlarged, Model
from lle_cli.tiles import Window
from lle_plugins.enhance.network import DEBANDING_HALO, NOISE_STRIDE, TONE_HALO, denoise_tile
from lle_plugins.enhance.state import MIN_VISIBLE_LOG_GAIN, Plan


def make_rendering(model: Model, plan: Plan, window: Window, *, denoise: bool) -> Gain[Plan]:
    prefilter = None
    if denoise:
        halo = max(model.tiling.halo, DEBANDING_HALO * plan.get_parameter("debanding").any())
        model = model.with_tiling(halo=halo)
        prefilter = model.local(partial(_remove_noise, model), plan)
    return Gain(
        partial(_apply_tone, model.with_tiling(multiple=1)),
        plan,
        window=window,
        halo=TONE_HALO,
        prefilter=prefilter,
        accelerator=model.make_accelerator("render", _get_render_arguments),
    )


def _get_render_arguments(plan: Plan) -> list[Floats]:
    noise = [plan.noise, *(plan.stripes or ())] if plan.denoises else []
    return [plan.maps, plan.parameters.reshape(1, 1, -1), *noise]


def _remove_noise(model: Model, pixels: Floats, plan: Plan, place: Place) -> Floats:
    amount = Enlarged(plan.get_map("denoise_amount"), stride=NOISE_STRIDE).cut(*place)
    if amount.max() < MIN_VISIBLE_LOG_GAIN / 2:
        return pixels
    if plan.stripes:
        offsets = plan.stripes[0][place.window[0]] + plan.stripes[1][:, place.window[1]]
        pixels = pixels - (offsets if pixels.ndim == 3 else channel_mean(offsets))
    if (debanding := plan.get_parameter("debanding")).any():
        pixels = model.image_tile("deband", pixels, place, debanding)
    maps = np.dstack([plan.noise, plan.get_map("denoise_amount"), plan.get_map("gain")])
    grain, is_grey = (plan.get_parameter(name).item() for name in ("grain", "is_grey"))
    return denoise_tile(model, pixels, place, maps, grain, is_grey)


def _apply_tone(model: Model, pixels: Floats, plan: Plan, place: Place) -> Floats:
    fields = Enlarged(np.dstack([plan.get_map("exposure"), plan.get_map("surfaces")]))
    maps = model.maps_tile("brighten", pixels, place, fields, plan.parameters)
    if any(plan.get_parameter(name).any() for name in ("cast", "exposure_stops", "is_grey")):
        maps = model.run("adjust", maps, plan.parameters.reshape(1, 1, -1))
    return maps if pixels.ndim == 3 else maps[..., 2:]
