"""A whole list, or all that a look-up finds, as a table."""

from collections.abc import Iterable
from sqlite3 import Connection

from msgspec.structs import asdict

from detector.records.base import utc
from detector.records.events import Event
from streams.store import records, terms
from turfwatch.console import lists, queries
from turfwatch.console.cases import ClaimBrief, Incident
from turfwatch.console.dossiers import summary
from turfwatch.console.exports.provenance import Row, provenance, table
from turfwatch.console.phrases import METHODS
from turfwatch.console.phrases import name as account_name
from turfwatch.console.store.posts import post

EVENT_COLUMNS = ("event", "cascade", "kind", "author", "handle", "time", "url", "text", "links", "tags", "restricted")

_OF_CASES = ("id", "kind", "state", "decided_by", "time", "size")
_OF_CONTENT = ("text", "url", "accounts", "tags", "notes", "restricted")
_OF_ALERTS = ("cascade", "score", "pattern", "reason")
_OF_CLAIMS = ("priority", "reach", "trend", "factcheck", "factcheck_rating", "factcheck_url")


def export_list(db: Connection, name: lists.List, wanted: lists.Filter) -> bytes:
    kinds = {"alerts": ("cascade", "coordination"), "claims": ("claim",), "cascades": ("cascade",)}[name]
    given = {"q": wanted.q, "tag": wanted.tag, "kind": wanted.kind, **wanted.period._asdict(), "unseen": wanted.unseen}
    given["state"] = name != "cascades" and wanted.state
    filters = ", ".join(f"{key}: {value}" for key, value in given.items() if value)
    about = provenance(summary(db), " ".join(METHODS[kind] for kind in kinds), [f"Filters: {filters or 'none'}."])
    rows = (_row(db, row) for row in lists.incidents(db, name, wanted, lists.ALL))
    return table((*_OF_CASES, *_OF_CONTENT, *(_OF_CLAIMS if name == "claims" else _OF_ALERTS)), rows, about)


def _row(db: Connection, row: Incident) -> Row:
    lead = row.lead
    linked = post(db, lead.cascade) if lead.cascade else records.get(db, "claims", lead.id)
    values = asdict(lead) | {
        "state": row.state,
        "decided_by": lead.by,
        "time": lead.time.isoformat(),
        "url": linked and linked.url,
        "accounts": " ".join(_members(db, lead.id) or lead.names),
        "tags": "; ".join(lead.tags),
        "notes": "\n".join(queries.notes(db, lead.id)),
    }
    if isinstance(lead, ClaimBrief) and (check := lead.factcheck):
        values |= {"factcheck": check.claim, "factcheck_rating": check.rating, "factcheck_url": check.url}
    return values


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
    return table((*EVENT_COLUMNS, *own_columns(found)), map(event_row, found), about)


def own_columns(events: Iterable[Event]) -> list[str]:
    return list({heading: None for event in events for heading in _own_values(event)})


def _own_values(event: Event) -> Row:
    """The dump's own columns, each with a heading that cannot be taken for one of ours."""
    return {f"dump_{key}": value for key, value in (event.columns or {}).items()}


def event_row(event: Event) -> Row:
    return asdict(event) | {
        "event": event.id,
        "cascade": event.cascade,
        "time": utc(event.time).isoformat(),
        "links": " ".join(terms.links_of(event)),
        "tags": " ".join(terms.tags_of(event)),
        "restricted": bool(event.restricted),
        **_own_values(event),
    }
