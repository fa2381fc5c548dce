"""Turns the claims state that 0.2.0 saved into today's.

Each claim keeps its id and its title. Its other posts were never judged against that title, so they wait to be placed
again. 0.2.0 kept accounts and hours for a claim and not for each cascade: in a claim of several cascades, only the
first posts and the leading reposts still count towards those two figures.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from detector.claims.gate import Cascade, Passed, Post, Reaction
from detector.claims.ledger import Entry, Wording, wording_key
from detector.claims.members import Member
from detector.claims.records import DISPUTES, Stance
from detector.claims.spaces import Space, unpack
from detector.claims.tally import Tally
from detector.claims.updates import Written
from detector.records.base import stable_id
from detector.records.events import Event, Kind

Rows = dict[str, Any]  # As msgpack holds them: most values are lists of fields.

_OLD_TABLES = (b"events", b"written", b"versions", b"gate", b"claims", b"members", b"wordings", b"merged")
_POST_FIELDS = len(Post.__struct_fields__)  # 0.2.0 had one more.


def upgraded(segments: Iterable[bytes]) -> Iterator[bytes]:
    old: dict[str, Rows] = {name.decode(): {} for name in _OLD_TABLES}
    for segment in segments:
        name, _, part = segment.partition(b":")
        if name not in _OLD_TABLES:  # Its form is still the same.
            yield segment
            continue
        for key, row in msgspec.msgpack.decode(part).items():
            old[name.decode()].pop(key, None)
            if row is not None:
                old[name.decode()][key] = row
    if not any(old.values()):
        return
    events = {key: msgspec.convert(row, Event) for key, row in old["events"].items()}
    latest = max((tally[1] for _, _, tally, *_ in old["claims"].values()), default=0)
    new = _claims(old) | {
        "held": {key: [event.time, event] for key, event in events.items() if event.kind is not Kind.DELETE},
        "cascades": {key: _cascade(*row) for key, row in old["gate"].items()},
        "progress": {"progress": [latest, latest or None, latest]},
    }
    yield from (f"{name}:".encode() + msgspec.msgpack.encode(rows) for name, rows in new.items())


def _cascade(post: Any, reactions: Any, uncounted: int, wanted: bool, passed: bool, _: bool, english: bool) -> Cascade:
    kept = [one for one in msgspec.convert(reactions, list[Reaction]) if one.repost or one.disputes]
    return Cascade(
        post and _post(post), kept, uncounted, wanted or passed, passed, english, 1 + len(reactions) + uncounted
    )


def _post(row: list[Any]) -> Post:
    return msgspec.convert(row[:_POST_FIELDS], Post)


def _claims(old: dict[str, Rows]) -> dict[str, Rows]:
    texts: dict[str, Wording] = {}
    posts, entries, published, titles = {}, {}, {}, {}
    cascades: dict[str, list[str]] = {claim: [] for claim in old["claims"]}
    for cascade, (claim, *_) in old["members"].items():
        while claim not in cascades and claim in old["merged"]:
            claim = old["merged"][claim]
        cascades.get(claim, []).append(cascade)
    for claim, (_, meaning, tally, _, leaders) in old["claims"].items():
        title = _title(old, meaning, leaders)
        entries[claim] = Entry()
        context = old["written"].get(claim, [()])[-1]
        published[claim] = Written(due=0, changed=True, digest="0.2.0", context=context)
        for cascade in cascades[claim]:
            member = posts[cascade] = _member(claim, old["members"][cascade], tally)
            wording = texts.setdefault(member.wording, Wording(Space(meaning[0] if meaning else "english"), True))
            if cascade == title:
                entries[claim].statement, titles[member.wording] = member.wording, True
            if cascade == title or not member.post.text:
                wording.claim = claim
                wording.stance = Stance.ASSERTS if cascade == title or not leaders else Stance.RELATED
    waiting = titles | dict.fromkeys(texts, True)
    return {"posts": posts, "texts": texts, "entries": entries, "published": published, "waiting": waiting}


def _title(old: dict[str, Rows], meaning: Any, leaders: list[str]) -> str | None:
    """As 0.2.0 chose it: the leader that is most typical and went furthest. A denial is no longer a title."""

    def fitness(cascade: str) -> tuple[bool, float]:
        _, _, wording, disputes, _, reach, _ = old["members"][cascade]
        vector = old["wordings"].get(wording, (None, None, None))[2]
        typical = float(unpack(vector) @ unpack(meaning[1])) / meaning[2] if vector and meaning else 0
        return disputes < 0.3, typical + 0.05 * math.log10(max(1, reach))

    held = [cascade for cascade in leaders if cascade in old["members"] and old["members"][cascade][3] < DISPUTES]
    return max(held, key=fitness, default=None)


def _member(claim: str, row: list[Any], tally: list[Any]) -> Member:
    _, fields, _, disputes, seen, _, _ = row
    first, last, cascades, *_, hashes, slots, _, spreaders, disputers, _ = tally
    post = _post(fields)
    reactions = [
        Reaction(event, time, account, handle, followers, posters is spreaders, posters is disputers)
        for posters in (spreaders, disputers)
        for account, handle, followers, event, cascade, time, _, _ in posters.values()
        if cascade == post.id != event
    ]
    uncounted = max(0, seen - bool(post.author) - len(reactions))
    passed = Passed(post, Space.ENGLISH, None, True, False, reactions, uncounted)
    member = Member(post, wording_key(passed) or stable_id("deleted", post.id), stable_id("claim", post.id))
    member.count(passed)
    member.written = claim, Stance.DENIES if disputes >= DISPUTES else Stance.RELATED
    if cascades == 1:
        member.tally = Tally(member.tally.posts, first, last, set(hashes), slots)
    return member
