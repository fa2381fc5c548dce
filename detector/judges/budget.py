"""How many LLM calls may be made. Every judge of a run draws on one budget."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from time import monotonic, sleep

from detector.judges.llm.protocol import Answer, Llm, Prompt, total_usage
from detector.records.verdicts import Usage

SPENT = "the LLM budget is spent"


def fallback_for(failure: str | None) -> str:
    """What a verdict's `fallback` says of a call that gave no answer."""
    return "budget" if failure == SPENT else "llm-failed"


class Budget:
    """At most `calls` in all and `per_minute` in any minute. None is no limit.

    `rationed` tells a judge that can do without the LLM to keep to a ration of its own: see `Scheduler`.
    """

    def __init__(
        self,
        calls: int | None = None,
        per_minute: int | None = None,
        rationed: bool = False,
        clock: Callable[[], float] = monotonic,
    ) -> None:
        self.calls, self.per_minute, self.rationed, self.clock = calls, per_minute, rationed, clock
        self.usage = Usage()
        self._recent: deque[float] = deque()

    def left_in_run(self) -> float:
        return math.inf if self.calls is None else self.calls - self.usage.calls

    def left(self) -> float:
        """How many calls may be made right now."""
        while self._recent and self._recent[0] <= self.clock() - 60:
            self._recent.popleft()
        return min(self.left_in_run(), math.inf if self.per_minute is None else self.per_minute - len(self._recent))

    def spend(self, usage: Usage) -> None:
        self.usage = total_usage([self.usage, usage])
        if self.per_minute is not None:
            self._recent.extend([self.clock()] * usage.calls)


class BudgetedLlm:
    """Passes on the first prompts, as many as the budget allows. The rest fail with `SPENT`, at no cost.

    If `patient`, it waits for a limit by the minute rather than fail.
    """

    def __init__(self, llm: Llm, budget: Budget, patient: bool = False) -> None:
        self.name, self.budget = llm.name, budget
        self._llm, self._patient = llm, patient

    def choose(self, prompts: Sequence[Prompt], yes: str, no: str) -> list[Answer]:
        return self._within(prompts, lambda allowed: self._llm.choose(allowed, yes, no))

    def write(self, prompts: Sequence[Prompt], max_tokens: int) -> list[Answer]:
        return self._within(prompts, lambda allowed: self._llm.write(allowed, max_tokens))

    def _within(self, prompts: Sequence[Prompt], ask: Callable[[Sequence[Prompt]], list[Answer]]) -> list[Answer]:
        answers: list[Answer] = []
        # An answer from the cache costs no call, which leaves room for another round.
        while len(answers) < len(prompts):
            if (room := int(min(self.budget.left(), len(prompts) - len(answers)))) > 0:
                given = ask(prompts[len(answers) : len(answers) + room])
                self.budget.spend(total_usage(answer.usage for answer in given))
                answers += given
            elif self._patient and self.budget.left_in_run() > 0:
                sleep(0.25)
            else:
                break
        return answers + [Answer(failure=SPENT)] * (len(prompts) - len(answers))
