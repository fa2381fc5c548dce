"""An account's page: its claims and groups, who reposts it, whom it reposts, and its closest partners.

An account can be in the data with no event of its own, as the name in other accounts' "RT @name:".
"""

from collections import defaultdict
from sqlite3 import Connection

import msgspec

from detector.claims.records import Stance
from detector.records.alerts import Partners
from detector.records.events import Event
from detector.text.retweets import retweeted_name
from storage.sqlite import as_json, column
from streams.store import records
from turfwatch.console import phrases, search
from turfwatch.console.cases import Ranking
from turfwatch.console.findings import Cases, most_urgent
from turfwatch.console.search import REPOSTS, Where, all_of
from turfwatch.console.store import claims
from turfwatch.console.store.posts import post
from turfwatch.console.tally import ranked


class Account(msgspec.Struct, frozen=True, kw_only=True):
    has_events: bool
    claims: dict[Stance, Cases]
    words: dict[tuple[Stance, str], tuple[bool, str | None]]  # By (stance, claim): (it only reposted, the words).
    groups: Cases  # Those that it is in.
    pushed_by: Cases  # Those that pushed its posts, which says nothing of the account itself.
    reposted: int  # How often its posts were, and by how many accounts.
    reposters: int
    top_reposters: Ranking
    sources: Ranking  # Whom it reposts.
    partners: Partners | None


def account(db: Connection, query: str, limit: int | None) -> Account:
    author = search.author_of(db, query)
    own = search.matching(db, "account", query) if author else Where("0")
    written = search.select(db, "id", all_of(own, Where(f"NOT deletion AND NOT {REPOSTS.sql}")))
    latest = next(search.read(db, own), None)
    reposts = _reposts_of(db, written, (latest and latest.handle) or query.strip().removeprefix("@"))
    written = list(dict.fromkeys([*written, *(search.original(db, event.id) for event in reposts)]))
    passed_on = search.select(db, search.ORIGINAL, all_of(own, REPOSTS))
    originals = {cascade: post(db, cascade) for cascade in set(passed_on)}

    words, by_stance = {}, defaultdict(list)
    for only_reposted, cascades in ((True, list(originals)), (False, written)):
        for claim, stance, cascade in claims.places_of(db, cascades):
            by_stance[stance].append(claim)
            words[stance, claim] = only_reposted, (originals.get(cascade) or post(db, cascade)).text
    members = "SELECT case_id FROM accounts WHERE account = ?1 UNION SELECT case_id FROM acts WHERE account = ?1"
    groups = column(db, members, (author or query,))
    pushes = "SELECT DISTINCT case_id FROM acts WHERE target IN (SELECT value FROM json_each(?))"
    return Account(
        has_events=bool(author),
        partners=records.get(db, "partners", author or query),
        claims={stance: most_urgent(db, by_stance[stance], "claim", limit) for stance in Stance},
        words=words,
        groups=most_urgent(db, groups, "coordination", limit),
        pushed_by=most_urgent(db, set(column(db, pushes, (as_json(written),))) - set(groups), "coordination", limit),
        reposted=len(reposts),
        reposters=len({event.author for event in reposts}),
        top_reposters=ranked(phrases.name(event.author, event.handle) for event in reposts),
        sources=ranked(phrases.author(originals[cascade]) for cascade in passed_on),
    )


def _reposts_of(db: Connection, written: list[str], handle: str) -> list[Event]:
    found = {event.id: event for event in search.read(db, all_of(search.passing_on(written), REPOSTS))}
    for event in search.read(db, all_of(search.mentioning(handle), REPOSTS)):
        if (retweeted_name(event.text) or "").casefold() == handle.casefold() and event.parent in (None, event.cascade):
            found[event.id] = event
    return list(found.values())
