"""Worker processes, synthetic events, and what the local driver makes of them."""

import asyncio
import os
import random
import subprocess
import tempfile
import time
from collections import defaultdict
from itertools import cycle
from pathlib import Path

import httpx
import msgspec
import zstandard
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from detector.flow.topology import JUDGE, FlowOptions, open_operators
from detector.judges.none import NoJudge
from detector.records.alerts import Act, Alert
from detector.records.events import Event, Kind, Rejected
from detector.records.snapshots import ClosedTree, Deletion, Snapshot
from detector.records.verdicts import Verdict
from streams.kafka.changelog import Change, Changelog
from streams.kafka.cluster import Cluster, connected, ensure_topics
from streams.kafka.jobs import Place
from streams.kafka.journal import Journal
from streams.kafka.publisher import Publisher
from streams.kafka.reader import read_topics
from streams.kafka.replay import replay
from streams.local.flow import LocalFlow
from tests.broker import free_port, wait_for
from tests.support import PROGRAM

TYPES = {
    "snapshots": Snapshot,
    "verdicts": Verdict,
    "alerts": Alert,
    "deletions": Deletion,
    "trees": ClosedTree,
    "acts": Act,
    "rejected": Rejected,
}
TEN_YEARS_AGO = 1_480_000_000


class Worker:
    """`turfwatch worker` in a process of its own."""

    def __init__(self, cluster, role, *flags, env=None, program=PROGRAM):
        self.role = role
        self._port = free_port()
        where = ("--broker", ",".join(cluster.brokers), "--prefix", cluster.prefix, "--partitions", cluster.partitions)
        self._command = [*program, "worker", role, *map(str, (*where, "--metrics-port", self._port, *flags))]
        self.state = tempfile.TemporaryDirectory()
        self._env = {"TURFWATCH_STATE_DIR": self.state.name} | dict(env or os.environ)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._http = httpx.Client(base_url=f"http://127.0.0.1:{self._port}", trust_env=False, timeout=30)
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=self._log, stderr=self._log, env=self._env)

    @property
    def log(self):
        """Read without seeking, as the worker writes at this file's position."""
        file = self._log.fileno()
        return os.pread(file, os.fstat(file).st_size, 0).decode()

    def get(self, path):
        assert self.process.poll() is None, f"{self.role} has exited:\n{self.log}"
        try:
            return self._http.get(path)
        except httpx.TransportError:
            return httpx.Response(599)

    def metric(self, name):
        lines = [line for line in self.get("/metrics").text.splitlines() if line.startswith(f"{name} ")]
        return float(lines[0].split()[1]) if lines else None

    def peak_memory(self):
        """In bytes, since it started."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) << 10

    def wait_ready(self):
        wait_for(lambda: self.get("/readyz").status_code == 200, f"{self.role} to be ready")
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(120)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.state.cleanup()
        self._log.close()
        self._http.close()


def administer(cluster, work):
    """Run `await work(admin)`."""

    async def run():
        async with connected(cluster) as admin:
            return await work(admin)

    return asyncio.run(run())


def create(cluster, kind, partitions):
    administer(cluster, lambda _: ensure_topics(cluster, {cluster.topic(kind): (partitions, {})}))


def lag(cluster, role, kind, partitions=None):
    """Counted here, not by the workers."""

    async def count(admin):
        places = [TopicPartition(cluster.topic(kind), number) for number in range(partitions or cluster.partitions)]
        committed = await admin.list_consumer_group_offsets(cluster.group(role))
        async with AIOKafkaConsumer(**cluster.client()) as reader:
            ends = await reader.end_offsets(places)
        return sum(end - committed.get(place, (0,))[0] for place, end in ends.items())

    return administer(cluster, count)


def wait_drained(cluster, judged=False):
    wait_for(lambda: lag(cluster, "grow", "events") == 0, "the events to be read")
    if judged:
        wait_for(lambda: lag(cluster, "judge", "snapshots") == 0, "the snapshots to be read")


def stored(cluster, kind):
    return [record for batch in read_topics(cluster, [kind], follow=False) for record in batch]


def published(cluster, kind):
    """By id, where a later record replaces an earlier one."""
    return by_id(msgspec.json.decode(record.value, type=TYPES[kind]) for record in stored(cluster, kind))


def by_id(records):
    return {record.id: record for record in records}


def send(cluster, events, follows=None, speed=None):
    with Publisher(cluster) as publisher:
        replay(publisher, events, len(events), follows or {}, speed)


def embedded(events, windows, judge=None, follows=None, trees=False, coordination=None):
    """Every kind of record, by id, as `scan` makes them."""
    records = []
    options = FlowOptions(windows, follows or {}, trees, coordination=coordination, judge=judge or NoJudge())
    operators = open_operators(options)
    judging = operators.pop(JUDGE)
    flow = LocalFlow(operators, records.append, {JUDGE: judging.on_item})
    for event in events:
        flow.advance_if_due(event.time)
        flow.feed(event)
    flow.finish()
    if judge:
        flow = LocalFlow({JUDGE: judging}, records.append)
        for snapshot in [record for record in records if isinstance(record, Snapshot)]:
            flow.feed(snapshot)
        flow.advance(0)
    # Through JSON, as they reach a reader.
    return {
        kind: by_id(msgspec.json.decode(msgspec.json.encode(r), type=type_) for r in records if isinstance(r, type_))
        for kind, type_ in TYPES.items()
    }


def erased_snapshots(records):
    """What is left of `embedded`'s snapshots once a judge has heard of the deletions."""
    deleted = {deletion.event for deletion in records["deletions"].values()}
    return {id_: snapshot.without(deleted) for id_, snapshot in records["snapshots"].items()}


