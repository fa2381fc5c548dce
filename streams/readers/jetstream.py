"""Bluesky Jetstream frames, v1 and v2. An event's id is its at:// URI, and its time is the server's."""

from datetime import datetime
from typing import Annotated

import msgspec

from detector.events import MAX_ID_CHARS, BadEvent, Event, Kind
from streams.readers.fields import Id, Whole
from streams.readers.times import in_range

POST = "app.bsky.feed.post"
REPOST = "app.bsky.feed.repost"


class Ref(msgspec.Struct, gc=False):
    uri: Id


class Reply(msgspec.Struct, gc=False):
    root: Ref
    parent: Ref


class _Feature(msgspec.Struct, gc=False):
    tag: str | None = None
    uri: str | None = None


class _Facet(msgspec.Struct, gc=False):
    features: list[_Feature] = []


class _External(msgspec.Struct, gc=False):
    uri: str | None = None


class _Embed(msgspec.Struct, gc=False):
    """A quote is `record.uri`, or `record.record.uri` when it comes with `media`."""

    uri: Id | None = None
    record: "_Embed | None" = None
    media: "_Embed | None" = None
    external: _External | None = None


class Record(msgspec.Struct, gc=False):
    """A post or a repost."""

    text: str = ""
    langs: list[str] | None = None
    tags: list[str] | None = None
    facets: list[_Facet] | None = None
    reply: Reply | None = None
    embed: _Embed | None = None
    subject: Ref | None = None
    via: Ref | None = None

    @property
    def hashtags(self) -> list[str]:
        """Without the #, in the author's letter case."""
        inline = [feature.tag for facet in self.facets or () for feature in facet.features if feature.tag]
        return inline + self.tags if self.tags else inline

    @property
    def links(self) -> tuple[str, ...]:
        urls = [feature.uri for facet in self.facets or () for feature in facet.features]
        if self.embed and (card := (self.embed.media or self.embed).external):
            urls.append(card.uri)
        return tuple(dict.fromkeys(filter(None, urls)))

    @property
    def quoted(self) -> str | None:
        """Feeds and lists are embedded the same way, and are not quotes."""
        target = self.embed and self.embed.record
        uri = target and (target.record or target).uri
        return uri if uri and f"/{POST}/" in uri else None


class Frame(msgspec.Struct, gc=False):
    kind: str  # "commit", "identity", "account", "sync", "info" or "error".
    cursor: int | None = None  # `time_us` in v1, `seq` in v2.
    time: float = 0.0
    did: str = ""
    operation: str = ""
    collection: str = ""
    rkey: str = ""
    record: Record | None = None  # Only of a post or a repost that was created.
    notice: str | None = None  # The name of an info or error frame, such as "ConsumerTooSlow".

    @property
    def uri(self) -> str:
        return f"at://{self.did}/{self.collection}/{self.rkey}"


class _Commit(msgspec.Struct, gc=False):
    """v1's `commit`, or v2's `payload`."""

    type: str = msgspec.field(name="$type", default="")
    operation: str = ""
    collection: str = ""
    rkey: str = ""
    record: msgspec.Raw = msgspec.Raw()  # Each collection has its own shape, and most are of no interest.
    did: str = ""
    seq: int | None = None
    time: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    name: str | None = None


class _Wire(msgspec.Struct, gc=False):
    did: str = ""
    time_us: Whole | None = None
    kind: str = ""
    commit: _Commit | None = None
    payload: _Commit | None = None
    error: str | None = None


_decode_wire = msgspec.json.Decoder(_Wire).decode
_decode_record = msgspec.json.Decoder(Record).decode


def decode_frame(raw: bytes | str) -> Frame:
    """Read one frame of either version, or raise `BadEvent`."""
    try:
        wire = _decode_wire(raw)
        if commit := wire.payload:
            time = commit.time.timestamp() if commit.time else 0.0
            frame = Frame(commit.type.rpartition("#")[2], commit.seq, time, commit.did, notice=commit.name)
        elif wire.time_us is not None:
            frame, commit = Frame(wire.kind, wire.time_us, wire.time_us / 1e6, wire.did), wire.commit
        elif wire.error:
            return Frame("error", notice=wire.error)
        else:
            raise BadEvent("a Jetstream frame needs `time_us` or `payload`")
        if commit and commit.operation:
            frame.operation, frame.collection, frame.rkey = commit.operation, commit.collection, commit.rkey
            if commit.operation == "create" and commit.collection in (POST, REPOST):
                frame.record = _decode_record(commit.record)
        return frame
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadEvent(str(error)) from None


def frame_event(frame: Frame) -> Event | None:
    """None for all that is not the making or deleting of a post or a repost."""
    if frame.record is None and not (frame.operation == "delete" and frame.collection in (POST, REPOST)):
        return None
    if not (frame.did and frame.rkey and frame.time) or len(frame.uri) > MAX_ID_CHARS:
        raise BadEvent(f"a commit needs a time, and a `did` and `rkey` that fit in {MAX_ID_CHARS} characters")
    if frame.record is None:
        return Event(frame.uri, Kind.DELETE, frame.did, in_range(frame.time))
    return record_event(frame.uri, frame.did, frame.time, frame.record)


def record_event(uri: str, did: str, time: float, record: Record) -> Event:
    time = in_range(time)
    if f"/{REPOST}/" in uri:
        if record.subject is None:
            raise BadEvent("a repost needs a `subject`")
        return Event(uri, Kind.REPOST, did, time, record.subject.uri, record.via.uri if record.via else None)
    root: str | None
    if record.reply:
        kind, root, parent = Kind.REPLY, record.reply.root.uri, record.reply.parent.uri
    elif quoted := record.quoted:
        kind, root, parent = Kind.QUOTE, None, quoted
    else:
        kind, root, parent = Kind.POST, uri, None
    lang = record.langs[0] if record.langs else None
    url = f"https://bsky.app/profile/{did}/post/{uri.rpartition('/')[2]}"
    return Event(uri, kind, did, time, root, parent, record.text or None, lang=lang, url=url, links=record.links)


def parse(raw: bytes) -> list[Event]:
    event = frame_event(decode_frame(raw))
    return [event] if event else []
