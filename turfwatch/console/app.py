"""The web application: pages and the API behind the guards, and errors in words."""

import sqlite3
from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from turfwatch.console import api, guards, pages
from turfwatch.console.service import Console
from turfwatch.console.views import STATIC, render


def build_app(console: Console, token: str | None = None) -> FastAPI:
    # FastAPI's own documentation pages load scripts from other sites.
    app = FastAPI(openapi_url=None)
    app.state.console, app.state.token = console, token
    app.include_router(api.router)
    app.include_router(pages.router)
    app.mount("/static", StaticFiles(directory=STATIC))
    for kind in (HTTPException, RequestValidationError, sqlite3.Error):
        app.add_exception_handler(kind, _explain)

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            guards.check(request, token)
            response = await answer(request)
        except HTTPException as refusal:
            response = _explain(request, refusal)
        response.headers.update(guards.HEADERS)
        return response

    return app


def _explain(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, HTTPException):
        code, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        first = error.errors()[0]
        code, message = 422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    else:
        code, message = 503, f"The console's store cannot be used: {error}. If it was removed, start the console again."
    if request.url.path.startswith("/api/") or request.method != "GET":
        return JSONResponse({"error": message.encode(errors="replace").decode()}, code, headers)
    return HTMLResponse(render("problem.html", code=code, message=message, status=None), code, headers)
