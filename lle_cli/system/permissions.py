"""Restrict the permissions of an output to the users who can read all of its sources."""

import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from lle_cli.system import posix

Sources = Sequence[os.stat_result]
"""The stat results of the files and directories from which an output is computed."""


def restrict_mode(mode: int, sources: Sources, group_id: int | None = None) -> int:
    """Return `mode` without its group or other bits if that class cannot read all `sources`.

    `group_id` is the group of the output file, if known.
    """
    for source in sources:
        group_can_read, others_can_read = (
            source.st_mode & stat.S_IRGRP,
            source.st_mode & stat.S_IROTH,
        )
        # With another group, each class of the output can include users from both of the source's.
        if group_id not in (None, source.st_gid):
            group_can_read = others_can_read = group_can_read and others_can_read
        if not group_can_read:
            mode &= ~stat.S_IRWXG
        if not others_can_read:
            mode &= ~stat.S_IRWXO
    return mode


def restrict_file(
    descriptor: int, sources: Sources, replaced_stat: os.stat_result | None = None
) -> None:
    """Apply `restrict_mode` to the empty file `descriptor`.

    The file first gets the group and the mode of `replaced_stat`, the file that it will replace.
    """
    file_stat = os.fstat(descriptor)
    # Skip a pipe, and an existing file that is appended to.
    if not stat.S_ISREG(file_stat.st_mode) or file_stat.st_size:
        return
    if replaced_stat and replaced_stat.st_gid != file_stat.st_gid:
        posix.try_set_group(descriptor, replaced_stat.st_gid)
        file_stat = os.fstat(descriptor)
    mode = restrict_mode(
        stat.S_IMODE((replaced_stat or file_stat).st_mode), sources, file_stat.st_gid
    )
    if mode != stat.S_IMODE(file_stat.st_mode):
        posix.try_set_mode(descriptor, mode)


def stat_enclosing_directories(
    source_paths: Iterable[Path], output_path: Path | None
) -> list[os.stat_result]:
    """Return, as `Sources`, the directories that restrict access to a source but not to the output.

    A file is reachable through a directory with search permission, so each result has the search
    bits shifted into the read bits.
    """
    parents = {Path(os.path.realpath(path)).parent for path in source_paths}
    directories = {directory for parent in parents for directory in (parent, *parent.parents)}
    if output_path:
        directories.difference_update(Path(os.path.realpath(output_path)).parents)
    directory_stats = []
    for directory in directories:
        with suppress(OSError):  # The source is an inherited descriptor, or was deleted.
            directory_stat = directory.stat()
            directory_stats.append(
                os.stat_result(((directory_stat.st_mode & 0o111) << 2, *directory_stat[1:]))
            )
    return directory_stats
