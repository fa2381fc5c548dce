"""`turfwatch replay`"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from detector.cascades.tree import joined
from detector.errors import TurfwatchError
from detector.records.events import Rejected
from turfwatch.commands.flags import with_settings
from turfwatch.commands.terminal import err, plain, showing_steps
from turfwatch.settings.growth import GrowthSettings
from turfwatch.settings.kafka import KafkaSettings
from turfwatch.settings.readers import ReadingSettings

REJECTS_A_SEND = 1_000


@with_settings
def command(
    paths: Annotated[list[Path], typer.Argument(help="Dump files, folders or archives; - is standard input.")],
    kafka: KafkaSettings,
    reading: ReadingSettings,
    growth: GrowthSettings,
    speed: Annotated[
        float | None, typer.Option(help="Times the pace of life, such as 60. By default, as fast as it can.")
    ] = None,
) -> None:
    """Send dumps to Kafka in time order; the end closes their cascades. If it is cut short, run it again.

    Of the growth settings it uses --follows and --idle. The rest are for the grow workers.
    """
    from streams.kafka.publisher import Publisher
    from streams.kafka.replay import replay
    from streams.readers.dump import open_dump
    from streams.readers.tables.pairs import read_follows

    if speed is not None and not 0 < speed < float("inf"):
        raise TurfwatchError("--speed: give a number above 0")
    cluster = kafka.cluster()
    given = read_follows(growth.follows) if growth.follows else {}
    rejects: list[Rejected] = []
    with showing_steps() as progress, Publisher(cluster) as publisher:

        def set_aside(rejected: Rejected) -> None:
            rejects.append(rejected)
            if len(rejects) == REJECTS_A_SEND:
                publisher.publish(rejects)
                rejects.clear()

        with open_dump(paths, reading.options(), set_aside, partial(progress, "Reading")) as dump:
            publisher.publish(rejects)
            events, count = dump.events(reopen_seconds=growth.idle + growth.reopen), dump.count
            follows = joined(given, dump.follows)
            replay(publisher, events, count, follows, speed, lambda sent: progress("Sending", min(sent, count), count))
    for note in dump.notes:
        err.print(plain(note))
    reasons = f" (the reasons are on {cluster.topic('rejected')})" if dump.rejected else ""
    err.print(f"events sent to {cluster.topic('events')}: {dump.count}, skipped records: {dump.rejected}{reasons}")
