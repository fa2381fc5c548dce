"""Where each step of the flow runs on Kafka. A role is a chain of steps, and each step is one job.

The first step of a chain sets its time by `events`, and each later one by the step before it.
"""

from collections.abc import Callable
from functools import partial

from detector.flow.topology import GROW, STEPS, FlowOptions
from detector.records.events import Event
from streams.kafka.cluster import Cluster
from streams.kafka.grow import Grow
from streams.kafka.ingest import Ingest
from streams.kafka.jobs import Job
from streams.kafka.relay import Relay
from streams.kafka.routes import input_of, sources_of
from streams.kafka.stage import StepStage

STEPS_OF = {step.role: tuple(other for other in STEPS if other.role == step.role) for step in STEPS}


def jobs_of(role: str, cluster: Cluster, options: FlowOptions) -> list[Job]:
    steps, events = STEPS_OF[role], cluster.topic("events")
    first, jobs, upstream = steps[0], [], "events"
    if Event in first.takes and first is not GROW:
        relay = partial(Relay, cluster, step=first, ahead=first.ahead(options))
        jobs.append(Job("share" if role == "coordinate" else f"{role}.relay", events, relay))
    for step, timed in zip(steps, (*steps[1:], None), strict=True):
        if step is GROW:
            jobs.append(Job(step.name, events, partial(Grow, cluster, options=options), step))
            continue
        stage = partial(StepStage, cluster, step=step, options=options, upstream=upstream, timed=timed)
        source, side = sources_of(step)
        jobs.append(Job(step.name, cluster.topic(source), stage, step, side and cluster.topic(side)))
        upstream = input_of(step)
    return jobs


def ingest_job(source: str, parse: Callable[[bytes], list[Event]]) -> Job:
    stage = Ingest(parse)
    return Job("ingest", source, lambda _: stage)
