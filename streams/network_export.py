"""Networks of accounts, as files that Gephi opens."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import networkx as nx

from detector.alerts import CoordinationAlert
from detector.errors import TurfwatchError
from detector.events import Event, Kind
from streams.handover import write_csv, write_graphml

MAX_PAIRS = 1_000_000_000
MAX_EDGES = 5_000_000


def group_network(alerts: Iterable[CoordinationAlert]) -> nx.Graph:
    """An edge's weight is the evidence on that pair, in nats."""
    graph = nx.Graph()
    for alert in alerts:
        acts = Counter(account for push in alert.pushes for account, _ in push.acts)
        for account in alert.accounts:
            graph.add_node(account, handle=alert.handles.get(account), acts=acts[account], group=alert.id)
        graph.add_weighted_edges_from(alert.ties)
    return graph


def co_repost_network(cascades: Iterable[Sequence[Event]], window_seconds: float, min_weight: int) -> nx.DiGraph:
    """The fixed-window network of earlier studies, as coordination-network-toolkit's co-retweet defines it.

    The weight from one account to another is how many of its reposts lie within the window of the other's repost of
    the same post. Each cascade's events come in time order.
    """
    reposts = [[(e.time, e.author, e.handle) for e in events if e.kind is Kind.REPOST] for events in cascades]
    activity = Counter(account for some in reposts for _, account, _ in some)
    nearby: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
    pairs = 0
    for number, some in enumerate(reposts):
        start = end = 0
        for time, account, _ in some:
            while some[start][0] < time - window_seconds:
                start += 1
            while end < len(some) and some[end][0] <= time + window_seconds:
                end += 1
            if activity[account] >= min_weight:
                nearby[account].append((number, start, end))
                pairs += end - start
    if pairs > MAX_PAIRS:
        raise TurfwatchError(f"that window takes in {pairs:,} pairs of reposts, over the limit: narrow --window")
    graph, edges = nx.DiGraph(), 0
    for account, spans in nearby.items():
        met = Counter(other for number, start, end in spans for other in {a for _, a, _ in reposts[number][start:end]})
        strong = [
            (account, other, weight) for other, weight in met.items() if weight >= min_weight and other != account
        ]
        graph.add_weighted_edges_from(strong)
        if (edges := edges + len(strong)) > MAX_EDGES:
            raise TurfwatchError("that network has too many edges to open: narrow --window or raise --weight")
    nx.set_node_attributes(graph, {account: handle for some in reposts for _, account, handle in some}, "handle")
    return graph


def write_network(graph: nx.Graph, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    kind = "Directed" if graph.is_directed() else "Undirected"
    with (folder / "network.graphml").open("wb") as file:
        write_graphml(file, graph)
    with (folder / "nodes.csv").open("wb") as file:
        rows = ((id_, data.get("handle") or id_, data.get("group")) for id_, data in graph.nodes(data=True))
        write_csv(file, ("Id", "Label", "Group"), rows)
    with (folder / "edges.csv").open("wb") as file:
        write_csv(file, ("Source", "Target", "Weight", "Type"), ((*edge, kind) for edge in graph.edges(data="weight")))
