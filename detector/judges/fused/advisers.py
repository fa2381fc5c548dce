"""The LLM's part in the fused judge: the advisers that read through it, their weights, and its words on alerts."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from detector.cascades.stages import Stage
from detector.judges import balanced_rag
from detector.judges.balanced_rag import BalancedRag, RagOptions
from detector.judges.budget import Budget, BudgetedLlm
from detector.judges.fused.probe import OpinionStore, Weighing
from detector.judges.fused.weight import Weight, fit_weight
from detector.judges.llm.protocol import Answer, Llm
from detector.judges.prompts import reasoning_prompt
from detector.judges.quick.judge import FittedLibrary
from detector.judges.quick.model import QuickModel
from detector.records.snapshots import Snapshot
from detector.records.verdicts import Judge, Known, Usage, known_of

REASONING_TOKENS = 70


class TrainedJudge(Judge, Protocol):
    def held_out(self) -> Mapping[str, float]:
        """Scores of the library's closed cascades, each from a model that was not trained on it."""
        ...


class Adviser(NamedTuple):
    name: str
    judge: Judge
    weight: Weight
    cost: Callable[[Snapshot], int]  # In calls, at most.


class LlmAdvisers:
    def __init__(
        self,
        library: FittedLibrary,
        llm: Llm,
        budget: Budget,
        options: RagOptions,
        record: OpinionStore | None,
        virtual_node: TrainedJudge | None,
    ) -> None:
        self.llm = BudgetedLlm(llm, budget)
        self._library, self._options, self._virtual_node = library, options, virtual_node
        self._rag = BalancedRag(self.llm, library, options)
        self.weighing = Weighing(library, self._rag, budget, record)
        self._model: QuickModel | None = None
        self._trained_weight = Weight()

    def weigh(self, model: QuickModel) -> Usage:
        """Bring the weights up to date with the library's fit."""
        if model is not self._model:
            self._model = model
            self.weighing.start(model)
            if self._virtual_node:
                opinions, held_out = self._virtual_node.held_out(), model.held_out(Stage.CLOSED)
                both = [place for place, id_ in enumerate(held_out.ids) if id_ in opinions]
                said = [opinions[held_out.ids[place]] for place in both]
                self._trained_weight = fit_weight(held_out.scores[both], said, held_out.suspect[both])
        return self.weighing.go_on()

    def weighted(self) -> list[Adviser]:
        """Those that have earned a weight, the cheapest first."""
        advisers = [Adviser(balanced_rag.NAME, self._rag, self.weighing.weight, lambda _: 1)]
        if self._virtual_node:
            advisers.append(Adviser("virtual-node", self._virtual_node, self._trained_weight, _subchain_calls))
        return [adviser for adviser in advisers if adviser.weight.earned]

    def explain(self, snapshots: Sequence[Snapshot], known: Mapping[str, Known]) -> list[Answer]:
        """Words that were cut off end in an ellipsis."""
        found = self._library.retrieve(snapshots, self._options.retrieval, min(self._options.examples, 1))
        prompts = [
            reasoning_prompt(snapshot, neighbours, self._options, known_of(snapshot, known).context)
            for snapshot, neighbours in zip(snapshots, found, strict=True)
        ]
        return [
            replace(answer, text=f"{answer.text}…") if answer.text and answer.text[-1].isalnum() else answer
            for answer in self.llm.write(prompts, REASONING_TOKENS)
        ]


def _subchain_calls(snapshot: Snapshot) -> int:
    return 1 + sum(node.text is not None for node in snapshot.nodes)
