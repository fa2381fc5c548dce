"""How urgently a desk should look at a claim: a sum of points, each with its reason. None says that it is false.

The points are a judgement and were not fitted. A topic weighs most, so that a small claim about the vote stands above a
large joke.
"""

import math
import re
from collections.abc import Sequence

from detector.claims.records import Claim, Reason
from detector.claims.topics import Nearness
from detector.durations import DAY

TOPIC_LEAST, TOPIC_MOST = 12, 42
RETOLD = 0.6  # What a claim keeps of its topic's points beside a stronger one: one story must not fill a page.
SPREAD_A_TENFOLD, SPREAD_MOST = 7, 18  # The first tenfolds count most.
GROWTH_A_TENFOLD, GROWTH_MOST = 3, 7
COORDINATION = 7
CHECKED, CHECKED_AS_TRUE = 21, 3
DISPUTED_MOST = 5
FADING = {7: 0.25, 30: 0.5}  # The share of its points that a claim loses after so many days with no post.

_RATED_TRUE = re.compile(
    r"(mostly )?(true|correct|accurate)( attribution)?|verdadero|cierto|verdadeiro|vrai|richtig|wahr|vero",
    re.IGNORECASE,
)


def reasons_for(
    claim: Claim, topics: Sequence[Nearness], alleges: float, stronger: str | None, last_hour: int, present: float
) -> tuple[Reason, ...]:
    """The largest first. `alleges`, from 0 to 1, is how plainly its title states what the topic watches for."""
    reasons = [_spread(claim)]
    if claim.tracked:
        reasons.append(Reason("tracked", TOPIC_MOST if claim.posts else TOPIC_LEAST, "The desk tracks it."))
    elif topics:
        points = topic_points(topics[0], alleges)
        sentence = f'It is near a watched sentence, "{topics[0].sentence}" (similarity {topics[0].cosine:.2f}).'
        if stronger:
            points, sentence = points * RETOLD, f"{sentence} Claim {stronger} may be the same story."
        reasons.append(Reason("topic", points, sentence))
    if last_hour > 1:
        points = min(GROWTH_MOST, GROWTH_A_TENFOLD * math.log10(last_hour))
        reasons.append(Reason("growth", points, f"It had {last_hour:,} posts within the stream's last 60 minutes."))
    if claim.groups:
        sentence = f"It was pushed by {_many(len(claim.groups), 'group')} of accounts that act together."
        reasons.append(Reason("coordination", COORDINATION, sentence))
    if checks := claim.factchecks:
        true = all(_RATED_TRUE.fullmatch((check.rating or "").strip(" .")) for check in checks)
        reasons.append(Reason("factcheck", CHECKED_AS_TRUE if true else CHECKED, checks[0].sentence))
    if disputes := claim.disputing_posts + claim.disputing_replies:
        sentence = f"{_many(disputes, 'other post')} {'seems' if disputes == 1 else 'seem'} to dispute it."
        reasons.append(Reason("disputed", min(DISPUTED_MOST, math.log2(1 + disputes)), sentence))
    quiet = present - claim.time.timestamp()
    if days := max((days for days in FADING if quiet >= days * DAY), default=0):
        lost = FADING[days] * sum(reason.points for reason in reasons)
        reasons.append(Reason("age", -lost, f"Nobody has asserted it for {days} days or more."))
    rounded = (Reason(reason.factor, round(float(reason.points), 1), reason.sentence) for reason in reasons)
    return tuple(sorted(rounded, key=lambda reason: -reason.points))


def topic_points(topic: Nearness, alleges: float) -> float:
    return TOPIC_LEAST + (TOPIC_MOST - TOPIC_LEAST) * topic.strength * alleges


def spread_points(reach: int) -> float:
    return SPREAD_MOST * math.tanh(SPREAD_A_TENFOLD * math.log10(max(1, reach)) / SPREAD_MOST)


def _spread(claim: Claim) -> Reason:
    sentence = f"Asserted in {_many(claim.posts, 'post')} by {_many(claim.accounts, 'account')}"
    if claim.cascades > 1:
        sentence += f", in {claim.cascades:,} cascades"
    if claim.reach > claim.posts:
        sentence += f"; with the reposts that the platform reports, {claim.reach:,} posts"
    return Reason("spread", spread_points(claim.reach), sentence + ".")


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
