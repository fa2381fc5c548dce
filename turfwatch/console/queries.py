"""Reads a case out of the store: as one line, or with its evidence."""

from bisect import bisect_right
from collections.abc import Iterable
from sqlite3 import Connection
from typing import Any

import msgspec
from msgspec.structs import replace

from detector.claims.records import Claim, Correction
from detector.flow.alerts import cascade_alert_id
from detector.records.alerts import CascadeAlert, CoordinationAlert, NearMiss, Pattern, State
from detector.records.base import utc
from detector.records.snapshots import CLOSE, Snapshot
from detector.records.verdicts import Label, Verdict
from detector.text.tags import MAX_TAGS
from storage.sqlite import column
from streams.store import events, records
from turfwatch.console.cases import Action, Brief, Case, ClaimBrief, Labelling, Post, Standing, Step, Usual
from turfwatch.console.phrases import name
from turfwatch.console.store import list_rows
from turfwatch.console.store.posts import post

USUAL_SAMPLE = 200
MAX_RELATED = 20
_FEWEST_FOR_USUAL = 5
_AGES_SECONDS = [10 * 2**step for step in range(18)]  # Ten seconds to fifteen days.
_NAMES = 6


class _Course(msgspec.Struct):
    """How a cascade grew: the part of a snapshot that is cheap to read."""

    trigger: str
    spread: list[tuple[float, int]]


_decode_course = msgspec.json.Decoder(_Course).decode


def brief(db: Connection, id_: str) -> Brief | None:
    listed = db.execute("SELECT kind, open, max(size, posts), row FROM cases WHERE id = ?", (id_,)).fetchone()
    if not listed or not (record := list_rows.subject(db, id_)):
        return None
    kind, is_open, size, row = listed
    former = records.is_former(db, id_)
    state = None if former or isinstance(record, Snapshot) else Standing.NEW if is_open else Standing.CLEARED
    fields = {"id": id_, "kind": kind, "size": size, "state": state, "time": record.time, "former": former}
    if decided := list_rows.decision(db, id_):
        fields |= {"state": decided.standing, "decision": decided.number, "by": decided.analyst}
        fields["grown"] = max(size - decided.size, 0)
    elif row not in (None, id_) and (decided := list_rows.decision(db, row)):
        fields |= {"state": decided.standing, "decision": decided.number, "by": decided.analyst, "through": row}
    if isinstance(record, Claim):
        return ClaimBrief(**fields, **_of_claim(db, record))
    if isinstance(record, CoordinationAlert):
        return Brief(**fields, **_of_group(db, record))
    return Brief(**fields, **_of_cascade(db, id_, record))


def briefs(db: Connection, ids: Iterable[str]) -> tuple[Brief, ...]:
    return tuple(found for id_ in dict.fromkeys(ids) if (found := brief(db, id_)))


def is_public(db: Connection, id_: str) -> bool:
    """Whether a post may be shown outside the console. On Bluesky, unknown is not unrestricted."""
    if not (event := events.get(db, id_)):
        return not id_.startswith("at://")
    known = event.restricted is not None or not event.author.startswith("did:")
    return known and not events.restricted(db, [event.author])


def _of_cascade(db: Connection, case: str, record: CascadeAlert | Snapshot) -> dict[str, Any]:
    root, first = record.root if isinstance(record, Snapshot) else record, post(db, record.cascade)
    fields: dict[str, Any] = {
        "cascade": record.cascade,
        "tags": record.tags,
        "names": (name(root.author, root.handle or first.handle),),
        "text": root.text or first.text,
        "deleted": first.deleted,
        "restricted": bool(events.restricted(db, [root.author])),
    }
    if isinstance(record, CascadeAlert):
        return fields | {"reason": record.reason, "score": record.score}
    # An undecided verdict can have a score, which is not to be trusted.
    verdicts: list[Verdict] = [v for v in records.of_case(db, "verdicts", case) if v.label is not Label.UNDECIDED]
    return fields | {"score": max(reversed(verdicts), key=lambda verdict: verdict.size).score if verdicts else None}


