"""Every number that bears on who is named. The formulas stand beside the code that uses them.

Those marked "chosen" were picked from a few values on public campaigns: `benchmarks.coordination held-out` gives each
set's result with the values that the other sets pick. The rest are our judgement.
"""

import msgspec

from detector.durations import HOUR


class Model(msgspec.Struct, frozen=True, kw_only=True):
    # What counts as the same target.
    short_text_bytes: int = 25  # Anything shorter is a greeting or a cheer, which strangers write at the same moment.
    similar_text: float = 0.5  # The share of word pairs that two copies of a text have in common.
    occasion_seconds: float = 900  # Pushes this close are one occasion, and posts this close were written together.

    # Chance: see `evidence`.
    scales: tuple[float, ...] = (10, 30, 90, 270, 810, 2_430)  # Seconds. Each window is compared with the next.
    common_reach_seconds: float = 270  # The widest scale for hashtags and deletions, of which any hour has many.
    around_seconds: float = 3 * HOUR  # "The hours around" an act, on each side.
    usual_gap_seconds: float = 1_800  # The median gap between two strangers' acts on one target. Chosen.
    overlap: float = 0.2  # The share of an account's targets that one of like mind acts on too. Chosen.
    prior_acts: float = 5  # How many observed acts each of those two is worth.

    # Evidence.
    turnouts: tuple[float, ...] = (0.03, 0.15, 0.5, 0.9)  # Shares of its acts that a partner by arrangement comes to.
    odds: float = 20  # Odds that decide a question: the conventional 5%.
    history: int = 400  # How many of an account's latest acts are weighed.
    neighbours: int = 64  # Partners are sought among this many acts on each side of each.
    partners: int = 12  # How many are weighed. The rest of a large crew join by its pushes.
    majority: float = 0.5  # "Most": of the pushes of groups that merge, or of the posts under a launched hashtag.
    nearly_all: float = 0.8  # Of the pushes that follow a cue, or of the links that go to one outlet.

    # How people follow a cue: see `audiences`. Their delays are about log-normal.
    reaction_seconds: float = 15  # How long the first of them takes.
    least_spread: float = 0.5  # The least standard deviation of their log delays.
    late: float = 2.5  # Times the median delay. With delays spread evenly over a window, nobody is over 2.
    late_people: float = 0.15  # The share that is late if that deviation is 0.9.
    late_crew: float = 0.01
    same_order: float = 0.6  # The share of pairs who come in the same order twice, since some people are quicker.

    # Accounts that are used once: see `pastes`.
    many_accounts: int = 20  # Within an hour.
    long_text_pairs: int = 6  # Of neighbouring words. Strangers do write the same slogan.
    bank_texts: int = 4  # Fewer may be the headlines of one story.

    @property
    def flank(self) -> float:
        return self.scales[1] / self.scales[0]


MODEL = Model()
