"""python -m streams.live.standin: a synthetic #election on loopback, to try `turfwatch watch` without a network."""

import random
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

import typer

from streams.live.standin.bluesky import BlueskyStandIn
from streams.live.standin.server import StandIn
from streams.live.standin.x import TOKEN, XStandIn

STEP_SECONDS = 0.05
PUSH_STEPS = 200
ACCOUNTS = 20_000
RING = [f"ring{number}" for number in range(15)]

_TOPICS = ("the queue at the library", "the count in the north", "turnout", "the late bus", "the rain", "the debate")
_NEWS = ("Photos of {}", "A thread on {}", "Officials comment on {}", "Unconfirmed: they are hiding {}")
_REPLIES = ("Is there a source?", "Thanks for this.", "Same here.", "That is not what I saw.")


def traffic(platform: BlueskyStandIn | XStandIn, seed: int) -> Iterator[None]:
    """A crowd that posts, shares and answers, and a ring that now and then shares an obscure post all at once."""
    dice = random.Random(seed)
    recent: deque[str] = deque(maxlen=60)
    step = 0

    def someone() -> str:
        return f"user{dice.randrange(ACCOUNTS)}"

    def news(tag: str) -> str:
        return platform.post(someone(), f"{dice.choice(_NEWS).format(dice.choice(_TOPICS))} ({step}) {tag}")

    while True:
        roll = dice.random()
        if roll < 0.12 or not recent:
            recent.append(news(dice.choice(("#election", "#football"))))
        else:
            post = recent[-1 - min(int(dice.expovariate(0.1)), len(recent) - 1)]
            if roll < 0.25:
                platform.post(someone(), dice.choice(_REPLIES), reply_to=post)
            else:
                platform.repost(someone(), post)
        if step % PUSH_STEPS == PUSH_STEPS // 2:
            pushed = news("#election")
            for member in RING:
                platform.repost(member, pushed)
        step += 1
        yield


def main(
    port: int = 8765,
    faults: Annotated[bool, typer.Option(help="Cut, stall or refuse the connection once a minute.")] = False,
) -> None:
    """Serve stand-ins for Bluesky and X on 127.0.0.1, with synthetic posts."""
    with StandIn(port) as server, suppress(KeyboardInterrupt):
        print(f"turfwatch watch '#election' --jetstream-url {server.socket_url} --bluesky-url {server.url}")
        x_flags = f"--source x --max-posts 1000 --x-url {server.url}"
        print(f"TURFWATCH_X_BEARER_TOKEN={TOKEN} turfwatch watch '#election' {x_flags}", flush=True)
        for step, _ in enumerate(zip(traffic(server.bluesky, 1), traffic(server.x, 2), strict=True), 1):
            time.sleep(STEP_SECONDS)
            minute, within = divmod(step, round(60 / STEP_SECONDS))
            for stream in (server.bluesky.stream, server.x.stream) if faults and not within else ():
                if minute % 3 == 0:
                    stream.refuse(429, seconds=5)
                (stream.stall if minute % 3 == 2 else stream.cut)()


if __name__ == "__main__":
    try:
        typer.run(main)
    except OSError as error:
        raise SystemExit(f"stand-in: {error}") from None
