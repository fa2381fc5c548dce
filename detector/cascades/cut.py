"""Cuts a snapshot from a tree. However large the tree, the snapshot stays small."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Collection
from itertools import islice

from detector.cascades.features import subtree_sizes, tree_features
from detector.cascades.tree import Tree
from detector.records.base import encode, stable_id, utc
from detector.records.events import Event, Kind
from detector.records.snapshots import Node, Snapshot
from detector.text.retweets import RETWEET
from detector.text.tags import MAX_TAGS, tags_in

# A snapshot lists the earliest nodes, the earliest with words of their own, and the largest branches. The first two
# only gain members as a tree grows, so what a judge worked out at one window still serves at the next.
FIRST_NODES = 60
FIRST_WORDED = 240
LARGEST_BRANCHES = 60
ROOT_TEXT_CHARS = 4_000
NODE_TEXT_CHARS = 500
MAX_NODES_BYTES = 300_000
_NODES_THAT_FIT = 10  # However long their ids and words.
_REPOST = Kind.REPOST  # An enum is slow to look in.

_SPREAD_SECONDS = [10 * 2 ** (step / 2) for step in range(64)]
_SPREAD_MARKS = [float(round(seconds)) for seconds in _SPREAD_SECONDS]


def own_words(event: Event) -> str | None:
    """A plain repost only echoes the root, whether or not the platform repeats the text."""
    if not event.text or (event.kind is _REPOST and RETWEET.match(event.text)):
        return None
    return event.text


def _added_words(event: Event, root: Event) -> str | None:
    """Some dumps give a repost the root's words with no "RT @"."""
    if event.kind is _REPOST and event.text == root.text:
        return None
    return own_words(event)


def cut_snapshot(
    tree: Tree, trigger: str, started: float, until: float | None = None, deleted: Collection[str] = ()
) -> Snapshot:
    """`until` is the end of an age window; other snapshots end with their newest event."""
    root, size = tree.events[0], len(tree)
    times = [event.time for event in tree.events]
    delays = [round((time - started) * 1e6) / 1e6 if time > started else 0.0 for time in times]
    reach, ordered = subtree_sizes(tree.parents), sorted(delays[1:])
    features = tree_features(tree, reach, ordered)
    insort(ordered, delays[0])
    features["deleted_share"] = round(sum(id_ in tree.positions for id_ in deleted) / size, 8)
    listed = _sample(tree, reach)
    nodes = _nodes(tree, listed, reach, delays, deleted)
    while len(nodes) > _NODES_THAT_FIT and len(encode(nodes)) > MAX_NODES_BYTES:
        nodes = nodes[: len(nodes) // 2]
    text = nodes[0].text or ""
    return Snapshot(
        # The last node tells a reopened cascade's snapshots from those of its earlier life.
        id=stable_id("snapshot", root.id, trigger, size, tree.events[-1].id),
        cascade=root.id,
        trigger=trigger,
        started=utc(started),
        time=utc(max(times) if until is None else until),
        size=size,
        url=root.url and root.url[:2_000],
        lang=root.lang and root.lang[:35],
        tags=(root.tags[:MAX_TAGS] if text else ()) or tags_in(text),
        features=features,
        spread=_spread(ordered),
        nodes=nodes,
        reported_reposts=root.reposts,
    )


def _spread(ordered: list[float]) -> tuple[tuple[float, int], ...]:
    marks = (*_SPREAD_MARKS[: bisect_left(_SPREAD_SECONDS, ordered[-1])], ordered[-1])
    return tuple([(mark, bisect_right(ordered, mark)) for mark in marks])


def _sample(tree: Tree, reach: list[int]) -> list[int]:
    if len(tree) <= FIRST_NODES:
        return list(range(len(tree)))
    root = tree.events[0]
    worded = (node for node, event in enumerate(tree.events) if event.text and _added_words(event, root))
    largest = sorted(range(len(tree)), key=reach.__getitem__, reverse=True)[:LARGEST_BRANCHES]
    return sorted({*range(FIRST_NODES), *islice(worded, FIRST_WORDED), *largest})


def _nodes(
    tree: Tree, listed: list[int], reach: list[int], delays: list[float], deleted: Collection[str]
) -> tuple[Node, ...]:
    # For a listed node its own place; for one passed on the way up, that of its nearest listed ancestor.
    places = {node: place for place, node in enumerate(listed)}
    nodes, root = [], tree.events[0]
    for node in listed:
        event, parent = tree.events[node], tree.parents[node]
        passed, ancestor = [], parent
        while node and ancestor not in places:
            passed.append(ancestor)
            ancestor = tree.parents[ancestor]
        if passed:
            places.update(dict.fromkeys(passed, places[ancestor]))
        text = _added_words(event, root) if node else event.text
        created = event.account_created
        nodes.append(
            Node(
                event.id,
                event.kind,
                delays[node],
                reach[node],
                tree.events[parent].id if node else None,
                tree.edges[node],
                places[ancestor] if node else None,
                event.author or None,
                event.handle,
                text and text[: NODE_TEXT_CHARS if node else ROOT_TEXT_CHARS],
                event.followers,
                event.following,
                event.verified,
                None if created is None else round((event.time - created) / 86_400, 2),
                event.id in deleted,
            )
        )
    return tuple(nodes)
