"""The console's pages."""

from typing import Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from turfwatch.console import lists, overview, queries, search, triage
from turfwatch.console.accounts import account
from turfwatch.console.cases import Standing
from turfwatch.console.dossiers import FIRST_PAGES, dossier, summary
from turfwatch.console.findings import cases_by_kind, hits, nearest
from turfwatch.console.parameters import LISTS, During, Offset, Running, Wanted, Words, found_case, routed
from turfwatch.console.sign_in import name_of
from turfwatch.console.store.posts import post
from turfwatch.console.tally import tally
from turfwatch.console.views import Links, render

PAGE = 50
TABLE_PAGE = 200
NEAR_MISSES = 10
FOREMOST = 3
CASES_OF_AN_ACCOUNT = 100

Table = Literal["pushes", "accounts", "posts", "denials", "nearby"]

router = APIRouter()


def page(template: str, request: Request, **values: Any) -> HTMLResponse:
    def changed(path: str = request.url.path, **changes: Any) -> str:
        """This page's address, with some of its parameters changed."""
        parameters = {**request.query_params, "offset": 0, **changes}
        return f"{path}?{urlencode({name: value for name, value in parameters.items() if value})}"

    state = request.app.state
    shared = {"status": state.console.status(), "analyst": name_of(request), "guarded": bool(state.token), "page": PAGE}
    shared["named"] = bool(request.state.analyst)
    return HTMLResponse(render(template, changed=changed, links=Links(), **(shared | values)))


@router.get("/")
@router.get("/claims")
@router.get("/cascades")
def one_list(request: Request, console: Running, wanted: Wanted, offset: Offset = 0) -> Response:
    """The queue shares its path with the overview, and is told from it by any parameter."""
    name = routed(request)[-1] or "incidents"
    if name == "incidents" and not request.query_params:
        return first_page(request, console, search.ALWAYS)
    with console.reading() as db:
        values = {
            "rows": lists.incidents(db, LISTS[name], wanted, PAGE + 1, offset),
            "counts": lists.counts(db, LISTS[name], wanted) if name != "cascades" else None,
            "decided": lists.just_decided(db, LISTS[name], name_of(request)),
            "topics": overview.topics(db) if name == "claims" else [],
            "near_misses": queries.near_misses(db, NEAR_MISSES) if name == "incidents" and not wanted.narrows else [],
        }
    return page("list.html", request, here=name, wanted=wanted, offset=offset, **values)


@router.get("/overview")
def first_page(request: Request, console: Running, period: During) -> Response:
    with console.reading() as db:
        posts, new = overview.all_posts(db, period), lists.Filter(state=Standing.NEW)
        values = {
            "foremost": {name: lists.incidents(db, name, new, FOREMOST) for name in lists.RANKED},
            "topics": overview.topics(db),
            "lacks": overview.lacks(db, posts),
            "run": summary(db),
        }
    return page("overview.html", request, here="overview", posts=posts, period=period, **values)


@router.get("/cases/{id_}")
@router.get("/claims/{id_}")
def one_case(request: Request, console: Running, id_: str, table: Table | None = None, offset: Offset = 0) -> Response:
    """With `table`, that one table alone, a page at a time."""
    if "claims" in routed(request):
        with console.reading() as db:
            awaited = triage.awaited(db, id_)
        if awaited:
            return page("awaited.html", request, here="claims")
    case = found_case(request, id_, console)
    pages: dict[str, slice] = {table: slice(offset, offset + TABLE_PAGE)} if table else FIRST_PAGES
    with console.reading() as db:
        found = dossier(db, case, pages)
    table = table if table in found.totals else None
    return page("case.html", request, here="case", dossier=found, table=table, offset=offset, page=TABLE_PAGE)


@router.get("/search")
@router.get("/account")
@router.get("/link")
@router.get("/post")
def look_up(
    request: Request,
    console: Running,
    period: During,
    q: Words = "",
    offset: Offset = 0,
    whole: bool = False,
    like: bool = False,
) -> Response:
    subject: search.Subject = request.scope["route"].path.removeprefix("/")
    if subject == "search" and q.startswith("@") and len(q.split()) == 1:
        subject = "account"
    by_meaning = subject == "search" and not offset and (like or search.is_sentence(q))
    with console.reading() as db:
        where = search.all_of(search.matching(db, subject, q), period.events)
        named = q if subject == "post" else search.post_at(db, q)
        values = {
            "hits": hits(db, search.read(db, where, subject != "post", slice(offset, offset + PAGE + 1))),
            "tally": tally(db, where),
            "cases": cases_by_kind(db, where) if subject != "account" else None,
            "noted": lists.noted(db, q, 10) if subject == "search" and q.strip() else [],
            "post": post(db, named) if named else None,
            "account": account(db, q, None if whole else CASES_OF_AN_ACCOUNT) if subject == "account" else None,
            "nearest": nearest(db, request.app.state.meanings, q, period) if by_meaning else None,
            "indexed": bool(db.execute("SELECT 1 FROM events").fetchone()),
        }
    return page("lookup.html", request, here=subject, q=q, period=period, offset=offset, **values)
