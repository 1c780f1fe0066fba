"""The public API for plugins that add a file format.

A plugin's `lle_formats` hook returns a list of `Format`. A reader converts bytes to a `Stored`, and
a writer converts a `Picture` to bytes. The host handles files, depths, orientation and colour.
"""

from lle_cli.codecs.builtin import hookimpl
from lle_cli.codecs.format import Format
from lle_cli.codecs.picture import Metadata, Picture
from lle_cli.codecs.reading import Damaged, Request, Stored
from lle_cli.errors import DataError

__all__ = ["Damaged", "DataError", "Format", "Metadata", "Picture", "Request", "Stored", "hookimpl"]
