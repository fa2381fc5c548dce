"""The desk's brief: what it took up, with the evidence, as a page or as Markdown to send to an editor.

It leaves the console, so it holds no deleted post and no post whose author may not be shown to the public.
"""

import re
from datetime import UTC, datetime, tzinfo
from functools import partial
from sqlite3 import Connection
from typing import Literal
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import replace

from detector.errors import TurfwatchError
from storage.sqlite import column
from streams.store import events
from turfwatch.console import lists, overview, queries, search
from turfwatch.console.cases import Brief, Dossier, Incident, Post, Pushed, Standing
from turfwatch.console.dossiers import claim_post, dossier, summary
from turfwatch.console.phrases import counted, moment
from turfwatch.console.store import list_rows
from turfwatch.console.store.claims import placed
from turfwatch.console.store.database import recall, remember
from turfwatch.console.store.posts import post
from turfwatch.console.views import Anchors, render_markdown, render_standalone

Format = Literal["html", "md"]

_TABLES = {"posts": slice(0, 6), "denials": slice(0, 3), "pushes": slice(0, 30), "accounts": slice(0, 12)}
_PUSHES = 5
_WAITING = 5
_ADVICE = re.compile(r"(?<![\w-])--[a-z]|TURFWATCH_|`|\bturfwatch \w|\.jsonl?\b")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")


class _Figures(msgspec.Struct, frozen=True):
    size: int
    denials: int
    factchecks: int
    notes: int


class _Edition(msgspec.Struct, frozen=True):
    """What a brief said. A case goes by the number of the action that took it up, which a rescan does not change."""

    time: datetime
    cases: dict[int, _Figures]
    formats: tuple[str, ...]


class Item(msgspec.Struct, frozen=True, kw_only=True):
    """One claim or group."""

    found: Dossier
    key: int
    figures: _Figures
    text: str | None  # A claim's, if it may be shown.
    first: Post | None
    pushes: list[tuple[Pushed, str | None]]  # Each with a link to its post.
    notes: list[tuple[str | None, str]]  # (by whom, the note)
    withheld: bool  # Some of its posts or names may not be shown.
    change: str | None = None


def time_zone(name: str | None) -> tzinfo | None:
    """None stands for this machine's own."""
    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError, OSError):
        raise TurfwatchError(f"{name!r} is not a time zone; give one such as America/Asuncion or UTC") from None


def write_brief(db: Connection, format_: Format, zone: tzinfo | None) -> tuple[str, list[_Edition]]:
    """The brief, and what to `keep` once it has been handed over."""
    taken_up = (_item(db, row.lead) for name in lists.RANKED for row in _rows(db, name, Standing.CONFIRMED, lists.ALL))
    items = list({item.found.case.brief.id: item for item in taken_up}.values())  # Two groups may have merged.
    now = datetime.now(UTC)
    editions = _with_edition(db, _Edition(now, {item.key: item.figures for item in items}, (format_,)))
    before = editions[0] if len(editions) > 1 else None
    posts, run = overview.all_posts(db, search.ALWAYS), summary(db)
    waiting = [] if items else [row.lead for name in lists.RANKED for row in _rows(db, name, Standing.NEW, _WAITING)]
    values = {
        "now": now,
        "zone": zone,
        "at": partial(moment, zone=zone),
        "items": [replace(item, change=_change(item, before)) for item in items],
        "before": before,
        "dropped": _dropped(db, before, editions[-1]),
        "waiting": [_nameless(db, case) for case in waiting if case.pattern != "audience"],
        "posts": posts,
        "run": run,
        "limits": [*overview.lacks(db, posts), *filter(None, map(_without_advice, run.caveats if run else ()))],
    }
    if format_ == "md":
        return render_markdown("brief.md", **values), editions
    return render_standalone("brief.html", links=Anchors(), **values), editions


def keep(db: Connection, editions: list[_Edition]) -> None:
    remember(db, "briefs", editions)


def _with_edition(db: Connection, new: _Edition) -> list[_Edition]:
    """The last brief and this one. The same brief in the other format is no new brief, and tells the same changes."""
    *earlier, last = recall(db, "briefs", list[_Edition]) or [None]
    if last and last.cases == new.cases and new.formats[0] not in last.formats:
        return [*earlier, replace(last, formats=last.formats + new.formats)]
    return [last, new] if last else [new]


