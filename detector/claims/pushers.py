"""Which groups pushed which cascades, from coordination's acts. An audience is no group that pushes."""

from collections.abc import Iterable

from detector.flow.table import Table
from detector.flow.tables import Tables
from detector.records.alerts import Act

MAX_ROWS = 100_000
MAX_ACCOUNTS = 20  # Kept for a cascade. A group's acts on it name many, and one is enough to find the group.


class Pushers:
    def __init__(self, tables: Tables) -> None:
        self._accounts: Table[list[str]] = Table(tables, "pushers", list[str], MAX_ROWS)  # By cascade.
        self._groups: Table[str] = Table(tables, "groups", str, MAX_ROWS)  # By account, which can pass to another.
        self._dismissed: Table[bool] = Table(tables, "dismissed", bool, MAX_ROWS)

    def act(self, act: Act) -> list[str]:
        """The cascades that are to be looked at again, as for `lead`."""
        if act.signal in ("reply", "delete"):  # Those who reply to a post in step are as likely to be attacking it.
            return []
        self._groups.put(act.account, act.group)
        accounts = self._accounts.get(act.cascade) or []
        if act.account not in accounts and len(accounts) < MAX_ACCOUNTS:
            self._accounts.put(act.cascade, accounts := [*accounts, act.account])
        return [act.cascade] if act.account in accounts else []

    def lead(self, group: str, lead: bool) -> list[str]:
        """The cascades that are to be looked at again."""
        if lead == (group not in self._dismissed):
            return []
        if lead:
            self._dismissed.pop(group)
        else:
            self._dismissed.put(group, True)
        rows = self._accounts.rows.items()
        return [cascade for cascade, accounts in rows if group in map(self._groups.get, accounts)]

    def groups_of(self, cascades: Iterable[str]) -> tuple[str, ...]:
        groups = {self._groups.get(account) for cascade in cascades for account in self._accounts.get(cascade) or ()}
        return tuple(sorted(group for group in groups if group and group not in self._dismissed))
