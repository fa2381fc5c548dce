"""Puts events in order on disk, with DuckDB: merges their copies, finds their roots, and sorts them.

The result depends on the set of events alone, never on the order in which they were added.

Roots follow one rule. A root that an event names is believed, unless it turns out to be a repost. An event that names
only a parent joins the thread of that parent. A reply or quote that is named as a root heads a cascade too.
"""

from collections import Counter

from streams.readers.duplicates import join_versions, merge_copies
from streams.readers.stage import STORED, Staging
from streams.readers.ties import tie_by_text, tie_rounded_ids

# An earlier run took a missing parent for the root of its thread. If that parent has now come and lies in a thread
# itself, the guess is dropped. A reply may have named a quote as its root, though, since a conversation starts there.
_DROP_GUESSED_ROOTS = """
UPDATE copies SET root = NULL WHERE kept AND kind IN ('reply', 'quote') AND root IN (
    SELECT c.root FROM copies c JOIN copies top ON c.root = top.id AND NOT top.kept AND top.kind IN ('reply', 'quote')
    WHERE c.kept AND c.kind IN ('reply', 'quote') GROUP BY c.root
    HAVING bool_and(coalesce(CASE WHEN c.parent = c.root THEN top.kind = 'reply' OR c.kind = 'quote'
                                  ELSE c.parent IN (SELECT id FROM copies WHERE kept) END, false))
)
"""

# Only events that others point at can lie on a path to a root.
_TARGETS = """
CREATE TABLE targets AS
WITH pointers AS (
    SELECT id, bool_or(named) AS named, bool_or(reposted) AS reposted FROM (
        SELECT root AS id, kind <> 'delete' AS named, kind = 'repost' AS reposted FROM copies WHERE root IS NOT NULL
        UNION ALL SELECT parent, false, false FROM copies WHERE parent IS NOT NULL
        UNION ALL SELECT id, false, false FROM copies WHERE kind = 'delete' OR (own_root AND kind <> 'post')
    ) GROUP BY id
)
SELECT id, kind, root, parent, own_root, named, reposted FROM copies JOIN pointers USING (id) WHERE kind <> 'delete'
"""
# `top` is the highest event found so far. It is `settled` once it is the root: a named root is believed, unless it is
# a repost.
_LINKS = """
CREATE TABLE links AS
SELECT id, top, top = id OR believed AS settled, id AS low FROM (
    SELECT t.id, t.root IS NOT NULL AND above.kind IS DISTINCT FROM 'repost' AS believed,
           CASE WHEN t.kind = 'post' OR (t.kind = 'repost' AND t.own_root) THEN t.id
                ELSE coalesce(t.root, t.parent, t.id) END AS top
    FROM targets t LEFT JOIN targets above ON t.root = above.id
)
"""
_UNFINISHED = "SELECT count(*) FROM links WHERE NOT settled"
_DOUBLE = """
CREATE OR REPLACE TABLE links AS
SELECT a.id, coalesce(b.top, a.top) AS top, coalesce(b.settled, true) AS settled, least(a.low, b.low) AS low
FROM links a LEFT JOIN links b ON CASE WHEN NOT a.settled THEN a.top END = b.id
"""
_PLACED = """
CREATE TABLE placed AS
WITH tops AS (
    SELECT a.id, coalesce(b.low, a.top) AS top
    FROM links a LEFT JOIN links b ON CASE WHEN NOT a.settled THEN a.top END = b.id
)
SELECT t.id, t.kind, own.top, t.named, t.kind IN ('reply', 'quote') AND own.top <> t.id AND (t.named OR t.own_root)
       AS twice, coalesce((t.reposted OR t.own_root) AND own.top = coalesce(above.top, t.parent), false) AS as_head
FROM targets t JOIN tops own USING (id) LEFT JOIN tops above ON t.parent = above.id
"""

