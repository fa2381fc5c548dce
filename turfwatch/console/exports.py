"""A case's evidence as a file to pass on."""

from datetime import datetime, timedelta
from io import BytesIO
from typing import Any, Literal

import networkx as nx

from detector.alerts import CoordinationAlert
from detector.errors import TurfwatchError
from detector.snapshots import Snapshot
from streams.handover import write_csv, write_graphml
from streams.network_export import group_network
from turfwatch.console.cases import Case
from turfwatch.console.pseudonyms import pseudonymised
from turfwatch.console.views import render_standalone

Format = Literal["html", "csv", "graphml"]

MEDIA_TYPES = {"html": "text/html", "csv": "text/csv", "graphml": "application/graphml+xml"}
_NODE_FIELDS = ("id", "parent", "edge", "kind", "author", "handle", "followers", "delay_seconds", "reach", "text")


def export(case: Case, format_: Format, pseudonymise: bool = False) -> bytes:
    if pseudonymise:
        case = pseudonymised(case)
    if format_ == "html":
        return render_standalone("export.html", case=case, pseudonymous=pseudonymise).encode()
    file = BytesIO()
    if isinstance(case.alert, CoordinationAlert):
        if format_ == "csv":
            write_csv(file, ("push", "signal", "target", "account", "handle", "time"), _acts(case.alert))
        else:
            write_graphml(file, group_network([case.alert]))
    elif case.snapshot is None:
        raise TurfwatchError("This cascade's snapshot has not arrived, so only the page can be exported.")
    elif format_ == "csv":
        write_csv(file, (*_NODE_FIELDS, "time"), (list(post.values()) for post in _posts(case.snapshot)))
    else:
        write_graphml(file, _tree(case.snapshot))
    return file.getvalue()


def _acts(alert: CoordinationAlert) -> list[tuple[Any, ...]]:
    return [
        (number, push.signal, push.target, account, alert.handles.get(account), _after(push.start, seconds))
        for number, push in enumerate(alert.pushes, 1)
        for account, seconds in push.acts
    ]


def _posts(snapshot: Snapshot) -> list[dict[str, Any]]:
    return [
        {name: getattr(node, name) for name in _NODE_FIELDS} | {"time": _after(snapshot.started, node.delay_seconds)}
        for node in snapshot.nodes
    ]


def _tree(snapshot: Snapshot) -> nx.DiGraph:
    """A post whose parent is not in the snapshot hangs from its nearest ancestor that is, by an "indirect" edge."""
    graph = nx.DiGraph(size=snapshot.size)
    for node, post in zip(snapshot.nodes, _posts(snapshot), strict=True):
        graph.add_node(node.id, **{name: value for name, value in post.items() if name not in ("id", "edge")})
        if node.above is not None:
            above = snapshot.nodes[node.above].id
            graph.add_edge(above, node.id, edge=node.edge if above == node.parent else "indirect")
    return graph


def _after(start: datetime, seconds: float) -> str:
    return (start + timedelta(seconds=seconds)).isoformat()
