"""How one partition's state lies in a table, so that no crash and no stale worker can leave it half written.

State is a queue of segments, each compressed and cut into parts that never change. A head names the segments and the
input offset that they amount to, and is written after them: a save happens at once or not at all. Every owner of the
partition writes under keys of its own, so one that was frozen and wakes up overwrites nothing of its successor's.
"""

import secrets
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec
import zstandard

from detector.errors import TurfwatchError
from streams.kafka.jobs import Save

LAYOUT = 1
PART_BYTES = 400 << 10
_HEAD = b"/head"

Table = Mapping[bytes, bytes]


class _Segment(NamedTuple):
    name: str
    parts: int

    def part_keys(self) -> list[bytes]:
        return [f"{self.name}.{part}".encode() for part in range(self.parts)]


class _Versions(msgspec.Struct):
    layout: int
    version: int


class _Head(_Versions):
    generation: int  # Of the consumer group: a later owner has a higher one.
    offset: int
    segments: list[_Segment]


def partition_of_key(key: bytes) -> int:
    return int(key.partition(b"/")[0])


class Journal:
    """It only reads the table. The caller writes what `save` gives, then `head`, and last removes the `garbage`."""

    def __init__(self, table: Table, partition: int, version: int) -> None:
        self._version = version
        self._prefix = f"{partition}/".encode()
        self._owner = f"{partition}/{secrets.token_hex(6)}"
        self._written = 0
        self.head_key = self._owner.encode() + _HEAD
        _, head = self._newest(table)
        self._segments = head.segments if head else []
        self.offset = head.offset if head else 0

    def superseded(self, table: Table) -> bool:
        """Whether another owner has saved since this one did."""
        return self._newest(table)[0] != self.head_key

    def segments(self, table: Table) -> Iterator[bytes]:
        for segment in self._segments:
            yield zstandard.decompress(b"".join(table[key] for key in segment.part_keys()))

    def save(self, save: Save) -> dict[bytes, bytes]:
        del self._segments[: save.drop]
        parts: dict[bytes, bytes] = {}
        for data in save.add:
            packed = zstandard.compress(data, 1)
            pieces = [packed[start : start + PART_BYTES] for start in range(0, len(packed), PART_BYTES)]
            self._written += 1
            segment = _Segment(f"{self._owner}/{self._written}", len(pieces))
            self._segments.append(segment)
            parts.update(zip(segment.part_keys(), pieces, strict=True))
        return parts

    def head(self, generation: int, offset: int) -> bytes:
        return msgspec.json.encode(_Head(LAYOUT, self._version, generation, offset, self._segments))

    def garbage(self, table: Table) -> list[bytes]:
        """Safe to remove once a commit has shown that the head was written while this worker owned the partition."""
        live = {self.head_key}.union(*(segment.part_keys() for segment in self._segments))
        return [key for key in self._keys(table) if key not in live]

    def _keys(self, table: Table) -> list[bytes]:
        return [key for key in table if key.startswith(self._prefix)]

    def _newest(self, table: Table) -> tuple[bytes | None, _Head | None]:
        heads = {key: self._decode(table[key]) for key in self._keys(table) if key.endswith(_HEAD)}
        for key, head in sorted(heads.items(), key=lambda item: (item[1].generation, item[1].offset), reverse=True):
            if all(part in table for segment in head.segments for part in segment.part_keys()):
                return key, head
        if heads:
            raise TurfwatchError("part of the saved state is missing")
        return None, None

    def _decode(self, raw: bytes) -> _Head:
        try:
            found = msgspec.json.decode(raw, type=_Versions)
            if found == _Versions(LAYOUT, self._version):
                return msgspec.json.decode(raw, type=_Head)
        except msgspec.DecodeError:
            raise TurfwatchError("the saved state was not written by turfwatch") from None
        raise TurfwatchError(
            f"the saved state has format {found.layout}.{found.version}, "
            f"and this turfwatch reads only {LAYOUT}.{self._version}"
        )
