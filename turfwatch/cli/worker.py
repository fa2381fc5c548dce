"""`turfwatch worker`"""

import gc
import os
import sys
import traceback
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from detector.errors import TurfwatchError
from turfwatch.cli.flags import with_settings
from turfwatch.cli.terminal import err, plain
from turfwatch.settings.coordination import CoordinationSettings
from turfwatch.settings.growth import GrowthSettings
from turfwatch.settings.judging import JudgingSettings
from turfwatch.settings.kafka import KafkaSettings, MetricsSettings, WorkerSettings
from turfwatch.settings.llm import LlmSettings
from turfwatch.settings.reading import ReadingSettings

if TYPE_CHECKING:
    from streams.kafka.jobs import Job


class Role(StrEnum):
    GROW = "grow"
    JUDGE = "judge"
    COORDINATE = "coordinate"
    INGEST = "ingest"


@with_settings
def command(
    role: Annotated[Role, typer.Argument(help="What it does. Start more of a role to share its partitions.")],
    kafka: KafkaSettings,
    worker: WorkerSettings,
    metrics: MetricsSettings,
    growth: GrowthSettings,
    judging: JudgingSettings,
    llm: LlmSettings,
    reading: ReadingSettings,
    coordination: CoordinationSettings,
    trees: Annotated[bool, typer.Option("--trees", help="For grow: write closed trees to PREFIX.trees.")] = False,
) -> None:
    """Run one role on Kafka until it is stopped. Every role takes every setting, and uses those that concern it."""
    from streams.kafka.worker import run_worker
    from streams.metrics import watch_tags

    cluster = kafka.cluster()
    if role is Role.INGEST and (not worker.raw_topic or worker.raw_topic == cluster.topic("events")):
        raise TurfwatchError("ingest needs --raw-topic: a topic of your own, which holds platform JSON")

    def plan(partitions: Mapping[str, int]) -> Sequence["Job"]:
        if role is Role.GROW:
            from streams.kafka.grow import grow_job
            from streams.kafka.grow_state import GrowOptions
            from streams.readers.pairs import read_follows

            follows = read_follows(growth.follows) if growth.follows else {}
            return [grow_job(cluster, partitions, GrowOptions(growth.windows(), follows, trees))]
        if role is Role.JUDGE:
            from streams.kafka.judge import judge_job
            from turfwatch.judging import open_judge

            return [judge_job(cluster, open_judge(judging, llm), worker.llm_retry)]
        if role is Role.COORDINATE:
            from streams.kafka.coordinate.role import coordinate_jobs

            if not (options := coordination.options()):
                raise TurfwatchError("with --no-coordination a coordinate worker has nothing to do")
            return coordinate_jobs(cluster, partitions, options)
        from streams.kafka.ingest import ingest_job

        return [ingest_job(cluster, str(worker.raw_topic), reading.options())]

    watch_tags(metrics.metrics_tags)
    gc.set_threshold(50_000)  # A fetch is thousands of short-lived records, none in a cycle.
    status = 1
    try:
        run_worker(cluster, role, plan, (metrics.metrics_host, metrics.metrics_port) if metrics.metrics_port else None)
        status = 0
    except (TurfwatchError, OSError) as error:
        err.print(f"turfwatch: {plain(str(error))}")
    except BaseException:
        traceback.print_exc()
    finally:
        # Python would wait for Faust's thread, or for an LLM call, and leave a worker alive and idle.
        sys.stderr.flush()
        os._exit(status)
