"""The second stage, sharded by target: it passes on only the acts on targets that several accounts share.

It remembers every post and every target within the horizon. It names near copies of a text alike, joins a deletion to
its post, and tells the next stage who wrote a post and in what words when accounts begin to share it.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from detector.coordination.actions import Action, post_behind
from detector.coordination.coverage import FORGOTTEN
from detector.coordination.model import MODEL
from detector.coordination.options import CoordinationOptions
from detector.coordination.sketches import Sketch, similar
from detector.coordination.spill import Spilling
from detector.coordination.ticks import Batch, Ticks, batches, tick_of
from detector.coordination.upgrade import from_v2
from detector.durations import DAY, HOUR
from detector.flow.table import TableOperator
from detector.flow.tables import Tables
from detector.records.base import stable_id

MAX_VARIANTS = 8  # Different texts under one hash.


class KnownPost(msgspec.Struct, gc=False, array_like=True):
    heard: float
    action: Action | None
    deleted: bool = False


class Target(msgspec.Struct, gc=False, array_like=True, omit_defaults=True):
    heard: float  # Renewed once a day, so that a viral post is not saved again with every repost.
    alone: Action | None  # Its only act, until another account comes.


class Variants(msgspec.Struct, gc=False, array_like=True):
    heard: float
    sketches: list[Sketch]


class Targets(TableOperator):
    """Takes `Action`s and gives `Batch`es."""

    def __init__(self, options: CoordinationOptions, tables: Tables | None = None) -> None:
        super().__init__(tables)
        self._options, self._ticks = options, Ticks(self.tables)
        in_memory = options.max_acts if tables is None else tables.cache_items // 2
        tables = self.tables
        self._posts: Spilling[KnownPost] = Spilling(tables, "posts", KnownPost, options.max_acts, in_memory)
        self._targets: Spilling[Target] = Spilling(tables, "targets", Target, options.max_acts, in_memory)
        self._texts: Spilling[Variants] = Spilling(tables, "texts", Variants, options.max_acts, in_memory)
        self._all = (self._posts, self._targets, self._texts)
        self._oldest = self._swept = -math.inf

    @property
    def next_time(self) -> float:
        return self._ticks.first + self._options.grace_seconds

    def on_item(self, item: Action) -> Sequence[Batch]:
        if item.signal == "erase":
            return self._erase(item)
        if item.words and (post := self._posts.get(item.key)) and post.deleted:
            item = replace(item, words=None)
        self._ticks.add(tick_of(item.time), item)
        return ()

    def on_time(self, now: float) -> Iterator[Batch]:
        while self._ticks.count and self._ticks.first <= now - self._options.grace_seconds:
            yield from self._tick()
            for table in self._all:
                table.spill()

    def on_end(self) -> Iterator[Batch]:
        return self.on_time(math.inf)

    def caveats(self) -> list[str]:
        return [FORGOTTEN.format(self._options.max_acts)] if any(table.has_forgotten for table in self._all) else []

    def restore(self, released: Iterable[bytes] = ()) -> None:
        super().restore(from_v2(released))

    def _tick(self) -> list[Batch]:
        tick = self._ticks.first
        self._oldest = tick - self._options.horizon_seconds
        passed = self._pass(self._ticks.take(tick), tick)
        if tick > self._swept + HOUR:
            self._sweep(tick)
        return batches(tick, passed) if passed else []

    def _pass(self, actions: list[Action], tick: float) -> list[Action]:
        passed: list[Action] = []
        allowed, oldest, targets = self._options.allowed, self._oldest, self._targets
        for action in actions:
            signal = action.signal
            if action.time < oldest:
                continue
            if signal == "post":
                self._note_post(action, tick, passed)
                continue
            if signal == "delete":
                if (deletion := self._deletion(action)) is None:
                    continue
                action = deletion
            if allowed and (action.account in allowed or (action.handle or "").lower() in allowed):
                continue
            if signal == "delete":  # Its target is no key of this shard's, so nothing is known of its company.
                passed.append(action)
                continue
            # A text reaches two shards. Each keeps its own row, as it must if they are different shards.
            name = f"{signal} {action.key}"
            if signal == "text":
                action = self._named(action, tick)
                name += action.key
            bare = replace(action, words=None) if action.words else action
            target = targets.get(name)
            if target is None or target.heard < oldest or (target.alone and target.alone.account == action.account):
                targets.put(name, Target(tick, bare))
                continue
            if target.alone or tick > target.heard + DAY:
                targets.put(name, Target(tick, None))
                if target.alone:
                    passed.append(target.alone)
                if signal in ("repost", "reply"):
                    passed.append(self._post_for(action))
            passed.append(bare)
        return passed

    def _post(self, id_: str) -> KnownPost | None:
        post = self._posts.get(id_)
        return post if post and post.heard >= self._oldest else None

    def _note_post(self, action: Action, tick: float, passed: list[Action]) -> None:
        known = self._post(action.id)
        if known and known.action:
            return
        self._posts.put(action.id, KnownPost(tick, action, known is not None))
        # The words of a text go on in case it is a copy, which only the next stage can tell.
        if action.sketch or self._is_shared(action.id):
            passed.append(action)

    def _is_shared(self, post: str) -> bool:
        rows = (self._targets.get(f"repost {post}"), self._targets.get(f"reply {post}"))
        return any(row and not row.alone and row.heard >= self._oldest for row in rows)

    def _post_for(self, action: Action) -> Action:
        post = self._post(action.key)
        if post and post.action:
            return post.action
        return replace(post_behind(action), words=None) if post else post_behind(action)

    def _erase(self, erasure: Action) -> list[Batch]:
        """At once, whatever its time."""
        self._ticks.erase(erasure.id)
        post = self._posts.get(erasure.id)
        action = post.action if post else None
        if action and not action.words:
            return []
        closed = self._ticks.closed if self._ticks.closed > -math.inf else erasure.time
        heard = post.heard if post else min(max(erasure.time, closed), closed + self._options.horizon_seconds)
        self._posts.overwrite(erasure.id, KnownPost(heard, action and replace(action, words=None), True))
        return [Batch(0.0, [erasure])]

    def _deletion(self, action: Action) -> Action | None:
        post = self._post(action.id)
        if post is None or (written := post.action) is None:
            return None
        # Deletions share a target if their posts were written in the same quarter of an hour.
        posted = str(int(written.time // MODEL.occasion_seconds))
        author = replace(action, account=written.account, handle=written.handle)
        return replace(author, key=posted, cascade=written.cascade, tags=written.tags)

    def _named(self, action: Action, tick: float) -> Action:
        """A text is named after the first like it."""
        row = self._texts.get(action.key)
        known = row.sketches if row and row.heard >= self._oldest else []
        first = next((sketch for sketch in known if similar(sketch, action.sketch)), None)
        if first is None or (row and tick > row.heard + DAY):
            first = first or action.sketch
            others = [sketch for sketch in known if sketch != first]
            self._texts.put(action.key, Variants(tick, [first, *others[: MAX_VARIANTS - 1]]))
        return replace(action, key=stable_id(first)[:16], sketch=(), length=len(action.sketch))

    def _sweep(self, tick: float) -> None:
        """It drops only what a look-up would ignore, so it does not matter when it runs."""
        self._swept = tick
        for table in self._all:
            table.drop_oldest(lambda row: row.heard < self._oldest)
