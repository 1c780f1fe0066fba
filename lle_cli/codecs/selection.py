"""Select the metadata that an output gets, and describe what it omits."""

from dataclasses import replace

import numpy as np

from lle_cli.arrays.samples import Depth
from lle_cli.codecs.format import Format
from lle_cli.codecs.picture import COMMENT_KEYWORD, Attachments, Metadata, Picture
from lle_cli.codecs.reading import CONTENT_CREDENTIALS, DAMAGED_EXIF


def strip_metadata(metadata: Metadata) -> Metadata:
    """Return `metadata` without what can identify a person or a location.

    A gain map is image content and stays.
    """
    gain_map = metadata.attachments.gain_map
    omissions = [
        omission
        for omission in metadata.omissions
        if omission not in (DAMAGED_EXIF, CONTENT_CREDENTIALS)
    ]
    if gain_map:
        from lle_cli.codecs.gain_maps import needs_maker_note

        if needs_maker_note(gain_map):
            gain_map = None
            omissions.append("the HDR gain map, whose headroom is in the EXIF that --strip removes")
    if _has_motion_clip(metadata.attachments):
        omissions.append("the motion clip, which --strip removes because it can hold a location")
    return replace(
        metadata,
        exif=None,
        xmp=None,
        iptc=None,
        texts=(),
        png_chunks=(),
        attachments=Attachments(gain_map),
        omissions=tuple(omissions),
    )


def supports_hdr(target: Format, depth: Depth) -> bool:
    """Return whether `target` stores PQ and HLG samples at `depth`."""
    return target.hdr and depth == "16"


def list_omissions(image: Picture, target: Format, depth: Depth, *, strip: bool) -> list[str]:
    """Return a description of each part of `image` that encoding it as `target` omits."""
    metadata = strip_metadata(image.metadata) if strip else image.metadata
    names = [field.upper() for field in target.omits if getattr(metadata, field)]
    keywords = {keyword for keyword, _ in metadata.texts}
    if COMMENT_KEYWORD in keywords and "comment" not in target.stores:
        names.append("the comment")
    if keywords - {COMMENT_KEYWORD} and "png-chunks" not in target.stores:
        names.append("PNG text")
    if metadata.png_chunks and "png-chunks" not in target.stores:
        names.append("private PNG chunks")
    if "attachments" not in target.stores:
        names += _list_attachments(metadata.attachments)
    omissions = [f"{', '.join(names)}, which {target} cannot hold"] if names else []
    if metadata.hdr and image.hdr_signal is not None and not supports_hdr(target, depth):
        from lle_cli.codecs.hdr import REFERENCE_WHITE

        if np.max(image.hdr_signal) > REFERENCE_WHITE[metadata.hdr.transfer]:
            omissions.append("the HDR highlights, which only 16-bit PNG and deep AVIF hold")
    return list(dict.fromkeys([*omissions, *metadata.omissions]))


def _list_attachments(attachments: Attachments) -> list[str]:
    names = ["the HDR gain map"] if attachments.gain_map else []
    if attachments.extended_xmp:
        names.append("extended XMP")
    # Other vendor segments hold camera diagnostics, and are too common to report.
    if attachments.vendor_segments:
        from lle_cli.codecs.jpeg_vendor import has_sensor_data

        if has_sensor_data(attachments.vendor_segments):
            names.append("the depth or thermal data")
    if _has_motion_clip(attachments):
        names.append("the motion clip")
    elif attachments.trailer:
        names.append("the data after the end marker")
    return names


def _has_motion_clip(attachments: Attachments) -> bool:
    if not attachments.trailer:
        return False
    from lle_cli.codecs.motion_clips import find_clip

    return find_clip(attachments.trailer) is not None
