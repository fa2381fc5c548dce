"""A whole list, or all that a look-up finds, as a table."""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import Any

from detector.records.base import utc
from detector.records.events import Event
from streams.store import records, terms
from turfwatch.console import lists, queries
from turfwatch.console.cases import ClaimBrief, Incident
from turfwatch.console.dossiers import summary
from turfwatch.console.exports.provenance import provenance, table
from turfwatch.console.phrases import METHODS
from turfwatch.console.phrases import name as account_name
from turfwatch.console.store.posts import post

EVENT_COLUMNS = ("event", "cascade", "kind", "author", "handle", "time", "url", "text", "links", "tags", "restricted")

_SHARED = (
    "id",
    "kind",
    "state",
    "decided_by",
    "time",
    "size",
    "text",
    "url",
    "accounts",
    "tags",
    "notes",
    "restricted",
)
_OF_ALERTS = ("cascade", "score", "pattern", "reason")
_OF_CLAIMS = ("priority", "reach", "trend", "factcheck", "factcheck_rating", "factcheck_url")


def export_list(db: Connection, name: lists.List, wanted: lists.Filter) -> bytes:
    kinds = {"alerts": ("cascade", "coordination"), "claims": ("claim",), "cascades": ("cascade",)}[name]
    given = {"q": wanted.q, "tag": wanted.tag, "kind": wanted.kind, **wanted.period._asdict(), "unseen": wanted.unseen}
    given["state"] = name != "cascades" and wanted.state
    filters = ", ".join(f"{key}: {value}" for key, value in given.items() if value)
    about = provenance(summary(db), " ".join(METHODS[kind] for kind in kinds), [f"Filters: {filters or 'none'}."])
    rows = (_row(db, row) for row in lists.incidents(db, name, wanted, lists.ALL))
    return table((*_SHARED, *(_OF_CLAIMS if name == "claims" else _OF_ALERTS)), rows, about)


def _row(db: Connection, row: Incident) -> list[Any]:
    lead = row.lead
    notes = queries.notes(db, lead.id)
    linked = post(db, lead.cascade) if lead.cascade else records.get(db, "claims", lead.id)
    shared = [lead.id, lead.kind, row.state, lead.by, lead.time.isoformat(), lead.size, lead.text]
    shared += [
        linked.url if linked else None,
        " ".join(_members(db, lead.id) or lead.names),
        "; ".join(lead.tags),
        "\n".join(notes),
        lead.restricted,
    ]
    if not isinstance(lead, ClaimBrief):
        return [*shared, lead.cascade, lead.score, lead.pattern, lead.reason]
    check = (lead.factcheck.claim, lead.factcheck.rating, lead.factcheck.url) if lead.factcheck else (None,) * 3
    return [*shared, lead.priority, lead.reach, lead.trend, *check]


def _members(db: Connection, group: str) -> list[str]:
    """Every account of a group, where its row names only the first few."""
    rows = db.execute(
        "SELECT account, max(handle) FROM (SELECT account, handle FROM acts WHERE case_id = ?1 "
        "UNION ALL SELECT account, NULL FROM accounts WHERE case_id = ?1) GROUP BY account",
        (group,),
    )
    return [account_name(account, handle) for account, handle in rows]


def export_events(db: Connection, query: str, events: Iterable[Event]) -> bytes:
    about = provenance(summary(db), f"Every kept event that this look-up finds: {query}")
    found = list(events)
    own = own_columns(found)
    return table((*EVENT_COLUMNS, *own.values()), ([*event_row(e), *own_values(e, own)] for e in found), about)


def own_columns(events: Iterable[Event]) -> dict[str, str]:
    """The dump's own columns, each with a heading that cannot be taken for one of ours."""
    return {key: f"dump_{key}" for event in events for key in event.columns or ()}


def own_values(event: Event, columns: Iterable[str]) -> list[str | None]:
    return [(event.columns or {}).get(key) for key in columns]


def event_row(event: Event) -> list[Any]:
    posted = [event.id, event.cascade, event.kind, event.author, event.handle, utc(event.time).isoformat(), event.url]
    shared = " ".join(terms.links_of(event)), " ".join(terms.tags_of(event))
    return [*posted, event.text, *shared, bool(event.restricted)]
