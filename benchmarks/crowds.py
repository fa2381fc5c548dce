"""Synthetic crowds for the coordination detector: ordinary ones that must raise no lead, and campaigns that must.

In an ordinary crowd every account decides alone. In a campaign, the accounts to find are named `crew-...`.
"""

import random
from collections.abc import Callable, Iterable, Iterator
from math import log
from typing import Any

from msgspec.structs import replace

from detector.records.events import Event, Kind

START = 1_793_664_000
HOUR = 3_600
WORDS = [
    a + b + c for a in "bdfgklmnprst" for b in ("al", "en", "ir", "om", "us") for c in ("a", "et", "in", "or", "y")
]


def post(id_: str, author: str, time: float, **more: Any) -> Event:
    return Event(id_, Kind.POST, author, round(time, 3), **more)


def repost(root: str, author: str, time: float, **more: Any) -> Event:
    return Event(f"{root}-{author}", Kind.REPOST, author, round(time, 3), root, **more)


def sentence(draw: random.Random) -> str:
    return " ".join(draw.choices(WORDS, k=14))


def background(draw: random.Random, hours: float = 48) -> Iterator[Event]:
    """300 posts and 3,000 reposts, heavy-tailed in both, a median 15 minutes apart."""
    times = [START + draw.random() * hours * HOUR for _ in range(300)]
    yield from (post(f"b{n}", f"author{n}", time, text=sentence(draw)) for n, time in enumerate(times))
    posts = draw.choices(range(300), [1 / (n + 3) for n in range(300)], k=3_000)
    people = draw.choices(range(20_000), [(n + 20) ** -0.7 for n in range(20_000)], k=3_000)
    for n, person in dict.fromkeys(zip(posts, people, strict=True)):
        yield repost(f"b{n}", f"u{person}", times[n] + draw.lognormvariate(log(900), 1.5))


def hub(draw: random.Random, followers: int = 60, turnout: float = 0.5, stated: bool = True) -> Iterator[Event]:
    """One account reposts 20 posts by others, and its followers see them there, a median 2 minutes later."""
    yield from background(draw, 80)
    for n in range(20):
        time = START + (4 * n + draw.random()) * HOUR
        yield post(f"h{n}", f"writer{n}", time)
        yield from (repost(f"h{n}", f"x{n}-{k}", time + draw.lognormvariate(7.2, 1.2)) for k in range(40))
        yield (seen := repost(f"h{n}", "hub", time + draw.uniform(HOUR, 2 * HOUR)))
        via = {"parent": seen.id} if stated else {}
        for k in range(followers):
            if draw.random() < turnout:
                yield repost(f"h{n}", f"follower{k}", seen.time + draw.lognormvariate(log(120), 1), **via)


def hub_on_x(draw: random.Random) -> Iterator[Event]:
    """The same, where the platform does not say through whom a post was seen."""
    return hub(draw, stated=False)


def thread(draw: random.Random, readers: int = 400, parts: int = 8) -> Iterator[Event]:
    """Strangers come on a thread, and a quarter of them repost it part by part at their own pace."""
    yield from background(draw, 24)
    start = START + 12 * HOUR
    yield from (post(f"t{n}", "reporter", start + n) for n in range(parts))
    for k in range(readers):
        time, pace = start + parts + draw.lognormvariate(log(1_200), 1.2), draw.lognormvariate(log(6), 0.5)
        for n in range(parts if draw.random() < 0.25 else 1):
            yield repost(f"t{n}", f"reader{k}", time)
            time += pace * draw.lognormvariate(0, 0.4)


def fans(draw: random.Random, count: int = 30, turnout: float = 0.9, median: float = 60) -> Iterator[Event]:
    """Keen fans with notifications on repost most of one account's posts."""
    yield from background(draw)
    for n in range(20):
        time = START + draw.random() * 48 * HOUR
        yield post(f"f{n}", "star", time)
        yield from (
            repost(f"f{n}", f"u{k}", time + draw.lognormvariate(log(900), 1.5)) for k in draw.sample(range(20_000), 150)
        )
        for k in range(count):
            if draw.random() < turnout:
                yield repost(f"f{n}", f"fan{k}", time + 2 + draw.lognormvariate(log(median), 1))


def trend(draw: random.Random, people: int = 1_500) -> Iterator[Event]:
    """News breaks. People take up one new hashtag in their own words, and a tenth paste the headline and its link."""
    yield from background(draw)
    headline = f"{sentence(draw)} https://news.example/story"
    for k in range(people):
        text = headline if draw.random() < 0.1 else f"{sentence(draw)} #newstory"
        yield post(f"n{k}", f"u{k}", START + 20 * HOUR + draw.lognormvariate(log(2_400), 1.1), text=text)


