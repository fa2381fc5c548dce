"""What the pages and the API both read from a request."""

from datetime import UTC, date, datetime, time
from typing import Annotated, Literal

from fastapi import Depends, HTTPException, Query, Request
from pydantic import BeforeValidator

from turfwatch.console.cases import Case, Standing
from turfwatch.console.lists import Filter, List
from turfwatch.console.search import MAX_QUERY_CHARS, Period
from turfwatch.console.service import Console
from turfwatch.console.sign_in import name_of

LISTS: dict[str, List] = {"incidents": "alerts", "claims": "claims", "cascades": "cascades"}  # By their public names.


def _moment(day_at: time) -> BeforeValidator:
    """A time with no zone is UTC, as every time on a page is. A date alone takes in that whole day."""

    def read(text: str | None) -> datetime | None:
        if not text:
            return None
        whole_day = len(text) == len("2026-11-03")
        moment = datetime.combine(date.fromisoformat(text), day_at) if whole_day else datetime.fromisoformat(text)
        try:
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        except OverflowError:
            raise ValueError("in UTC that time is outside the calendar") from None

    return BeforeValidator(read)


async def _period(
    since: Annotated[datetime | None, _moment(time.min)] = None,
    until: Annotated[datetime | None, _moment(time.max)] = None,
) -> Period:
    return Period(since, until)


During = Annotated[Period, Depends(_period)]
Words = Annotated[str, Query(max_length=MAX_QUERY_CHARS)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=500)]


async def _console(request: Request) -> Console:
    return request.app.state.console


Running = Annotated[Console, Depends(_console)]


def routed(request: Request) -> list[str]:
    """The parts of the route's path, for a function that serves several routes."""
    return request.scope["route"].path.split("/")


def found_case(request: Request, id_: str, console: Running) -> Case:
    """Claims have routes of their own, since a program that knows only cascades and groups must never meet one."""
    is_claim = "claims" in routed(request)
    if (case := console.case(id_)) and (case.brief.kind == "claim") == is_claim:
        return case
    raise HTTPException(404, f"There is no such {'claim' if is_claim else 'case'}. A newer scan may have replaced it.")


async def _filter(
    request: Request,
    period: During,
    q: Annotated[str, Query(max_length=200)] = "",
    tag: Annotated[str, Query(max_length=200)] = "",
    kind: Literal["", "cascade", "coordination"] = "",
    state: Literal["new", "watching", "confirmed", "dismissed", "cleared", "all"] = "new",
    sort: Literal["urgency", "time"] = "urgency",
    unseen: bool = False,
) -> Filter:
    return Filter(q, tag, kind, None if state == "all" else Standing(state), sort, period, unseen, name_of(request))


FoundCase = Annotated[Case, Depends(found_case)]
Wanted = Annotated[Filter, Depends(_filter)]
