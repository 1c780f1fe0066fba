"""Relight finished photos, to make training inputs for the tone and the scene classifier.

Functions take batches of N × 3 × size × size in sRGB, and draw their parameters per image.
"""

import torch
from torch import Tensor
from torch.nn import functional

from lle_plugins.enhance.model.colour import detect_skin_colour
from lle_plugins.enhance.model.gain import (
    BLACK,
    compute_base_layer,
    compute_log_brightness,
    fit_base_field,
)
from lle_plugins.nn.pixels import amplify, luma, smoothstep


def draw_uniform(batch: Tensor, low: float = 0.0, high: float = 1.0, channels: int = 1) -> Tensor:
    """Return N × `channels` × 1 × 1 random values, for the N images of `batch`."""
    return low + (high - low) * torch.rand(len(batch), channels, 1, 1, device=batch.device)


def draw_mask(batch: Tensor, probability: float) -> Tensor:
    return draw_uniform(batch) < probability


def compute_band_means(image: Tensor, *bands: tuple[float, float]) -> list[Tensor]:
    """Return the mean luma between each pair of quantiles, as N × 1 × 1 × 1."""
    ranked = luma(image[..., ::2, ::2]).flatten(1).sort().values
    count = ranked.shape[1]
    spans = (ranked[:, int(low * count) : int(high * count)] for low, high in bands)
    return [span.mean(1).view(-1, 1, 1, 1) for span in spans]


def jitter_colour(photo: Tensor) -> Tensor:
    grey = luma(photo)
    saturation = draw_uniform(photo, 0.7, 1.2) * draw_mask(photo, 0.95)
    return (grey + saturation * (photo - grey)).clamp(0, 1) ** draw_uniform(photo, 0.88, 1.12)


def retouch_photo(photo: Tensor) -> Tensor:
    """Return the tone's target: `photo` with even midtones, open shadows and its highlights."""
    base = _get_base(photo)
    for band, level, falloff in ((0.3, 0.7), 0.48, 0.35), ((0.05, 0.3), 0.27, 0.15):
        (mean,) = compute_band_means(photo, band)
        amount = ((level / (mean + 1e-3) - 1) * torch.exp(mean / falloff)).clamp(0, 1.5)
        gain = 1 + amount * torch.exp(-base / falloff) * smoothstep(base, 0, 0.03)
        photo, base = amplify(photo, gain), base * gain
    return photo


def under_expose(photo: Tensor, stops: Tensor) -> Tensor:
    """Return `photo` as a camera records it with `stops` less light."""
    base, strength = _get_base(photo), (stops / 1.5).clamp(max=1)
    # A finished photo has a compressed range, so its shadows fall further than its highlights.
    (key,) = compute_band_means(photo, (0.6, 0.9))
    expansion = 5 * draw_uniform(photo) ** 2 * draw_mask(photo, 0.7) * strength
    shadow_stops = expansion * (1 - base / (key * draw_uniform(photo, 0.8, 1.3) + 1e-3)).relu()
    uneven_stops = draw_uniform(photo, 0, 0.5) * strength * _draw_smooth_noise(photo, 3)
    # Clipped pixels were brighter than white, so windows and skies stay bright.
    clipped = smoothstep(photo.amax(1, keepdim=True), 0.85, 1) * smoothstep(luma(photo), 0.5, 0.95)
    retained = clipped * draw_uniform(photo, -0.3, 1.3).clamp(0, 1)
    total_stops = ((stops + shadow_stops + uneven_stops) * (1 - retained)).relu()
    cast = 0.01 * stops * torch.randn_like(photo[..., :1, :1])
    dark = photo * torch.exp2(cast - total_stops / draw_uniform(photo, 1.7, 2.4))
    saturation = 1 + strength * draw_uniform(photo, -0.35, 0.2) * draw_mask(photo, 0.4)
    return _apply_toe_and_haze(luma(dark).lerp(dark, saturation).relu(), strength)


def add_backlight(photo: Tensor) -> Tensor:
    """Darken `photo` outside a highlight mask that is biased towards the top rows."""
    base = _get_base(photo)
    rows, _ = _make_coordinates(photo)
    score = base + draw_uniform(photo, 0, 0.4) * (0.5 - rows) + 0.05 * _draw_smooth_noise(photo, 3)
    threshold = draw_uniform(photo, 0.45, 0.75)
    shade = smoothstep(score, threshold, threshold - draw_uniform(photo, 0.1, 0.3))
    stops = draw_uniform(photo, 0, 0.7) + shade * draw_uniform(photo, 1.3, 4.5)
    return _apply_toe_and_haze(photo * torch.exp2(-stops / 2.2), 1.0)


