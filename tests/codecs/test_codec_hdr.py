"""PQ and HLG stills, against the formulas of ITU-R BT.2100."""

from io import BytesIO
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from helpers import assert_command_fails, load, run_shell
from image_files import insert_chunks
from numpy.testing import assert_allclose

from lle_cli.codecs import decode

PQ, HLG, BT2020 = 16, 18, 9
LIGHT = np.array([0.01, 0.18, 1, 3])
"""Of four vertical bands, relative to reference white."""


def encode_light(light, transfer):
    if transfer == PQ:
        power = (light * 203 / 10000) ** (2610 / 16384)
        return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    scene = light * 0.26496  # The scene light of a 75% signal.
    upper = 0.17883277 * np.log(np.maximum(12 * scene, 1) - 0.28466892) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)


def encode_srgb(light):
    return 1.055 * np.minimum(light, 1) ** (1 / 2.4) - 0.055


def make_hdr_file(format, transfer):
    signal = np.tile(np.repeat(encode_light(LIGHT, transfer), 16)[:, None], (64, 1, 3))
    samples = np.round(signal * 65535).astype(np.uint16)
    if format == "png":
        return insert_chunks(imagecodecs.png_encode(samples), b"cICP" + bytes([9, transfer, 0, 1]))
    if format == "jxl":
        return imagecodecs.jpegxl_encode(samples, primaries=BT2020, transfer=transfer)
    if format == "avif":
        return imagecodecs.avif_encode(
            samples >> 6, bitspersample=10, primaries=BT2020, transfer=transfer, speed=10
        )
    file = BytesIO()
    colour = {"color_primaries": BT2020, "transfer_characteristics": transfer}
    pillow_heif.encode("RGB;16", (64, 64), samples.tobytes(), file, quality=-1, **colour)
    return file.getvalue()


@pytest.mark.parametrize("transfer", [PQ, HLG])
@pytest.mark.parametrize("format", ["png", "avif", "heic", "jxl"])
def test_decoded_samples_are_srgb_coded_up_to_reference_white(format, transfer):
    samples = decode(make_hdr_file(format, transfer)).samples
    # One 10-bit PQ step is 1% of the light.
    assert_allclose(samples[32, 8::16, 1] / 65535, encode_srgb(LIGHT), atol=0.005)


@pytest.mark.parametrize("transfer", [PQ, HLG])
@pytest.mark.parametrize("format", ["png", "avif"])
def test_high_depth_output_stays_hdr_and_keeps_highlights(working_directory, format, transfer):
    Path("in.png").write_bytes(make_hdr_file("png", transfer))
    assert run_shell(f"lle curve gamma -g 0.5 in.png -o out.{format}").err == ""

    data = Path(f"out.{format}").read_bytes()
    if format == "png":
        signal, tag = imagecodecs.png_decode(data) / 65535, b"cICP" + bytes([BT2020, transfer])
    else:
        signal = imagecodecs.avif_decode(data) / 1023
        tag = b"nclx" + bytes([0, BT2020, 0, transfer])
    brightened = ((encode_srgb(LIGHT) ** 0.5 + 0.055) / 1.055) ** 2.4
    expected = encode_light(np.maximum(brightened, LIGHT), transfer)
    assert tag in data and b"acsp" not in data and b"iCCP" not in data
    assert_allclose(signal[32, 8::16, 1], expected, atol=0.004)


def test_hdr_avif_keeps_saturated_colours(working_directory):
    samples = np.full((16, 16, 3), (36000, 20000, 9000), np.uint16)
    Path("in.png").write_bytes(insert_chunks(imagecodecs.png_encode(samples), b"cICP\x09\x10\0\1"))
    run_shell("lle curve gamma -g 1 in.png -o out.avif")
    decoded = imagecodecs.avif_decode(Path("out.avif").read_bytes())
    assert_allclose(decoded / 1023, samples / 65535, atol=0.004)


def test_sdr_output_reports_the_clipped_highlights(working_directory):
    Path("in.png").write_bytes(make_hdr_file("png", PQ))
    assert "HDR highlights" in run_shell("lle curve gamma -g 1 in.png -o out.jpg").err
    assert_allclose(load("out.jpg")[32, 8::16, 1], encode_srgb(LIGHT), atol=1.5 / 255)
    assert_command_fails(
        "lle curve gamma in.png -o in.png --overwrite --depth 8", 1, "HDR highlights"
    )
