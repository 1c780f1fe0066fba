"""Keep the metadata of an image consistent with its pixels when they are decoded or rotated."""

from collections.abc import Sequence
from dataclasses import replace

from lle_cli.codecs import exif, icc, xmp
from lle_cli.codecs.orientation import compose_orientations, get_transform, orient_array
from lle_cli.codecs.picture import Attachments, Metadata, Picture, Resolution
from lle_cli.codecs.reading import DAMAGED_EXIF


def update_decoded_metadata(
    metadata: Metadata, tags: exif.Tags | None, shape: Sequence[int], orientation: int
) -> Metadata:
    """Return a reader's `metadata` for samples that have `shape` after `orientation`."""
    attachments, omissions = metadata.attachments, metadata.omissions
    if attachments.gain_map:
        properties = xmp.get_properties(metadata.xmp, xmp.GAIN_MAP_PROPERTIES)
        attachments = replace(attachments, gain_map_properties=properties)
    if metadata.exif and tags is None:
        omissions = *omissions, DAMAGED_EXIF
    total = compose_orientations(metadata.orientation, orientation)
    if trailer := attachments.trailer:
        from lle_cli.codecs import motion_clips

        if get_transform(total).transposes and motion_clips.is_sideways(trailer, *shape[1::-1]):
            trailer = motion_clips.orient_clip(trailer, total)
        properties = xmp.get_properties(metadata.xmp, xmp.MOTION_PROPERTIES)
        attachments = replace(attachments, trailer=trailer, motion_properties=properties)
    metadata = replace(
        metadata,
        icc=metadata.icc
        or (icc.build_adobe_rgb_profile() if exif.indicates_adobe_rgb(tags) else None),
        xmp=update_xmp(metadata.xmp, total, shape) if metadata.xmp else None,
        resolution=_select_resolution(metadata.resolution, exif.get_resolution(tags)),
        attachments=attachments,
        omissions=omissions,
    )
    return _orient_metadata(metadata, tags, shape, orientation)


def update_xmp(packet: bytes, orientation: int, shape: Sequence[int]) -> bytes:
    """Return `packet` for samples that have `shape` after `orientation` has been applied."""
    packet = xmp.remove_stale_properties(packet)
    if orientation not in range(2, 9):
        return packet
    from lle_cli.codecs.xmp_regions import orient_regions

    return orient_regions(packet, orientation, (shape[1], shape[0]))


def orient_image(image: Picture, orientation: int) -> Picture:
    """Return the decoded `image` and all that belongs to it with a further `orientation`."""
    from lle_cli.codecs.motion_clips import orient_clip

    samples, metadata = orient_array(image.samples, orientation), image.metadata
    trailer = metadata.attachments.trailer
    metadata = replace(
        metadata,
        xmp=metadata.xmp and update_xmp(metadata.xmp, orientation, samples.shape),
        attachments=replace(
            metadata.attachments, trailer=trailer and orient_clip(trailer, orientation)
        ),
    )
    if original := image.original:
        original = original._replace(
            stored=orient_array(original.stored, orientation),
            converted=orient_array(original.converted, orientation),
        )
    alpha, hdr_signal = (
        None if array is None else orient_array(array, orientation)
        for array in (image.alpha, image.hdr_signal)
    )
    metadata = _orient_metadata(
        metadata, exif.parse_block(metadata.exif), samples.shape, orientation
    )
    return Picture(samples, alpha, metadata, original=original, hdr_signal=hdr_signal)


def _orient_metadata(
    metadata: Metadata, tags: exif.Tags | None, shape: Sequence[int], orientation: int
) -> Metadata:
    """Return `metadata` with `orientation` applied to its resolution, EXIF and gain map."""
    resolution = metadata.resolution
    if resolution and get_transform(orientation).transposes:
        resolution = resolution[1], resolution[0]
    return replace(
        metadata,
        exif=exif.update_exif(tags, shape, resolution) if tags else None,
        resolution=resolution,
        orientation=compose_orientations(metadata.orientation, orientation),
        attachments=_orient_gain_map(metadata.attachments, orientation),
    )


def _orient_gain_map(attachments: Attachments, orientation: int) -> Attachments:
    if not attachments.gain_map:
        return attachments
    from lle_cli.codecs.gain_maps import orient_gain_map

    return replace(attachments, gain_map=orient_gain_map(attachments.gain_map, orientation))


def _select_resolution(
    in_header: Resolution | None, in_exif: Resolution | None
) -> Resolution | None:
    """Return the resolution `in_header`, unless it is a default value and `in_exif` is not."""
    defaults = None, (72, 72), (96, 96)
    return in_exif if in_header in defaults and in_exif not in defaults else in_header or in_exif
