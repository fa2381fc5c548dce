"""Gathers all that a case's page shows."""

import sys
from collections import Counter
from collections.abc import Mapping
from sqlite3 import Connection

import msgspec
from msgspec.structs import replace

from detector.claims.records import Stance
from detector.records.alerts import CoordinationAlert
from storage.sqlite import column
from streams.results import Summary
from streams.store import database, events, records
from turfwatch.console import findings, queries, search
from turfwatch.console.cases import Brief, Case, Dossier, Post, Ranking
from turfwatch.console.figures.group import MAX_ACCOUNTS
from turfwatch.console.groups import Evidence, ties
from turfwatch.console.store import claims
from turfwatch.console.store.posts import post
from turfwatch.console.tally import per_minute, tally

FIRST_PAGES = {"pushes": slice(0, 14), "accounts": slice(0, 50), "posts": slice(0, 20)}
FIRST_PAGES |= {"denials": slice(0, 10), "nearby": slice(0, 10)}
CLAIM_TABLES = {"posts": Stance.ASSERTS, "denials": Stance.DENIES, "nearby": Stance.RELATED}


def dossier(db: Connection, case: Case, pages: Mapping[str, slice] = FIRST_PAGES) -> Dossier:
    """A table that `pages` does not name is left empty."""
    pages = dict.fromkeys(FIRST_PAGES, slice(0, 0)) | dict(pages)
    found = Dossier(case=case, successor=_successor(db, case.brief.id), summary=summary(db, case.brief))
    if case.brief.kind == "claim":
        return _of_claim(db, found, pages)
    if isinstance(case.alert, CoordinationAlert):
        return _of_group(db, found, case.alert, pages)
    first = post(db, case.brief.cascade or "")
    places = claims.places_of(db, [first.cascade])
    authors = [first.account, *(node.author for node in (case.snapshot.nodes if case.snapshot else ()))]
    return replace(
        found,
        claims=queries.briefs(db, (claim for claim, _, _ in places)),
        posts=(replace(first, stance=next((stance for _, stance, _ in places), None)),),
        restricted=tuple(events.restricted(db, authors)),
    )


def _of_group(db: Connection, found: Dossier, group: CoordinationAlert, pages: Mapping[str, slice]) -> Dossier:
    evidence = Evidence(db, group)
    posts, accounts = evidence.posts(pages["posts"]), evidence.accounts(pages["accounts"])
    pushed = [act.target if act.signal == "repost" else act.event or "" for act in evidence.acts]
    asserted = [claim for claim, stance, _ in claims.places_of(db, list(set(pushed))) if stance is Stance.ASSERTS]
    most_urgent = findings.most_urgent(db, asserted, "claim", queries.MAX_RELATED)
    return replace(
        found,
        claims=most_urgent.listed,
        pushes=evidence.pushes(pages["pushes"]),
        accounts=accounts,
        ties=ties(evidence.acts, [member.account for member in accounts[:MAX_ACCOUNTS]]),
        posts=posts,
        totals=evidence.totals | {"claims": most_urgent.total},
        restricted=tuple(events.restricted(db, [*evidence.members, *(one.account for one in posts)])),
        minutes=tuple(Counter(int(act.time // 60) for act in evidence.acts).items()),
        columns=_columns(db, search.among({act.event for act in evidence.acts if act.event})),
        kin=tuple((brief, shared) for id_, shared in group.related if (brief := queries.brief(db, id_))),
        **evidence.favourites(),
    )


def _of_claim(db: Connection, found: Dossier, pages: Mapping[str, slice]) -> Dossier:
    id_ = found.case.brief.id
    claim, placed = records.get(db, "claims", id_), claims.placed(db, id_)
    assert claim
    tables = {table: [one for one in placed if one.stance is stance] for table, stance in CLAIM_TABLES.items()}
    shown = {table: tuple(claim_post(db, one) for one in rows[pages[table]]) for table, rows in tables.items()}
    posters = [one for one in (*claim.amplifiers, *claim.disputers, claim.first_poster) if one]
    named = {poster.event: post(db, search.original(db, poster.event)) for poster in posters}
    authors = [one.account for rows in (*shown.values(), named.values(), posters) for one in rows]
    asserting = search.passing_on(one.cascade for one in tables["posts"])
    listed_hours = tuple((int(hour.timestamp() // 60), posts) for hour, posts in claim.timeline)
    return replace(
        found,
        case=replace(found.case, related=queries.briefs(db, claim.groups[: queries.MAX_RELATED])),
        claim=claim,
        named=named,
        minutes=per_minute(db, asserting) or listed_hours,
        columns=_columns(db, asserting),
        totals={table: len(rows) for table, rows in tables.items()},
        restricted=tuple(events.restricted(db, authors)),
        **shown,
    )


def _columns(db: Connection, where: search.Where) -> dict[str, Ranking]:
    """Every event is read, since a case's page gives no estimates. Most data has no columns, and then none is."""
    with_columns = search.Where("instr(body, ?)", (b'"columns":',))
    return tally(db, search.all_of(where, with_columns), most_read=sys.maxsize).columns


def claim_post(db: Connection, placed: claims.Placed) -> Post:
    (posts,) = search.select(db, "count(*)", search.passing_on([placed.cascade]))
    return post(db, placed.cascade, stance=placed.stance, disputes=placed.disputes, posts=posts)


def _successor(db: Connection, id_: str) -> Brief | None:
    later = column(
        db,
        "SELECT coalesce(successor, nullif(incident, id)) FROM cases LEFT JOIN successors ON case_id = id "
        "WHERE id = ? AND (kind != 'cascade' OR successor NOTNULL) AND NOT open",
        (id_,),
    )
    return queries.brief(db, later[0]) if later and later[0] else None


def summary(db: Connection, brief: Brief | None = None) -> Summary | None:
    """Of the latest run, or of the one that a former case came from."""
    if brief and brief.former:
        kept = column(db, "SELECT summary FROM summaries WHERE case_id = ?", (brief.id,))
        return msgspec.json.decode(kept[0], type=Summary | None) if kept else None
    return database.summary(db)
