"""A worker process: its jobs, its health, and how it ends."""

import asyncio
import logging
import signal
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from detector.errors import TurfwatchError
from streams import metrics
from streams.kafka.cluster import STATE_CONFIG, Cluster, ensure_topics
from streams.kafka.health import Health
from streams.kafka.jobs import Job
from streams.kafka.runner import Runner, state_topic
from streams.kafka.sending import Sender

# Takes the number of partitions of every topic on the cluster.
Plan = Callable[[Mapping[str, int]], Sequence[Job]]


def run_worker(cluster: Cluster, role: str, plan: Plan, metrics_at: tuple[str, int] | None = None) -> None:
    """Returns once SIGTERM or SIGINT has drained it, or raises. Threads may be left, so end the process afterwards."""
    # Faust logs every retry at length. Whatever ends the worker is raised, and reported once.
    for name in ("faust", "mode", "asyncio", "streams.kafka.transport"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    logging.getLogger("streams.kafka.runner").setLevel(logging.INFO)
    health = Health(cluster, role)
    if metrics_at:
        metrics.serve(*metrics_at, {"/healthz": health.unhealthy, "/readyz": health.unready})
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    with cluster.explained():
        loop.run_until_complete(_run(cluster, plan, health))


async def _run(cluster: Cluster, plan: Plan, health: Health) -> None:
    loop = asyncio.get_running_loop()
    stopped = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopped.set)
    failed: asyncio.Future[None] = loop.create_future()
    working = asyncio.create_task(_work(cluster, plan, health, failed))
    waits: list[asyncio.Future[Any]] = [failed, working, asyncio.create_task(stopped.wait())]
    for ended in (await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED))[0]:
        ended.result()
    await asyncio.gather(*(runner.stop() for runner in health.runners))
    if failed.done():
        failed.result()


async def _work(cluster: Cluster, plan: Plan, health: Health, failed: asyncio.Future[None]) -> None:
    jobs = await asyncio.to_thread(plan, await ensure_topics(cluster))
    partitions = await _prepare_topics(cluster, jobs)
    sender = Sender(cluster, partitions)
    await sender.start()
    health.runners = [Runner(cluster, job, sender, failed) for job in jobs]
    await asyncio.gather(health.watch(partitions), *(runner.run() for runner in health.runners))


async def _prepare_topics(cluster: Cluster, jobs: Sequence[Job]) -> dict[str, int]:
    counts = await ensure_topics(cluster, {cluster.topic(k): (n, {}) for job in jobs for k, n in job.topics.items()})
    for job in jobs:
        if job.source not in counts:
            raise TurfwatchError(f"{cluster} has no topic named {job.source}")
    sources = {state_topic(cluster, job): job.source for job in jobs if job.version is not None}
    counts = await ensure_topics(cluster, {state: (counts[source], STATE_CONFIG) for state, source in sources.items()})
    for state, source in sources.items():
        if counts[state] != counts[source]:
            raise TurfwatchError(
                f"{source} has {counts[source]} partitions and {state} has {counts[state]}; "
                "more partitions would split open cascades, so use a new --prefix"
            )
    return counts
