"""What analysts do to a case.

Actions are only ever added; undoing one marks it. A case stands as its latest decision that is not undone. Only a
cascade is labelled: that accounts act together says nothing of what they post.
"""

import secrets
import time
from sqlite3 import Connection
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from detector.claims.records import Action as Corrects
from detector.claims.records import Claim, Correction, Stance, split_id, tracked_id
from detector.errors import TurfwatchError
from detector.records.base import utc
from detector.records.verdicts import Label
from storage.sqlite import as_json, column
from streams.store import events, records
from turfwatch.console import search
from turfwatch.console.cases import Action, Brief, Standing
from turfwatch.console.phrases import clip, standing
from turfwatch.console.store import claims, list_rows

MAX_NOTE_CHARS = 4_000
MAX_SENTENCE_CHARS = 1_000
_LABELS = {Standing.CONFIRMED: Label.SUSPECT, Standing.DISMISSED: Label.ORGANIC}

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=60, pattern=r"^[^\p{Cc}]*$")]
Sentence = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_SENTENCE_CHARS, pattern=r"\w")]
_Number = Annotated[int, Field(ge=0, le=10**15)]
_Id = Annotated[str, Field(max_length=512)]


class Request(BaseModel):
    """An action, as the API takes it."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    action: Action
    note: str | None = Field(default=None, max_length=MAX_NOTE_CHARS)
    by: Name | None = None
    seen: _Number | None = None  # The decision that the analyst had before them: its number, or 0 for none.
    overrule: _Number | None = None  # The number of the decision that they were warned of, and mean to replace.
    number: _Number | None = None  # The action to undo. By default their latest.
    other: _Id | None = None  # The claim to merge into this one.
    cascades: tuple[_Id, ...] = ()  # The posts to split off, add, strike or give a stance.
    stance: Stance | None = None
    text: Sentence | None = None  # A new title.


class Refused(TurfwatchError):
    """The action cannot be taken as things now stand."""


class Contested(Refused):
    def __init__(self, decided: list_rows.Decision, case: Brief) -> None:
        state = standing(decided.standing, "coordination" if case.through else case.kind).lower()
        done = "is watching" if decided.standing is Standing.WATCHING else f"has already {state}"
        super().__init__(
            f"{decided.analyst or 'Someone'} {done} {'the group that this is in' if case.through else 'this'}."
        )
        self.decision = decided.number


def act(db: Connection, case: Brief, request: Request) -> int:
    """Call it inside a transaction. Gives the action's number. A request that is repeated is stored once."""
    if case.former and db.execute("SELECT 1 FROM successors WHERE case_id = ?", (case.id,)).fetchone():
        raise Refused("This is a copy of earlier evidence. Act on the case that it goes on as.")
    label = _label(db, case.id)
    if request.action is Action.UNDO:
        number = _undo(db, case, request)
    elif repeated := _repeated(db, case, request):
        return repeated
    elif request.action.corrects:
        correction = _correction(request, **_corrected(db, records.get(db, "claims", case.id), request))
        other = split_id(correction.id) if request.action is Action.SPLIT else request.other
        number = _store(db, case.id, case.size, request.model_copy(update={"other": other}), correction)
    else:
        _warn(db, case, request)
        number = _store(db, case.id, case.size, request)
    if case.cascade is not None and (now := _label(db, case.id)) != label:  # A note leaves a taught label alone.
        set_label(db, case.cascade, now)
    list_rows.refresh(db, [case.id])
    return number


def set_label(db: Connection, cascade: str, label: str | None) -> None:
    """A new version is owed to the library."""
    db.execute(
        "INSERT INTO labels (cascade, label) VALUES (?1, ?2) "
        "ON CONFLICT DO UPDATE SET label = ?2, version = version + 1 WHERE label IS NOT ?2",
        (cascade, label),
    )


def track(db: Connection, sentence: str, by: str) -> tuple[str, int]:
    """Makes a sentence a claim of the desk's own. Gives the id that the claim will have, and the action's number."""
    id_, request = tracked_id(sentence), Request(action=Action.TRACK, by=by)
    earlier = column(db, "SELECT number FROM actions WHERE case_id = ? AND action = 'track' AND NOT undone", (id_,))
    return id_, earlier[0] if earlier else _store(db, id_, 0, request, _correction(request, text=sentence))


def awaited(db: Connection, id_: str) -> bool:
    """Whether an analyst has tracked or split off a claim of this id, which the detector has yet to count."""
    made = "(action = 'track' AND case_id = ?1 OR action = 'split' AND other = ?1) AND NOT undone"
    return bool(db.execute(f"SELECT 1 FROM actions WHERE {made}", (id_,)).fetchone()) and not list_rows.subject(db, id_)


