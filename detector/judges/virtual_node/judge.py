"""The virtual-node judge, after "LLM-Enhanced Rumor Detection via Virtual Node Induced Edge Prediction".

It reads what replies say, so it suits cascades that people answer in words. It has nothing to go on in a tree with no
text, and is no better than the LLM's scores and the labels that it was trained on.
"""

from collections.abc import Iterator, Mapping, Sequence

from detector.errors import TurfwatchError
from detector.judges.budget import fallback_for
from detector.judges.llm.protocol import Llm
from detector.judges.virtual_node.graphs import text_graphs
from detector.judges.virtual_node.knowledge import Knowledge
from detector.judges.virtual_node.manifest import RETRAIN
from detector.judges.virtual_node.model import Model
from detector.judges.virtual_node.subchains import ScoredTree, SubchainScorer
from detector.records.examples import Encoder
from detector.records.snapshots import Snapshot
from detector.records.verdicts import NOTHING_KNOWN, Known, Subchain, Verdict, verdict_on

NAME = "virtual-node"


class VirtualNode:
    def __init__(self, model: Model, llm: Llm, encoder: Encoder, knowledge: Knowledge, threshold: float = 0.5) -> None:
        self.manifest, self._network = model
        if llm.name != self.manifest.llm:
            raise TurfwatchError(
                f"the virtual-node model was trained with the LLM {self.manifest.llm}, not {llm.name}: "
                f"pass --llm {self.manifest.llm}, or {RETRAIN} with this one"
            )
        if encoder.name != self.manifest.encoder:
            raise TurfwatchError(
                f"the virtual-node model was trained with the encoder {self.manifest.encoder}, not {encoder.name}: "
                f"{RETRAIN} again"
            )
        self._scorer = SubchainScorer(llm, knowledge, self.manifest.caps)
        self.knowledge, self._encoder, self._threshold = knowledge, encoder, threshold
        self._versions = self.manifest.library | {"llm": llm.name, "encoder": encoder.name, NAME: self.manifest.weights}

    def held_out(self) -> dict[str, float]:
        """Each training cascade's score at close, from a network that did not learn from it."""
        return self.manifest.held_out

    def judge(
        self, snapshots: Sequence[Snapshot], waiting: int = 0, known: Mapping[str, Known] = NOTHING_KNOWN
    ) -> Iterator[Verdict]:
        for snapshot, tree in zip(snapshots, self._scorer.score(snapshots, known), strict=True):
            yield self._verdict(snapshot, tree)

    def _verdict(self, snapshot: Snapshot, tree: ScoredTree) -> Verdict:
        links, score = self.manifest.linking.linked(tree.probabilities), None
        if not tree.unscored:
            (graph,) = text_graphs([tree.nodes], self._encoder)
            score = self._network.scores([graph._replace(links=links)]).item()
        subchains = tuple(
            Subchain(node.id, None if probability is None else round(probability, 6), place in links)
            for place, (node, probability) in enumerate(zip(tree.nodes, tree.probabilities, strict=True))
        )
        return verdict_on(
            snapshot,
            NAME,
            score,
            self._threshold,
            subchains=subchains[1:],
            score_source=None if score is None else f"{self.manifest.shape.backbone}-{self.manifest.shape.head}",
            model_reasoning=tree.background or None,
            caveat="; ".join(self._caveats(snapshot, tree)) or None,
            fallback=tree.failure and fallback_for(tree.failure),
            versions=self._versions,
            usage=tree.usage,
        )

    def _caveats(self, snapshot: Snapshot, tree: ScoredTree) -> Iterator[str]:
        if tree.unscored:
            yield f"no subchain was scored: {tree.failure or 'it has no text'}"
            return
        if tree.failure:
            yield f"{tree.probabilities.count(None)} of {len(tree.nodes)} nodes are unscored: {tree.failure}"
        if len(tree.nodes) < snapshot.size:
            yield f"judged on {len(tree.nodes)} of its {snapshot.size} nodes"
        if snapshot.cascade in self.manifest.cascades:
            yield "the model was trained on this cascade"
