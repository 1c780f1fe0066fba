"""The built-in formats, declared through the same hook as those of plugins."""

import pluggy

from lle_cli.codecs.format import Format

hookimpl = pluggy.HookimplMarker("lle")

PNG = Format(
    "png",
    (".png",),
    reader="lle_cli.codecs.png:read",
    signature=rb"\x89PNG\r\n\x1a\n",
    read_only_extensions=(".apng",),
    writer="lle_cli.codecs.png:write",
    stores=("comment", "png-chunks"),
    hdr=True,
    end_finder="lle_cli.codecs.boundaries:find_png_end",
    omits=("iptc",),
    depths=("8", "16"),
    alpha=True,
    profile=True,
)
JPEG = Format(
    "jpeg",
    (".jpg", ".jpeg", ".jpe", ".jfif"),
    reader="lle_cli.codecs.jpeg:read",
    signature=rb"\xff\xd8\xff",
    read_only_extensions=(".mpo",),
    writer="lle_cli.codecs.jpeg:write",
    stores=("comment", "attachments"),
    end_finder="lle_cli.codecs.boundaries:find_jpeg_end",
    frame_matcher="lle_cli.codecs.jpeg:are_frames",
    profile=True,
    max_side=65500,
)
RAW = Format(
    "raw",
    (
        *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef"),
        *(".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srw"),
    ),
    title="camera raw",
    reader="lle_cli.codecs.raw:read",
    # Raw files with a plain TIFF signature are identified by the TIFF reader, from their tags.
    signature=rb"II\*\0.{4}(CR\x02|IIII)|II(RO|RS|U\0)|MMOR|II.{4}HEAPCCDR|FUJIFILM|\0MRM"
    rb"|.{4}ftypcrx",
    batch_format="tiff",
    pixels_per_byte=2,
)
TIFF = Format(
    "tiff",
    (".tif", ".tiff"),
    reader="lle_cli.codecs.tiff:read",
    signature=rb"II[*+]\0|MM\0[*+]",
    writer="lle_cli.codecs.tiff:write",
    any_channels=True,
    end_finder="lle_cli.codecs.boundaries:find_tiff_end",
    depths=("8", "16", "float"),
    alpha=True,
    profile=True,
)
WEBP = Format(
    "webp",
    (".webp",),
    title="WebP",
    reader="lle_cli.codecs.webp:read",
    signature=rb"RIFF.{4}WEBP",
    writer="lle_cli.codecs.webp:write",
    resolution_in_exif=True,
    omits=("iptc",),
    alpha=True,
    profile=True,
    max_side=16383,
)
AVIF = Format(
    "avif",
    (".avif",),
    reader="lle_cli.codecs.avif:read",
    signature=rb".{4}ftyp(.{4}){0,8}avi[fs]",
    writer="lle_cli.codecs.avif:write",
    hdr=True,
    resolution_in_exif=True,
    omits=("iptc",),
    depths=("8", "16"),
    alpha=True,
    profile=True,
    max_side=16384,
)
HEIC = Format(
    "heic",
    (".heic", ".heif", ".hif"),
    reader="lle_cli.codecs.heic:read",
    signature=rb".{4}ftyp(.{4}){0,8}he(i[cxms]|v[cx])",
    batch_format="jpeg",
    pixels_per_byte=12,
)
JXL = Format(
    "jxl",
    (".jxl",),
    title="JPEG XL",
    reader="lle_cli.codecs.jxl:read",
    pixels_per_byte=12,
    signature=rb"\xff\x0a.{8}|\0\0\0\x0cJXL \r\n\x87\n",
)
GIF = Format("gif", (".gif",), reader="lle_cli.codecs.gif:read", signature=rb"GIF8[79]a")
BMP = Format(
    "bmp",
    (".bmp",),
    reader="lle_cli.codecs.bmp:read",
    signature=rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    writer="lle_cli.codecs.bmp:write",
    omits=("exif", "xmp", "iptc"),
)
PNM = Format(
    "pnm",
    (".pnm", ".ppm", ".pgm"),
    reader="lle_cli.codecs.pnm:read",
    signature=rb"P[1-6Ff]\s+[#\d]",
    read_only_extensions=(".pbm", ".pfm"),
    writer="lle_cli.codecs.pnm:write",
    end_finder="lle_cli.codecs.boundaries:find_pnm_end",
    omits=("exif", "xmp", "iptc"),
    depths=("8", "16"),
)


@hookimpl
def lle_formats() -> list[Format]:
    # The first signature that matches wins, so RAW precedes TIFF, and AVIF precedes HEIC.
    return [PNG, JPEG, RAW, TIFF, WEBP, AVIF, HEIC, JXL, GIF, BMP, PNM]
