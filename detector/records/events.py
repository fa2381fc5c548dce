"""The event, and its JSON form in files and on Kafka.

An `Event` holds ids as text and times as epoch seconds, to the microsecond, so it survives encoding unchanged.
"""

import re
from collections.abc import Container
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Self

import msgspec

from detector.records.base import encode, stable_id, utc

MAX_ID_CHARS = 512
MAX_EVENT_BYTES = 256 * 1024
LAST_SECOND = 253_402_300_799  # The end of year 9999, the last that RFC 3339 can spell.
MAX_RAW_BYTES = 4096  # Of a rejected record, the shape of this much is kept. Its file and line lead to the rest.

_KEY_OR_LETTER = re.compile(r'(?P<key>(?<=[{,]) ?"[\w.$@-]{1,40}":)|[A-Za-z]|[^\x00-\x7f]', re.ASCII)


class Kind(StrEnum):
    POST = "post"
    REPOST = "repost"
    REPLY = "reply"
    QUOTE = "quote"
    DELETE = "delete"


_POST = Kind.POST  # An enum is slow to look in, and every event asks for this one several times.


class Event(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """One thing that an account did. None means unknown."""

    id: str
    kind: Kind
    author: str
    time: float
    root: str | None = None
    parent: str | None = None
    text: str | None = None
    handle: str | None = None
    followers: int | None = None
    following: int | None = None
    verified: bool | None = None
    account_created: float | None = None
    lang: str | None = None
    url: str | None = None
    links: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()  # Hashtags, in lower case and without "#", or a data set's opaque ids of them.
    media: tuple[str, ...] = ()  # Names or hashes of its images and videos.
    # What the platform reported of this post when it was collected.
    reposts: int | None = None
    likes: int | None = None
    views: int | None = None
    restricted: bool | None = None  # Its author asked not to be shown to people who are not signed in.
    cause: str | None = None  # Of a delete that took a whole account: "deleted", "takendown", "suspended", and so on.
    # The seconds to which the source cut `time` down: 60 for the minute, 86,400 for the day. None is 1 or finer.
    time_precision: int | None = None
    columns: dict[str, str] | None = None  # The dump's own columns that the user asked to keep, such as a party.

    @property
    def cascade(self) -> str:
        """The id of the cascade that this event belongs to, which is also its Kafka key."""
        if self.kind is _POST:
            return self.id
        return self.root or self.parent or self.id

    def without(self, deleted: Container[str]) -> Self:
        """A repost's words are a copy of the original's, and go with them."""
        is_copy = self.kind is Kind.REPOST and any(id_ and id_ in deleted for id_ in (self.root, self.parent))
        if not (is_copy or self.id in deleted):
            return self
        return msgspec.structs.replace(self, text=None, links=(), media=(), columns=None)


class BadEvent(ValueError):
    """A record that cannot be an event. The message is the reason given to the user."""


class Rejected(msgspec.Struct, frozen=True, kw_only=True):
    """A record set aside. On Kafka, `file` is the topic and partition, and `line` the offset."""

    schema: int = 1
    id: str
    file: str
    line: int
    reason: str
    raw: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.reason}"

    @classmethod
    def of(cls, file: str, line: int, reason: str, raw: bytes = b"") -> Self:
        """No deletion can find a record that was not read, so its words are not kept: only its shape is.

        JSON keys, digits and punctuation stay: `{"text": "Table 4 is shut` becomes `{"text": "xxxxx 4 xx xxxx`.
        """
        file, reason = (text.encode(errors="replace").decode() for text in (file, reason))
        text = raw[:MAX_RAW_BYTES].decode(errors="replace").rstrip("\r\n")
        shape = _KEY_OR_LETTER.sub(lambda found: found["key"] or "x", text)
        return cls(id=stable_id(file, line, reason, shape), file=file, line=line, reason=reason, raw=shape)


_Id = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_CHARS)] | int
_Link = Annotated[str, msgspec.Meta(max_length=MAX_ID_CHARS)] | int | None
_Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)] | None
_Time = Annotated[float, msgspec.Meta(ge=0, le=LAST_SECOND)] | Annotated[datetime, msgspec.Meta(tz=True)]


class _Wire(msgspec.Struct, gc=False, omit_defaults=True):
    id: _Id
    kind: Kind
    author: _Id
    time: _Time
    root: _Link = None
    parent: _Link = None
    text: str | None = None
    handle: Annotated[str, msgspec.Meta(max_length=MAX_ID_CHARS)] | None = None
    followers: _Count = None
    following: _Count = None
    verified: bool | None = None
    account_created: _Time | None = None
    lang: str | None = None
    url: str | None = None
    links: tuple[str, ...] | None = None
    tags: tuple[str, ...] | None = None
    media: tuple[str, ...] | None = None
    reposts: _Count = None
    likes: _Count = None
    views: _Count = None
    restricted: bool | None = None
    cause: Annotated[str, msgspec.Meta(max_length=MAX_ID_CHARS)] | None = None
    time_precision: Annotated[int, msgspec.Meta(ge=1, le=86_400)] | None = None
    columns: dict[str, str] | None = None


_decode = msgspec.json.Decoder(_Wire).decode


def _seconds(time: float | datetime) -> float:
    seconds = time.timestamp() if isinstance(time, datetime) else round(time, 6)
    if not 0 <= seconds <= LAST_SECOND:
        raise BadEvent(f"the time {time} is outside the years 1970 to 9999")
    return seconds


def decode_event(raw: bytes | str) -> Event:
    """Read one event from JSON, or raise `BadEvent`."""
    if len(raw) > MAX_EVENT_BYTES:
        raise BadEvent(f"the event is over the limit of {MAX_EVENT_BYTES} bytes")
    try:
        wire = _decode(raw)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadEvent(str(error)) from None
    root, parent = wire.root, wire.parent
    root = None if root is None else str(root) or None
    parent = None if parent is None else str(parent) or None
    if root is None and parent is None and wire.kind not in (Kind.POST, Kind.DELETE):
        raise BadEvent(f"a {wire.kind} needs a `root` or a `parent`")
    return Event(
        str(wire.id),
        wire.kind,
        str(wire.author),
        _seconds(wire.time),
        root,
        parent,
        wire.text,
        wire.handle,
        wire.followers,
        wire.following,
        wire.verified,
        None if wire.account_created is None else _seconds(wire.account_created),
        wire.lang,
        wire.url,
        wire.links or (),
        wire.tags or (),
        wire.media or (),
        wire.reposts,
        wire.likes,
        wire.views,
        wire.restricted,
        wire.cause,
        wire.time_precision,
        wire.columns or None,
    )


def encode_event(event: Event) -> bytes:
    """One line of JSON, without the newline."""
    wire = _Wire(*msgspec.structs.astuple(event))
    wire.time = utc(event.time)
    wire.account_created = None if event.account_created is None else utc(event.account_created)
    wire.links, wire.tags, wire.media = event.links or None, event.tags or None, event.media or None
    return encode(wire)
