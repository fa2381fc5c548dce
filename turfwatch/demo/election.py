"""Makes the demo's library and stream. They show what turfwatch does, and say nothing of how accurate it is."""

import random
from collections.abc import Sequence
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from detector.durations import DAY, HOUR
from detector.records.events import Event, Kind
from detector.records.verdicts import Label
from turfwatch.demo import texts

POLLS_OPEN = datetime(2026, 11, 3, 7, tzinfo=UTC).timestamp()
CROWD = range(1_000, 21_000)
CAMPAIGN = range(100, 118)
FANS = range(200, 230)
GAZETTE = 1
FACT_CHECKER = 2


class _Town:
    def __init__(self, seed: int, prefix: str) -> None:
        self.events: list[Event] = []
        self.random = random.Random(seed)
        self._prefix = prefix

    def act(self, account: int, kind: Kind, time: float, **fields: Any) -> Event:
        profile = random.Random(account)
        age_days = profile.uniform(2, 20) if account in CAMPAIGN else profile.uniform(60, 4_000)
        event = Event(
            f"{self._prefix}-{len(self.events)}",
            kind,
            f"synthetic-{account}",
            round(time),
            handle=f"synthetic_{account}",
            followers=90_000 if account == GAZETTE else int(profile.lognormvariate(5, 1.5)),
            account_created=round(POLLS_OPEN - age_days * DAY),
            **fields,
        )
        self.events.append(event)
        return event

    def cascade(self, text: str, time: float, size: int, rumour: bool, author: int | None = None) -> Event:
        """A post and the crowd that comes to it. About half of the crowd is seen to come by way of someone."""
        post = self.act(author or self.random.choice(CROWD), Kind.POST, time, text=f"{text} {texts.TAG}", lang="en")
        seen = [post]
        delays = sorted(self.random.lognormvariate(6.5 if rumour else 7.2, 1.2) for _ in range(size))
        for account, delay in zip(self.random.sample(CROWD, size), delays, strict=True):
            via = self.random.choice(seen) if self.random.random() < 0.6 else post
            if self.random.random() < 4 / size:
                words = self.random.choice(texts.DOUBTS if rumour else texts.THANKS)
                seen.append(self.act(account, Kind.REPLY, time + delay, root=post.id, parent=via.id, text=words))
            else:
                parent = via.id if self.random.random() < 0.5 else None
                seen.append(self.act(account, Kind.REPOST, time + delay, root=post.id, parent=parent))
        return post

    def repost(self, post: Event, accounts: Sequence[int], delays: Sequence[float]) -> None:
        for account, delay in zip(accounts, delays, strict=True):
            self.act(account, Kind.REPOST, post.time + delay, root=post.id)

    def in_order(self) -> list[Event]:
        return sorted(self.events, key=attrgetter("time"))


def library(seed: int = 1) -> tuple[list[Event], dict[str, Label]]:
    """Cascades like those of the stream, and their labels."""
    town = _Town(seed, "example")
    labels = {}
    for label, posts in ((Label.SUSPECT, texts.LIBRARY_RUMOURS), (Label.ORGANIC, texts.LIBRARY_NEWS)):
        for text in posts:
            time, size = POLLS_OPEN + town.random.uniform(0, 12 * HOUR), town.random.randint(15, 120)
            labels[town.cascade(text, time, size, label is Label.SUSPECT).id] = label
    return town.in_order(), labels


def stream(seed: int = 2) -> list[Event]:
    """Election day: news, rumours, one campaign, and two things that only look like one, fans and a viral post."""
    town = _Town(seed, "post")
    chance = town.random
    for number, text in enumerate(texts.RUMOURS):
        town.cascade(text, POLLS_OPEN + (1 + number) * HOUR, 240, rumour=True)
    for text in texts.RETELLINGS:
        town.cascade(text, POLLS_OPEN + chance.uniform(2, 6) * HOUR, chance.randint(20, 80), rumour=True)
    town.cascade(texts.DENIAL, POLLS_OPEN + 7 * HOUR, 30, rumour=False, author=FACT_CHECKER)
    for text in texts.NEWS:
        size = 1_500 if text == texts.NEWS[2] else chance.randint(40, 260)
        town.cascade(text, POLLS_OPEN + chance.uniform(0, 10 * HOUR), size, rumour=False)
    for number, text in enumerate(texts.BULLETINS):
        post = town.cascade(text, POLLS_OPEN + 2 * number * HOUR, 60, rumour=False, author=GAZETTE)
        fans = chance.sample(FANS, 27)
        town.repost(post, fans, [2 + chance.lognormvariate(4, 1) for _ in fans])
    for number, text in enumerate(texts.PUSHED):
        post = town.cascade(text, POLLS_OPEN + (11 + number) * HOUR, chance.randint(40, 90), rumour=True)
        signal = chance.uniform(900, 2_400)
        town.repost(post, CAMPAIGN, [signal + chance.uniform(0, 20) for _ in CAMPAIGN])
    return town.in_order()


def sample(events: Sequence[Event]) -> list[Event]:
    """Two rumours and two pieces of news: as much as an LLM on a CPU reads in a few seconds."""
    chosen = {f"{text} {texts.TAG}" for text in (*texts.RUMOURS[:2], *texts.NEWS[:2])}
    roots = {event.id for event in events if event.text in chosen}
    return [event for event in events if event.cascade in roots]
