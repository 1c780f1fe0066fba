"""Find lost packets in an MPEG transport stream (ISO/IEC 13818-1).

FFmpeg resynchronises silently, and flags a join of two recordings in the same way as a loss.
"""

from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_PACKET_SIZE, _SYNC_BYTE, _NULL_PID = 188, 0x47, 0x1FFF
_MAX_PENDING_BREAKS = 4096


class CounterBreak(NamedTuple):
    """A packet whose continuity counter does not follow that of its predecessor."""

    offset: int
    starts_frame: bool
    is_reset: bool
    """Whether the counter restarts at 0, or the muxer declares the discontinuity."""


class TransportScanner:
    """Check the sync byte and the continuity counter of each packet that the demuxer reads."""

    def __init__(self, head: bytes) -> None:
        is_plain = head[: 3 * _PACKET_SIZE : _PACKET_SIZE] == bytes([_SYNC_BYTE] * 3)
        self._prefix_size = 0 if is_plain else 4  # M2TS has a timestamp before each packet.
        self._offset, self._remainder = 0, b""
        self._counters: dict[int, int] = {}
        self._breaks: dict[int, deque[CounterBreak]] = defaultdict(
            lambda: deque(maxlen=_MAX_PENDING_BREAKS)
        )
        self._sync_loss: int | None = None
        self._is_in_sync = True

    @property
    def is_truncated(self) -> bool:
        """Whether the data so far ends inside a packet, or in bytes that are not packets."""
        return self._sync_loss is not None or bool(self._remainder)

    def scan_chunk(self, offset: int, data: bytes) -> None:
        """Scan `data`, read at `offset`. Only what continues the scanned range is used."""
        if not (self._is_in_sync and offset <= self._offset < offset + len(data)):
            return
        start = self._offset - len(self._remainder)
        data, self._offset = self._remainder + data[self._offset - offset :], offset + len(data)
        stride = self._prefix_size + _PACKET_SIZE
        size = len(data) // stride * stride
        self._remainder = data[size:]
        packets = np.frombuffer(data, np.uint8, size).reshape(-1, stride)[:, self._prefix_size :]
        if (invalid := np.flatnonzero(packets[:, 0] != _SYNC_BYTE)).size:
            self._is_in_sync, self._remainder = False, b""
            self._sync_loss, packets = start + int(invalid[0]) * stride, packets[: invalid[0]]
        self._check_counters(packets[:, :6].astype(np.int32), start, stride)

    def pop_breaks(self, pid: int, position: int) -> list[CounterBreak]:
        """Remove and return the breaks of stream `pid` up to the packet at byte `position`."""
        breaks, pending = [], self._breaks[pid]
        while pending and pending[0].offset <= position:
            breaks.append(pending.popleft())
        if self._sync_loss is not None and self._sync_loss <= position:
            breaks.append(CounterBreak(self._sync_loss, starts_frame=False, is_reset=False))
            self._sync_loss = None
        return breaks

    def _check_counters(self, headers: NDArray[np.int32], start: int, stride: int) -> None:
        pids = (headers[:, 1] & 0x1F) << 8 | headers[:, 2]
        has_payload = (headers[:, 3] & 0x10 != 0) & (pids != _NULL_PID)
        for pid in set(pids[has_payload].tolist()):
            indices = np.flatnonzero(has_payload & (pids == pid))
            counters = headers[indices, 3] & 0xF
            steps = np.diff(counters, prepend=self._counters.get(pid, counters[0])) & 0xF
            self._counters[pid] = int(counters[-1])
            for index in indices[steps > 1].tolist():  # A step of 0 is a permitted duplicate.
                _, unit_flags, _, control, field_size, field_flags = headers[index].tolist()
                is_declared = bool(control & 0x20 and field_size and field_flags & 0x80)
                self._breaks[pid].append(
                    CounterBreak(
                        start + index * stride,
                        starts_frame=bool(unit_flags & 0x40),
                        is_reset=is_declared or not control & 0xF,
                    )
                )