# `once` marks the copies from which a later reading finds all the others. The head's will do if its parent leads back
# to its thread, and the leaf's if something else names it as a root.
# A table, not a view: a sort that also had to join would need more memory.
_EVENTS = """
CREATE TABLE events AS
SELECT id, time, cascade, payload, place, size, once,
       (CASE WHEN kind = 'delete' THEN 2 WHEN id = cascade THEN 0 ELSE 1 END)::TINYINT AS rank,
       CASE WHEN kind <> 'post' AND (own_root OR root IS DISTINCT FROM cascade) THEN cascade END AS found_root,
       CASE WHEN kind <> 'delete' AND root <> cascade THEN root END AS found_parent
FROM (
    SELECT c.*, NOT coalesce(own.twice AND own.as_head, false) AS once,
           CASE WHEN c.kind = 'post' THEN c.id
                WHEN own.top IS NOT NULL THEN own.top
                WHEN c.root IS NOT NULL AND above.kind IS DISTINCT FROM 'repost' THEN c.root
                ELSE coalesce(above.top, c.root, c.parent, c.id) END AS cascade
    FROM copies c LEFT JOIN placed own ON c.id = own.id LEFT JOIN placed above ON coalesce(c.root, c.parent) = above.id
)
"""
_HEADS = """
INSERT INTO events
SELECT id, time, id, payload, place, size, as_head OR NOT (named OR c.kind = 'delete'),
       CASE WHEN c.kind = 'delete' THEN 2 ELSE 0 END, id, CASE WHEN c.kind <> 'delete' AND root <> top THEN root END
FROM copies c JOIN placed USING (id) WHERE twice
"""

_COLUMNS = f"{STORED}, found_root, found_parent"
ONCE_EACH = f"SELECT {_COLUMNS} FROM events WHERE once ORDER BY time, rank, id"
IN_TIME = f"SELECT {_COLUMNS} FROM events ORDER BY time, rank, id, id = cascade"
BY_CASCADE = f"SELECT {_COLUMNS} FROM events ORDER BY cascade, time, rank, id"
REOPENERS = """
CREATE OR REPLACE TABLE reopeners AS
SELECT cascade, id, time FROM (
    SELECT cascade, id, time, rank, time - lag(time) OVER (PARTITION BY cascade ORDER BY time, rank, id) AS gap
    FROM events WHERE rank < 2
) WHERE gap > $gap AND rank = 1
"""
REPEATS = """
CREATE OR REPLACE TABLE repeats AS
SELECT root.payload, root.place, root.size, root.found_root, root.found_parent, late.time, 1, late.id, late.cascade
FROM reopeners late JOIN events root ON root.id = late.cascade AND root.rank = 0 AND root.time <= late.time
ANTI JOIN (SELECT id, time FROM events WHERE rank = 2) gone ON gone.id = root.id AND gone.time <= late.time
"""
IN_TIME_REOPENING = f"""
SELECT {_COLUMNS} FROM (
    SELECT {_COLUMNS}, time, rank, id, cascade, false AS repeated FROM events
    UNION ALL SELECT *, true FROM repeats
) ORDER BY time, rank, id, id = cascade, repeated
"""


def place_events(staging: Staging, counts: Counter[str]) -> int:
    """Makes the table `events` of all that was added, and counts the repairs. Returns the number of distinct events."""
    staging.load()
    join_versions(staging)
    merge_copies(staging, counts)
    tie_rounded_ids(staging, counts)
    tie_by_text(staging, counts)
    if staging.number("SELECT count(*) FROM copies WHERE kept"):
        staging.run(_DROP_GUESSED_ROOTS)
    _find_roots(staging)
    staging.run(_EVENTS)
    if staging.number("SELECT count(*) FROM placed WHERE twice"):
        staging.run(_HEADS)
    count = staging.number("SELECT count(*) FROM copies")
    staging.run("DROP TABLE copies; DROP TABLE targets; DROP TABLE links; DROP TABLE placed")
    return count


def _find_roots(staging: Staging) -> None:
    """Each round doubles how far every link reaches, so a chain of n replies takes log n rounds.

    What still moves after that hangs from a loop, whose lowest id becomes its root.
    """
    staging.run(_TARGETS)
    staging.run(_LINKS)
    for _ in range(staging.number("SELECT count(*) FROM links").bit_length() + 1):
        if not staging.number(_UNFINISHED):
            break
        staging.run(_DOUBLE)
    staging.run(_PLACED)
