"""Select and update the tags of a video file, and recognise locations in its text."""

import re
from collections.abc import Mapping
from fractions import Fraction

_KEPT_BY_STRIP = {"creation_time", "language"}
_OUTDATED_PREFIXES = (
    *("encoder", "major_brand", "minor_version", "compatible_brands", "duration", "bps"),
    *("alpha_mode", "number_of_", "_statistics_"),
)
"""These tags describe the encoding of the source."""
_LOCATION = re.compile(
    r"""\d[.,]\d{4}                                  # Decimal degrees, or NMEA's minutes.
    | \d\.\d+°?\s*[NS]?\s*[,;/\s]\s*[-+EW]?\s*\d+\.\d  # A pair of less precise numbers.
    | \d\s*(?:°|º|deg)\s*(?:\d|[NSEW]\b)             # Degrees and minutes.
    | \b[NSEW][:\s]?\d+\.\d
    | \b(?i:gps|gnss|latitude|longt?itude)(?![a-z])
    | \b(?i:lat|lon|lng)\s*[:=]
    | \$G[A-Z]{4},""",
    re.VERBOSE,
)
_TIMECODE = re.compile(r"(\d\d):(\d\d):(\d\d)([:;.])(\d{2,3})")


def select_tags(tags: Mapping[str, str], *, strip: bool) -> dict[str, str]:
    """Return the tags to write. Vendors name the location freely, so `strip` uses an allowlist."""
    return {
        key: value
        for key, value in tags.items()
        if not key.lower().startswith(_OUTDATED_PREFIXES)
        and (not strip or key.lower() in _KEPT_BY_STRIP)
    }


def contains_location(text: bytes) -> bool:
    """Return whether `text`, in UTF-8 or UTF-16, may contain coordinates."""
    return bool(_LOCATION.search(text.replace(b"\0", b"").decode(errors="replace")))


def shift_timecode(
    timecode: str, frame_count: int, source_rate: Fraction, output_rate: Fraction
) -> str:
    """Return the SMPTE `timecode` of the frame `frame_count` output frames later."""
    match = _TIMECODE.fullmatch(timecode)
    source_fps, fps = round(source_rate), round(output_rate)
    if not match or not source_fps:
        return timecode
    hours, minutes, seconds, frames = map(int, match.group(1, 2, 3, 5))
    # Drop-frame timecode skips labels at the start of each minute except every tenth.
    skipped = fps // 15 if match[4] != ":" and fps % 30 == 0 else 0
    minutes += 60 * hours
    index = (60 * minutes + seconds) * fps + frames * fps // source_fps
    index += frame_count - skipped * (minutes - minutes // 10)
    blocks, remainder = divmod(index, 600 * fps - 9 * skipped)
    index += skipped * (9 * blocks + max(remainder - skipped, 0) // (60 * fps - skipped))
    seconds, frames = divmod(index, fps)
    return (
        f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{match[4]}{frames:02}"
    )
