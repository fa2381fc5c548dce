"""Reads a choice between two words out of what a server wrote."""

import math
import re
from collections.abc import Sequence

import msgspec

from detector.judges.llm.protocol import PARSED_ANSWER, TOKEN_PROBABILITIES

_NOT_LETTERS = re.compile(r"\W")
_NEVER = -1_000  # Servers write -9999 for a probability that they do not give.


class Token(msgspec.Struct, frozen=True):
    token: str
    logprob: float
    top_logprobs: "list[Token] | None" = None


def find_decision(text: str, yes: str, no: str) -> re.Match[str] | None:
    """Where `text` decides, in its group "word". A mere mention, as in "not fake" or "Fake or Real", is no decision."""
    either = f"(?:{re.escape(yes)}|{re.escape(no)})"
    word = rf"(?<!\bor )(?<!/)(?P<word>{either})\b(?!\W{{0,4}}(?:or\W{{1,3}}|/ ?){either}\b)"
    for pattern in (
        rf".*\b(?:decision|label|answer|verdict)(?: is)?\W{{1,12}}{word}",
        rf"\W{{0,12}}{word}(?! (?!because|since|as )[a-z])",
        rf".*(?:\n|\b(?:is|it's|looks|seems|likely) )\W{{0,4}}{word}\W{{0,4}}$",
    ):
        if match := re.match(pattern, text, re.IGNORECASE | re.DOTALL):
            return match
    return None


def read_choice(text: str, tokens: Sequence[Token], yes: str, no: str) -> tuple[float, str] | None:
    """The probability of `yes` and how it was got, or None if the answer has nothing to say on it."""
    decision = find_decision("".join(token.token for token in tokens), yes, no)
    place = decision.start("word") if decision else 0
    for token in tokens:
        place -= len(token.token)
        if place < 0:
            if (probability := _weigh(token.top_logprobs or [], yes, no, decided=bool(decision))) is not None:
                return probability, TOKEN_PROBABILITIES
            break
    if decision := find_decision(text, yes, no):
        return float(decision["word"].lower() == yes.lower()), PARSED_ANSWER
    return None


def _weigh(rivals: Sequence[Token], yes: str, no: str, decided: bool) -> float | None:
    odds = [
        (_NOT_LETTERS.sub("", rival.token).lower(), math.exp(min(rival.logprob, 0)))
        for rival in rivals
        if rival.logprob > _NEVER
    ]
    # A tokenizer may spell a word in pieces, so its beginnings count.
    for_yes, for_no = (
        sum(p for piece, p in odds if piece and word.lower().startswith(piece) and not other.lower().startswith(piece))
        for word, other in ((yes, no), (no, yes))
    )
    if for_yes and for_no:
        return for_yes / (for_yes + for_no)
    if not decided or len(odds) < 2 or not (for_yes or for_no):
        return None
    # A word that missed the list is no likelier than the last that made it, nor than all that the list leaves over.
    unlisted = max(min(*(p for _, p in odds), 1 - sum(p for _, p in odds)), 1e-9)
    return (for_yes or unlisted) / (for_yes + for_no + unlisted)
