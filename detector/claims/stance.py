"""Whether a post asserts a claim, denies it, or is only related to it.

A near copy asserts. Any other post goes before an entailment model, with the claim as the hypothesis, and then

    P(asserts) = sigmoid(bias + weights · signals)

with P(denies) likewise. No signal does well alone: a denial is near in meaning and has the claim's words, and the
entailment model often takes "X is false" to entail X. benchmarks/claims_stance.py made the weights.

The labelled sets reward agreeing in spirit, and in an election every post agrees that something is rigged. So to assert
a claim a post must also say it: the model finds the claim entailed, or the post repeats the claim's words.
One that tells of an allegation, as in "police look into alleged fraud", does not make it.
"""

import math
from typing import NamedTuple

from detector.claims.cues import cues_in, tells_of_allegation
from detector.claims.languages import languages_of, watched_in
from detector.claims.manner import FACT_CHECKER, Logistic, weights
from detector.claims.models import Models
from detector.claims.records import DISPUTES, Stance
from detector.claims.spaces import Space, Vector
from detector.claims.words import accounts_spoken_of, assertion, plain_stems, stems, terms, words

ASSERTS = 0.5
REPEATED_TERMS = 4
PLAIN_SHARE = 0.25  # Of a title's words other than names and hashtags, which a post must have, and two at least.
TRANSLATED = 0.75  # The cosine from which a post in another language may say a tracked sentence.
MAY_DENY = 0.25  # A post that sounds less like a denial than this is never found to be one.
COPIED_SHARE = 0.8  # Of the words of a post that was cut short, for it to be a copy of the whole.
LEAST_PROBABILITY = 1e-3


class Bar(NamedTuple):
    """What it takes to say a claim. Shares are of its terms. They were set by reading two elections' posts."""

    entailed: float  # The model's probability,
    share_with_it: float  # together with this share, and three terms, or two thirds of fewer;
    share_alone: float  # or else this share, and `REPEATED_TERMS`.


# The English model calls a post neutral for any detail that it leaves out. The other is often sure of an unrelated one.
BARS = {Space.ENGLISH: Bar(0.2, 0, 0.5), Space.MULTILINGUAL: Bar(0.8, 0.45, 0.75)}


class Reading(NamedTuple):
    """A post or a claim, as the models read it."""

    said: str
    context: str  # `said`, with the sentences on each side if it is one of a long message.
    space: Space
    vector: Vector
    disputes: float  # By its manner alone.
    tracked: bool = False
    written: str = ""  # `said` as it was posted, with its hashtags and mentions. A desk's sentence has none.

    @property
    def hypothesis(self) -> str:
        return self.said if self.tracked else assertion(self.said)


class Judgement(NamedTuple):
    stance: Stance
    denies: float  # The probability.


def judge(post: Reading, claim: Reading, models: Models, ask_llm: bool) -> Judgement:
    if ask_llm and models.llm and (stance := models.llm.stance(post.context, claim.hypothesis)):
        return Judgement(stance, float(stance is Stance.DENIES))
    return decide(post, claim, models, weights().asserts[post.space], weights().denies[post.space])


def decide(post: Reading, claim: Reading, models: Models, asserts: Logistic, denies: Logistic) -> Judgement:
    with_model, alone = _has_the_words(post, claim)
    if _is_about_others(post, claim) or not (
        _has_more_than_names(post, claim) and (with_model or post.disputes >= MAY_DENY)
    ):
        return Judgement(Stance.RELATED, 0)
    found = signals(post, claim, models)
    if (denial := denies.probability(found)) >= DISPUTES:
        return Judgement(Stance.DENIES, denial)
    says_it = alone or (with_model and found["entails"] >= log_odds(BARS[post.space].entailed))
    only_reports = tells_of_allegation(post.context) and not tells_of_allegation(claim.said)
    sure = says_it and asserts.probability(found) >= ASSERTS and not (only_reports or _is_a_check(post, claim))
    return Judgement(Stance.ASSERTS if sure else Stance.RELATED, denial)


def signals(post: Reading, claim: Reading, models: Models) -> dict[str, float]:
    entails, _, contradicts = models.entail(post.context, claim.hypothesis, post.space).tolist()
    return {
        "cosine": float(post.vector @ claim.vector),
        "entails": log_odds(entails),
        "contradicts": log_odds(contradicts),
        "disputes": max(0.0, post.disputes - claim.disputes),  # Whoever asserts "it is a hoax" sounds like a denier.
    }


def is_copy(post: Reading, claim: Reading) -> bool:
    """The same words in the same order, or the same but that one is cut short, as an old retweet is."""
    if _is_a_check(post, claim) or post.context.count("?") > claim.said.count("?"):
        return False
    mine, theirs = words(post.context), words(claim.said)
    if mine == theirs:
        return True
    short, whole = sorted((post.context, claim.said), key=len)
    kept = words(short)[:-1]  # The last may be half a word.
    return (
        short.endswith(("…", "..."))
        and words(whole)[: len(kept)] == kept
        and len(kept) + 1 >= COPIED_SHARE * len(words(whole))
        and cues_in(short) == cues_in(whole)
    )


def _has_the_words(post: Reading, claim: Reading) -> tuple[bool, bool]:
    """Whether it has enough of the claim's terms to say it with the model's agreement, and without."""
    bar, claimed = BARS[post.space], set(terms(claim.hypothesis))
    shared = len(claimed.intersection(terms(post.context)))
    least = bar.share_with_it and max(bar.share_with_it * len(claimed), min(3, 2 / 3 * len(claimed)))
    with_it = shared >= least or (claim.tracked and _translates(post, claim))
    # A desk's sentence is often long. A post that falls short of another post's claim loses little: it founds its own.
    lenient = claim.tracked and post.space is Space.ENGLISH
    return with_it, shared >= max(REPEATED_TERMS, 0 if lenient else bar.share_alone * len(claimed))


def _has_more_than_names(post: Reading, claim: Reading) -> bool:
    """The models find any post on Ann Lee near a vague title such as "This sounds like Ann Lee", and entailed by it."""
    plain = plain_stems(claim.written)
    return len(plain & stems(post.context)) >= max(min(2, len(plain)), PLAIN_SHARE * len(plain))


def _is_about_others(post: Reading, claim: Reading) -> bool:
    """The models find "no votes for @ann at my table" entailed by "no votes for @bo at my table"."""
    pairs = (post.written, claim.written), (claim.written, post.written)
    return all(any(name not in other.lower() for name in accounts_spoken_of(one)) for one, other in pairs)


def _translates(post: Reading, claim: Reading) -> bool:
    its = languages_of(post.said, least=1)
    return bool(its and its.isdisjoint(watched_in(claim.said)) and post.vector @ claim.vector >= TRANSLATED)


def _is_a_check(post: Reading, claim: Reading) -> bool:
    return post.disputes >= FACT_CHECKER > claim.disputes


def log_odds(probability: float) -> float:
    bounded = min(max(probability, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY)
    return math.log(bounded / (1 - bounded))