def simulate_night(photo: Tensor) -> Tensor:
    """Light a daytime `photo` with a few coloured lamps, under a dark sky."""
    rows, columns = _make_coordinates(photo)
    sky = smoothstep(_get_base(photo) + 1.2 * (0.35 - rows), 0.55, 0.8)
    scene = (photo * (1 - sky)) ** 2.2
    ambient = torch.exp2(draw_uniform(photo, -8, -3.5)) * _draw_lamp_colour(photo)
    linear = ambient * (scene + sky * draw_uniform(photo, 0, 0.2))
    colour = _draw_lamp_colour(photo)
    for probability in (1, 0.7, 0.5, 0.4, 0.3):
        row, column = draw_uniform(photo, 0.1, 0.75), draw_uniform(photo)
        colour = torch.where(draw_mask(photo, 0.3), _draw_lamp_colour(photo), colour)
        squared_distance = (rows - row) ** 2 + (columns - column) ** 2
        radius = 0.004 * torch.exp2(draw_uniform(photo, 0, 3))
        glow = 3 * (1 + squared_distance / radius**2) ** -draw_uniform(photo, 1.5, 3)
        pool_distance = (rows - row - draw_uniform(photo, 0, 0.3)) ** 2 + (columns - column) ** 2
        pool = (1 + pool_distance / draw_uniform(photo, 0.08, 0.35) ** 2) ** -2.5
        light = glow * draw_mask(photo, 0.8) + scene * pool * torch.exp2(
            draw_uniform(photo, -4, 0.5)
        )
        linear = linear + draw_mask(photo, probability) * colour * light
    return _apply_toe_and_haze(linear.clamp(1e-7, 1) ** (1 / 2.2), 1.0)


def add_night_sky(photo: Tensor) -> Tensor:
    """Return a dim `photo` below a random horizon, under stars or under a far darker sky."""
    rows, columns = _make_coordinates(photo)
    is_starry = draw_mask(photo, 0.3)
    is_sky = _draw_sky_mask(photo, 0.3 * is_starry)
    ground = photo * torch.where(
        is_starry, draw_uniform(photo, 0.1, 0.4) ** 2, draw_uniform(photo, 0.3, 0.85) ** 2
    )
    ground = ground * _draw_lamp_colour(photo) ** draw_uniform(photo, -0.2, 0.45).relu()
    dark_level = draw_uniform(photo, 0, 0.75) * ground.mean((1, 2, 3), keepdim=True).clamp(max=0.12)
    level = torch.where(is_starry, draw_uniform(photo, 0.02, 0.18), dark_level)
    blue = photo.new_tensor([-1, -0.4, 1]).view(3, 1, 1)
    tint = (1 + draw_uniform(photo, -0.2, 0.5) * blue) * draw_uniform(photo, 0.85, 1.15, 3)
    glow = 1 + draw_uniform(photo, 0, 1.2) * rows**2 + 0.05 * _draw_smooth_noise(photo, 4)
    is_star = torch.rand_like(photo[:, :1]) < 0.002 * torch.exp2(draw_uniform(photo, 0, 4))
    stars = (
        is_starry * is_star * torch.rand_like(photo[:, :1]) ** 2 * draw_uniform(photo, 0.03, 0.5)
    )
    image = ground.lerp(level * tint * glow + stars, is_sky)
    for probability in (0.5, 0.3, 0.3):  # Lamps with a sharp rim, or the moon.
        distance = torch.hypot(rows - draw_uniform(photo, 0.1, 0.6), columns - draw_uniform(photo))
        radius = draw_uniform(photo, 0.008, 0.045)
        coverage = smoothstep(distance, radius, radius - 0.01) * draw_mask(photo, probability)
        image = image.lerp(_draw_lamp_colour(photo) ** 0.2, coverage)
    return image.clamp(0, 1)


def add_day_sky(photo: Tensor) -> Tensor:
    """Return a dim `photo` under a bright sky, so that a sharp horizon is no sign of a night."""
    rows, _ = _make_coordinates(photo)
    tint = 1 - draw_uniform(photo, -0.1, 0.4) * (1 - rows) * photo.new_tensor([1, 0.6, 0]).view(
        3, 1, 1
    )
    sky = draw_uniform(photo, 0.65, 1) * tint * (1 + 0.03 * _draw_smooth_noise(photo, 5))
    return (
        (photo * draw_uniform(photo, 0.08, 0.3)).lerp(sky, _draw_sky_mask(photo, -0.05)).clamp(0, 1)
    )


def add_spotlight(photo: Tensor) -> Tensor:
    """Return a low-key picture: the centre of `photo` in a pool of light, amid darkness."""
    rows, columns = (
        (axis - draw_uniform(photo, 0.35, 0.65)) / draw_uniform(photo, 0.15, 0.4)
        for axis in _make_coordinates(photo)
    )
    distance = torch.hypot(rows, columns) + 0.15 * _draw_smooth_noise(photo, 5)
    pool = torch.exp(-(distance.relu() ** draw_uniform(photo, 2, 6)))
    return (
        photo * draw_uniform(photo, 0.25, 0.9) * (pool + draw_uniform(photo, 0, 0.2) * (1 - pool))
    )


