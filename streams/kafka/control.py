"""What travels on the events topic besides plain events.

A replay's records carry a header that names the replay, so that it has a clock of its own. Control records have no key,
a header of their own, and a `control` field where an event has its `kind`.
"""

from typing import NamedTuple, Self

import msgspec
from aiokafka import ConsumerRecord

from detector.events import BadEvent, Event, decode_event
from detector.records import SCHEMA, encode
from streams.kafka.sending import Headers, Outgoing

REPLAY_HEADER = "turfwatch-replay"
CONTROL_HEADER = "turfwatch-control"


class Run(NamedTuple):
    """One replay of a dump. A later run of the same dump starts over, and takes the place of an unfinished one."""

    dump: str
    began_ms: int

    def headers(self) -> Headers:
        return [(REPLAY_HEADER, f"{self.dump}.{self.began_ms}".encode())]

    @classmethod
    def parse(cls, header: bytes) -> Self:
        dump, _, began = header.decode(errors="replace").partition(".")
        if len(header) > 64 or not began.isdecimal() or len(began) > 18:
            raise BadEvent(f"the {REPLAY_HEADER} header is not one that turfwatch wrote")
        return cls(dump, int(began))


class _Control(msgspec.Struct, frozen=True, kw_only=True, tag_field="control"):
    schema: int = SCHEMA


class Tick(_Control, frozen=True, tag="tick"):
    """In a replay, no event before `time` will follow. Outside one, it has no time but the broker's stamp."""

    time: float | None = None


class Edges(_Control, frozen=True, tag="follows"):
    """Whom the authors of a replay's next events follow."""

    follows: dict[str, list[str]]


class End(_Control, frozen=True, tag="end"):
    """The replay is over."""


Control = Tick | Edges | End

_decode = msgspec.json.Decoder(Control).decode


def control_record(control: Control, partition: int, run: Run | None = None) -> Outgoing:
    headers = [(CONTROL_HEADER, b"1"), *(run.headers() if run else ())]
    return Outgoing("events", None, encode(control), headers, partition)


def read_record(record: ConsumerRecord) -> tuple[bytes | None, Event | Control]:
    """A record's replay header, if any, and its content. Raises `BadEvent`."""
    headers = dict(record.headers)
    if CONTROL_HEADER not in headers:
        return headers.get(REPLAY_HEADER), decode_event(record.value or b"")
    try:
        control = _decode(record.value or b"")
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadEvent(f"not a control record: {error}") from None
    if control.schema != SCHEMA:
        raise BadEvent(f"this turfwatch reads control records of schema {SCHEMA}, not {control.schema}")
    return headers.get(REPLAY_HEADER), control
