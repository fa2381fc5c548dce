"""The features of a tree: its shape, its timing, its accounts and its text. An unknown one is None."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from detector.centrality import mean_eigenvector_centrality
from detector.events import Event, Kind
from detector.snapshots import Edge, Features
from detector.tree import Tree

# Unlike the standard library's, this \w takes in the vowel signs of Indic and Thai scripts.
HASHTAG = regex.compile(r"(?<![\w&/])#(\w{1,100})")
LINK = regex.compile(r"https?://\S+")
NEW_ACCOUNT_DAYS = 30
MAX_TAGS = 20


def tags_in(text: str | None) -> tuple[str, ...]:
    """Hashtags, in lower case and without "#"."""
    if not text or "#" not in text:
        return ()
    return tuple(dict.fromkeys(HASHTAG.findall(LINK.sub("", text).lower())))[:MAX_TAGS]


def subtree_sizes(parents: Sequence[int]) -> list[int]:
    sizes = [1] * len(parents)
    for node in range(len(parents) - 1, 0, -1):
        sizes[parents[node]] += sizes[node]
    return sizes


def tree_features(tree: Tree, reach: NDArray[np.intp], delays: NDArray[np.float64]) -> Features:
    """`reach` and `delays` hold each node's subtree size and its seconds since the start."""
    features = _shape(tree, reach) | _timing(delays[1:]) | _crowd(tree.events[1:]) | text_features(tree.events[0].text)
    # Eight figures, so that machines whose arithmetic differs in the last bits publish the same record.
    return {name: float(f"{value:.8g}") if isinstance(value, float) else value for name, value in features.items()}


def _median(values: Sequence[float] | NDArray[np.float64]) -> float | None:
    if len(values) == 0:
        return None
    ordered = np.sort(values)
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def _share(count: int, total: int) -> float | None:
    return count / total if total else None


def _shape(tree: Tree, reach: NDArray[np.intp]) -> Features:
    n = len(tree)
    depths = [0]
    for parent in tree.parents[1:]:
        depths.append(depths[parent] + 1)
    levels = np.bincount(depths)
    return {
        "avg_degree_centrality": 2 / n if n > 1 else 1.0,
        "avg_eigenvector_centrality": mean_eigenvector_centrality(np.array(tree.parents[1:], dtype=np.intp)),
        "depth": len(levels) - 1,
        "breadth": int(levels.max()),
        # The mean distance between two nodes: an edge lies on the path of each pair that it separates.
        "structural_virality": float(reach @ (n - reach.astype(float))) * 2 / (n * (n - 1)) if n > 1 else None,
        "guessed_edge_share": _share(n - 1 - tree.edges.count(Edge.OBSERVED), n - 1),
    }


def _timing(delays: NDArray[np.float64]) -> Features:
    ordered = np.sort(delays)
    gaps = ordered[1:] - ordered[:-1]
    mean, spread = (float(gaps.mean()), float(gaps.std())) if len(gaps) > 1 else (0.0, 0.0)
    in_a_minute = np.searchsorted(ordered, ordered + 60) - np.arange(len(ordered))
    return {
        "median_delay_seconds": _median(ordered),
        "first_delay_seconds": float(ordered[0]) if len(ordered) else None,
        # Goh and Barabási: -1 is clockwork, 0 is random, and near 1 is all in bursts.
        "burstiness": (spread - mean) / (spread + mean) if mean else None,
        "peak_per_minute": int(in_a_minute.max(initial=0)),
    }


def _crowd(events: Sequence[Event]) -> Features:
    kinds = Counter([event.kind for event in events])
    ages = [event.time - event.account_created for event in events if event.account_created is not None]
    verified = [event.verified for event in events if event.verified is not None]
    return {
        "reply_share": _share(kinds[Kind.REPLY], len(events)),
        "quote_share": _share(kinds[Kind.QUOTE], len(events)),
        "distinct_account_share": _share(len({event.author for event in events}), len(events)),
        "median_followers": _median([event.followers for event in events if event.followers is not None]),
        "new_account_share": _share(sum(age < NEW_ACCOUNT_DAYS * 86_400 for age in ages), len(ages)),
        "verified_share": _share(sum(verified), len(verified)),
    }


def text_features(text: str | None) -> Features:
    words = LINK.sub("", text or "")
    capitals, small = sum(map(str.isupper, words)), sum(map(str.islower, words))
    features: Features = {
        "text_length": len(words),
        "capital_share": _share(capitals, capitals + small),
        "exclamations": words.count("!") + words.count("！"),
        "questions": words.count("?") + words.count("？"),
        "hashtags": len(HASHTAG.findall(words)),
        "links": len(LINK.findall(text or "")),
    }
    return dict.fromkeys(features) if text is None else features
