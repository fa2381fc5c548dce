"""Accounts that are used once: many paste one text as their own, or launch a hashtag from a bank of texts.

Nobody recurs here, so the push itself has to be the evidence. These are rules, and not tests against chance.
"""

from collections import Counter

from detector.coordination.audiences import trailing
from detector.coordination.model import MODEL
from detector.coordination.timelines import Row, Timeline, Timelines
from detector.durations import DAY, HOUR


def pasted_by_many(timeline: Timeline, now: float) -> tuple[list[Row], float | None]:
    """The copies of a text in its busiest hour of late, and the log odds that they stopped short, if that is known yet.

    A chain message, or a headline from a share button, is pasted in good faith, and goes on for hours.
    """
    copies = timeline.between(timeline.times[-1] - DAY, timeline.times[-1])
    middle = copies[len(copies) // 2].time
    rows = timeline.between(middle - HOUR / 2, middle + HOUR / 2)
    if len({row.account for row in rows}) < MODEL.many_accounts:
        return [], 0
    odds = trailing(copies, rows[0].time, now, most=HOUR)
    return rows, None if odds is None else -odds


def launched(timelines: Timelines, tag: str, end: float) -> list[Row]:
    """The acts that pasted a text with this hashtag in the hour to `end`, if they make up most of its sudden rise."""
    pasted, posts = timelines.pasted[tag], timelines.by_target.get(("tag", tag))
    hourly = pasted.count(end - HOUR - DAY, end - HOUR) / 24
    if not posts or pasted.count(end - HOUR, end) < max(MODEL.many_accounts, MODEL.flank * hourly):
        return []
    rows = pasted.between(end - HOUR, end)
    # A link that comes again and again with one text only makes that text its headline.
    texts = Counter(link for link, _ in {(row.link, row.key) for row in rows})
    uses = Counter(row.link for row in rows)
    rows = [row for row in rows if row.link is None or texts[row.link] > 1 or uses[row.link] == 1]
    copies = Counter(key for key, _ in {(row.key, row.account) for row in rows})
    rows = [row for row in rows if copies[row.key] > 1]
    bank, accounts = {row.key for row in rows}, {row.account for row in rows}
    if len(bank) < MODEL.bank_texts or len(accounts) < MODEL.many_accounts:
        return []
    return rows if len(rows) >= MODEL.majority * posts.count(rows[0].time, rows[-1].time) else []


def is_new(timelines: Timelines, tag: str, start: float) -> bool:
    return timelines.by_target["tag", tag].count(start - DAY, start - HOUR) < MODEL.many_accounts
