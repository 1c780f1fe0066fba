"""Decode and encode image files.

`builtin` declares the formats and `registry` looks them up. Each format has a module with a `read`
and optionally a `write` function. It is imported on first use, so that a process loads only the
libraries that it needs.
"""

from lle_cli.codecs.decoding import decode
from lle_cli.codecs.encoding import encode
from lle_cli.codecs.picture import Metadata, Picture

__all__ = ["Metadata", "Picture", "decode", "encode"]
