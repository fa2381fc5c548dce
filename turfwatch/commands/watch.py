"""`turfwatch watch`"""

import asyncio
import os
import signal
import sys
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detector.claims.records import Claim
from detector.records.alerts import Alert, CascadeAlert, CoordinationAlert
from turfwatch.commands.flags import with_settings
from turfwatch.commands.terminal import err, out, plain, shortened
from turfwatch.settings.claims import ClaimsSettings
from turfwatch.settings.coordination import CoordinationSettings
from turfwatch.settings.growth import GrowthSettings
from turfwatch.settings.judges import JudgingSettings
from turfwatch.settings.kafka import KafkaSettings, MetricsSettings, RetrySettings
from turfwatch.settings.live import LiveSettings, RetentionSettings
from turfwatch.settings.llm import LlmSettings

if TYPE_CHECKING:
    from streams.live.watch import Watch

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
    claims: ClaimsSettings,
    retry: RetrySettings,
    metrics: MetricsSettings,
    kept: RetentionSettings,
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
    from streams.live.watch import Sink, Watch
    from streams.metrics import serve
    from streams.sources.terms import WatchList
    from turfwatch.assembly.flow import FlowSettings
    from turfwatch.assembly.watch import open_folder, open_journal

    watch_list = WatchList(terms or (), live.terms_file)
    with ExitStack() as stack:
        journal = stack.enter_context(open_journal(folder, live.record))
        source = live.open(watch_list, journal)
        if metrics.address:
            serve(*metrics.address)
        sink: Sink
        if kafka.broker:
            from streams.kafka.publisher import Publisher
            from streams.live.to_kafka import KafkaSink

            sink = KafkaSink(stack.enter_context(Publisher(kafka.cluster())))
            where = f"Events go to {kafka.cluster().topic('events')}."
        else:
            if journal.recall("clock"):
                err.print(f"Going on from the last run in {folder}.")
            flow = FlowSettings(growth, judging, llm, coordination, claims)
            options, listed = flow.options(retry_seconds=retry.llm_retry), flow.listed() | {"source": live.source}
            opened = open_folder(folder, journal, options, listed, _show, kept.retention, flow.listed(absolute=True))
            sink = stack.enter_context(opened)
            where = f"To see results: turfwatch serve {folder}"
        watch = Watch(source, sink, journal, watch_list, growth.idle + growth.grace, live.record, metrics.metrics_tags)
        err.print(plain(f"Watching {_named(watch_list.terms.typed)} on {source.name}. {where}"))
        with closing(watch), suppress(asyncio.CancelledError):
            asyncio.run(_run(watch))
    err.print(f"Stopped. {_counts(watch)}")
    if any(thread.name.startswith("step ") for thread in threading.enumerate()):
        # All is saved, and a model is still in a call. Torch aborts if Python shuts down around one.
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
    err.print("Reached --max-posts or --max-dollars, and left X's stream.")
    await watch.finish()


def _counts(watch: "Watch") -> str:
    counts = watch.status.counts
    return f"Frames read: {counts['frames']:,}. Events kept: {counts['events']:,}. Skipped: {counts['rejected']:,}."


def _named(terms: tuple[str, ...]) -> str:
    return ", ".join(terms[:5]) + (f" and {len(terms) - 5:,} more" if len(terms) > 5 else "")


def _show(finding: Alert | Claim) -> None:
    if isinstance(finding, CascadeAlert):
        line = f"cascade: {finding.reason} {finding.url or finding.cascade}"
    elif isinstance(finding, CoordinationAlert):
        line = f"group: {finding.reason}"
    else:
        line = f"claim, priority {finding.priority:.0f}: {shortened(finding.text)} {finding.url or ''}"
    out.print(f"{finding.time:%Y-%m-%d %H:%M:%S}Z {plain(line)}")