def synthetic(seed, cascades=40, start=TEN_YEARS_AGO):
    """Three days of cascades, in time order, with repeats, deletes and roots that never come."""
    draw, events = random.Random(seed), []
    for number in range(cascades):
        root, now = f"{seed}-{number}", start + draw.uniform(0, 2 * 86_400)
        if draw.random() < 0.9:
            events.append(Event(root, Kind.POST, f"u{number}", round(now), text=f"Story {root} #vote", followers=500))
        for repost in range(int(draw.paretovariate(0.8) * 3) % 400):
            now += draw.expovariate(1 / draw.choice([5, 60, 3_000]))
            kind, text = (Kind.REPLY, f"Reply {root}-{repost}") if draw.random() < 0.2 else (Kind.REPOST, None)
            author, followers = f"u{draw.randrange(200)}", draw.choice([None, 3, 40, 9_000])
            event = Event(f"{root}-{repost}", kind, author, round(now), root, text=text, followers=followers)
            events += [event] * draw.choice([1] * 19 + [2])
            if draw.random() < 0.03:
                events.append(Event(event.id, Kind.DELETE, author, event.time + draw.randrange(1, 600), root))
    return sorted(events, key=lambda event: event.time)


def ring(name, start=TEN_YEARS_AGO, members=15, pushes=7):
    """A synthetic ring that reposts one post an hour within seconds, among strangers who take their time."""
    draw, events = random.Random(name), []
    for push in range(pushes):
        root, posted = f"{name}-{push}", start + push * 3_600
        events.append(Event(root, Kind.POST, f"{name}-author{push}", posted, text=f"Story {root} #vote"))
        delays = {f"{name}-stranger{push}-{n}": draw.uniform(10, 3_400) for n in range(30)}
        delays |= {f"{name}-ring{n}": 1_500 + push * 100 + draw.uniform(0, 10) for n in range(members)}
        events += [Event(f"{root}-{a}", Kind.REPOST, a, round(posted + delay), root) for a, delay in delays.items()]
    return sorted(events, key=lambda event: event.time)


STATEMENTS = (
    "Officials dumped 4,000 mail ballots in a ditch outside Marlow last night",
    "The voting machines in Harbour Ward switched 900 votes to the mayor",
    "Police closed the polling station on Canal Street at noon and sent voters home",
    "The governor bought 12 buses to bring people from abroad to vote twice",
    "The water company put lead pipes in 30 schools last year",
)


def stating(events):
    """Each post says something that can be a claim."""
    said = cycle(STATEMENTS)
    return [msgspec.structs.replace(e, text=f"{next(said)} #vote") if e.kind is Kind.POST else e for e in events]


CLUSTER = Cluster((), "test")


class State:
    """One partition's state, for a stage that is driven without a broker. `records` stands for its changelog."""

    def __init__(self, partition=0, cache_items=50):
        self.partition, self.records, self.journal = partition, [], None
        self._cache_items = cache_items
        self.lose_disk()

    def lose_disk(self):
        self._folder = tempfile.TemporaryDirectory()
        self.changelog = Changelog(Path(self._folder.name), self.partition)

    def open(self):
        """As a worker does when it starts."""
        if self.journal:
            self.journal.close()
        self.changelog.apply(self.records, recovered=True)
        self.journal = Journal(self.changelog, self._cache_items)
        return self.journal

    def place(self, events=1, shares=1):
        journal = self.open()
        counts = {"events": events, "shares": shares} | dict.fromkeys(
            ("roots", "findings", "claims.input", "judge.input", "snapshots", "verdicts"), 1
        )
        topics = {CLUSTER.topic(kind): count for kind, count in counts.items()}
        return Place(self.partition, topics, journal.tables, journal.segments(), journal.version)

    def write(self, records):
        start = len(self.records)
        self.records += [Change(n, key.encode(), value) for n, (key, value) in enumerate(records.items(), start)]
        self.changelog.apply(self.records[start:])

    def save(self, stage=None, generation=1, offset=None, owned=True):
        journal = self.journal
        if stage:
            stage.save()
        self.write(journal.save())
        self.write(
            {journal.head_key: journal.head(generation, [len(self.records) if offset is None else offset], ("", ""))}
        )
        journal.commit()
        if owned:
            self.write(dict.fromkeys(journal.garbage()))

    def contents(self):
        """The changelog as compaction will leave it, with nothing compressed."""
        return unpacked({record.key: record.value for record in self.records})


def unpacked(changelog):
    segments = defaultdict(bytes)
    for key, part in changelog.items():
        if part and not key.endswith(b"/head"):
            segments[key.rpartition(b".")[0]] += part
    rows = [row for segment in segments.values() for row in msgspec.msgpack.decode(zstandard.decompress(segment))[1]]
    return b"".join(value for *_, value in rows)


def consumed(outgoing, offset=0, arrived=None):
    """A record as a stage is handed it."""
    stamp = int((time.time() - 1_000 if arrived is None else arrived) * 1_000)
    key, topic = outgoing.key and outgoing.key.encode(), CLUSTER.topic(outgoing.kind)
    return ConsumerRecord(topic, 0, offset, stamp, 1, key, outgoing.value, None, 0, 0, tuple(outgoing.headers))
