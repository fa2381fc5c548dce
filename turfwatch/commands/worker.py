"""`turfwatch worker`"""

import gc
import os
import sys
import traceback
from enum import StrEnum
from typing import Annotated

import typer

from detector.errors import TurfwatchError
from turfwatch.commands.flags import with_settings
from turfwatch.commands.terminal import err, plain
from turfwatch.settings.claims import ClaimsSettings
from turfwatch.settings.coordination import CoordinationSettings
from turfwatch.settings.growth import GrowthSettings
from turfwatch.settings.judges import JudgingSettings
from turfwatch.settings.kafka import KafkaSettings, MetricsSettings, RetrySettings, WorkerSettings
from turfwatch.settings.llm import LlmSettings
from turfwatch.settings.readers import ReadingSettings


class Role(StrEnum):
    GROW = "grow"
    JUDGE = "judge"
    COORDINATE = "coordinate"
    CLAIMS = "claims"
    INGEST = "ingest"


@with_settings
def command(
    role: Annotated[Role, typer.Argument(help="What it does. Start more of a role to share its partitions.")],
    kafka: KafkaSettings,
    worker: WorkerSettings,
    retry: RetrySettings,
    metrics: MetricsSettings,
    growth: GrowthSettings,
    judging: JudgingSettings,
    llm: LlmSettings,
    reading: ReadingSettings,
    coordination: CoordinationSettings,
    claims: ClaimsSettings,
    trees: Annotated[bool, typer.Option("--trees", help="For grow: write closed trees to PREFIX.trees.")] = False,
) -> None:
    """Run one role on Kafka until it is stopped. Every role takes every setting, and uses those that concern it."""
    from turfwatch.assembly.flow import FlowSettings
    from turfwatch.assembly.worker import ingest, work

    cluster, flow = kafka.cluster(), FlowSettings(growth, judging, llm, coordination, claims)
    gc.set_threshold(50_000)  # A fetch is thousands of short-lived records, none in a cycle.
    sys.setswitchinterval(0.001)  # While one job works, another's save must get its turns to talk to the broker.
    status = 1
    try:
        if role is Role.INGEST:
            ingest(cluster, worker.raw_topic, reading, worker.state_folder(), metrics)
        else:
            work(role.value, cluster, flow, worker.state_folder(), metrics, trees, retry.llm_retry)
        status = 0
    except (TurfwatchError, OSError) as error:
        err.print(f"turfwatch: {plain(str(error))}")
    except BaseException:
        traceback.print_exc()
    finally:
        # Python would wait for Faust's thread, or for an LLM call, and leave a worker alive and idle.
        sys.stderr.flush()
        os._exit(status)
