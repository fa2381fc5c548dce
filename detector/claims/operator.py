"""The claims operator: events, acts, groups and corrections in; `Claim`, `ClaimPost` and `Context` out.

    events ─> gate (screens) ─> ledger (counts) ─> joiner (embeds, judges) ─> corrections ─> publisher

Items are held until the time has passed the tick that they lie in, and are then taken in the order of their times. An
act or a group takes the time of the next event, or the clock's in a silence. A deletion or a correction cannot wait, so
it has all that lies before it taken at once. So no save, and no call of the clock, changes the records.
"""

import heapq
import logging
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import msgspec

from detector.claims.checks import FactChecks
from detector.claims.corrections import Corrections
from detector.claims.description import Describer
from detector.claims.embedder import Embedder, unread
from detector.claims.gate import Gate, Passed, Post
from detector.claims.ledger import Ledger, wording_key
from detector.claims.models import Models
from detector.claims.placement import Joiner
from detector.claims.pushers import Pushers
from detector.claims.records import HIGH_PRIORITY, Correction, Embedded
from detector.claims.screen import Screen
from detector.claims.spaces import Space
from detector.claims.topics import Sentence, Topics
from detector.claims.tracked import Tracked
from detector.claims.updates import Output, Publisher
from detector.claims.upgrade import upgraded
from detector.errors import TurfwatchError
from detector.flow.table import Table, TableOperator
from detector.flow.tables import Tables
from detector.records.alerts import Act, CoordinationAlert
from detector.records.base import stable_id
from detector.records.events import Event, Kind

log = logging.getLogger(__name__)

TICK_SECONDS = 10
POLL_SECONDS = 30  # How often, at least, it looks for new sentences and fact checks, and tries a failed model.
MAX_HELD = 200_000  # Past this many items, the earliest are taken without waiting for the time.
MAX_WAITING = 50_000  # Texts that wait for a model. Past this it asks the driver to keep the events.
BATCH_EVENTS = 10_000
REVIEWED_CLAIMS = 5000  # The latest, which are looked at again when the fact checks change.
LONGEST_SILENCE = 30 * 86_400  # An event this long after the one before it may only be misdated.
FEW_ON_TOPIC, MANY_READ = 0.002, 1000


class ClaimsOptions(NamedTuple):
    min_size: int = 3
    high_priority: float = HIGH_PRIORITY
    space: Space | None = None  # For every post, whatever its language.


class _Held(msgspec.Struct, gc=False, array_like=True):
    """One of an event, an act and a group's standing."""

    time: float
    event: Event | None = None
    act: Act | None = None
    lead: tuple[str, bool] | None = None


class _Progress(msgspec.Struct, array_like=True):
    arrived: float = 0  # The time of the last event to come, unless that may be misdated.
    previous: float | None = None  # The same, whatever it was.
    present: float = 0  # The latest time told, or the end of the last tick taken.
    others: int = 0  # Items other than events, which are numbered to keep their order.
    topics: str = ""  # Versions of what it has followed.
    screen: str = ""
    checks: str = ""


