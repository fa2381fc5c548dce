"""The console's pages."""

from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Body, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from turfwatch.console import guards, queries
from turfwatch.console.api import Found, Offset, Running, Wanted
from turfwatch.console.service import Console
from turfwatch.console.views import render

PAGE = 50
_SESSION_SECONDS = 7 * 86_400

router = APIRouter()


def _page(template: str, request: Request, console: Console, **values: Any) -> HTMLResponse:
    def changed(**changes: Any) -> str:
        """This page's address, with some of its parameters changed."""
        parameters = {**request.query_params, "offset": 0, **changes}
        return f"{request.url.path}?{urlencode({name: value for name, value in parameters.items() if value})}"

    def links(id_: str) -> str:
        return f"/cases/{quote(id_, safe='')}"

    return HTMLResponse(render(template, status=console.status(), changed=changed, links=links, page=PAGE, **values))


@router.get("/")
def queue(request: Request, console: Running, wanted: Wanted, offset: Offset = 0) -> Response:
    with console.reading() as db:
        incidents = queries.incidents(db, wanted, PAGE + 1, offset)
    return _page("queue.html", request, console, incidents=incidents, wanted=wanted, offset=offset)


@router.get("/cascades")
def largest(request: Request, console: Running, offset: Offset = 0) -> Response:
    with console.reading() as db:
        cascades = queries.largest(db, PAGE + 1, offset)
    return _page("largest.html", request, console, cascades=cascades, offset=offset)


@router.get("/cases/{id_}")
def one_case(request: Request, console: Running, case: Found) -> Response:
    return _page("case.html", request, console, case=case)


@router.post("/sign-in")
def sign_in(request: Request, token: Annotated[str, Body(embed=True)]) -> Response:
    wanted = request.app.state.token
    if wanted is None or not guards.same(token.strip(), wanted):
        raise HTTPException(401, "That is not this console's token.")
    response = Response(status_code=204)
    secure = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(guards.COOKIE, guards.session(wanted), _SESSION_SECONDS, httponly=True, secure=secure)
    return response