def _rows(db: Connection, name: lists.List, state: Standing, limit: int) -> list[Incident]:
    rows = lists.incidents(db, name, lists.Filter(state=state, kind="coordination" if name == "alerts" else ""), limit)
    return [row for row in rows if row.lead.kind != "cascade"]


def _item(db: Connection, taken_up: Brief) -> Item:
    case = queries.case(db, taken_up.id, usual=())
    assert case
    steps = [step for step in case.history if not step.undone]
    found = dossier(db, case, _TABLES)
    if found.successor and (merged := queries.case(db, found.successor.id, usual=())):  # The evidence went there.
        found = dossier(db, merged, _TABLES)
    claim = found.claim
    earliest = found.named[claim.first_poster.event].cascade if claim and claim.first_poster else None
    first = next((claim_post(db, one) for one in placed(db, found.case.brief.id) if one.cascade == earliest), None)
    shown = replace(
        found,
        posts=tuple(one for one in found.posts if _may_show(db, one.cascade)),
        denials=tuple(one for one in found.denials if _may_show(db, one.cascade)),
        accounts=tuple(one for one in found.accounts if _may_name(db, one.account)),
        sources=tuple(one for one in found.sources if _may_name(db, one[0])),
    )
    pushes: dict[str, tuple[Pushed, str | None]] = {}  # One for each target, since a group may push it many times.
    withheld = shown != found
    for push in found.pushes:
        quoted = _posts_of(db, found.case.brief.id, push)
        if all(queries.is_public(db, id_) for id_ in quoted):
            pushes.setdefault(push.target, (push, post(db, quoted[0]).url if quoted else None))
        else:
            withheld = True
    notes = [(step.by, step.note) for step in steps if step.note]
    checks = sum(check.shown for check in claim.factchecks) if claim else 0
    return Item(
        found=shown,
        key=next(step.number for step in steps if step.action == "confirm"),
        figures=_Figures(found.case.brief.size, found.totals.get("denials", 0), checks, len(notes)),
        text=_nameless(db, found.case.brief).text,
        first=first if first and _may_show(db, first.cascade) else None,
        pushes=list(pushes.values())[:_PUSHES],
        notes=notes,
        withheld=withheld,
    )


def _posts_of(db: Connection, group: str, push: Pushed) -> list[str]:
    """The posts whose words a push may show. Its link leads to the first."""
    own = column(db, "SELECT event FROM acts WHERE case_id = ? AND push = ? ORDER BY time", (group, push.id))
    return {"repost": [push.target], "reply": [push.target, *own]}.get(push.signal, own)


def _may_show(db: Connection, id_: str) -> bool:
    return queries.is_public(db, id_) and not events.is_deleted(db, id_)


def _may_name(db: Connection, account: str) -> bool:
    """With no event of its own, its wish is unknown. That matters on Bluesky, where a name is a DID or a domain."""
    if not search.author_of(db, account):
        return not account.startswith("did:") and "." not in account
    return queries.is_public(db, next(search.found_events(db, "account", account)).id)


def _nameless(db: Connection, case: Brief) -> Brief:
    """A claim keeps its words, if they may be shown."""
    record = list_rows.subject(db, case.id)
    source = getattr(record, "text_event", None)
    return replace(case, names=(), text=case.text if not source or _may_show(db, source) else None)


def _change(item: Item, before: _Edition | None) -> str | None:
    if not before:
        return None
    if not (old := before.cases.get(item.key)):
        return "Newly taken up."
    new, noun = item.figures, "post" if item.found.claim else "account"
    said = [f"From {old.size:,} to {counted(new.size, noun)}."] * (new.size != old.size)
    for field, noun in (("denials", "denial"), ("factchecks", "fact check"), ("notes", "note")):
        if (more := getattr(new, field) - getattr(old, field)) > 0:
            said.append(f"{counted(more, f'new {noun}')}.")
    return " ".join(said) or None


def _dropped(db: Connection, before: _Edition | None, now: _Edition) -> list[Brief]:
    keys = before.cases.keys() - now.cases.keys() if before else ()
    ids = (id_ for key in sorted(keys) for id_ in column(db, "SELECT case_id FROM actions WHERE number = ?", (key,)))
    return [_nameless(db, case) for case in queries.briefs(db, ids) if case.state is not Standing.CONFIRMED]


def _without_advice(caveat: str) -> str:
    """An editor cannot act on a flag, a command or a file of results."""
    return " ".join(sentence for sentence in _SENTENCE_END.split(caveat) if not _ADVICE.search(sentence))