class Claims(TableOperator):
    def __init__(
        self,
        models: Models,
        topics: Callable[[], list[Sentence]],
        tracked: Callable[[], list[Sentence]] = list,
        checks: FactChecks | None = None,
        options: ClaimsOptions = ClaimsOptions(),  # noqa: B008
        tables: Tables | None = None,
    ) -> None:
        super().__init__(tables)
        self._models, self._checks, self._options = models, checks, options
        self._topics, self._tracked, tables = topics, tracked, self.tables
        self._gate = Gate(tables, options.min_size, options.space, self._wanted)
        self._ledger, self._pushers = Ledger(tables), Pushers(tables)
        self._corrections = Corrections(tables, self._ledger)
        self._joiner = Joiner(tables, self._ledger, models, checks, options.space)
        describer = Describer(
            self._ledger, self._corrections, self._joiner, self._pushers, checks, options.high_priority
        )
        self._publisher = Publisher(tables, describer)
        self._held: Table[_Held] = Table(tables, "held", _Held, 2 * MAX_HELD)
        self._saved: Table[_Progress] = Table(tables, "progress", _Progress)
        self._progress = _Progress()
        self._queue: list[tuple[float, int, str]] = []  # Of held items.
        self._undated: list[str] = []  # Held items that wait for the next event to give them a time.
        self._silent = False  # No event has come since the time was last told.
        self._sentences: object = None  # Those in use.
        self._now = self._tried = -math.inf

    @property
    def claims_held(self) -> int:
        return len(self._ledger.entries)

    @property
    def texts_embedded(self) -> int:
        return self._joiner.texts_embedded

    @property
    def texts_skipped(self) -> int:
        """Those that wait for a model."""
        return len(self._joiner.waiting)

    @property
    def trouble(self) -> str | None:  # type: ignore[override]
        failures = "; ".join(dict.fromkeys(self._models.failures.values()))
        return f"claims are waiting for a model: {failures}" if failures else None

    @property
    def full(self) -> bool:
        return len(self._joiner.waiting) >= MAX_WAITING

    @property
    def next_time(self) -> float:
        held = _tick_end(self._queue[0][0]) if self._queue else math.inf
        return min(held, self._publisher.next_time, self._now + POLL_SECONDS)

    def caveats(self) -> list[str]:
        said = [caveat for source in (self._checks, self._models.llm) if source for caveat in source.caveats()]
        wordings = self._ledger.wordings.rows.values()
        on_topic = sum(bool(wording.topics) for wording in wordings)
        if self._joiner.topics.sentences and len(wordings) >= MANY_READ and on_topic < FEW_ON_TOPIC * len(wordings):
            said.append(
                f"Almost nothing is on a watched topic: {on_topic:,} of {len(wordings):,} texts. If you expected more, "
                "give --topics or --track a file of sentences in the posts' own language and terms."
            )
        return said + ([f"The {self.trouble}"] if self.trouble else [])

    def embedder(self) -> Embedder:
        """For a driver that can run one before it, on each share of the events."""
        gate = Gate(Tables(), self._options.min_size, self._options.space, lambda _: False)
        return Embedder(self._models, lambda: _watched(self._topics(), self._tracked_texts()), gate)

    def on_item(self, item: Event | Act | CoordinationAlert | Correction | Embedded) -> Iterable[Output]:
        progress = self._progress
        if isinstance(item, Embedded):
            self._joiner.given[item.key] = item.vector
            return ()
        if isinstance(item, Correction):
            return self._correct(item)
        if not isinstance(item, Event):
            progress.others += 1
            key, held = f"{progress.others:020}", _Held(math.inf)
            held.act, held.lead = (item, None) if isinstance(item, Act) else (None, (item.id, item.lead))
            self._hold(key, held)
            return ()
        if progress.previous is None or item.time - progress.previous < LONGEST_SILENCE:
            progress.arrived = item.time
        progress.previous, self._silent = item.time, False
        self._date(progress.arrived)
        if item.kind is Kind.DELETE:
            return self._delete(item.id)
        if (key := f"{item.id}\0{item.cascade}\0{item.kind}\0{item.reposts}") not in self._held:
            self._hold(key, _Held(item.time, item))
        return self._take(math.inf, BATCH_EVENTS) if len(self._queue) > MAX_HELD else ()

    def on_time(self, now: float) -> Iterator[Output]:
        if self._silent:
            self._date(_tick_start(now) - 1)
        self._now, self._silent = now, True
        if self.full or now >= self._tried + POLL_SECONDS:
            self._tried = now
            self._try_again()
        yield from self._take_before(_tick_start(now))
        yield from self._write(_tick_start(now))

    def on_end(self) -> Iterator[Output]:
        """More items may follow it, such as corrections to a finished scan."""
        self._try_again()
        self._date(self._progress.arrived)
        yield from self._take_before(math.inf)
        yield from self._write(self._tick)
        yield from self._publisher.write_changed(self._tick)
        if self.trouble:
            raise TurfwatchError(self.trouble)

    def save(self) -> None:
        if self._progress != self._saved.get("progress"):
            self._saved.put("progress", msgspec.structs.replace(self._progress))
        for key, held in list(self._held.rows.items()) if self._gate.deleted else ():
            if held.event and held.event.text and not (event := held.event.without(self._gate.deleted)).text:
                self._held.put(key, _Held(held.time, event))
        super().save()

    def restore(self, released: Iterable[bytes] = ()) -> None:
        super().restore(upgraded(released))
        self._progress = msgspec.structs.replace(self._saved.get("progress") or _Progress())
        self._ledger.rebuild()
        self._corrections.apply()
        self._publisher.rebuild()
        self._ledger.to_place |= dict.fromkeys(self._joiner.waiting.rows)
        for key, held in self._held.rows.items():
            self._queue_up(key, held)

    def _hold(self, key: str, held: _Held) -> None:
        self._held.put(key, held)
        self._queue_up(key, held)

    def _date(self, time: float) -> None:
        """Give this time to the items that have none yet."""
        while self._undated:
            key = self._undated.pop()
            self._hold(key, msgspec.structs.replace(self._held.rows[key], time=time))

    def _queue_up(self, key: str, held: _Held) -> None:
        if held.time == math.inf:
            return self._undated.append(key)
        # At one time: posts, then what answers them, then a quote again as the head of its own cascade, then the rest.
        event = held.event
        rank = 3 if event is None else 0 if event.kind is Kind.POST else 1 + (event.id == event.cascade)
        return heapq.heappush(self._queue, (held.time, rank, key))

    @property
    def _tick(self) -> float:
        """When a change that is made now is due to be written. It is 0 until anything has told the time."""
        return self._progress.present

    def _delete(self, post: str) -> Iterator[Output]:
        yield from self._catch_up()
        self._gate.delete(post)
        self._ledger.delete(post)
        yield from self._settle()

    def _correct(self, correction: Correction) -> Iterator[Output]:
        yield from self._catch_up()
        self._corrections.take(correction)
        yield from self._apply_corrections()
        yield from self._follow()
        yield from self._count(list(self._gate.look_again(correction.posts)))

    def _catch_up(self) -> Iterator[Output]:
        if self._progress.previous is not None:
            yield from self._take_before(math.nextafter(self._progress.arrived, math.inf))
            yield from self._begin_tick(self._progress.arrived)

    def _take_before(self, until: float) -> Iterator[Output]:
        yield from self._follow()
        while self._queue and self._queue[0][0] < until:
            yield from self._take(until, BATCH_EVENTS)

    def _take(self, until: float, most: int) -> Iterator[Output]:
        """The gate goes through them all first, so that their texts are embedded together."""
        if self._sentences is None:
            yield from self._follow()
        steps: list[tuple[_Held, list[Passed]]] = []
        while self._queue and self._queue[0][0] < until and len(steps) < most:
            held = self._held.pop(heapq.heappop(self._queue)[2])
            assert held
            steps.append((held, list(self._gate.take(held.event.without(self._gate.deleted))) if held.event else []))
        self._embed_ahead(one for _, passed in steps for one in passed)
        for held, passed in steps:
            yield from self._begin_tick(held.time)
            for one in passed:
                yield from self._count_one(one)
            if held.event is None:
                for cascade in self._pushers.act(held.act) if held.act else self._pushers.lead(*held.lead or ()):
                    if claim := self._corrections.place(cascade)[0]:
                        self._publisher.look_again(claim, self._tick)

    def _begin_tick(self, time: float) -> Iterator[Output]:
        if time >= self._progress.present:
            yield from self._write(_tick_start(time))
            self._progress.present = _tick_end(time)

    def _write(self, until: float) -> Iterator[Output]:
        self._progress.present = max(self._progress.present, until)
        return self._publisher.write(until)

    def _count(self, passed: list[Passed]) -> Iterator[Output]:
        self._embed_ahead(passed)
        for one in passed:
            yield from self._count_one(one)

    def _count_one(self, passed: Passed) -> Iterator[Output]:
        gained = self._ledger.take(passed)
        yield from self._settle()
        self._publisher.counted(passed.post.id, gained, self._tick)

    def _settle(self) -> Iterator[Output]:
        """Place the wordings that wait for it, and tell the publisher what moved."""
        ledger, well = self._ledger, not self._models.failures
        self._joiner.place_all()
        if well and self.trouble:
            log.warning("%s; their posts are kept", self.trouble)
        if ledger.moved:
            moved, ledger.moved = ledger.moved, {}
            if not self._corrections.named.isdisjoint(moved):
                yield from self._apply_corrections()
            yield from self._publisher.moved(moved, self._tick)
            ledger.forget()

    def _apply_corrections(self) -> Iterator[Output]:
        posts, claims = self._corrections.apply()
        for claim in sorted(claims):
            self._publisher.look_again(claim, self._tick)
        return self._publisher.moved(sorted(posts), self._tick)

    def _follow(self) -> Iterator[Output]:
        """Catch up with the topics, the tracked sentences and the fact checks, if they have changed."""
        progress, joiner = self._progress, self._joiner
        sentences = topics, tracked = self._topics(), self._tracked_texts()
        if sentences != self._sentences:
            self._sentences = sentences
            watched = _watched(topics, tracked)
            joiner.topics, joiner.tracked = Topics(topics, self._models), Tracked(tracked, self._models)
            self._gate.screen = Screen(watched)
            for claim in joiner.follow_tracked():
                self._publisher.look_again(claim, self._tick)
            yield from self._apply_corrections()
            if stable_id(topics) != progress.topics:
                with suppress(TurfwatchError):
                    joiner.follow_topics()
                    progress.topics = stable_id(topics)
            if stable_id(watched) != progress.screen:
                progress.screen = stable_id(watched)
                yield from self._count(list(self._gate.look_again()))
        if (version := self._checks.version if self._checks else "") != progress.checks:
            progress.checks = version
            for claim in list(islice(reversed(self._ledger.entries.rows), REVIEWED_CLAIMS)):
                self._publisher.look_again(claim, self._tick)
        yield from self._settle()

    def _try_again(self) -> None:
        if self._models.failures:
            self._models.try_again()
            self._ledger.to_place |= dict.fromkeys(self._joiner.waiting.rows)
            self._sentences, self._progress.checks = None, "unknown"

    def _wanted(self, post: Post) -> bool:
        return post.id in self._corrections.named or bool(self._checks and self._checks.citing(post.id, post.url))

    def _tracked_texts(self) -> list[str]:
        return [*(text for _, text in self._tracked()), *self._corrections.tracked]

    def _embed_ahead(self, passed: Iterable[Passed]) -> None:
        new = (one for one in unread(passed) if wording_key(one) not in self._ledger.wordings)
        self._joiner.embed_ahead((one.space, one.said) for one in new)


def _watched(topics: list[Sentence], tracked: list[str]) -> list[Sentence]:
    return [*topics, *(Sentence(f"tracked {text}", text) for text in tracked)]


def _tick_start(time: float) -> float:
    return time // TICK_SECONDS * TICK_SECONDS


def _tick_end(time: float) -> float:
    return _tick_start(time) + TICK_SECONDS
