"""What passes between the stages. Each message names the offsets it was made from, so that a repeat can be dropped."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec
from aiokafka import ConsumerRecord

from detector.alerts import CascadeAlert
from detector.coordination.shares import Share
from detector.coordination.surprise import Finding
from detector.errors import TurfwatchError
from detector.snapshots import Deletion
from streams.kafka.control import Run
from streams.kafka.grow import ABANDONED_SECONDS

VERSION = 1  # Of these messages, and of the stages' tables.
MAX_MESSAGE_BYTES = 400 << 10


T = TypeVar("T")


class Message(msgspec.Struct, kw_only=True, tag=True):
    version: int = VERSION


class Shares(Message):
    """From one partition of the events. With no source it only marks the time."""

    run: Run | None = None
    source: int | None = None
    offsets: list[int] = []
    shares: list[Share] = []
    reached: float | None = None  # No earlier event of the replay will follow; infinite at its end.
    last_offset: int = -1


class Findings(Message):
    """From one examiner. A message with no `reached` is continued by the next."""

    run: Run | None
    shard: int
    place: tuple[int, int]  # The offset in the shares, and the part.
    findings: list[Finding]
    reached: float | None


class Forwarded(Message):
    alert: CascadeAlert | None = None
    deletion: Deletion | None = None


pack = msgspec.msgpack.Encoder().encode


def unpack(record: ConsumerRecord, decode: Callable[[bytes], Any]) -> Any:
    """These topics are the role's own, so what it cannot read is no bad input but a reason to stop."""
    try:
        message = decode(record.value or b"")
    except msgspec.DecodeError as error:
        raise TurfwatchError(f"{record.topic} holds a record that turfwatch did not write: {error}") from None
    if message.version != VERSION:
        raise TurfwatchError(f"{record.topic} has records of version {message.version}; this turfwatch reads {VERSION}")
    return message


def in_parts(items: list[T]) -> Iterator[list[T]]:
    """At least one part, and each small enough for a message."""
    if len(items) < 2 or len(pack(items)) <= MAX_MESSAGE_BYTES:
        yield items
    else:
        yield from in_parts(items[: len(items) // 2])
        yield from in_parts(items[len(items) // 2 :])


def take_over(streams: dict[Run | None, Any], run: Run | None, now: float) -> bool:
    """Drop the replays that `run` replaces or that were abandoned. False if a later run has replaced it."""
    for other, stream in list(streams.items()):
        same_dump = other and run and other.dump == run.dump
        if same_dump and other > run:  # type: ignore[operator]
            return False
        if other and other != run and (same_dump or now > stream.heard + ABANDONED_SECONDS):
            del streams[other]
    return True
