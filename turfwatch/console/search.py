"""Turns a query into a condition on the events, and reads the events that meet it.

`vote machines OR tablets fraud* -joke` asks for "vote", for "machines" or "tablets", for a word that begins with
"fraud", and for no "joke". A word is also found in its regular plural or singular.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from sqlite3 import Connection
from typing import Any, Literal, NamedTuple

from detector.coordination.actions import plain_link
from detector.errors import TurfwatchError
from detector.records.events import LAST_SECOND, Event, decode_event
from storage.sqlite import as_json, column
from streams.store import terms
from streams.store.events import PLACES_A_SECOND

Subject = Literal["search", "account", "link", "post"]

MAX_QUERY_CHARS = 2_000

_MOST_PARTS = 100  # SQLite limits how deep an expression can be.
_PART = re.compile(r'"[^"]+"|[^\s"]+')
_SIGNS = str.maketrans(dict.fromkeys("“”„«»", '"') | {"＠": "@", "＃": "#"})
_PREFIX = re.compile(r"[#@]?\w+\*")
_EXCLUDED = re.compile(r"-[#@]?[^\W\d]")
_ON_X = re.compile(r"(?:twitter|x)\.com/[\w/]+/status(?:es)?/(\d+)", re.IGNORECASE)
_ON_BLUESKY = re.compile(r"bsky\.app/profile/([^/\s]+)/post/(\w+)", re.IGNORECASE)
_TAKES_ES = tuple("sxzholnrd")  # "boxes" and "echoes", and in Spanish "elecciones" and "electores".
_SHORTEST_NOUN = 3
_INDEXED = "events.place IN (SELECT rowid FROM terms WHERE terms MATCH ?)"


class Where(NamedTuple):
    """A condition in SQL, and the values of its parameters."""

    sql: str = "1"
    values: tuple[Any, ...] = ()


class Period(NamedTuple):
    """Either end may be open."""

    since: datetime | None = None
    until: datetime | None = None

    @property
    def seconds(self) -> tuple[float, float]:
        return self.since.timestamp() if self.since else 0, self.until.timestamp() if self.until else LAST_SECOND

    @property
    def events(self) -> Where:
        first, last = self.seconds
        places = int(first) * PLACES_A_SECOND, (int(last) + 1) * PLACES_A_SECOND - 1
        return Where("events.place BETWEEN ? AND ?", places) if any(self) else Where()


ALWAYS = Period()
REPOSTS = Where("json_extract(CAST(events.body AS TEXT), '$.kind') = 'repost'")
# A repost passes on its parent, which may be a reply. If that is unknown or a repost too, it passes on the root.
ORIGINAL = (
    f"iif({REPOSTS.sql}, coalesce((SELECT id FROM events AS parent "
    "WHERE id = json_extract(CAST(events.body AS TEXT), '$.parent') AND deletion = 0 "
    "AND json_extract(CAST(parent.body AS TEXT), '$.kind') != 'repost'), events.cascade), events.id)"
)


def all_of(*tests: Where) -> Where:
    return _joined(" AND ", tests) if tests else Where("1")


def any_of(*tests: Where) -> Where:
    return _joined(" OR ", tests) if tests else Where("0")


def _joined(by: str, tests: tuple[Where, ...]) -> Where:
    # In one expression, a rare word spares reading a common one's list.
    if all(test.sql == _INDEXED for test in tests):
        return _indexed(by.join(f"({test.values[0]})" for test in tests))
    return Where(f"({by.join(test.sql for test in tests)})", tuple(value for test in tests for value in test.values))


def clauses(query: str) -> list[list[str]]:
    """Every clause must hold, by any one of its parts: "a b OR c" gives [[a], [b, c]]."""
    parts = _PART.findall(query.translate(_SIGNS))
    if len(query) > MAX_QUERY_CHARS or len(parts) > _MOST_PARTS:
        raise TurfwatchError(f"a query may have at most {MAX_QUERY_CHARS:,} characters and {_MOST_PARTS} words")
    found: list[list[str]] = []
    for at, part in enumerate(parts):
        if at > 1 and parts[at - 1] == "OR":
            found[-1].append(part)
        elif part != "OR" or at in (0, len(parts) - 1):
            found.append([part])
    return found


def is_sentence(query: str) -> bool:
    """Three or more plain words, or in a script with no spaces as many characters, and no operator."""
    parts = _PART.findall(query.translate(_SIGNS))
    if any(part == "OR" or part.startswith('"') or part.endswith("*") or is_excluded(part) for part in parts):
        return False
    plain = (part for part in parts if not part.startswith(("@", "#")) and not re.search(r"\w[./:-]+\w", part))
    return len(terms.words(" ".join(plain)).split()) >= 3


def is_excluded(part: str) -> bool:
    return bool(_EXCLUDED.match(part))


def spellings(part: str) -> list[str]:
    """A word or a phrase, folded, and with its last word in the other number. One word in quotes stays as it is."""
    text = " ".join(terms.fold(part.strip('"')).split())
    last = text.rpartition(" ")[2]
    if not (last.isascii() and last.isalpha()) or (part.startswith('"') and last == text):
        return [text]
    forms = [f"{last}s", f"{last}es" * last.endswith(_TAKES_ES), f"{last[:-1]}ies" * last.endswith("y")]
    if last.endswith("s") and not last.endswith("ss"):
        forms += [last[:-1], f"{last[:-3]}y" * last.endswith("ies")]
        forms.append(last[:-2] * (last.endswith("es") and last[:-2].endswith(_TAKES_ES)))
    start = text.removesuffix(last)
    return [text, *(start + form for form in forms if min(len(form), len(last)) >= _SHORTEST_NOUN)]


def matching(db: Connection, subject: Subject, query: str) -> Where:
    query = query.strip()
    if subject == "post":
        return in_cascades([query])
    # Not every event of an account has its handle. An account with no event may still have been mentioned.
    author = author_of(db, query)
    named = _indexed(terms.account(author)) if author else mentioning(query)
    if subject == "account":
        return named
    db.create_function("begins", 2, _begins, deterministic=True)
    wanted = [any_of(*(_part(db, part) for part in clause)) for clause in clauses(query)]
    where = any_of(named, Where("events.id = ?", (query,)), *([all_of(*wanted)] if wanted else []))
    if "*" not in query:
        return where
    places = select(db, "place", where)  # Once, for all of a page's counts.
    return Where("events.place IN (SELECT value FROM json_each(?))", (as_json(places),))


def _part(db: Connection, part: str) -> Where:
    if is_excluded(part):
        sql, values = _part(db, part[1:])
        return Where(f"NOT {sql}", values)
    if _PREFIX.fullmatch(part):  # The index holds hashes, so this reads every event that the other words leave.
        return Where("begins(events.body, ?)", (terms.fold(part[:-1]),))
    if part.startswith("@"):
        return _indexed(terms.account(author_of(db, part) or part))
    if part.startswith("#"):
        return tagged(part)
    meanings = [] if part.startswith('"') else _meanings(part)
    meanings += (f'"{words}"' for text in spellings(part) if "://" not in part and (words := terms.words(text)))
    found = [_indexed(" OR ".join(meanings))] if meanings else []
    return any_of(*found, *([in_cascades([post])] if (post := post_at(db, part)) else []))


def _meanings(word: str) -> list[str]:
    """What one bare word may be, besides a word: an account, a tag, a link, an image or a domain."""
    domain = terms.hashed(f"domain {plain_link(word).removeprefix('https://')}")
    return [terms.account(word), terms.tag(word), terms.link(word), terms.hashed(f"link {word}"), domain]


def _begins(body: bytes, prefix: str) -> bool:
    event = decode_event(body)
    text = terms.fold(f"@{event.handle or event.author}" if prefix.startswith("@") else event.text or "")
    return prefix in text and bool(re.search(rf"(?<!\w){re.escape(prefix)}", text))


def _indexed(expression: str) -> Where:
    return Where(_INDEXED, (expression,))


def post_at(db: Connection, url: str) -> str | None:
    """The id of the post that has this address on X or Bluesky."""
    if found := _ON_X.search(url):
        return found[1]
    found = _ON_BLUESKY.search(url)
    return found and f"at://{author_of(db, found[1]) or found[1]}/app.bsky.feed.post/{found[2]}"


def in_cascades(ids: Iterable[str]) -> Where:
    """The first posts of these cascades, and all that is below them."""
    listed, values = "(SELECT value FROM json_each(?))", (as_json(list(ids)),) * 2
    below = f"SELECT place FROM events WHERE cascade IN {listed} AND id != cascade AND NOT deletion"
    roots = f"SELECT place FROM events WHERE id IN {listed} AND deletion = 0"
    return Where(f"events.place IN ({below} UNION {roots})", values)


def passing_on(ids: Iterable[str]) -> Where:
    """These posts and their reposts. A reply may say anything, so it is not among them, nor are its reposts."""
    listed, values = "(SELECT value FROM json_each(?))", (as_json(list(ids)),)
    threads = f"(SELECT value FROM json_each(?) UNION SELECT cascade FROM events WHERE id IN {listed})"
    below = f"SELECT place FROM events WHERE cascade IN {threads} AND id != cascade AND NOT deletion"
    own = f"SELECT place FROM events WHERE id IN {listed} AND deletion = 0"
    return Where(f"(events.place IN ({below} UNION {own}) AND {ORIGINAL} IN {listed})", values * 4)


def original(db: Connection, id_: str) -> str:
    """The post whose words an event says: itself, or what it reposts."""
    return next(iter(column(db, f"SELECT {ORIGINAL} FROM events WHERE id = ? AND deletion = 0", (id_,))), id_)


def among(ids: Iterable[str]) -> Where:
    listed = "SELECT place FROM json_each(?) CROSS JOIN events ON events.id = value"
    return Where(f"events.place IN ({listed})", (as_json(list(ids)),))


def tagged(tag: str) -> Where:
    return _indexed(terms.tag(tag))


def mentioning(name: str) -> Where:
    return _indexed(terms.mention(name))


def author_of(db: Connection, name: str) -> str | None:
    """The id of the account that last went by this handle or id."""
    query = "SELECT author FROM terms CROSS JOIN events ON place = terms.rowid WHERE terms MATCH ? "
    return next(iter(column(db, f"{query} ORDER BY terms.rowid DESC LIMIT 1", (terms.account(name.strip()),))), None)


def is_account(db: Connection, name: str) -> bool:
    """Whether any event is by an account of this name, or mentions one."""
    either = f"{terms.account(name)} OR {terms.mention(name)}"
    return bool(db.execute("SELECT 1 FROM terms WHERE terms MATCH ?", (either,)).fetchone())


def cases_holding(db: Connection, where: Where) -> dict[str, int]:
    """Each case that has one of these events among its evidence, with the place of the first such event.

    A group's evidence is its accounts' acts and the posts that they acted on, and no other post of those cascades.
    """
    rows = db.execute(
        f"WITH found AS MATERIALIZED (SELECT place, id, cascade FROM events WHERE {where.sql}), "
        "near AS MATERIALIZED (SELECT case_id, event, target FROM acts "
        "  WHERE cascade IN (SELECT cascade FROM found UNION SELECT id FROM found)) "
        "SELECT case_id, min(place) FROM ("
        "  SELECT cases.id AS case_id, place FROM found CROSS JOIN cases USING (cascade)"
        "  UNION ALL SELECT case_id, place FROM found CROSS JOIN claim_posts"
        "    ON claim_posts.cascade IN (found.cascade, found.id)"
        "  UNION ALL SELECT case_id, place FROM near JOIN found ON found.id = event"
        "  UNION ALL SELECT case_id, place FROM near JOIN found ON found.id = target"
        ") GROUP BY case_id",
        where.values,
    )
    return dict(rows.fetchall())


def select(db: Connection, expression: str, where: Where) -> list[Any]:
    return column(db, f"SELECT {expression} FROM events WHERE {where.sql}", where.values)


def read(db: Connection, where: Where, newest_first: bool = True, page: slice | None = None) -> Iterator[Event]:
    rows = db.execute(
        f"SELECT body FROM events WHERE {where.sql} ORDER BY place {'DESC' * newest_first} LIMIT ? OFFSET ?",
        (*where.values, *((page.stop - page.start, page.start) if page else (-1, 0))),
    )
    return (decode_event(body) for (body,) in rows)


def found_events(
    db: Connection, subject: Subject, query: str, period: Period = ALWAYS, page: slice | None = None
) -> Iterator[Event]:
    """Newest first, but a post's cascade in the order that it grew."""
    return read(db, all_of(matching(db, subject, query), period.events), subject != "post", page)
