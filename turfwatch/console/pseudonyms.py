"""A case with numbered names in place of its accounts.

The numbers are given in order of appearance and no key is kept, so they cannot be worked back or matched between two
exports. Whatever looks an account up goes too: ids of posts, links, and exact counts of followers. The words and times
of posts stay, since they are the evidence, and a search of the platform for them may still find their author.
"""

import re
from collections import Counter
from typing import Any

import msgspec

from detector.alerts import CoordinationAlert
from turfwatch.console.cases import Case

_ACCOUNT_FIELDS = {"author", "accounts", "names"}
_POST_FIELDS = {"id", "incident", "cascade", "cascades", "parent", "node", "snapshot", "verdict", "groups"}
_PROSE_FIELDS = {"text", "reason", "model_reasoning", "caveat", "note"}
_BLURRED_FIELDS = {"followers", "following", "account_age_days"}
_WORD = re.compile(r"(?P<link>(?:https?|at)://\S+|\bwww\.\S+)|@?\w(?:[\w.:-]*\w)?", re.IGNORECASE)
_SHORTEST_BARE_NAME = 4  # A shorter one without its @ is far more likely an ordinary word or number.


def pseudonymised(case: Case) -> Case:
    return msgspec.convert(_Masks(case).masked(msgspec.to_builtins(case)), Case)


class _Masks:
    def __init__(self, case: Case) -> None:
        self._given: dict[tuple[str, str], str] = {}
        self._counts: Counter[str] = Counter()
        self._learn(msgspec.to_builtins(case))
        if isinstance(case.alert, CoordinationAlert):
            for account in case.alert.accounts:
                self._pair(account, case.alert.handles.get(account))

    def _learn(self, value: Any) -> None:
        """Find every account first, since a text may name one that is listed after it."""
        if isinstance(value, dict):
            if value.get("author"):
                self._pair(value["author"], value.get("handle"))
            value = list(value.values())
        if isinstance(value, list | tuple):
            for item in value:
                self._learn(item)

    def _pair(self, account: str, handle: str | None) -> None:
        mask = self._account(account)
        if handle:
            self._given["account", handle.casefold()] = mask

    def _account(self, name: str) -> str:
        return self._mask("account", name.removeprefix("@").casefold())

    def _mask(self, kind: str, value: str) -> str:
        if (kind, value) not in self._given:
            self._counts[kind] += 1
            self._given[kind, value] = f"{kind}-{self._counts[kind]}"
        return self._given[kind, value]

    def _word(self, match: re.Match[str]) -> str:
        word = match[0]
        if match["link"]:
            return self._mask("link", word)
        known = len(word) >= _SHORTEST_BARE_NAME and ("account", word.casefold()) in self._given
        return self._account(word) if known or word.startswith("@") else word

    def masked(self, value: Any, field: str = "") -> Any:
        if value is None or field in ("url", "handle"):
            return None
        if field == "handles":
            return {}
        if field == "acts":
            return [(self._account(account), seconds) for account, seconds in value]
        if field == "ties":
            return [(self._account(one), self._account(other), weight) for one, other, weight in value]
        if isinstance(value, dict):
            return {name: self.masked(item, name) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.masked(item, field) for item in value]
        if field in _ACCOUNT_FIELDS:
            return self._account(value)
        if field in _POST_FIELDS or field == "target":
            return self._mask("link" if field == "target" and "." in value else "post", value)
        if field in _PROSE_FIELDS:
            return _WORD.sub(self._word, value)
        return type(value)(float(f"{value:.1g}")) if field in _BLURRED_FIELDS else value
