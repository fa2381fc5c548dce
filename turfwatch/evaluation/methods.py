"""The judges and variants that can be evaluated. Each is the production class, given one fold's library."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from detector.errors import TurfwatchError
from detector.judges.balanced_rag import BalancedRag
from detector.judges.budget import Budget, BudgetedLlm
from detector.judges.fused.judge import Fused
from detector.judges.llm.protocol import Llm
from detector.judges.prompts import Graph
from detector.judges.virtual_node.graphs import Backbone
from detector.records.examples import Retrieval
from detector.records.verdicts import Judge
from index.encoder import VECTOR_CACHE
from index.library.knowledge import KnowledgeBase, open_knowledge
from index.library.library import Library
from turfwatch.settings.evaluation import EvaluationSettings
from turfwatch.settings.judges import JudgingSettings
from turfwatch.settings.llm import LlmSettings
from turfwatch.settings.virtual_node import VirtualNodeSettings

QUICK = "quick"
BASELINES = tuple(map(str, Backbone))
RETRIEVALS: dict[str, dict[str, Any]] = {
    "zero-shot": {"examples": 0},
    "random-examples": {"retrieval": Retrieval.RANDOM},
    "plain-rag": {"retrieval": Retrieval.NEAREST},
    "balanced-pairs": {"retrieval": Retrieval.PAIRS},
    "balanced-classes": {"retrieval": Retrieval.CLASSES},
}
ABLATIONS: dict[str, dict[str, Any]] = {
    "balanced-rag": {},
    **{f"examples-{count}": {"examples": count} for count in (2, 4, 8)},
    **{f"temperature-{heat}": {"temperature": heat} for heat in (0.5, 1)},
    "no-text": {"text": False},
    "no-graph": {"graph": Graph.NONE},
    **{str(graph): {"graph": graph} for graph in Graph if graph not in (Graph.NONE, Graph.STATISTICS)},
    "step-by-step": {"steps": True},
}
SETS = {"paper": (*BASELINES, *RETRIEVALS), "ablations": tuple(ABLATIONS)}


class Method(NamedTuple):
    name: str
    calls_llm: bool
    fit: Callable[[Library], Judge]


class Methods:
    """All draw on one budget, and keep the LLM's answers on disk so that a run resumes."""

    def __init__(self, judging: JudgingSettings, llm: LlmSettings, training: VirtualNodeSettings, seed: int) -> None:
        self._judging, self._training, self._seed = judging, training, seed
        self._settings = llm.changed(llm_cache=llm.llm_cache or VECTOR_CACHE.with_name("answers.sqlite"))
        self._llm = self._settings.open()
        self._budget = Budget(llm.llm_budget, llm.llm_per_minute)

    def chosen(self, settings: EvaluationSettings) -> list[Method]:
        """`quick` always comes first: it costs seconds, and is what the others have to beat."""
        asked = [name.lower() for name in settings.methods or (self._judging.judge,)]
        names = dict.fromkeys([QUICK, *(name for given in asked for name in SETS.get(given, (given,)))])
        return [*map(self._named, names), *map(self._with_model, settings.other_llms)]

    def _named(self, name: str) -> Method:
        options = replace(self._judging.fused_options(), reasoning=False)
        if name == QUICK:
            return Method(name, False, lambda library: Fused(library, None, options=options))
        if name == "fused":
            return Method(name, True, lambda library: Fused(library, self._llm, self._budget, options))
        if name == "virtual-node":
            return Method(name, True, self._virtual_node)
        if name in BASELINES:
            return Method(name, False, lambda library: self._baseline(name, library))
        variants = RETRIEVALS | ABLATIONS
        if name in variants:
            return self._rag(name, self._llm, variants[name])
        known = ", ".join([QUICK, "fused", "virtual-node", *BASELINES, *variants, *SETS])
        raise TurfwatchError(f"there is no method {name!r} to evaluate; there are {known}")

    def _with_model(self, spec: str) -> Method:
        url = None if spec.startswith("local:") else self._settings.llm_url
        return self._rag(spec, self._settings.changed(llm=spec, llm_url=url).open(), {})

    def _budgeted(self, llm: Llm) -> Llm:
        return BudgetedLlm(llm, self._budget, patient=True)

    def _rag(self, name: str, llm: Llm, changes: dict[str, Any]) -> Method:
        options, threshold = replace(self._judging.rag_options(), **changes), self._judging.threshold
        return Method(name, True, lambda library: BalancedRag(self._budgeted(llm), library, options, threshold))

    def _baseline(self, name: str, library: Library) -> Judge:
        from detector.judges.gnn_baselines import GnnBaseline

        most_worded = self._training.max_subchains
        return GnnBaseline(Backbone(name), library.labelled, library.encoder, self._seed, most_worded)

    @cached_property
    def _knowledge(self) -> KnowledgeBase:
        return open_knowledge(VECTOR_CACHE.parent)

    def _virtual_node(self, library: Library) -> Judge:
        from turfwatch.assembly.virtual_node import fit_virtual_node

        llm, threshold = self._budgeted(self._llm), self._judging.threshold or 0.5
        return fit_virtual_node(library.labelled, llm, library.encoder, self._training, self._knowledge, threshold)