def _of_group(db: Connection, group: CoordinationAlert) -> dict[str, Any]:
    named = most_active(db, group)
    tags = "SELECT value FROM acts, json_each(tags) WHERE case_id = ? GROUP BY 1 ORDER BY count(DISTINCT push) DESC, 1"
    fields: dict[str, Any] = {
        "tags": tuple(column(db, f"{tags} LIMIT ?", (group.id, MAX_TAGS))) or group.tags,
        "reason": group.reason,
        "names": tuple(name(account, group.handles.get(account, handle)) for account, handle, _ in named),
        "pattern": None if group.pattern is Pattern.UNKNOWN else group.pattern,
    }
    writer = None
    for signal, target, event in largest_pushes(db, group):
        if signal in ("link", "tag"):
            fields |= {"text": "#" * (signal == "tag") + target, "signal": signal}
            break
        if quoted := words_pushed(db, group, signal, target, event):
            fields |= {"text": quoted.text, "signal": signal}
            writer = quoted.account
            break
    return fields | {"restricted": bool(events.restricted(db, [*(account for account, _, _ in named), writer]))}


def most_active(db: Connection, group: CoordinationAlert) -> list[tuple[str, str | None, str | None]]:
    """(account, handle, one act's event), for those that its line names."""
    query = (
        "SELECT account, handle, min(event) FROM acts WHERE case_id = ? GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT ?"
    )
    return db.execute(query, (group.id, _NAMES)).fetchall() or [(one, None, None) for one in group.accounts[:_NAMES]]


def largest_pushes(db: Connection, group: CoordinationAlert) -> list[tuple[str, str, str | None]]:
    """(signal, target, one act's event). Version 0.1.0 kept no acts, so its alert's own list stands in."""
    query = (
        "SELECT signal, target, min(event) FROM acts WHERE case_id = ? GROUP BY push ORDER BY count(*) DESC, min(time)"
    )
    listed = sorted(group.pushes, key=lambda push: -(push.act_count or len(push.acts)))[:MAX_RELATED]
    counted = db.execute(f"{query} LIMIT ?", (group.id, MAX_RELATED)).fetchall()
    return counted or [
        (push.signal, push.target, push.text_event or next(iter(push.cascades), None)) for push in listed
    ]


def words_pushed(db: Connection, group: CoordinationAlert, signal: str, target: str, event: str | None) -> Post | None:
    """The post that was reposted or answered, or one copy of the words that were pasted."""
    quoted = {"repost": target, "reply": target, "text": event}.get(signal)
    if not quoted:
        return None
    found = post(db, quoted)
    listed = (push.text for push in group.pushes if (push.signal, push.target) == (signal, target))
    text = found.text or next(filter(None, listed), None)
    return replace(found, text=text) if text else None


def _of_claim(db: Connection, claim: Claim) -> dict[str, Any]:
    first = claim.first_poster
    writers = [first.account if first else None, claim.text_event and post(db, claim.text_event).account]
    return {
        "text": claim.text,
        "tags": claim.topics,
        "names": (name(first.account, first.handle),) if first and (first.account or first.handle) else (),
        "reason": claim.reasons[0].sentence if claim.reasons else None,
        "restricted": bool(events.restricted(db, writers)),
        "priority": claim.priority,
        "high_priority": claim.high_priority,
        "reach": claim.reach,
        "accounts": claim.accounts,
        "trend": claim.trend,
        "tracked": claim.tracked,
        "quoted": bool(claim.text_event),
        "deleted": bool(claim.text_event and not claim.text),
        "factcheck": next((check for check in claim.factchecks if check.shown), None),
    }


