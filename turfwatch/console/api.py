"""The JSON API. docs/console.md describes it; what is here must keep working."""

import re
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Body, HTTPException, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from detector.records.base import encode
from detector.records.events import encode_event
from turfwatch.console import brief, lists, triage
from turfwatch.console.cases import Action, Case
from turfwatch.console.dossiers import claim_post, dossier
from turfwatch.console.exports.cases import MEDIA_TYPES, Format, export_case
from turfwatch.console.exports.lists import export_events, export_list
from turfwatch.console.parameters import LISTS, During, FoundCase, Limit, Offset, Running, Wanted, Words, routed
from turfwatch.console.search import Subject, found_events
from turfwatch.console.service import Console
from turfwatch.console.sign_in import Actor, name_of
from turfwatch.console.store.claims import placed

ListName = Literal["incidents", "claims", "cascades"]

router = APIRouter(prefix="/api/v1")


class _Tip(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: triage.Sentence
    by: triage.Name | None = None


class _BriefWish(BaseModel):
    format: brief.Format = "html"
    timezone: str = Field("UTC", min_length=1, max_length=64)
    draft: bool = False


def _json(value: object, **headers: str) -> Response:
    return Response(encode(value), media_type="application/json", headers=headers)


def _file(content: bytes, name: str, format_: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="turfwatch-{name}.{format_}"'}
    return Response(content, media_type=MEDIA_TYPES[format_], headers=headers)


@router.get("/status")
def status(console: Running) -> Response:
    return _json(console.status())


@router.get("/incidents")
@router.get("/cascades")
@router.get("/claims")
def one_list(request: Request, console: Running, wanted: Wanted, limit: Limit = 50, offset: Offset = 0) -> Response:
    name = routed(request)[-1]
    with console.reading() as db:
        rows = lists.incidents(db, LISTS[name], wanted, limit, offset)
    return _json({name: rows if name == "incidents" else [row.lead for row in rows]})


@router.post("/claims")
def track(console: Running, analyst: Actor, tip: _Tip) -> Response:
    """While a run or a worker has the claims step, the claim follows a moment after this answer."""
    with console.writing() as db:
        id_, number = triage.track(db, tip.text, tip.by or analyst)
    console.correct()
    return _json({"id": id_}, **{"Turfwatch-Action": str(number)})


@router.get("/lists/{name}/export")
def download_list(console: Running, name: ListName, wanted: Wanted) -> Response:
    with console.reading() as db:
        return _file(export_list(db, LISTS[name], wanted), name, "csv")


@router.post("/lists/{name}/look", status_code=204)
def look(request: Request, console: Running, name: ListName, seen_all: Annotated[bool, Body(embed=True)]) -> None:
    with console.writing() as db:
        lists.look(db, name_of(request), LISTS[name], seen_all)


@router.get("/events")
def events(
    console: Running, q: Words, period: During, of: Subject = "search", limit: Limit = 50, offset: Offset = 0
) -> Response:
    with console.reading() as db:
        found = found_events(db, of, q, period, slice(offset, offset + limit))
        return _json({"events": [msgspec.Raw(encode_event(event)) for event in found]})


@router.get("/events/like")
def events_like(request: Request, console: Running, q: Words, limit: Limit = 50) -> Response:
    """The first search begins to fill the index. Until `indexing` is null, only some posts have been searched."""
    meanings = request.app.state.meanings
    with console.reading() as db:
        found = [msgspec.Raw(encode_event(hit.event)) for hit in meanings.like(db, q, limit)]
    if meanings.problem:
        raise HTTPException(503, f"The search by meaning cannot be used: {meanings.problem}")
    return _json({"events": found, "indexing": meanings.progress})


@router.get("/events/export")
def download_events(console: Running, q: Words, period: During, of: Subject = "search") -> Response:
    with console.reading() as db:
        return _file(export_events(db, q, found_events(db, of, q, period)), "events", "csv")


@router.post("/brief")
def issue_brief(console: Running, wish: _BriefWish) -> Response:
    """The next brief tells what has changed since this one, unless it is a draft."""
    with console.reading() as db:
        text, editions = brief.write_brief(db, wish.format, brief.time_zone(wish.timezone))
    if not wish.draft:
        with console.writing() as db:
            brief.keep(db, editions)
    return _file(text.encode(), "brief", wish.format)


@router.get("/cases/{id_}")
def one_case(case: FoundCase) -> Response:
    return _json(case)


@router.get("/claims/{id_}")
def one_claim(console: Running, case: FoundCase, limit: Limit = 50, offset: Offset = 0) -> Response:
    return _json(_claim(console, case, slice(offset, offset + limit)))


def _claim(console: Console, case: Case, page: slice) -> dict[str, object]:
    with console.reading() as db:
        found = dossier(db, case, {})
        posts = [claim_post(db, one) for one in placed(db, case.brief.id)[page]]
    shown = {"brief": case.brief, "claim": found.claim, "posts": posts, "groups": found.case.related}
    return shown | {"history": case.history, "merged_into": found.successor and found.successor.id}


@router.post("/cases/{id_}/actions")
def act_on_case(console: Running, analyst: Actor, case: FoundCase, deed: triage.Request) -> Response:
    if deed.action.corrects or deed.model_fields_set & {"other", "cascades", "stance", "text"}:
        raise HTTPException(422, "That action, or one of its fields, is for claims.")
    headers = _act(console, analyst, case, deed)
    return _json(console.case(case.brief.id) or case, **headers)


@router.post("/claims/{id_}/actions")
def act_on_claim(console: Running, analyst: Actor, case: FoundCase, deed: triage.Request) -> Response:
    if deed.action is Action.TRACK:
        raise HTTPException(422, "To track a sentence, post its `text` to /api/v1/claims.")
    for field, action in (("other", Action.MERGE), ("text", Action.RETITLE)):
        if (getattr(deed, field) is not None) != (deed.action is action):
            raise HTTPException(422, f"`{field}` goes with {action}, which needs it, and with no other action.")
    if deed.action is Action.STANCE and not deed.stance:
        raise HTTPException(422, "Give the `stance`: asserts, denies or related.")
    headers = _act(console, analyst, case, deed)
    return _json(_claim(console, console.case(case.brief.id) or case, slice(0, 50)), **headers)


def _act(console: Console, analyst: str, case: Case, deed: triage.Request) -> dict[str, str]:
    if deed.action is Action.NOTE and not deed.note:
        raise HTTPException(422, "A note needs some text.")
    # Whoever gives a name is one of several, and is warned of a colleague's decision. An unnamed program is not.
    seen = case.brief.decision if deed.by and deed.seen is None else deed.seen
    request = deed.model_copy(update={"note": deed.note or None, "by": deed.by or analyst, "seen": seen})
    return {"Turfwatch-Action": str(console.act(case.brief.id, request))}


@router.get("/cases/{id_}/export")
@router.get("/claims/{id_}/export")
def download_case(console: Running, case: FoundCase, format: Format = "html", pseudonymise: bool = False) -> Response:
    """A case's id follows from its post's, so a pseudonymised file's name must not have it."""
    name = "pseudonymised" if pseudonymise else re.sub(r"\W", "", case.brief.id, flags=re.ASCII)[:12]
    with console.reading() as db:
        return _file(export_case(db, case, format, pseudonymise), f"{case.brief.kind}-{name}", format)
