"""The default judge without a library: it asks the LLM about the largest cascades that the budget covers."""

from collections.abc import Iterator, Sequence

from detector.judges.balanced_rag import BalancedRag
from detector.judges.budget import Budget, BudgetedLlm
from detector.judges.fused.options import FusedOptions
from detector.judges.fused.ration import Ration
from detector.llm.protocol import Llm
from detector.snapshots import Snapshot
from detector.verdicts import Verdict, verdict_on

UNASKED = "No verdict: the LLM had no time for it (see --llm-budget), and without --library nothing else can judge."


class ZeroShot:
    def __init__(self, llm: Llm, budget: Budget, options: FusedOptions) -> None:
        self._rag = BalancedRag(BudgetedLlm(llm, budget), None, options.rag, options.aim.threshold)
        self._ration = Ration(budget)

    def judge(self, snapshots: Sequence[Snapshot], waiting: int = 0) -> Iterator[Verdict]:
        self._ration.begin(snapshots, waiting)
        stakes = dict.fromkeys(range(len(snapshots)), 1.0)
        given = dict(self._ration.serve(stakes, lambda asked: list(self._rag.judge(asked))))
        for place, snapshot in enumerate(snapshots):
            excuse = self._ration.excuse(place)
            yield given.get(place) or verdict_on(snapshot, "none", None, caveat=UNASKED, fallback=excuse)
