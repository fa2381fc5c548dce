"""Every step's operator gives the same outputs for any pattern of saves, restores and clock calls."""

import json
import random
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from itertools import zip_longest

import pytest

from detector.flow.operator import Operator
from detector.flow.roots import Orphan, Placed, is_rooted
from detector.flow.topology import CLAIMS, EXAMINE, GROUP, GROW, JUDGE, ROOTS, STEPS
from detector.records.base import encode
from detector.records.events import Event, Kind
from detector.records.verdicts import verdict_on
from storage.sqlite import connect
from streams.local.flow import LocalFlow
from streams.store import intake
from streams.store.database import SCHEMA
from streams.store.tables import StoreTables
from turfwatch.assembly.scan import ScanSettings

START, HOUR = 1_793_700_000.0, 3_600
PATTERNS = 6
TEXTS = (
    "Thousands of postal ballots were shredded at the Harbour Ward office",
    "BREAKING: thousands of postal ballots were shredded at the Harbour Ward office!",
    "No ballots were shredded at the Harbour Ward office. That story is false",
    "Voting machines in the north are switching votes to the mayor",
    "The bakery on Canal Street has the best rye bread in town",
)


class BySize:
    def judge(self, snapshots, waiting, known):
        return (verdict_on(snapshot, "test", 0.9 if snapshot.size % 3 else 0.1) for snapshot in snapshots)


def story():
    """Synthetic: a crew of 12 reposts in lockstep among a crowd. Some posts are answered, deleted, or woken days on."""
    draw, events = random.Random(1), []
    for n in range(14):
        root, time = f"p{n}", START + 5 * n * HOUR
        events.append(Event(root, Kind.POST, f"author{n}", time, root, text=TEXTS[n % len(TEXTS)], lang="en"))
        delays = [(f"crowd{n}-{k}", draw.uniform(0, 3 * HOUR)) for k in range(draw.randrange(2, 25))]
        delays += [(f"crew{k}", 4_000 + draw.uniform(0, 20)) for k in range(12 * (n % 4 != 3))]
        delays += [(f"late{n}", 40 * HOUR)] * (n % 3 == 0)
        events += [Event(f"{root}-{who}", Kind.REPOST, who, round(time + delay, 3), root) for who, delay in delays]
        events.append(Event(f"{root}-reply", Kind.REPLY, "bo", time + 50, root, root, text=TEXTS[2], lang="en"))
        for gone in [root] * (n % 5 == 0) + [f"{root}-reply"] * (n % 4 == 0):
            events.append(Event(gone, Kind.DELETE, "", time + 2 * HOUR, root))
    return sorted(events, key=lambda event: event.time)


class Recording(Operator):
    def __init__(self, inner, calls):
        self._inner, self._calls = inner, calls

    def on_item(self, item):
        self._calls.append(item)
        return self._inner.on_item(item)

    def on_time(self, now):
        self._calls.append(now)
        return self._inner.on_time(now)

    def on_end(self):
        return self._inner.on_end()


@pytest.fixture(scope="module")
def options():
    return replace(ScanSettings.load({"sizes": "5,10,20"}).options(trees=True), judge=BySize())


@pytest.fixture(scope="module")
def inputs(options):
    """By step, the items that the whole flow brings it, with each time that it is told between them."""
    calls = defaultdict(list)
    steps = {step: Recording(step.open(options), calls[step]) for step in STEPS if step is not ROOTS}
    flow = LocalFlow(steps, lambda _: None)
    for event in story():
        flow.advance(event.time)
        flow.feed(event)
        bare = Event(event.id, event.kind, event.author, event.time, parent=event.parent) if event.parent else event
        calls[ROOTS] += [event.time, *(Placed.of([bare]) if is_rooted(bare) else [Orphan(bare, event.time)])]
    flow.finish()
    return calls


def outputs(step, options, calls, draw=None):
    """With `draw`, it is saved, restored and not told the time at random, and has hardly any cache."""
    with closing(connect(":memory:", SCHEMA)) as db:
        intake.take(db, [event for event in story() if event.kind is not Kind.DELETE])

        def restored():
            tables = StoreTables(db, cache_items=8) if draw else None
            (operator := step.open(replace(options, tables=tables))).restore()
            return operator

        given = []
        saving, telling = (draw.choice([0.003, 0.02]), draw.choice([0, 0.05, 0.5])) if draw else (0, 1)
        operator = restored()
        for call in calls:
            if not isinstance(call, float):
                given += operator.on_item(call)
                given += operator.on_time(0) if step.wall_clock else ()  # A driver saves no batch that is in hand.
            elif not draw or draw.random() < telling or (not step.log and call > operator.next_time):
                given += operator.on_time(call)
            if draw and draw.random() < saving:
                operator.save()
                operator = restored() if draw.random() < 0.5 else operator
        given += operator.on_time(max(call for call in calls if isinstance(call, float)))
        return [(type(output).__name__, json.loads(encode(output))) for output in (*given, *operator.on_end())]


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.name)
def test_saves_restores_and_clock_calls_change_no_output(step, options, inputs):
    expected = outputs(step, options, inputs[step])
    kinds = {ROOTS: "Event", GROW: "Snapshot", EXAMINE: "Batch", GROUP: "Act", CLAIMS: "Claim", JUDGE: "CascadeAlert"}
    assert kinds[step] in {kind for kind, _ in expected}
    for seed in range(PATTERNS):
        given = outputs(step, options, inputs[step], random.Random(seed))
        for one, other in zip_longest(given, expected):
            assert one == other, f"with seed {seed}"