def case(db: Connection, id_: str, usual: tuple[Usual, ...] | None = None) -> Case | None:
    """`usual` saves working it out again for each of many cases."""
    if not (found := brief(db, id_)):
        return None
    alert, snapshot = records.get(db, "alerts", id_), records.largest_snapshot(db, id_)
    if usual is None:
        usual = usual_spread(db) if snapshot else ()
    row = db.execute("SELECT label, written = version FROM labels WHERE cascade = ?", (found.cascade,)).fetchone()
    return Case(
        brief=found,
        alert=alert,
        snapshot=snapshot,
        verdicts=tuple(records.of_case(db, "verdicts", id_)),
        usual=usual if snapshot else (),
        related=briefs(db, (other for other in _related(db, found, alert) if other != id_)),
        history=_history(db, id_),
        labelling=Labelling(row[0] and Label(row[0]), bool(row[1])) if row else None,
    )


def _history(db: Connection, id_: str) -> tuple[Step, ...]:
    rows = db.execute(
        f"{list_rows.WITH_MERGED} SELECT action, time, undone, correction, note, size, number, analyst, other, "
        "archived FROM merged CROSS JOIN actions ON case_id = id ORDER BY number",
        (id_,),
    )
    steps, names = [], ("note", "size", "number", "by", "other", "archived")
    for action, time, undone, correction, *rest in rows:
        step = Step(action=Action(action), time=utc(time), undone=bool(undone), **dict(zip(names, rest, strict=True)))
        if correction:
            made = msgspec.json.decode(correction, type=Correction)
            stance = made.stance if action in (Action.STANCE, Action.ADD) else None
            step = replace(step, text=made.text, posts=len(made.posts), stance=stance)
        steps.append(step)
    return tuple(steps)


def notes(db: Connection, id_: str) -> list[str]:
    written = "SELECT note FROM merged CROSS JOIN actions ON case_id = id WHERE NOT undone AND note NOTNULL"
    return column(db, f"{list_rows.WITH_MERGED} {written} ORDER BY number", (id_,))


def _related(db: Connection, found: Brief, alert: CascadeAlert | CoordinationAlert | None) -> list[str]:
    ids: list[str] = []
    if isinstance(alert, CoordinationAlert):
        most_pushed = "SELECT cascade FROM acts WHERE case_id = ? GROUP BY cascade ORDER BY count(*) DESC LIMIT ?"
        ids += map(cascade_alert_id, column(db, most_pushed, (alert.id, MAX_RELATED)) or alert.cascades[:MAX_RELATED])
    elif found.cascade:
        ids += [*(alert.groups[:MAX_RELATED] if alert else ()), *_groups_that_pushed(db, found.cascade)]
    if alert:
        others = "SELECT id FROM cases WHERE incident = ? ORDER BY kind = 'cascade', urgency DESC, id LIMIT ?"
        ids += column(db, others, (alert.incident, MAX_RELATED + 1))
    return ids


def _groups_that_pushed(db: Connection, cascade: str) -> list[str]:
    listed = "SELECT DISTINCT case_id FROM acts JOIN cases ON cases.id = case_id WHERE acts.cascade = ? AND row NOTNULL"
    return column(db, listed, (cascade,))[:MAX_RELATED]


def usual_spread(db: Connection) -> tuple[Usual, ...]:
    """From a fair sample of the stored cascades. One that is still open counts only at ages that it has reached."""
    bodies = records.sample_snapshots(db, USUAL_SAMPLE)
    courses = [course for body in bodies if (course := _decode_course(body)).spread]
    usual = []
    for age in _AGES_SECONDS:
        sizes = sorted(
            course.spread[max(bisect_right(course.spread, (age + 1,)) - 1, 0)][1]
            for course in courses
            if course.trigger == CLOSE or course.spread[-1][0] >= age
        )
        if len(sizes) >= _FEWEST_FOR_USUAL:
            usual.append(Usual(age, *(sizes[int(share * len(sizes))] for share in (0.1, 0.5, 0.9))))
    return tuple(usual)


def near_misses(db: Connection, limit: int) -> list[NearMiss]:
    """Accounts that fell short of a lead, the closest first."""
    found = (miss for miss in records.every(db, "near_misses") if miss.state is State.OPEN)
    return sorted(found, key=lambda miss: -miss.evidence)[:limit]
