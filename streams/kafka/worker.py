"""A worker process: its jobs, its health, and how it ends."""

import asyncio
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions
from aiokafka.errors import InvalidPartitionsError

from detector.errors import TurfwatchError
from detector.records.snapshots import Snapshot
from streams import metrics
from streams.kafka.cluster import CONNECT_SECONDS, STATE_CONFIG, Cluster, connected, ensure_topics, partition_counts
from streams.kafka.health import Health
from streams.kafka.jobs import Job
from streams.kafka.producer import Sender
from streams.kafka.routes import MESSAGED, input_of
from streams.kafka.runner import Runner, Topics, state_topic
from streams.kafka.topic_ids import describe

SHARDS = 4  # Of a step that has keys of its own, unless its topic was made with another number.

Plan = Callable[[], Sequence[Job]]  # It can take long, as it may load a model.


def run_worker(cluster: Cluster, role: str, plan: Plan, state: Path, metrics_at: tuple[str, int] | None = None) -> None:
    """Returns once SIGTERM or SIGINT has drained it, or raises. Threads may be left, so end the process afterwards."""
    health = Health(cluster, role, state.absolute())
    if metrics_at:
        metrics.serve(*metrics_at, {"/healthz": health.unhealthy, "/readyz": health.unready})
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    with cluster.explained():
        loop.run_until_complete(_run(cluster, plan, state, health))


async def _run(cluster: Cluster, plan: Plan, state: Path, health: Health) -> None:
    loop = asyncio.get_running_loop()
    stopped = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopped.set)
    failed: asyncio.Future[None] = loop.create_future()
    working = asyncio.create_task(_work(cluster, plan, state, health, failed))
    waits: list[asyncio.Future[Any]] = [failed, working, asyncio.create_task(stopped.wait())]
    for ended in (await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED))[0]:
        ended.result()
    await asyncio.gather(*(runner.stop() for runner in health.runners))
    if failed.done():
        failed.result()


async def _work(cluster: Cluster, plan: Plan, state: Path, health: Health, failed: asyncio.Future[None]) -> None:
    counts = await ensure_topics(cluster)
    jobs = await asyncio.to_thread(plan)
    topics = await _prepare_topics(cluster, jobs, counts)
    sender = Sender(cluster, topics.partitions)
    await sender.start()
    # Only a model's work lets go of the interpreter's lock. Other jobs take turns, or else each of their calls to
    # SQLite would have to win that lock back.
    threads = ThreadPoolExecutor(len(jobs) if any(job.step and job.step.log for job in jobs) else 1)
    health.runners = [Runner(cluster, job, topics, state, sender, failed, threads) for job in jobs]
    await asyncio.gather(health.watch(topics), *(runner.run() for runner in health.runners))


async def _prepare_topics(cluster: Cluster, jobs: Sequence[Job], counts: dict[str, int]) -> Topics:
    events, snapshots = cluster.topic("events"), cluster.topic("snapshots")
    sizes = {
        step: 1 if step.key is None else counts[snapshots] if step.log is Snapshot else SHARDS for step in MESSAGED
    }
    counts = await ensure_topics(cluster, {cluster.topic(input_of(step)): (size, {}) for step, size in sizes.items()})
    for job in jobs:
        if job.source not in counts:
            raise TurfwatchError(f"{cluster} has no topic named {job.source}")
    sources = {state_topic(cluster, job): job.source for job in jobs if job.step}
    counts = await ensure_topics(cluster, {state: (counts[source], STATE_CONFIG) for state, source in sources.items()})
    read = {topic for job in jobs for topic in (job.source, job.side) if topic}
    async with connected(cluster) as admin, cluster.consumer() as reader:
        for partner, source in [*sources.items(), *((job.side, job.source) for job in jobs if job.side)]:
            if source == events and counts[partner] < counts[source]:  # Open cascades move to their new partitions.
                await _widen(admin, partner, counts[source])
            elif counts[partner] != counts[source]:
                raise TurfwatchError(
                    f"{source} has {counts[source]} partitions and {partner} has {counts[partner]}; "
                    "that would part records from their state, so use a new --prefix"
                )
        ids = {name: found.id for name, found in (await describe(admin, {events, *read, *sources})).items()}
        ends = await reader.end_offsets([TopicPartition(topic, n) for topic in read for n in range(counts[topic])])
        return Topics(await partition_counts(admin), ids, ends)


async def _widen(admin: AIOKafkaAdminClient, topic: str, partitions: int) -> None:
    with suppress(InvalidPartitionsError):  # Another worker has.
        await admin.create_partitions({topic: NewPartitions(partitions)})
    async with asyncio.timeout(CONNECT_SECONDS):
        while (await partition_counts(admin))[topic] < partitions:
            await asyncio.sleep(0.1)
