"""The fault suite for the coordinate role: its groups and incidents must be those of the embedded driver."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from detector.alerts import CascadeAlert, CoordinationAlert
from detector.coordination.options import CoordinationOptions
from detector.grower import Grower
from detector.snapshots import Snapshot
from streams.embedded import Pipeline
from streams.kafka.transport import SESSION_SECONDS
from tests.broker import wait_for
from tests.fake_llm import FakeLlmServer
from tests.streams.kafka.faults import REPLAY_SECONDS, WINDOWS, Deployment, belief
from tests.streams.kafka.support import by_id, published, send
from turfwatch.demo import election
from turfwatch.judging import open_judge
from turfwatch.settings.judging import JudgingSettings
from turfwatch.settings.llm import LlmSettings


class Coordinating(Deployment):
    """The faults strike the coordinate workers alone."""

    def __init__(self, broker, seed):
        super(Deployment, self).__init__()
        self.broker, self.cluster, self.draw = broker, broker.cluster(), random.Random(seed)
        self.llm = self.enter_context(FakeLlmServer(belief))
        self.others = [self._start("grow"), self._start("judge")]
        self.workers = {"coordinate": [self._start("coordinate"), self._start("coordinate")]}

    def join_and_leave(self):
        assert self.workers["coordinate"].pop(0).stop() == 0
        self.workers["coordinate"].append(self._start("coordinate"))

    def freeze(self):
        (frozen,) = self._one_of_each()
        frozen.process.send_signal(signal.SIGSTOP)
        time.sleep(2 * SESSION_SECONDS)
        frozen.process.send_signal(signal.SIGCONT)


def election_day(name):
    """The demo's stream, with ids and accounts of its own."""

    def own(id_):
        return id_ and f"{name}-{id_}"

    stream = election.stream()
    return [replace(e, id=own(e.id), root=own(e.root), parent=own(e.parent), author=own(e.author)) for e in stream]


def embedded_alerts(events, judge):
    records = []
    pipeline = Pipeline(Grower(WINDOWS), records.append, CoordinationOptions())
    for event in events:
        pipeline.advance(event.time)
        pipeline.add(event)
    pipeline.finish()
    snapshots = [record for record in records if isinstance(record, Snapshot)]
    for snapshot, verdict in zip(snapshots, judge.judge(snapshots), strict=True):
        pipeline.conclude(snapshot, verdict)
    return by_id(record for record in records if isinstance(record, CascadeAlert | CoordinationAlert))


def run_coordinate_faults(broker, seed, faults=("kill", "join_and_leave", "freeze", "restart_broker")):
    with Coordinating(broker, seed) as deployment, ThreadPoolExecutor() as pool:
        llm = LlmSettings(llm="openai:fake", llm_url=deployment.llm.url)
        judge, expected = open_judge(JudgingSettings(judge="balanced-rag"), llm), {}
        for fault in deployment.draw.sample(faults, len(faults)):
            deployment.wait_ready()
            events = election_day(fault)
            expected |= embedded_alerts(events, judge)
            speed = (events[-1].time - events[0].time) / (2 * REPLAY_SECONDS)
            replaying = pool.submit(send, deployment.cluster, events, speed=speed)
            time.sleep(deployment.draw.uniform(1.1, 1.5) * REPLAY_SECONDS)  # Among the campaign's pushes.
            getattr(deployment, fault)()
            replaying.result()

        def same():
            time.sleep(1)
            return published(deployment.cluster, "alerts") == expected

        wait_for(same, "the alerts of the embedded run")
    groups = sum(isinstance(alert, CoordinationAlert) for alert in expected.values())
    return {"groups": groups, "folded alerts": sum(alert.incident != alert.id for alert in expected.values())}
