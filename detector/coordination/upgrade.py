"""Reads what earlier versions stored. Version 1's structs are frozen here, and must never change.

Feed each of its shares through `actions_from_v1` to the second stage, and give each group to `Grouping.adopt`.
"""

from collections.abc import Iterable, Iterator
from zlib import crc32

import msgspec

from detector.coordination.actions import TEXT_KEYS, Action, actions_of
from detector.coordination.membership import Group
from detector.coordination.posts import SharedPost
from detector.coordination.timelines import Segment
from detector.records.events import Event, Kind


class ShareV1(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    time: float
    id: str
    kind: Kind
    account: str
    cascade: str
    handle: str | None = None
    parent: str | None = None
    source: str | None = None
    links: tuple[str, ...] = ()
    sketch: bytes | None = None
    tags: tuple[str, ...] = ()


class GroupV1(msgspec.Struct, frozen=True):
    since: float
    accounts: list[str]


class GroupsV1(msgspec.Struct, frozen=True):
    """Its members' findings are left out: they are worked out again from the shares."""

    groups: dict[str, GroupV1] = {}


def actions_from_v1(share: ShareV1) -> list[Action]:
    """Version 1 kept no words and sketched texts otherwise, so its texts match each other and no later one."""
    event = Event(
        share.id,
        share.kind,
        share.account,
        share.time,
        share.cascade,
        share.parent,
        handle=share.handle,
        links=share.links,
        tags=share.tags,
    )
    actions = actions_of(event)
    if share.source:
        actions = [msgspec.structs.replace(action, source=share.source) for action in actions]
    if share.sketch:
        # Each of its two-byte hashes is the least of the words' under one function, so copies agree place by place.
        sketch = tuple(sorted(crc32(share.sketch[at : at + 2], at) for at in range(0, 32, 2)))
        text = Action("", "text", share.time, share.id, share.account, share.cascade, share.handle, tags=share.tags)
        link = share.links[0] if share.links else None
        actions += [msgspec.structs.replace(text, key=f"{n:x}", link=link, sketch=sketch) for n in sketch[:TEXT_KEYS]]
    return actions


def from_v2(segments: Iterable[bytes]) -> Iterator[bytes]:
    """Version 2 began each segment with "2:". Those that another operator added pass as they are."""
    for segment in segments:
        if segment.startswith(b"2:"):
            _, name, body = segment.split(b":", 2)
            yield from (b"%s:%s" % part for part in _parts_from_v2(name, body))
        else:
            yield segment


def with_shared_posts(segment: bytes) -> bytes:
    """Version 2 kept the whole action of each."""
    name, _, body = segment.partition(b":")
    if name != b"posts":
        return segment
    actions = msgspec.msgpack.decode(body, type=dict[str, Action | None])
    return b"shared posts:" + msgspec.msgpack.encode({id_: one and SharedPost.of(one) for id_, one in actions.items()})


def _parts_from_v2(name: bytes, body: bytes) -> Iterator[tuple[bytes, bytes]]:
    encode, decode = msgspec.msgpack.encode, msgspec.msgpack.decode
    if name == b"acts":
        yield name, encode(_with_precision(decode(body, type=Segment)))
    elif name == b"looks":  # Kinds 1 and 2 were an account's early and late test, and 3 was a look at a text.
        due = decode(body, type=dict[str, float | None])
        yield name, encode({min(key[0], "1") + key[1:]: time for key, time in due.items() if key[0] != "3"})
        yield b"pasted", encode({key[1:]: time for key, time in due.items() if key[0] == "3"})
    elif name == b"groups":  # Their last alerts were not kept, so each is written once more.
        groups = decode(body, type=dict[str, Group | None])
        for group in filter(None, groups.values()):
            group.due = group.due or group.reported or None
        yield name, encode(groups)
    elif name != b"delays":  # The usual gaps were learnt then, and are a parameter now.
        yield name, body


def _with_precision(segment: Segment) -> Segment:
    """Version 2 did not record it, and took whole minutes for times that were cut."""
    if not any(row.time % 60 for row in segment.rows):
        for row in segment.rows:
            row.precision = 60
    return segment
