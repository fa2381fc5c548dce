"""An export with numbered names in place of its accounts, built only from the fields that are listed here.

A field that is not listed gets its default, so one that is added later cannot leak. Whatever looks an account up goes
too: ids of posts, links, tags, and exact counts of followers. The words and times of posts stay, since they are the
evidence, and a search of the platform for them may still find their author.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from detector.claims.records import Claim, Match, Poster, Reason
from detector.records.alerts import CascadeAlert, CoordinationAlert
from detector.records.events import Event
from detector.records.snapshots import Node, Snapshot
from detector.records.verdicts import Drivers, Example, Subchain, Verdict
from streams.results import Input, Summary
from turfwatch.console.cases import Brief, Case, ClaimBrief, Dossier, Member, Post, Pushed, Step
from turfwatch.console.exports.prose import Pseudonyms
from turfwatch.console.exports.whole import Whole
from turfwatch.console.groups import ActRow
from turfwatch.console.phrases import UNKNOWN_ACCOUNT

_BRIEF = {
    "keep": "kind state time size score grown former restricted deleted pattern signal",
    "post": "id cascade",
    "account": "names",
    "tag": "tags",
    "prose": "reason text",
    "analyst": "by",
}
# For each type, what is done with which of its fields. "blank" is for a field that has no default.
SHOWN: dict[type, dict[str, str]] = {
    Whole: {"inside": "dossier events acts"},
    Dossier: {
        "keep": "totals minutes",
        "inside": "case claim claims successor pushes accounts posts denials nearby summary",
        "by post": "named",
        "account": "restricted",
        "pairs": "ties sources",
        "domains": "domains",
    },
    Case: {"keep": "usual", "inside": "brief alert snapshot verdicts related history"},
    Brief: _BRIEF,
    ClaimBrief: {
        "keep": f"{_BRIEF['keep']} tags priority high_priority reach accounts trend tracked",
        "post": "id",
        "account": "names",
        "prose": "reason",
        "note": "text",  # The desk may have written it.
        "analyst": "by",
        "inside": "factcheck",
    },
    Step: {"keep": "action size time undone posts stance", "note": "note text", "analyst": "by"},
    Event: {
        "keep": "kind time restricted",
        "post": "id root parent",
        "account": "author",
        "prose": "text",
        "link": "links",
        "tag": "tags",
        "round": "followers reposts likes views",
    },
    ActRow: {
        "keep": "signal time",
        "push": "push",
        "post": "event cascade target",
        "account": "account",
        "blank": "handle",
    },
    Pushed: {
        "keep": "signal start seconds accounts whole",
        "push": "id",
        "post": "target cascade",
        "account": "source",
        "link": "link",
        "tag": "tag",
        "prose": "words target_words",
        "pairs": "delays",
    },
    Member: {"keep": "acts first last", "account": "account", "round": "followers"},
    Post: {
        "keep": "time deleted seen posts stance disputes acts",
        "post": "cascade",
        "account": "account",
        "prose": "text",
        "round": "followers reposts views",
    },
    Snapshot: {
        "keep": "trigger started time size lang features spread",
        "post": "id cascade",
        "tag": "tags",
        "inside": "nodes",
        "blank": "url",
    },
    Node: {
        "keep": "kind delay_seconds reach edge above deleted",
        "post": "id parent",
        "account": "author",
        "prose": "text",
        "round": "followers account_age_days",
    },
    Verdict: {
        "keep": "trigger time size label score judge features threshold score_source parts fallback",
        "post": "id snapshot cascade",
        "prose": "model_reasoning caveat",
        "inside": "examples subchains drivers",
    },
    Drivers: {"keep": "baseline signals figures new_story", "inside": "neighbours", "blank": "words"},
    Example: {"keep": "label role similarity size", "post": "id", "prose": "text"},
    Subchain: {"keep": "probability linked", "post": "node"},
    CascadeAlert: {
        "keep": "state time score size trigger judge features",
        "post": "id incident cascade snapshot verdict",
        "account": "author",
        "prose": "reason text model_reasoning caveat",
        "inside": "first_movers examples",
        "blank": "handle url versions",
    },
    CoordinationAlert: {
        "keep": "state time pattern priority since account_count push_count act_count",
        "post": "id incident",
        "account": "accounts",
        "tag": "tags",
        "prose": "reason facts",
        "blank": "cascades pushes",
    },
    Claim: {
        "keep": "time priority high_priority topics cascades posts accounts reach first disputing_posts "
        "disputing_replies related tracked growth trend timeline",
        "post": "id text_event",
        "note": "text",
        "round": "views",
        "inside": "reasons first_poster amplifiers disputers factchecks",
    },
    Poster: {"keep": "time reach", "post": "event cascade", "account": "account", "round": "followers"},
    Reason: {"keep": "factor points", "prose": "sentence"},
    Match: {"keep": "score shown publisher rating date", "prose": "claim", "link": "url"},
    Summary: {
        "keep": "counts",
        "post": "id",
        "prose": "caveats",
        "inside": "inputs",
        "settings": "settings versions",
    },
    Input: {"keep": "sha256 bytes", "input": "name"},
}
_WORDED_SETTINGS = {"judge", "turfwatch"}  # Any other that is not a number may hold a path, a tag or a name.


def pseudonymised(whole: Whole, is_account: Callable[[str], bool]) -> Whole:
    """`is_account` knows the whole data's names, since a note may name an account that is not in this case."""
    return _Masks(whole, Pseudonyms(is_account)).inside(whole)