def deleters(draw: random.Random, people: int = 300) -> Iterator[Event]:
    """People delete posts within a minute of writing them, all day long. A few do most of it."""
    paces = [draw.paretovariate(1.2) for _ in range(people)]
    for n, k in enumerate(draw.choices(range(people), paces, k=4_000)):
        time = START + 24 * HOUR * draw.random()
        yield post(f"d{n}", f"u{k}", time)
        yield Event(f"d{n}", Kind.DELETE, f"u{k}", round(time + draw.uniform(5, 60), 3), f"d{n}")


def botnet(draw: random.Random, accounts: int = 1_000, pushes: int = 6) -> Iterator[Event]:
    """Every account reposts every post, within a minute."""
    yield from background(draw, 24)
    for n in range(pushes):
        time = START + 6 * HOUR + 1_800 * n
        yield post(f"p{n}", f"source{n}", time)
        yield from (repost(f"p{n}", f"crew-{k}", time + 120 + 60 * draw.random()) for k in range(accounts))


def big_botnet(draw: random.Random) -> Iterator[Event]:
    """The same, with 15,000 accounts."""
    return botnet(draw, accounts=15_000)


def alone(draw: random.Random, accounts: int = 12) -> Iterator[Event]:
    """A dump that holds nothing but the campaign: five texts, pasted as replies to different people."""
    for n in range(5):
        text = sentence(draw)
        for k in range(accounts):
            time, target = START + 2 * HOUR * n + 90 * draw.random(), f"target{n}-{k}"
            yield Event(f"c{n}-{k}", Kind.REPLY, f"crew-{k}", round(time, 3), target, text=f"@{target} {text}")


def one_push(draw: random.Random, accounts: int = 300) -> Iterator[Event]:
    """Accounts that are used once: each posts one text as its own, within ten minutes."""
    yield from background(draw)
    text = sentence(draw)
    yield from (post(f"o{k}", f"crew-{k}", START + 9 * HOUR + 600 * draw.random(), text=text) for k in range(accounts))


def text_bank(draw: random.Random, accounts: int = 150) -> Iterator[Event]:
    """Volunteers launch a hashtag at a set time, each posting three texts from a shared list of 25."""
    yield from background(draw)
    bank = [f"{sentence(draw)} #launched" for _ in range(25)]
    for k in range(accounts):
        time = START + 30 * HOUR + 1_800 * draw.random()
        yield from (
            post(f"v{k}-{n}", f"crew-{k}", time + 40 * n, text=text) for n, text in enumerate(draw.sample(bank, 3))
        )


def batch(draw: random.Random, accounts: int = 20, posts: int = 15) -> Iterator[Event]:
    """One go: account after account reposts one list of posts, which the dump lacks. Times are to the minute."""
    yield from to_the_minute(background(draw))
    for k in range(accounts):
        time = START + 20 * HOUR + 1_200 * draw.random()
        for n in range(posts):
            time += draw.expovariate(1 / 10)
            if draw.random() < 0.9:
                yield repost(f"listed{n}", f"crew-{k}", time // 60 * 60, time_precision=60)


def chain_message(draw: random.Random, people: int = 600) -> Iterator[Event]:
    """A warning is passed on in good faith. It spreads as an epidemic does, over some hours, and dies down."""
    yield from background(draw)
    text = sentence(draw)
    for k in range(people):
        share = draw.random()
        yield post(f"m{k}", f"u{k}", START + 20 * HOUR + 2_400 * log(share / (1 - share)), text=text)


def to_the_minute(events: Iterable[Event]) -> Iterator[Event]:
    return (replace(event, time=event.time // 60 * 60, time_precision=60) for event in events)


def without_posts(events: Iterable[Event]) -> Iterator[Event]:
    """As in a dump of reposts alone."""
    return (event for event in events if event.kind is not Kind.POST)


def crew_of(events: Iterable[Event]) -> set[str]:
    return {event.author for event in events if event.author.startswith("crew-")}


Scenario = Callable[[random.Random], Iterator[Event]]
ORDINARY: tuple[Scenario, ...] = (hub, hub_on_x, thread, fans, trend, chain_message, deleters)
CAMPAIGNS: tuple[Scenario, ...] = (botnet, big_botnet, alone, one_push, text_bank, batch)
