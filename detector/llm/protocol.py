"""What a judge may ask of a language model."""

from collections.abc import Sequence
from typing import Protocol

import msgspec

from detector.verdicts import Usage


class Prompt(msgspec.Struct, frozen=True):
    system: str
    user: str
    answer_start: str = ""  # Words that the answer goes on from, where the back end can be made to.


class Answer(msgspec.Struct, frozen=True):
    """A failed call has a `failure`, and neither text nor probability."""

    text: str | None = None
    probability: float | None = None
    score_source: str | None = None  # "token-probabilities" or "parsed-answer"
    failure: str | None = None
    usage: Usage = Usage()


class Llm(Protocol):
    """Both calls give one answer a prompt, in order. Pass prompts together: back ends batch them or run them at once."""

    name: str  # As given to --llm.

    def choose(self, prompts: Sequence[Prompt], yes: str, no: str) -> list[Answer]:
        """The probability that the answer's first word is `yes` rather than `no`."""
        ...

    def write(self, prompts: Sequence[Prompt], max_tokens: int) -> list[Answer]:
        """Free text."""
        ...
