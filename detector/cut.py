"""Cuts a snapshot from a tree. However large the tree, the snapshot stays small."""

from collections.abc import Collection
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from detector.events import Event, Kind
from detector.features import subtree_sizes, tags_in, tree_features
from detector.records import encode, stable_id, utc
from detector.snapshots import Node, Snapshot
from detector.tree import MENTION, Tree

# A snapshot lists the earliest nodes, the earliest with words of their own, and the largest branches. The first two
# only gain members as a tree grows, so what a judge worked out at one window still serves at the next.
FIRST_NODES = 60
FIRST_VOICES = 240
LARGEST_BRANCHES = 60
ROOT_TEXT_CHARS = 4_000
NODE_TEXT_CHARS = 500
MAX_NODES_BYTES = 300_000

_SPREAD_SECONDS = 10 * 2 ** (np.arange(64) / 2)


def own_words(event: Event) -> str | None:
    """A plain repost only echoes the root, whether or not the platform repeats the text."""
    if not event.text or (event.kind is Kind.REPOST and MENTION.match(event.text)):
        return None
    return event.text


def cut_snapshot(
    tree: Tree, trigger: str, started: float, until: float | None = None, deleted: Collection[str] = ()
) -> Snapshot:
    """`until` is the end of an age window; other snapshots end with their newest event."""
    root, size = tree.events[0], len(tree)
    times = np.array([event.time for event in tree.events])
    delays = np.maximum(times - started, 0).round(6)
    reach = np.array(subtree_sizes(tree.parents))
    features = tree_features(tree, reach, delays)
    features["deleted_share"] = round(sum(id_ in tree.positions for id_ in deleted) / size, 8)
    listed = _sample(tree, reach)
    nodes = _nodes(tree, listed, reach, delays, deleted)
    while len(encode(nodes)) > MAX_NODES_BYTES:
        nodes = nodes[: len(nodes) // 2]
    text = nodes[0].text or ""
    return Snapshot(
        # The last node tells a reopened cascade's snapshots from those of its earlier life.
        id=stable_id("snapshot", root.id, trigger, size, tree.events[-1].id),
        cascade=root.id,
        trigger=trigger,
        started=utc(started),
        time=utc(float(times.max()) if until is None else until),
        size=size,
        url=root.url and root.url[:2_000],
        lang=root.lang and root.lang[:35],
        tags=tags_in(text),
        features=features,
        spread=_spread(np.sort(delays)),
        nodes=nodes,
    )


def _spread(delays: NDArray[np.float64]) -> tuple[tuple[float, int], ...]:
    marks = np.append(_SPREAD_SECONDS[: np.searchsorted(_SPREAD_SECONDS, delays[-1])].round(), delays[-1])
    return tuple(zip(marks.tolist(), np.searchsorted(delays, marks, side="right").tolist(), strict=True))


def _sample(tree: Tree, reach: NDArray[np.intp]) -> list[int]:
    if len(tree) <= FIRST_NODES:
        return list(range(len(tree)))
    voices = (node for node, event in enumerate(tree.events) if event.text and own_words(event))
    largest = np.argsort(-reach, kind="stable")[:LARGEST_BRANCHES]
    return sorted({*range(FIRST_NODES), *islice(voices, FIRST_VOICES), *largest.tolist()})


def _nodes(
    tree: Tree, listed: list[int], reach: NDArray[np.intp], delays: NDArray[np.float64], deleted: Collection[str]
) -> tuple[Node, ...]:
    # For a listed node its own place; for one passed on the way up, that of its nearest listed ancestor.
    places = {node: place for place, node in enumerate(listed)}
    nodes = []
    for node, size, delay in zip(listed, reach[listed].tolist(), delays[listed].tolist(), strict=True):
        event, parent = tree.events[node], tree.parents[node]
        passed, ancestor = [], parent
        while node and ancestor not in places:
            passed.append(ancestor)
            ancestor = tree.parents[ancestor]
        if passed:
            places.update(dict.fromkeys(passed, places[ancestor]))
        text = own_words(event) if node else event.text
        created = event.account_created
        nodes.append(
            Node(
                event.id,
                event.kind,
                delay,
                size,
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
