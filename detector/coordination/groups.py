"""Turns findings into groups with lasting ids.

Two accounts are tied when each one's own test named the other, so a bystander who stumbles into a few pushes, and to
whom the whole group looks like partners, stays out. One of the two must be a founder, whose evidence was
enough by itself. Groups are the Louvain communities of the ties that have three founders or more.
"""

from collections import Counter
from collections.abc import Iterable
from heapq import nlargest
from itertools import groupby, islice

import msgspec

from detector.alerts import CoordinationAlert
from detector.coordination.evidence import Member, group_alert, merged_alert
from detector.coordination.options import CoordinationOptions
from detector.coordination.surprise import Finding
from detector.records import stable_id

MIN_GROUP = 3
MAX_MEMBERS = 20_000  # In all groups together. Those longest unseen go first.
MAX_PARTNERS = 512
MAX_MEETINGS = 128
TIES_AN_ACCOUNT = 10  # Communities are found on each account's strongest ties, not on all pairs.
RESOLUTION = 0.3  # Under 1, so that a group whose members often miss a push stays whole.


class Group(msgspec.Struct):
    since: float
    accounts: list[str]
    told: str = ""  # A digest of its last alert.


class Groups(msgspec.Struct):
    """Plain data throughout, so that a worker can store it."""

    members: dict[str, Member] = {}  # The most recently found last.
    groups: dict[str, Group] = {}

    def add(self, findings: Iterable[Finding], options: CoordinationOptions) -> list[CoordinationAlert]:
        """Take in whole ticks of findings, in any order, and give the alerts that are new or have changed."""
        alerts = []
        for now, batch in groupby(sorted(findings, key=lambda f: (f.time, f.account)), lambda f: f.time):
            self._forget(now - options.horizon_seconds)
            found = [self._note(finding) for finding in batch]
            changed = {group for account in found if (group := self.members[account].group)}
            loose = [account for account in found if self._has_outside_tie(account)]
            if loose:
                alerts += self._regroup(loose, now, changed)
            for id_ in sorted(changed & self.groups.keys()):
                alerts += self._news(id_)
        return alerts

    def ties(self, account: str) -> dict[str, float]:
        own = self.members[account]
        return {
            other: min(weight, member.partners[account])
            for other, weight in own.partners.items()
            if (member := self.members.get(other)) and account in member.partners and (own.founder or member.founder)
        }

    def _note(self, finding: Finding) -> str:
        member = self.members.pop(finding.account) if finding.account in self.members else Member()
        self.members[finding.account] = member
        member.seen, member.handle = finding.time, finding.handle or member.handle
        member.founder |= finding.founding
        member.log_chance = min(member.log_chance, finding.log_chance)
        partners = finding.partners | {
            other: max(weight, finding.partners.get(other, 0)) for other, weight in member.partners.items()
        }
        member.partners = dict(islice(partners.items(), MAX_PARTNERS))
        meetings = {*member.meetings, *finding.meetings}
        member.meetings = sorted(meetings, key=msgspec.structs.astuple)[-MAX_MEETINGS:]
        return finding.account

    def _forget(self, cutoff: float) -> None:
        while self.members:
            account, member = next(iter(self.members.items()))
            if member.seen >= cutoff and len(self.members) <= MAX_MEMBERS:
                return
            del self.members[account]
            if member.group:
                self.groups[member.group].accounts.remove(account)
                if not self.groups[member.group].accounts:
                    del self.groups[member.group]

    def _has_outside_tie(self, account: str) -> bool:
        group = self.members[account].group
        return any(group is None or self.members[other].group != group for other in self.ties(account))

    def _strongest(self, account: str) -> list[tuple[str, float]]:
        return nlargest(TIES_AN_ACCOUNT, self.ties(account).items(), key=lambda tie: (tie[1], tie[0]))

    def _communities(self, seeds: list[str]) -> list[list[str]]:
        """Of the seeds, all that they are tied to, and the groups of those. The largest come first."""
        import networkx as nx  # Slow to load, and most streams have no group.

        graph, opened = nx.Graph(), set()
        queue = list(dict.fromkeys([*seeds, *(other for seed in seeds for other in self.ties(seed))]))
        reached = set(queue)
        for account in queue:
            ties = self._strongest(account)
            graph.add_node(account)
            graph.add_weighted_edges_from((account, other, weight) for other, weight in ties)
            others = [other for other, _ in ties]
            if (group := self.members[account].group) and group not in opened:
                opened.add(group)
                others += self.groups[group].accounts
            queue += [other for other in dict.fromkeys(others) if other not in reached]
            reached.update(others)
        # Sets of numbers iterate alike in every process, and sets of strings do not.
        names = list(graph)
        communities = nx.community.louvain_communities(
            nx.convert_node_labels_to_integers(graph), resolution=RESOLUTION, seed=0
        )
        return sorted((sorted(names[n] for n in community) for community in communities), key=lambda c: (-len(c), c))

    def _regroup(self, seeds: list[str], now: float, changed: set[str]) -> list[CoordinationAlert]:
        """A community keeps the id that most of its accounts had. A group whose id nobody keeps has merged."""
        communities = self._communities(seeds)
        before = {account: self.members[account].group for community in communities for account in community}
        old = {id_: self.groups.pop(id_) for id_ in dict.fromkeys(before.values()) if id_}
        for community in communities:
            votes = Counter(id_ for account in community if (id_ := before[account]) and id_ in old)
            id_ = min(votes, key=lambda id_: (-votes[id_], old[id_].since, id_), default=None)
            if id_:
                self.groups[id_] = msgspec.structs.replace(old.pop(id_), accounts=community)
            elif sum(self.members[account].founder for account in community) >= MIN_GROUP:
                id_ = stable_id("group", now, community[0])
                self.groups[id_] = Group(now, community)
            for account in community:
                self.members[account].group = id_
            if id_:
                changed.add(id_)
        return [
            merged_alert(self._alert(id_, group), self.members[group.accounts[0]].group or id_)
            for id_, group in old.items()
        ]

    def _alert(self, id_: str, group: Group) -> CoordinationAlert:
        members = {account: self.members[account] for account in group.accounts}
        ties = {
            (min(account, other), max(account, other)): weight
            for account in members
            for other, weight in self._strongest(account)
            if other in members
        }
        return group_alert(id_, members, ties)

    def _news(self, id_: str) -> list[CoordinationAlert]:
        group = self.groups[id_]
        digest = stable_id([(account, self.members[account].meetings) for account in group.accounts])
        if digest == group.told:
            return []
        group.told = digest
        return [self._alert(id_, group)]