def _repeated(db: Connection, case: Brief, request: Request) -> int | None:
    """As after a double click, or a second try when the answer to the first was lost."""
    if request.action.corrects and request.action is not Action.MERGE:
        return None
    same = column(
        db,
        "SELECT max(number) FROM actions WHERE case_id = ? AND NOT undone AND action = ? AND note IS ? "
        "AND analyst IS ? AND other IS ?",
        (case.id, request.action, request.note, request.by, request.other),
    )[0]
    if request.action in (Action.NOTE, Action.MERGE):  # The same note after another is meant.
        own = "SELECT max(number) FROM actions WHERE case_id = ? AND NOT undone AND analyst IS ?"
        return same if same == column(db, own, (case.id, request.by))[0] else None
    decided = list_rows.decision(db, case.id)
    return same if decided and (same, case.size) == (decided.number, decided.size) else None


def _warn(db: Connection, case: Brief, request: Request) -> None:
    """Nobody replaces unawares a colleague's decision, or one that was made since they looked."""
    decided = list_rows.decision(db, case.through or case.id)
    if request.seen is None or not decided or list_rows.STANDINGS.get(request.action) in (None, decided.standing):
        return
    if request.overrule != decided.number and (decided.analyst != request.by or decided.number > request.seen):
        raise Contested(decided, case)


def _store(db: Connection, case: str, size: int, request: Request, correction: Correction | None = None) -> int:
    covers = column(db, "SELECT id FROM cases WHERE incident = ?", (case,))
    done = case, request.action, request.note, size, time.time(), as_json(covers)
    (number,) = column(
        db,
        "INSERT INTO actions (case_id, action, note, size, time, covers, analyst, other, correction) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING number",
        (*done, request.by, request.other, correction and as_json(correction)),
    )
    return number


def _undo(db: Connection, case: Brief, request: Request) -> int:
    """One's own action, or failing that one from before actions had names."""
    own = db.execute(
        f"{list_rows.WITH_MERGED} SELECT number, action, other FROM merged CROSS JOIN actions ON case_id = id "
        "WHERE (analyst = ?2 OR analyst ISNULL) AND iif(?3 ISNULL, NOT undone, number = ?3) "
        "ORDER BY analyst ISNULL, number DESC LIMIT 1",
        (case.id, request.by, request.number),
    ).fetchone()
    if not own:
        raise Refused("There is nothing to undo: you can take back only your own actions.")
    number, action, other = own
    if action == Action.SPLIT:
        since = "SELECT 1 FROM actions WHERE ? IN (case_id, other) AND number > ? AND NOT undone"
        if db.execute(since, (other, number)).fetchone():
            raise Refused("The claim that was split off has been worked on since. Undo that first.")
    list_rows.refresh(db, column(db, "UPDATE actions SET undone = 1 WHERE number = ? RETURNING case_id", (number,)))
    return number


def _corrected(db: Connection, claim: Claim, request: Request) -> dict[str, Any]:
    """The fields of a correction, if it can be made."""
    if request.action is Action.MERGE:
        both = "SELECT id FROM cases WHERE kind = 'claim' AND open AND id IN (?, ?)"
        if len(column(db, both, (claim.id, request.other))) != 2:
            raise Refused("Only two different claims can be merged, and neither may have been merged already.")
        return {"claim": records.get(db, "claims", request.other or "").anchor, "into": claim.anchor}
    if claim.merged_into or records.is_former(db, claim.id):
        raise Refused("This claim has been merged into another, or is from an earlier scan, so it cannot be corrected.")
    if request.action is Action.RETITLE:
        return {"claim": claim.anchor, "text": request.text}
    held = {one.cascade for one in claims.placed(db, claim.id)}
    chosen = {_original(db, id_) for id_ in request.cascades} if request.action is Action.ADD else set(request.cascades)
    if request.action is Action.SPLIT and not (chosen and chosen < held):
        raise Refused("Choose some of this claim's posts, but not all of them.")
    if not chosen or not (request.action is Action.ADD or chosen <= held):
        raise Refused(
            "Choose some of this claim's posts." if request.action is not Action.ADD else "Choose some posts."
        )
    return {"claim": claim.anchor, "posts": tuple(sorted(chosen)), "stance": request.stance or Stance.ASSERTS}


def _original(db: Connection, id_: str) -> str:
    """A repost has no stance of its own, so it stands for what it reposts."""
    if not events.get(db, id_) and not next(events.below(db, id_), None):
        raise Refused(f"There is no post {clip(id_, 80)} in this data.")
    return search.original(db, id_)


def _correction(request: Request, **fields: Any) -> Correction:
    """The claims step counts it. The console changes no claim itself."""
    return Correction(id=secrets.token_hex(12), time=utc(time.time()), action=Corrects(request.action), **fields)


def _label(db: Connection, case: str) -> Label | None:
    decided = list_rows.decision(db, case)
    return _LABELS.get(decided.standing) if decided else None
