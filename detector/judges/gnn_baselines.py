"""The first paper's baselines: GCN, GAT, GraphSAGE and GraphConv classify a tree with no LLM.

That paper gives no sizes or node features. These use the virtual-node judge's network without the virtual node, on each
node's text vector, account and delay.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from detector.judges.virtual_node.fit import LabelledGraph, fit, require_both_labels
from detector.judges.virtual_node.graphs import Backbone, Graph, Head, Shape, text_graphs
from detector.judges.virtual_node.subchains import sample_nodes
from detector.records.examples import Encoder, Labelled
from detector.records.snapshots import Node, Snapshot
from detector.records.verdicts import NOTHING_KNOWN, Known, Label, Verdict, verdict_on

HIDDEN = 32


class GnnBaseline:
    def __init__(
        self, backbone: Backbone, labelled: Sequence[Labelled], encoder: Encoder, seed: int = 0, most_worded: int = 64
    ) -> None:
        """Fits at once, on every stage. A tree is read up to its first `most_worded` nodes with words."""
        require_both_labels(labelled)
        self._name, self._encoder, self._most_worded = str(backbone), encoder, most_worded
        # A cascade that did not grow between two stages counts once.
        cuts = {
            (cascade.id, cascade.label, len(sample_nodes(snapshot, most_worded))): snapshot
            for cascade in labelled
            for snapshot in cascade.stages.values()
        }
        graphs = self._graphs(list(cuts.values()))
        examples = [
            LabelledGraph(id_, label is Label.SUSPECT, graph)
            for (id_, label, _), graph in zip(cuts, graphs, strict=True)
        ]
        self._network = fit(examples, Shape(backbone, Head.POOL, HIDDEN), seed).network

    def judge(
        self, snapshots: Sequence[Snapshot], waiting: int = 0, known: Mapping[str, Known] = NOTHING_KNOWN
    ) -> Iterator[Verdict]:
        scores = self._network.scores(self._graphs(snapshots)).tolist() if snapshots else []
        for snapshot, score in zip(snapshots, scores, strict=True):
            yield verdict_on(snapshot, self._name, score, versions={"encoder": self._encoder.name})

    def _graphs(self, snapshots: Sequence[Snapshot]) -> list[Graph]:
        trees = [sample_nodes(snapshot, self._most_worded) for snapshot in snapshots]
        return [
            graph._replace(vectors=np.hstack([graph.vectors, np.array(list(map(_account, nodes)), np.float32)]))
            for nodes, graph in zip(trees, text_graphs(trees, self._encoder), strict=True)
        ]


def _account(node: Node) -> list[float]:
    """Each figure on a logarithmic scale, then whether it is unknown."""
    figures = (node.followers, node.following, node.verified, node.account_age_days, node.delay_seconds)
    return [math.log1p(max(figure or 0, 0)) for figure in figures] + [figure is None for figure in figures]
