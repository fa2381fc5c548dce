"""Finds in the dump the posts that others name only by a rounded id or by their words."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from streams.readers.retweets import STAND_IN, name_in, names_of, stand_in_root, words_of
from streams.readers.rounded_ids import ROUNDED, is_rounded, rounding, with_true_ids
from streams.readers.stage import STORED, Staging

MAX_CANDIDATES = 8  # Different posts that open with a copy's words. Past this, its original is unknown.

_NAMES_ROUNDED = f"starts_with(root, '{ROUNDED}') OR starts_with(parent, '{ROUNDED}')"
# In the order of ids, the one id in a range is the first at or above its start, if the next lies past its end.
# An id that rounds to the float comes before one that is only near it.
_TRUE_IDS = f"""
CREATE TABLE true_ids AS
WITH numbers AS (
    SELECT id, number, lead(number) OVER (ORDER BY number) AS next FROM (
        SELECT id, CASE WHEN regexp_full_match(id, '[0-9]{{11,31}}') THEN try_cast(id AS HUGEINT)
                        WHEN starts_with(id, '{ROUNDED}')
                        THEN try_cast(try_cast(split_part(id, ':', 2) AS DOUBLE) AS HUGEINT) END AS number
        FROM copies WHERE kind <> 'delete'
    ) WHERE number IS NOT NULL
)
SELECT rounded, min_by(id, loose) AS id, min_by(next IS NULL OR next > high::HUGEINT, loose) AS alone
FROM ranges ASOF JOIN numbers ON low::HUGEINT <= number WHERE number <= high::HUGEINT GROUP BY rounded
"""
_RESOLVED = f"""
SELECT {STORED}, kept, root.id, parent.id FROM unsure u
LEFT JOIN (FROM true_ids WHERE alone) root ON u.root = root.rounded
LEFT JOIN (FROM true_ids WHERE alone) parent ON u.parent = parent.rounded
"""

_BY_TEXT = f"kind = 'repost' AND starts_with(root, '{STAND_IN}')"
_IN_ORDER_OF_WORDS = """
SELECT name, words, bool_or(cut), bool_or(is_copy), bool_or(NOT is_copy) FROM texts GROUP BY ALL ORDER BY name, words
"""
# Of an author's posts with the same words, a copy goes to the last one before it. If posts with different words or of
# different authors fit, nothing says which was copied.
_RETIED = f"""
CREATE TABLE retied AS
WITH originals AS (SELECT * FROM texts WHERE NOT is_copy),
copied AS (
    SELECT t.copy, t.time, t.name, m.stand_in, m.original FROM texts t JOIN matches m USING (name, words) WHERE is_copy
),
authors AS (SELECT name, words, min_by(author, (time, author)) AS author FROM originals GROUP BY ALL),
rivals AS (
    SELECT name, words, min(o.time) AS since FROM originals o JOIN authors a USING (name, words)
    WHERE o.author <> a.author GROUP BY ALL
),
latest AS (SELECT name, words, time, max(id) AS id FROM originals GROUP BY ALL),
roots AS (
    SELECT c.copy, count(o.id) = 1 AND NOT coalesce(bool_or(r.since <= c.time), false) AS tied,
           CASE WHEN tied THEN max(o.id) ELSE any_value(stand_in) END AS new_root
    FROM copied c ASOF LEFT JOIN latest o ON c.name = o.name AND c.original = o.words AND c.time >= o.time
    LEFT JOIN rivals r ON c.name = r.name AND c.original = r.words GROUP BY c.copy
)
SELECT copy, {STORED}, kept, new_root, tied FROM roots JOIN copies ON copy = copies.rowid WHERE new_root <> root
"""


def named_ids(staging: Staging) -> set[str] | None:
    """Every id that the events so far have or point at. None if some name a post by its words or a rounded id."""
    staging.load()
    rows = staging.rows("SELECT unnest([id, root, parent]) FROM copies UNION SELECT id FROM versions")
    ids = {id_ for (id_,) in rows if id_}
    return None if any(id_.startswith((STAND_IN, ROUNDED)) for id_ in ids) else ids


def tie_rounded_ids(staging: Staging, counts: Counter[str]) -> None:
    if not staging.number(f"SELECT count(*) FROM copies WHERE {_NAMES_ROUNDED}"):
        return
    staging.run(f"CREATE TABLE unsure AS SELECT rowid AS copy, * FROM copies WHERE {_NAMES_ROUNDED}")
    named = staging.rows("SELECT DISTINCT unnest([root, parent]) FROM unsure")
    staging.make_table(
        "ranges",
        {"rounded": "VARCHAR", "low": "VARCHAR", "high": "VARCHAR", "loose": "BOOLEAN"},
        (
            (id_, str(range_.low - slack), str(range_.high + slack), bool(slack))
            for (id_,) in named
            if is_rounded(id_) and (range_ := rounding(id_))
            for slack in {0, range_.slack}
        ),
    )
    staging.run(_TRUE_IDS)
    for *stored, kept, root, parent in staging.rows(_RESOLVED):
        event = staging.event(*stored)
        mended = with_true_ids(event, None if root == event.id else root, None if parent == event.id else parent)
        for before, after, found in ((event.root, mended.root, root), (event.parent, mended.parent, mended.parent)):
            if is_rounded(before) and before != event.id and not kept:
                counts["parents_found" if found and after == found else "parents_lost"] += 1
        staging.add(mended, kept)
    staging.replace_copies("unsure")


def tie_by_text(staging: Staging, counts: Counter[str]) -> None:
    """Give each repost with a stand-in root its original, or else the stand-in of its fullest copy."""
    if not staging.number(f"SELECT count(*) FROM copies WHERE {_BY_TEXT}"):
        return
    text, flag = "VARCHAR", "BOOLEAN"
    columns = {"name": text, "words": text, "cut": flag, "is_copy": flag}
    staging.make_table(
        "texts", columns | {"copy": "BIGINT", "id": text, "author": text, "time": "DOUBLE"}, _texts(staging)
    )
    staging.make_table("matches", dict.fromkeys(("name", "words", "stand_in", "original"), text), _matches(staging))
    staging.run(_RETIED)
    for _, *stored, kept, root, tied in staging.rows("FROM retied"):
        staging.add(replace(staging.event(*stored), root=root), kept)
        counts["reposts_tied"] += tied and not kept
    staging.replace_copies("retied")
    staging.run("DROP TABLE texts; DROP TABLE matches")
    counts["stand_in_roots"] = staging.number(f"SELECT count(DISTINCT root) FROM copies WHERE {_BY_TEXT} AND NOT kept")


def _texts(staging: Staging) -> Iterator[tuple[object, ...]]:
    """The words of each copy under the name that it gives, and of each possible original under each name it has."""
    query = f"SELECT bool_or(starts_with(root, '{STAND_IN}:')), bool_or(NOT starts_with(root, '{STAND_IN}:'))"
    [(any_nameless, any_named)] = staging.rows(f"{query} FROM copies WHERE {_BY_TEXT}")
    rows = staging.rows(f"SELECT rowid, {STORED} FROM copies WHERE kind NOT IN ('repost', 'delete') OR {_BY_TEXT}")
    for copy, *stored in rows:
        event = staging.event(*stored)
        is_copy = event.kind == "repost"
        words, cut = words_of(event.text or "", is_copy)
        if not words:
            continue
        if is_copy:
            names = {name_in(event.root or "")}
        else:
            names = (names_of(event) if any_named else set()) | ({""} if any_nameless else set())
        for name in names:
            yield name, words, cut, is_copy, copy, event.id, event.author, event.time


@dataclass
class _Opening:
    """Words, and what has been seen so far of the longer texts that open with them."""

    name: str
    words: str
    is_copy: bool
    originals: list[str] = field(default_factory=list)
    fullest: str = ""
    branches: bool = False  # Whether two of those texts differ, so that neither is the whole of these words.


def _matches(staging: Staging) -> Iterator[tuple[str, str, str, str | None]]:
    """For each copy's words: its stand-in root, and the words of each original that it may be a copy of.

    In sorted order, the texts that open with a cut text come straight after it, so one pass with a stack finds them.
    """
    stack: list[_Opening] = []
    for name, words, cut, is_copy, is_original in staging.rows(_IN_ORDER_OF_WORDS):
        while stack and not (stack[-1].name == name and words.startswith(stack[-1].words)):
            yield from _found(stack.pop())
        this = _Opening(name, words, is_copy, [words] * is_original, words)
        for shorter in stack:
            if is_original and len(shorter.originals) <= MAX_CANDIDATES:
                shorter.originals.append(words)
            if is_copy:
                shorter.branches |= not words.startswith(shorter.fullest)
                shorter.fullest = words
            if shorter.words in shorter.originals[:1]:  # An original can be the one that was cut.
                this.originals.append(shorter.words)
        if cut:
            stack.append(this)
        else:
            yield from _found(this)
    for opening in stack:
        yield from _found(opening)


def _found(text: _Opening) -> Iterator[tuple[str, str, str, str | None]]:
    if text.is_copy:
        root = stand_in_root(text.name, text.words if text.branches else text.fullest)
        if 0 < len(text.originals) <= MAX_CANDIDATES:
            yield from ((text.name, text.words, root, original) for original in text.originals)
        else:
            yield text.name, text.words, root, None