class _Masks:
    def __init__(self, whole: Whole, names: Pseudonyms) -> None:
        self._names = names
        each: dict[str, Callable[[Any], Any]] = {
            kind: partial(names.of, kind) for kind in ("post", "link", "tag", "analyst", "push", "input")
        }
        each |= {
            "account": self._account,
            "prose": names.prose,
            "note": names.note,
            "inside": self.inside,
            "round": _rounded,
        }
        self._rules: dict[str, Callable[[Any], Any]] = {rule: partial(_each, mask) for rule, mask in each.items()}
        self._rules |= {"keep": lambda value: value, "blank": _blank, "settings": _settings}
        self._rules["pairs"] = lambda rows: tuple((*map(self._account, row[:-1]), row[-1]) for row in rows)
        self._rules["domains"] = lambda rows: tuple((names.of("link", domain), count) for domain, count in rows)
        self._rules["by post"] = lambda posts: {names.of("post", id_): self.inside(one) for id_, one in posts.items()}
        self._learn(whole)

    def _learn(self, whole: Whole) -> None:
        """Find every account and post first, since a text may name one that is listed after it."""
        parts = list(_parts(whole))
        for part in parts:
            handle = getattr(part, "handle", None)
            if account := getattr(part, "author", None) or getattr(part, "account", None):
                self._names.pair(account, handle)
            elif handle:
                self._names.of("account", handle)
        for part in parts:
            for rule in ("account", "post", "pairs"):
                for field in SHOWN[type(part)].get(rule, "").split():
                    self._rules[rule](getattr(part, field))

    def _account(self, name: str) -> str:
        return name if name == UNKNOWN_ACCOUNT else self._names.of("account", name)

    def inside(self, part: Any) -> Any:
        if isinstance(part, Post):  # An unseen original's author is known only by a handle.
            part = replace(part, account=part.account or part.handle)
        listed = ((rule, field) for rule, fields in SHOWN[type(part)].items() for field in fields.split())
        return type(part)(**{field: self._rules[rule](getattr(part, field)) for rule, field in listed})


def _parts(part: msgspec.Struct | ActRow) -> Iterator[Any]:
    yield part
    for field in SHOWN[type(part)].get("inside", "").split():
        value = getattr(part, field)
        for inner in value if type(value) is tuple else filter(None, [value]):
            yield from _parts(inner)


def _each(mask: Callable[[Any], Any], value: Any) -> Any:
    if value is None:
        return None
    return tuple(map(mask, value)) if type(value) is tuple else mask(value)


def _rounded(value: float) -> float:
    return type(value)(float(f"{value:.1g}"))


def _blank(value: Any) -> Any:
    return type(value)() if isinstance(value, tuple | dict) else None


def _settings(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key in _WORDED_SETTINGS or isinstance(value, int | float)}
