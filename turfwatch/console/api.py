"""The JSON API. docs/console.md describes it; what is here must keep working."""

import re
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from detector.errors import TurfwatchError
from detector.records import encode
from turfwatch.console import queries
from turfwatch.console.cases import Action, Case, Standing
from turfwatch.console.exports import MEDIA_TYPES, Format, export
from turfwatch.console.queries import Filter
from turfwatch.console.service import Console

MAX_NOTE_CHARS = 4_000

router = APIRouter(prefix="/api/v1")


async def _console(request: Request) -> Console:
    return request.app.state.console


def _case(id_: str, console: "Running") -> Case:
    if case := console.case(id_):
        return case
    raise HTTPException(404, "There is no such case. A newer scan may have replaced it.")


async def _filter(
    q: Annotated[str, Query(max_length=200)] = "",
    tag: Annotated[str, Query(max_length=200)] = "",
    kind: Literal["", "cascade", "coordination"] = "",
    state: Literal["new", "watching", "confirmed", "dismissed", "cleared", "all"] = "new",
    sort: Literal["urgency", "time"] = "urgency",
) -> Filter:
    return Filter(q, tag, kind, None if state == "all" else Standing(state), sort)


Running = Annotated[Console, Depends(_console)]
Found = Annotated[Case, Depends(_case)]
Wanted = Annotated[Filter, Depends(_filter)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=500)]


class Deed(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    action: Action
    note: str | None = Field(None, max_length=MAX_NOTE_CHARS)


def _json(value: object) -> Response:
    return Response(encode(value), media_type="application/json")


@router.get("/status")
def status(console: Running) -> Response:
    return _json(console.status())


@router.get("/incidents")
def incidents(console: Running, wanted: Wanted, limit: Limit = 50, offset: Offset = 0) -> Response:
    with console.reading() as db:
        return _json({"incidents": queries.incidents(db, wanted, limit, offset)})


@router.get("/cascades")
def cascades(console: Running, limit: Limit = 50, offset: Offset = 0) -> Response:
    with console.reading() as db:
        return _json({"cascades": queries.largest(db, limit, offset)})


@router.get("/cases/{id_}")
def one_case(case: Found) -> Response:
    return _json(case)


@router.post("/cases/{id_}/actions")
def act(console: Running, case: Found, deed: Deed) -> Response:
    if deed.action is Action.NOTE and not deed.note:
        raise HTTPException(422, "A note needs some text.")
    if deed.action is Action.UNDO and all(step.undone for step in case.history):
        raise HTTPException(409, "There is nothing to undo.")
    console.act(case.brief.id, deed.action, deed.note or None)
    return _json(_case(case.brief.id, console))


@router.get("/cases/{id_}/export")
def download(case: Found, format: Format = "html", pseudonymise: bool = False) -> Response:
    name = re.sub(r"\W", "", case.brief.id, flags=re.ASCII)[:12]
    headers = {"Content-Disposition": f'attachment; filename="turfwatch-{case.brief.kind}-{name}.{format}"'}
    try:
        return Response(export(case, format, pseudonymise), media_type=MEDIA_TYPES[format], headers=headers)
    except TurfwatchError as error:
        raise HTTPException(409, str(error)) from None
