"""A case's evidence as a page, a table or a graph."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from io import BytesIO
from sqlite3 import Connection
from typing import Literal

import networkx as nx

from detector.errors import TurfwatchError
from detector.records.base import utc
from detector.records.events import Event, Kind
from detector.records.snapshots import Edge, Snapshot
from streams.handover import write_graphml
from streams.store import terms
from turfwatch.console import search
from turfwatch.console.cases import Case
from turfwatch.console.exports.lists import EVENT_COLUMNS, event_row, own_columns
from turfwatch.console.exports.provenance import Row, provenance, table
from turfwatch.console.exports.pseudonyms import pseudonymised
from turfwatch.console.exports.whole import Whole, caveats, gather
from turfwatch.console.groups import ALL_TIES_UP_TO, ties
from turfwatch.console.phrases import METHODS, name
from turfwatch.console.views import Anchors, render_standalone

Format = Literal["html", "csv", "graphml"]

MEDIA_TYPES = {"html": "text/html", "md": "text/markdown", "csv": "text/csv", "graphml": "application/graphml+xml"}
EVENTS_ON_A_PAGE = 5_000
_NODE_FIELDS = ("id", "parent", "edge", "kind", "author", "handle", "followers", "delay_seconds", "reach", "text")
_POST_COLUMNS = (*_NODE_FIELDS, "time", "url", "links", "restricted")
_ACT_COLUMNS = ("push", "signal", "target", "account", "handle", "time", "event", "cascade", "url", "text", "links")
_CLAIM_COLUMNS = ("disputes", "reported_reposts", "reported_likes", "reported_views", "stance")
_PSEUDONYMISED = "Accounts, posts, links and tags are numbered, and followers and ages rounded. The words remain."


def export_case(db: Connection, case: Case, format_: Format, pseudonymise: bool = False) -> bytes:
    whole = gather(db, case)
    said = caveats(whole)
    if pseudonymise:
        whole, said = pseudonymised(whole, partial(search.is_account, db)), [_PSEUDONYMISED, *said]
    if format_ == "html":
        values = {"events": whole.events[:EVENTS_ON_A_PAGE], "total": len(whole.events), "caveats": said}
        return render_standalone("export.html", dossier=whole.dossier, links=Anchors(), **values).encode()
    about = provenance(whole.dossier.summary, METHODS[case.brief.kind], said)
    if case.brief.kind == "cascade" and case.snapshot is None:
        raise TurfwatchError("This cascade's snapshot has not arrived, so only the page can be exported.")
    if format_ == "csv":
        return _table(whole, about)
    graph = {"cascade": _tree, "coordination": _network, "claim": _claim_graph}[case.brief.kind](whole)
    graph.graph.update(about)
    file = BytesIO()
    write_graphml(file, graph)
    return file.getvalue()


def _table(whole: Whole, about: dict[str, str]) -> bytes:
    if whole.dossier.case.snapshot:
        return table(_POST_COLUMNS, _posts(whole), about)
    if whole.dossier.case.alert:
        return table((*_ACT_COLUMNS, "target_text", "restricted"), _acts(whole), about)
    return table((*EVENT_COLUMNS, *_CLAIM_COLUMNS, *own_columns(whole.events)), _claim_events(whole), about)


def _claim_events(whole: Whole) -> Iterator[Row]:
    """A repost takes the stance of its original. A reply has one only if it was itself placed in the claim."""
    posts = {post.cascade: post for post in whole.dossier.all_posts}
    written = {event.id for event in whole.events if event.kind is not Kind.REPOST}
    for event in whole.events:
        reposted = event.parent if event.parent and event.parent in written else event.cascade
        placed = posts.get(reposted if event.kind is Kind.REPOST else event.id)
        row = event_row(event)
        row.update(reported_reposts=event.reposts, reported_likes=event.likes, reported_views=event.views)
        row.update(disputes=posts[event.id].disputes if event.id in posts else None, stance=placed and placed.stance)
        yield row


def _acts(whole: Whole) -> Iterator[Row]:
    found = whole.dossier
    pushes = {push.id: (number, push) for number, push in enumerate(found.pushes, 1)}
    events, handles = {event.id: event for event in whole.events}, {one.account: one.handle for one in found.accounts}
    for act in sorted(whole.acts, key=lambda act: pushes[act.push][0]):
        number, push = pushes[act.push]
        row = act._asdict() | {"push": number, "handle": handles[act.account], "time": utc(act.time).isoformat()}
        row.update(links=push.link, target_text=push.target_words, restricted=act.account in found.restricted)
        if event := events.get(act.event or ""):
            row.update(url=event.url, text=event.text, links=" ".join(terms.links_of(event)))
        yield row


def _posts(whole: Whole) -> list[Row]:
    """Every kept post. Those in the snapshot have their place in its tree, and the rest a parent if observed."""
    snapshot = whole.dossier.case.snapshot
    assert snapshot
    posts = {
        node.id: {key: getattr(node, key) for key in _NODE_FIELDS}
        | {"time": (snapshot.started + timedelta(seconds=node.delay_seconds)).isoformat()}
        for node in snapshot.nodes
    }
    posts[snapshot.root.id]["url"] = snapshot.url
    if not whole.dossier.posts[0].seen:
        posts[snapshot.root.id] |= {"time": None, "delay_seconds": None}
    for event in whole.events:
        post = posts.setdefault(event.id, _unplaced(event, snapshot))
        post["text"] = event.text or post.get("text")
        post |= {"url": event.url, "links": " ".join(terms.links_of(event)), "restricted": bool(event.restricted)}
    return list(posts.values())


def _unplaced(event: Event, snapshot: Snapshot) -> Row:
    post = {key: getattr(event, key) for key in ("id", "parent", "kind", "author", "handle", "followers")}
    delay = round(event.time - snapshot.started.timestamp(), 3)
    return post | {"edge": event.parent and Edge.OBSERVED, "delay_seconds": delay, "time": utc(event.time).isoformat()}


def _tree(whole: Whole) -> nx.DiGraph:
    """A post whose parent is not known here hangs from its nearest known ancestor, by an "indirect" edge."""
    snapshot = whole.dossier.case.snapshot
    assert snapshot
    graph = nx.DiGraph(size=whole.dossier.case.brief.size)
    above = {node.id: snapshot.nodes[node.above or 0].id for node in snapshot.nodes}
    for post in _posts(whole):
        parent = post["parent"] if post["parent"] in graph else above.get(post["id"], snapshot.root.id)
        graph.add_node(post["id"], **{key: value for key, value in post.items() if key not in ("id", "edge")})
        if post["id"] != snapshot.root.id:
            graph.add_edge(parent, post["id"], edge=post["edge"] if parent == post["parent"] else "indirect")
    return graph


def _network(whole: Whole) -> nx.Graph:
    """Every account, and how many pushes each pair shared."""
    found, graph = whole.dossier, nx.Graph()
    for member in found.accounts:
        label = name(member.account, member.handle)
        graph.add_node(member.account, label=label, handle=member.handle, acts=member.acts, group=found.case.brief.id)
    sampled = f" Above {ALL_TIES_UP_TO} accounts the pairs are a sample." * (len(graph) > ALL_TIES_UP_TO)
    graph.graph["edges"] = f"A weight is the number of pushes that both accounts took part in.{sampled}"
    graph.add_weighted_edges_from((one, other, float(shared)) for one, other, shared in ties(whole.acts, list(graph)))
    return graph


def _claim_graph(whole: Whole) -> nx.DiGraph:
    """Accounts, with an edge from one that reposted, replied or quoted to the one whose post it was.

    An original that is not in the data stands under the name that its reposts give it, or else under its own id.
    """
    graph = nx.DiGraph()
    authors = {event.id: event.author for event in whole.events}
    by_handle = {event.handle: event.author for event in whole.events if event.handle}
    for event in whole.events:
        graph.add_node(event.author, label=name(event.author, event.handle))
    for post in whole.dossier.all_posts:
        if post.cascade not in authors:
            node = post.account or by_handle.get(post.handle or "") or post.handle or post.cascade
            authors[post.cascade] = node
            graph.add_node(node, label=name(post.account, post.handle))
        graph.nodes[authors[post.cascade]][str(post.stance)] = True
    pairs = Counter((e.author, authors[e.cascade]) for e in whole.events if e.cascade != e.id and e.cascade in authors)
    graph.add_weighted_edges_from((*pair, weight) for pair, weight in pairs.items())
    return graph
