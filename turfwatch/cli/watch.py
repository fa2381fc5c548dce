"""`turfwatch watch`"""

import asyncio
import os
import signal
import sys
import threading
from contextlib import ExitStack, closing, suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detector.errors import TurfwatchError
from turfwatch.cli.flags import with_settings
from turfwatch.cli.terminal import err, out, plain
from turfwatch.settings.base import Settings
from turfwatch.settings.coordination import CoordinationSettings
from turfwatch.settings.growth import GrowthSettings
from turfwatch.settings.judging import JudgingSettings
from turfwatch.settings.kafka import KafkaSettings, MetricsSettings
from turfwatch.settings.live import LiveSettings
from turfwatch.settings.llm import LlmSettings

if TYPE_CHECKING:
    from detector.alerts import Alert
    from streams.live.feed import Source
    from streams.live.journal import Journal
    from streams.live.terms import WatchList
    from streams.live.to_folder import FolderSink
    from streams.live.watch import Watch

JOURNAL = "watch.sqlite"
FIRST_REPORT_SECONDS = 10
REPORT_SECONDS = 600


@with_settings
def command(
    live: LiveSettings,
    kafka: KafkaSettings,
    growth: GrowthSettings,
    judging: JudgingSettings,
    llm: LlmSettings,
    coordination: CoordinationSettings,
    metrics: MetricsSettings,
    terms: Annotated[
        list[str] | None, typer.Argument(metavar="TERM...", help="'#hashtag', word, 'a phrase' or @account.")
    ] = None,
    folder: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="Holds the results and the place to resume from.")
    ] = Path("turfwatch-watch"),
) -> None:
    """Follow hashtags, words and accounts live, until it is stopped. A restart goes on where it left off.

    With --broker it only publishes events, and the workers do the rest.
    """
    from streams.live.backlog import THREAD
    from streams.live.journal import Journal
    from streams.live.terms import WatchList
    from streams.live.watch import Sink, Watch
    from streams.metrics import serve

    watch_list = WatchList(terms or (), live.terms_file)
    _check_folder(folder, live.record)
    with ExitStack() as stack:
        journal = stack.enter_context(closing(Journal(folder / JOURNAL)))
        source = _open_source(live, watch_list, journal)
        if metrics.metrics_port:
            serve(metrics.metrics_host, metrics.metrics_port)
        sink: Sink
        if kafka.broker:
            from streams.kafka.publisher import Publisher
            from streams.live.to_kafka import KafkaSink

            sink = KafkaSink(stack.enter_context(Publisher(kafka.cluster())))
            keep, where = 0.0, f"Events go to {kafka.cluster().topic('events')}."
        else:
            sink = _open_folder(stack, folder, journal, growth, judging, llm, coordination, live)
            options = coordination.options()
            keep, where = options.horizon_seconds if options else 0, f"To see results: turfwatch serve {folder}"
        idle = growth.idle + growth.grace
        watch = Watch(source, sink, journal, watch_list, idle, keep, live.record, metrics.metrics_tags)
        err.print(plain(f"Watching {_named(watch_list.terms.typed)} on {source.name}. {where}"))
        with closing(watch), suppress(asyncio.CancelledError):
            asyncio.run(_run(watch))
    err.print(f"Stopped. {_counts(watch)}")
    if any(thread.name == THREAD for thread in threading.enumerate()):
        # All is saved, and the judge is still in a call. Torch aborts if Python shuts down around one.
        sys.stdout.flush()
        os._exit(0)


async def _run(watch: "Watch") -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task

    def stop(number: int) -> None:
        loop.remove_signal_handler(number)  # So that a second one is not kept waiting.
        task.cancel()

    def report() -> None:
        err.print(_counts(watch))
        loop.call_later(REPORT_SECONDS, report)

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop, number)
    loop.call_later(FIRST_REPORT_SECONDS, report)
    await watch.run()
    err.print("Reached --max-posts, and left X's stream.")
    await watch.finish()


def _counts(watch: "Watch") -> str:
    counts = watch.status.counts
    return f"Frames read: {counts['frames']:,}. Events kept: {counts['events']:,}. Skipped: {counts['rejected']:,}."


def _check_folder(folder: Path, recording: Path | None) -> None:
    from streams.results import FILES, SUMMARY

    results = [folder / name for name in FILES.values()]
    if not (folder / JOURNAL).exists() and any(path.exists() for path in results):
        raise TurfwatchError(f"{folder} holds the results of a scan; give the watch its own --out")
    if recording and recording.resolve() in [path.resolve() for path in (*results, folder / SUMMARY)]:
        raise TurfwatchError(f"--record {recording} is one of the result files; choose another name")
    folder.mkdir(parents=True, exist_ok=True)


def _open_source(live: LiveSettings, watch_list: "WatchList", journal: "Journal") -> "Source":
    from streams.live.bluesky import Bluesky
    from streams.live.x import XStream

    if live.max_posts:
        return XStream(str(live.x_url), live.token, live.max_posts, watch_list, journal, live.silence)
    return Bluesky(tuple(map(str, live.jetstream_url)), str(live.bluesky_url), watch_list, journal, live.silence)


def _open_folder(
    stack: ExitStack,
    folder: Path,
    journal: "Journal",
    growth: GrowthSettings,
    judging: JudgingSettings,
    llm: LlmSettings,
    coordination: CoordinationSettings,
    live: LiveSettings,
) -> "FolderSink":
    from detector.grower import Grower
    from detector.records import stable_id
    from streams.embedded import Pipeline
    from streams.live.to_folder import FolderSink
    from streams.live.watch import drop_torn_line
    from streams.readers.pairs import read_follows
    from streams.results import FILES, ResultFolder, Summary
    from turfwatch.judging import open_judge

    judge = open_judge(judging, llm)
    grower = Grower(growth.windows(), read_follows(growth.follows) if growth.follows else None)
    results = stack.enter_context(ResultFolder(folder, append=True))
    for path in filter(Path.exists, (folder / name for name in FILES.values())):
        drop_torn_line(path)
    groups: tuple[Settings, ...] = (growth, judging, llm, coordination)
    settings = {name: value for group in groups for name, value in group.model_dump(mode="json").items()}
    settings |= {"source": live.source, "library": judging.library and str(judging.library.resolve())}
    about = Summary(id=stable_id(settings), counts={}, settings=settings, versions={"turfwatch": version("turfwatch")})
    options = coordination.options()
    if journal.recall("clock"):
        err.print(f"Going on from the last run in {folder}.")
    return FolderSink(results, journal, lambda publish: Pipeline(grower, publish, options), judge, about, _show)


def _named(terms: tuple[str, ...]) -> str:
    return ", ".join(terms[:5]) + (f" and {len(terms) - 5:,} more" if len(terms) > 5 else "")


def _show(alert: "Alert") -> None:
    from detector.alerts import CascadeAlert

    if isinstance(alert, CascadeAlert):
        line = f"cascade: {alert.reason} {alert.url or alert.cascade}"
    else:
        line = f"group: {alert.reason}"
    out.print(f"{alert.time:%Y-%m-%d %H:%M:%S}Z {plain(line)}", soft_wrap=True)
