"""Signing in and out. With no token it only sets the name that goes on an analyst's actions."""

import hmac
import secrets
import time
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import BaseModel

from storage.sqlite import column
from turfwatch.console import guards
from turfwatch.console.triage import Name

UNNAMED = "API"  # A program that gives no name.
_NAME_SECONDS = 365 * 86_400  # A name with no token opens nothing, so it need not expire soon.

router = APIRouter()


class _SignIn(BaseModel):
    token: str | None = None
    name: Name = UNNAMED


def _digest(request: Request, cookie: str) -> str:
    """The store holds nothing that could be used to sign in, and a new token ends every session."""
    return hmac.new((request.app.state.token or "").encode(), cookie.encode(errors="replace"), "sha256").hexdigest()


def analyst_of(request: Request) -> str | None:
    if not (cookie := request.cookies.get(guards.COOKIE)) or request.scope["path"].startswith("/static/"):
        return None
    with request.app.state.console.reading() as db:
        query = "SELECT analyst FROM sessions WHERE digest = ? AND expires > ?"
        return next(iter(column(db, query, (_digest(request, cookie), time.time()))), None)


def name_of(request: Request) -> str:
    return request.state.analyst or UNNAMED


async def _name_for_action(request: Request) -> str:
    """People who shared a name could undo one another's work. A browser sends `Origin` with every write."""
    if "origin" in request.headers and not request.state.analyst and not request.app.state.token:
        raise HTTPException(428, "Give your name first.")
    return name_of(request)


Actor = Annotated[str, Depends(_name_for_action)]


@router.post("/sign-in")
def sign_in(request: Request, given: _SignIn) -> Response:
    token = request.app.state.token
    if token and not guards.same((given.token or "").strip(), token):
        raise HTTPException(401, "That is not this console's token.")
    seconds = request.app.state.sign_in_seconds if token else _NAME_SECONDS
    cookie, now = secrets.token_urlsafe(32), time.time()
    with request.app.state.console.writing() as db:
        db.execute("DELETE FROM sessions WHERE expires < ?", (now,))
        db.execute("INSERT INTO sessions VALUES (?, ?, ?)", (_digest(request, cookie), given.name, now + seconds))
    response = Response(status_code=204)
    secure = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(guards.COOKIE, cookie, max(int(seconds), 1), httponly=True, secure=secure)
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    response = Response(status_code=204)
    if request.state.analyst:
        with request.app.state.console.writing() as db:
            db.execute("DELETE FROM sessions WHERE digest = ?", (_digest(request, request.cookies[guards.COOKIE]),))
    response.delete_cookie(guards.COOKIE)
    return response
