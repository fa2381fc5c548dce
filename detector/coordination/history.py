"""Who acted on what, and when, within the horizon: by account and by target."""

from array import array
from bisect import bisect_right
from collections import deque
from enum import StrEnum

import msgspec

from detector.coordination.options import CoordinationOptions
from detector.coordination.shares import Share
from detector.coordination.texts import Texts
from detector.events import Kind

RECENT_ACTS = 64  # How far back in one account's acts a test looks.
REPEAT_SECONDS = 60  # The same text or link again within this time is the same act.
POSTED_TOGETHER_SECONDS = 900
FORGET_EVERY_SECONDS = 600


class Signal(StrEnum):
    REPOST = "repost"
    REPLY = "reply"
    LINK = "link"
    TEXT = "text"
    DELETE = "delete"


class Target(msgspec.Struct, gc=False, eq=False):
    """Something that accounts act on, with its acts in time order."""

    signal: Signal
    name: str
    born: float
    source: str | None  # Who wrote the post, if it is a post and that is known.
    tags: tuple[str, ...]  # Its own hashtags, or else those of the cascade in which it was first acted on.
    times: "array[float]"
    accounts: "array[int]"  # By their numbers, so that a test can count thousands of them at once.


class Act(msgspec.Struct, frozen=True, gc=False):
    """One event, and the targets that it touched. However many they are, it is one piece of evidence."""

    time: float
    account: int
    handle: str | None
    cascade: str
    targets: tuple[Target, ...]


class History:
    def __init__(self, options: CoordinationOptions) -> None:
        self.numbers: dict[str, int] = {}  # Those of forgotten accounts are used again.
        self.names: list[str] = []
        self.own: list[list[Act]] = []
        self.activity = array("i")  # The lengths of `own`.
        self._free: list[int] = []
        self.acts: deque[Act] = deque()
        self._options = options
        self._targets: dict[Signal, dict[str, Target]] = {signal: {} for signal in Signal}
        self._posts: dict[str, tuple[float, str, tuple[str, ...]]] = {}  # When each was written, by whom, its tags.
        self._post_order: deque[str] = deque()
        self._texts = Texts()
        self._forgotten = 0.0

    def add(self, share: Share) -> int:
        """Take in a share. If it was a new act, give how many its account now has; otherwise 0."""
        time, account, allowed = share.time, share.account, self._options.allowed
        if share.kind is not Kind.REPOST and share.kind is not Kind.DELETE and not self._note_post(share):
            return 0
        if allowed and (account in allowed or (share.handle and share.handle.lower() in allowed)):
            return 0
        number = self.numbers.get(account)
        targets = self._touched(share)
        if number is not None:
            targets = tuple([target for target in targets if not _repeats(self.own[number], target, time)])
        if not targets:
            return 0
        if number is None:
            number = self._enrol(account)
        for target in targets:
            place = bisect_right(target.times, time) if target.times and time < target.times[-1] else len(target.times)
            target.times.insert(place, time)
            target.accounts.insert(place, number)
        if self.acts and targets == self.acts[-1].targets:
            targets = self.acts[-1].targets  # On a viral post, one tuple serves a long run of acts.
        act = Act(time, number, share.handle, share.cascade, targets)
        self.acts.append(act)
        if self.own[number]:
            self.own[number].append(act)
        else:
            self.own[number] = [act]  # Most accounts act once, and appending would leave room for four.
        self.activity[number] += 1
        return self.activity[number]

    def acts_of(self, account: str) -> list[Act]:
        return self.own[self.numbers[account]] if account in self.numbers else []

    def _enrol(self, account: str) -> int:
        number = self.numbers[account] = self._free.pop() if self._free else len(self.names)
        if number == len(self.names):
            self.own.append([])
            self.activity.append(0)
        self.names[number : number + 1] = [account]
        return number

    def forget(self, now: float) -> None:
        """Drop what is past the horizon or the cap. It works in batches, since trimming a viral post moves its list."""
        cap = self._options.max_acts
        if now < self._forgotten + FORGET_EVERY_SECONDS and max(len(self.acts), len(self._posts)) < 1.02 * cap:
            return
        self._forgotten = now
        cutoff = now - self._options.horizon_seconds
        targets: dict[Target, int] = {}
        accounts: dict[int, int] = {}
        while self.acts and (self.acts[0].time < cutoff or len(self.acts) > cap):
            act = self.acts.popleft()
            accounts[act.account] = accounts.get(act.account, 0) + 1
            for target in act.targets:
                targets[target] = targets.get(target, 0) + 1
        for number, count in accounts.items():
            del self.own[number][:count]
            self.activity[number] -= count
            if not self.own[number]:
                del self.numbers[self.names[number]]
                self._free.append(number)
        for target, count in targets.items():
            del target.times[:count], target.accounts[:count]
            if not target.times:
                del self._targets[target.signal][target.name]
        while self._posts and (self._posts[self._post_order[0]][0] < cutoff or len(self._posts) > cap):
            del self._posts[self._post_order.popleft()]

    def _note_post(self, share: Share) -> bool:
        """Remember a post for its reposts, its replies and its deletion, and say whether it was news."""
        if share.id in self._posts:
            return False
        author = share.handle.lower() if share.handle else share.account
        written = self._posts[share.id] = (share.time, author, share.tags)
        self._post_order.append(share.id)
        for signal in (Signal.REPOST, Signal.REPLY):
            if target := self._targets[signal].get(share.id):  # It came after its reposts or replies.
                target.born, target.source, target.tags = written
        return True

    def _touched(self, share: Share) -> tuple[Target, ...]:
        if share.kind is Kind.REPOST:
            return (self._target(Signal.REPOST, share.cascade, share),)
        if share.kind is Kind.DELETE:
            written = self._posts.get(share.id)
            if written is None:
                return ()
            return (self._target(Signal.DELETE, str(int(written[0] // POSTED_TOGETHER_SECONDS)), share),)
        names = [(Signal.LINK, link) for link in share.links]
        if share.sketch:
            names.append((Signal.TEXT, self._texts.name(share.sketch, share.time)))
        if share.kind is Kind.QUOTE:
            names.append((Signal.REPOST, share.cascade))
        elif share.kind is Kind.REPLY:  # By parent, so that people who answer each other do not act together.
            names.append((Signal.REPLY, share.parent or share.cascade))
        return tuple(self._target(signal, name, share) for signal, name in names)

    def _target(self, signal: Signal, name: str, share: Share) -> Target:
        target = self._targets[signal].get(name)
        if target is None:
            born, source, tags = self._posts.get(name) or (share.time, share.source, share.tags)
            if not tags and (root := self._posts.get(share.cascade)):
                tags = root[2]
            target = self._targets[signal][name] = Target(signal, name, born, source, tags, array("d"), array("i"))
        return target


def _repeats(own: list[Act], target: Target, time: float) -> bool:
    reusable = target.signal is Signal.LINK or target.signal is Signal.TEXT
    for act in own[-RECENT_ACTS:]:
        if target in act.targets and not (reusable and abs(time - act.time) > REPEAT_SECONDS):
            return True
    return False
