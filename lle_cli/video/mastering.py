"""Write static HDR metadata: the mastering display (SMPTE ST 2086) and the content light level."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from typing import Self

import av
from av.container import OutputContainer
from av.video.stream import VideoStream

_MATROSKA_CODEC_IDS = {"ffv1": b"V_FFV1", "vp9": b"V_VP9"}


@dataclass(frozen=True)
class HdrMetadata:
    display: tuple[float, ...] = ()
    """x and y of red, green, blue and white, then maximum and minimum luminance in cd/m²."""
    light_level: tuple[int, ...] = ()
    """MaxCLL and MaxFALL."""

    @classmethod
    def parse_side_data(cls, side_data: Mapping[str, bytes]) -> Self:
        """Parse FFmpeg's AVMasteringDisplayMetadata and AVContentLightMetadata."""
        display = side_data.get("MASTERING_DISPLAY_METADATA", b"")[:80]
        values = [a / (b or 1) for a, b in struct.iter_unpack("ii", display)]
        light_level = side_data.get("CONTENT_LIGHT_LEVEL")
        return cls(
            (*values[:8], *reversed(values[8:])),
            struct.unpack_from("II", light_level) if light_level else (),
        )

    def __bool__(self) -> bool:
        return bool(self.display or self.light_level)

    def format_parameters(self, codec: str) -> list[str]:
        """Return the `key=value` parameters of x264, x265 or SVT-AV1."""
        display_key, light_key = {
            "h264": ("mastering-display", "cll"),
            "hevc": ("master-display", "max-cll"),
            "av1": ("mastering-display", "content-light"),
        }[codec]
        parameters = []
        if self.display:
            scales = [50000] * 8 + [10000] * 2  # The units of the SEI message.
            values = [
                f"{value:.5f}" if codec == "av1" else f"{value * scale:.0f}"
                for value, scale in zip(self.display, scales, strict=True)
            ]
            red, green, blue, white, luminance = map(
                ",".join, zip(values[::2], values[1::2], strict=True)
            )
            parameters.append(f"{display_key}=G({green})B({blue})R({red})WP({white})L({luminance})")
        if self.light_level:
            parameters.append("{}={},{}".format(light_key, *self.light_level))
        return parameters

    def add_stream(self, output: OutputContainer, codec: str) -> VideoStream:
        """Add an FFV1 or VP9 stream, for which only the container can hold this metadata.

        PyAV sets a stream's side data only from a template, so this opens a Matroska header
        that declares it.
        """
        colour = b"".join(
            _encode_element(0x55BC + index, value.to_bytes(4))
            for index, value in enumerate(self.light_level)
        )
        colour += _encode_element(
            0x55D0,  # MasteringMetadata, whose children are in the order of `display`.
            *(
                _encode_element(0x55D1 + index, struct.pack(">d", value))
                for index, value in enumerate(self.display)
            ),
        )
        size = _encode_element(0xB0, b"\2") + _encode_element(0xBA, b"\2")
        track = _encode_element(
            0xAE,  # TrackEntry: TrackNumber, TrackType, CodecID, and Video with its Colour.
            _encode_element(0xD7, b"\1"),
            _encode_element(0x83, b"\1"),
            _encode_element(0x86, _MATROSKA_CODEC_IDS[codec]),
            _encode_element(0xE0, size, _encode_element(0x55B0, colour)),
        )
        header = _encode_element(0x1A45DFA3, _encode_element(0x4282, b"matroska"))
        segment = _encode_element(
            0x18538067, _encode_element(0x1654AE6B, track), _encode_element(0x1F43B675)
        )
        with av.open(BytesIO(header + segment), "r", "matroska") as template:
            return output.add_stream_from_template(template.streams.video[0], opaque=False)


def _encode_element(element_id: int, *children: bytes) -> bytes:
    """Return an EBML element (RFC 8794) with a two-byte size."""
    body = b"".join(children)
    encoded_id = element_id.to_bytes((element_id.bit_length() + 7) // 8)
    return encoded_id + (0x4000 | len(body)).to_bytes(2) + body