def darken_skin(photo: Tensor) -> Tensor:
    """Lower the reflectance of skin-coloured areas, with no change of the light."""
    exponent = detect_skin_colour(photo) * draw_uniform(photo, 0.5, 1.8)
    return photo * (luma(photo) + 0.01).clamp(max=1) ** exponent


def add_overlay(image: Tensor, probability: float) -> tuple[Tensor, Tensor]:
    """Return `image` with a timestamp or an information strip, and the mask of what that covers."""
    rows, columns = _make_coordinates(image)
    rows = torch.where(draw_mask(image, 0.5), rows, 1 - rows)
    margin, height = draw_uniform(image, 0, 0.04), draw_uniform(image, 0.02, 0.09)
    start = draw_uniform(image, -0.3, 0.7).relu() + 0.02
    is_text = (rows > margin) & (rows < margin + height) & (columns > start)
    is_text = is_text & (columns < start + draw_uniform(image, 0.25, 1))
    is_strip = (rows < 2 * margin + height) & draw_mask(image, 0.4)
    strip_level = draw_uniform(image, -1.5, 1.5).clamp(0, 1)
    ink = torch.where(draw_mask(image, 0.7), 1.0, _draw_lamp_colour(image))
    ink = torch.where(is_strip & (strip_level > 0.6), 0.0, ink)
    strokes = (torch.rand_like(image[:, :1]) * draw_uniform(image, 0.8, 2) - 0.3).clamp(0, 1)
    strokes = strokes * (torch.rand_like(image[:, :1, :1]) > draw_uniform(image, 0, 0.4))
    overlaid = torch.where(is_strip, strip_level, image).lerp(ink, strokes * is_text)
    mask = (is_text | is_strip) & draw_mask(image, probability)
    return torch.where(mask, overlaid, image), mask


def add_residual_noise(image: Tensor) -> Tensor:
    """Add the noise and rounding that survive in a thumbnail, so that neither reveals a label."""
    noisy = image + draw_uniform(image) ** 2 * (1.5 / 255) * torch.randn_like(image)
    return torch.where(draw_mask(image, 0.5), (255 * noisy).round() / 255, noisy).clamp(0, 1)


def _apply_toe_and_haze(image: Tensor, strength: Tensor | float) -> Tensor:
    toe = strength * draw_uniform(image, 0, 0.15) * draw_mask(image, 0.6) + 1e-6
    image = image * (image + toe / 3) / (image + toe) * (1 + toe) / (1 + toe / 3)
    haze = strength * draw_uniform(image, 0, 0.45) ** 2 * draw_mask(image, 0.5)
    return (image + haze * image.mean((1, 2, 3), keepdim=True)).clamp(0, 1)


def _get_base(photo: Tensor) -> Tensor:
    field = functional.interpolate(fit_base_field(photo, 32), photo.shape[2:], mode="bilinear")
    return compute_base_layer(compute_log_brightness(photo), field).clamp(max=1 - BLACK)


def _draw_sky_mask(photo: Tensor, offset: Tensor | float) -> Tensor:
    """Return 1 above a random horizon, which `offset` lowers by that fraction of the height."""
    rows, _ = _make_coordinates(photo)
    roughness = draw_uniform(photo, -0.03, 0.1).relu()
    horizon = draw_uniform(photo, 0.25, 0.75) + offset + roughness * _draw_smooth_noise(photo, 6)
    return smoothstep(rows + 2 * roughness * (luma(photo) - 0.5), horizon, horizon - 0.015)


def _draw_lamp_colour(batch: Tensor) -> Tensor:
    """Return linear colours, most of them between white and that of a sodium lamp."""
    warm = torch.exp(draw_uniform(batch, -0.2, 1.2) * batch.new_tensor([0, -1, -2.6]).view(3, 1, 1))
    colour = torch.where(draw_mask(batch, 0.7), warm, draw_uniform(batch, 0.2, 1, 3) ** 2)
    return colour / colour.amax(1, keepdim=True)


def _draw_smooth_noise(batch: Tensor, cell_count: int) -> Tensor:
    cells = torch.randn(len(batch), 1, cell_count, cell_count, device=batch.device)
    return functional.interpolate(cells, batch.shape[2:], mode="bilinear", align_corners=True)


def _make_coordinates(batch: Tensor) -> tuple[Tensor, Tensor]:
    positions = torch.linspace(0, 1, batch.shape[2], device=batch.device)
    return positions.view(1, 1, -1, 1), positions.view(1, 1, 1, -1)
