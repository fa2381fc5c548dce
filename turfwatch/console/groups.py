"""A group's evidence as tables: its pushes, its accounts and the cascades that it pushed.

They are counted from its acts, which are whole. Version 0.1.0 kept none, so then they come from its alert, whose
lists are cut if the group is large.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import combinations
from sqlite3 import Connection
from typing import NamedTuple

from msgspec.structs import replace

from detector.coordination import reports
from detector.records.alerts import CoordinationAlert, Push
from detector.records.base import utc
from streams.store import events, terms
from turfwatch.console.cases import Member, Post, Pushed, Ranking
from turfwatch.console.phrases import author
from turfwatch.console.store.posts import post
from turfwatch.console.tally import ranked, whole_links

ALL_TIES_UP_TO = 500  # Accounts.
_EXAMPLES = 3
_SEARCHED_FOR_EXAMPLES = 12


class ActRow(NamedTuple):
    push: str
    signal: str
    target: str
    account: str
    handle: str | None
    event: str | None
    cascade: str | None
    time: float
    link: str | None = None


class Evidence:
    """Each table's `page` is a slice of its rows, the largest first."""

    def __init__(self, db: Connection, group: CoordinationAlert) -> None:
        self._db, self._group = db, group
        rows = db.execute(f"SELECT {', '.join(ActRow._fields)} FROM acts WHERE case_id = ?", (group.id,))
        stored = list(map(ActRow._make, rows))
        self._counted = len(stored) >= max(sum(len(push.acts) for push in group.pushes), 1)
        self.acts = sorted(stored if self._counted else self._listed_acts(), key=lambda act: act.time)
        self._pushes: dict[str, list[ActRow]] = defaultdict(list)
        self.members: dict[str, list[ActRow]] = defaultdict(list, {account: [] for account in group.accounts})
        for act in self.acts:
            self._pushes[act.push].append(act)
            self.members[act.account].append(act)
        self.cascades = Counter(dict.fromkeys(group.cascades, 0))
        self.cascades.update(act.cascade for act in self.acts if act.cascade)
        self._described = {(push.signal, push.target): push for push in group.pushes}

    def _listed_acts(self) -> Iterator[ActRow]:
        for number, push in enumerate(self._group.pushes):
            cascade = push.cascades[0] if len(push.cascades) == 1 else None
            for at, (account, seconds) in enumerate(push.acts):
                event = push.events[at] if at < len(push.events) else None
                time = (push.start + timedelta(seconds=seconds)).timestamp()
                handle = self._group.handles.get(account)
                yield ActRow(str(number), push.signal, push.target, account, handle, event, cascade, time)

    @property
    def totals(self) -> dict[str, int]:
        tables = {"pushes": len(self._pushes), "accounts": len(self.members), "posts": len(self.cascades)}
        return tables | {"acts": len(self.acts)}

    def pushes(self, page: slice) -> tuple[Pushed, ...]:
        largest = sorted(self._pushes.values(), key=lambda acts: -(self._listed(acts).act_count or len(acts)))
        return tuple(map(self._pushed, largest[page]))

    def _listed(self, acts: list[ActRow]) -> Push:
        """What the alert says of a push. Its counts are left out where the acts themselves are all here."""
        first = acts[0]
        if not self._counted:
            return self._group.pushes[int(first.push)]
        blank = Push(first.signal, first.target, (), utc(first.time), ())
        return replace(self._described.get((first.signal, first.target), blank), act_count=None, seconds=None)

    def _pushed(self, acts: list[ActRow]) -> Pushed:
        first, listed = acts[0], self._listed(acts)
        delays = {act.account: act.time - first.time for act in reversed(acts)}
        pushed = Pushed(
            id=first.push,
            signal=first.signal,
            target=first.target,
            cascade=first.cascade or next(iter(listed.cascades), None),
            start=utc(first.time),
            seconds=listed.seconds or acts[-1].time - first.time,
            accounts=listed.act_count or len(delays),
            whole=self._counted or listed.act_count is not None or len(delays) == self._group.size,
            words=() if first.signal == "repost" else self._own_words(acts),
            link=first.link or listed.link or (first.target if first.signal == "link" else None),
            tag=listed.tag or (first.target if first.signal == "tag" else None),
            delays=tuple(delays.items()),
        )
        if first.signal in ("repost", "reply"):
            target = post(self._db, first.target)
            return replace(pushed, target_words=listed.text or target.text, source=author(target) or listed.source)
        if not pushed.words and first.signal != "delete":
            words = listed.text or (first.signal == "text" and pushed.cascade and post(self._db, pushed.cascade).text)
            return replace(pushed, words=(words,) if words else ())
        return pushed

    def _own_words(self, acts: list[ActRow]) -> tuple[str, ...]:
        posted = (events.get(self._db, act.event) for act in acts[:_SEARCHED_FOR_EXAMPLES] if act.event)
        return tuple(dict.fromkeys(event.text for event in posted if event and event.text))[:_EXAMPLES]

    def accounts(self, page: slice) -> tuple[Member, ...]:
        busiest = sorted(self.members, key=lambda account: -len(self.members[account]))
        return tuple(map(self._member, busiest[page]))

    def _member(self, account: str) -> Member:
        acts = self.members[account]
        member = Member(account=account, handle=self._group.handles.get(account), acts=len(acts))
        if not acts:
            return member
        last = acts[-1]
        member = replace(member, handle=member.handle or last.handle, first=utc(acts[0].time), last=utc(last.time))
        if last.event and (event := events.get(self._db, last.event)):
            created = None if event.account_created is None else utc(event.account_created)
            return replace(member, followers=event.followers, created=created)
        return member

    def favourites(self) -> dict[str, Ranking]:
        """Whose posts, which domains and which tags it pushed, each counted in pushes."""
        if not self._counted:
            group = self._group
            return {"sources": group.sources, "domains": group.domains, "tags": tuple((tag, 0) for tag in group.tags)}
        found: dict[str, list[str | None]] = {"sources": [], "domains": [], "tags": []}
        for first, *_ in self._pushes.values():
            on_a_post = first.signal in ("repost", "reply")
            if on_a_post:
                found["sources"].append(author(post(self._db, first.target)) or self._listed([first]).source)
            event = (on_a_post and events.get(self._db, first.target)) or events.get(self._db, first.event or "")
            links = [first.target] if first.signal == "link" else whole_links(event) if event else []
            found["domains"] += {terms.domain_of(link) for link in links}
            found["tags"] += [first.target] if first.signal == "tag" else terms.tags_of(event) if event else []
        return {key: ranked(values) for key, values in found.items()}

    def posts(self, page: slice) -> tuple[Post, ...]:
        return tuple(post(self._db, cascade, acts=acts or None) for cascade, acts in self.cascades.most_common()[page])


def ties(acts: Iterable[ActRow], accounts: Sequence[str]) -> tuple[tuple[str, str, int], ...]:
    """(account, account, pushes shared), the strongest first. Of very many accounts, only a sample of the pairs."""
    pushes: dict[str, set[str]] = {account: set() for account in accounts}
    in_push = defaultdict(list)
    for act in (act for act in acts if act.account in pushes):
        pushes[act.account].add(act.push)
        in_push[act.push].append(act.account)
    every = len(accounts) <= ALL_TIES_UP_TO
    pairs = combinations(accounts, 2) if every else (tie[:2] for tie in reports.ties(list(in_push.values())))
    weighed = ((one, other, len(pushes[one] & pushes[other])) for one, other in pairs)
    return tuple(sorted((tie for tie in weighed if tie[2]), key=lambda tie: -tie[2]))
