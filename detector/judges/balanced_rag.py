"""Balanced RAG (Kanakaris et al., "Network-informed Prompt Engineering against Organized Astroturf Campaigns").

A frozen LLM reads a cascade beside like examples of both labels. It needs no training, and is as good as its model:
a small one does worse than a vote of the examples that it is shown, and its score is not calibrated.
"""

import random
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from detector.judges.budget import fallback_for
from detector.judges.llm import injection
from detector.judges.llm.choice import read_choice
from detector.judges.llm.protocol import PARSED_ANSWER, TOKEN_PROBABILITIES, Answer, Llm, Prompt, total_usage
from detector.judges.prompts import FAKE, REAL, Wording, decision_prompt, verdict_prompt
from detector.records.examples import ExampleSource, Neighbour, Retrieval
from detector.records.snapshots import Snapshot
from detector.records.verdicts import NOTHING_KNOWN, Known, Verdict, known_of, verdict_on

NAME = "balanced-rag"
BATCH = 16
STEP_TOKENS = 200
ZERO_SHOT = (
    "Judged with no labelled examples, where a small model does no better than chance. "
    "Build a library and give it with --library."
)


class RagOptions(Wording, frozen=True, kw_only=True):
    retrieval: Retrieval = Retrieval.PAIRS
    examples: int = 6  # In a prompt. 0 is zero-shot.


class BalancedRag:
    def __init__(
        self, llm: Llm, library: ExampleSource | None, options: RagOptions | None = None, threshold: float | None = None
    ) -> None:
        self._llm, self._library, self._options = llm, library, options or RagOptions()
        self._threshold = 0.5 if threshold is None else threshold

    def judge(
        self, snapshots: Sequence[Snapshot], waiting: int = 0, known: Mapping[str, Known] = NOTHING_KNOWN
    ) -> Iterator[Verdict]:
        for start in range(0, len(snapshots), BATCH):
            batch = snapshots[start : start + BATCH]
            found = self._retrieve(batch)
            prompts = [
                verdict_prompt(snapshot, neighbours, self._options, known_of(snapshot, known).context)
                for snapshot, neighbours in zip(batch, found, strict=True)
            ]
            yield from map(self._verdict, batch, found, self._ask(prompts))

    def _retrieve(self, snapshots: Sequence[Snapshot]) -> list[list[Neighbour]]:
        count = self._options.examples
        if self._library is None or not count:
            return [[] for _ in snapshots]
        return [found[:count] for found in self._library.retrieve(snapshots, self._options.retrieval, (count + 1) // 2)]

    def _ask(self, prompts: Sequence[Prompt]) -> list[Answer]:
        if not self._options.steps:
            return list(map(_drawn, prompts, self._llm.choose(prompts, FAKE, REAL)))
        answers = [_decided(answer) for answer in self._llm.write(prompts, STEP_TOKENS)]
        open_ended = [i for i, answer in enumerate(answers) if answer.text and answer.probability is None]
        again = [decision_prompt(prompts[i], answers[i].text or "") for i in open_ended]
        for i, prompt, answer in zip(open_ended, again, self._llm.choose(again, FAKE, REAL), strict=True):
            usage = total_usage([answers[i].usage, answer.usage])
            answers[i] = msgspec.structs.replace(_drawn(prompt, answer), text=answers[i].text, usage=usage)
        return answers

    def _verdict(self, snapshot: Snapshot, neighbours: Sequence[Neighbour], answer: Answer) -> Verdict:
        score, caveat, fallback = answer.probability, None if neighbours else ZERO_SHOT, None
        if score is None:
            caveat = f"No verdict: {answer.failure or 'the model wrote nothing'}."
            fallback = fallback_for(answer.failure)
        elif score < self._threshold and self._options.text and injection.addresses_model(snapshot.root.text):
            score, caveat = None, injection.CAVEAT
        return verdict_on(
            snapshot,
            NAME,
            None if score is None else round(score, 6),
            self._threshold,
            examples=tuple(neighbour.example for neighbour in neighbours),
            score_source=None if score is None else answer.score_source,
            model_reasoning=answer.text,
            caveat=caveat,
            fallback=fallback,
            versions={"llm": self._llm.name} | ({} if self._library is None else self._library.versions),
            usage=answer.usage,
        )


def _decided(answer: Answer) -> Answer:
    if not (choice := read_choice(answer.text or "", [], FAKE, REAL)):
        return answer
    return msgspec.structs.replace(answer, probability=choice[0], score_source=choice[1])


def _drawn(prompt: Prompt, answer: Answer) -> Answer:
    """Above temperature 0 the word is drawn, as a server would draw it, with a seed from the prompt."""
    if not prompt.temperature or answer.probability is None or answer.score_source != TOKEN_PROBABILITIES:
        return answer
    odds = (answer.probability, 1 - answer.probability)
    weights = [(p / max(odds)) ** (1 / prompt.temperature) for p in odds]
    (drawn,) = random.Random(prompt.user).choices([1.0, 0.0], weights)
    return msgspec.structs.replace(answer, probability=drawn, score_source=PARSED_ANSWER)
