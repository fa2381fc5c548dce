"""Keeps X's stream rules in step with the watch list. Rules without our tag are the user's, and are never changed."""

import httpx
import msgspec

from detector.errors import TurfwatchError
from streams.live.terms import Terms, fold

TAG = "turfwatch"
PATH = "/2/tweets/search/stream/rules"


class Rule(msgspec.Struct):
    id: str
    value: str = ""
    tag: str | None = None


class _Problem(msgspec.Struct):
    title: str = ""
    value: str = ""
    details: list[str] = []


class _Meta(msgspec.Struct):
    next_token: str | None = None


class _Answer(msgspec.Struct):
    data: list[Rule] = []
    errors: list[_Problem] = []
    meta: _Meta = msgspec.field(default_factory=_Meta)


def rule_for(term: str) -> str:
    """A term is never an operator: words are quoted, and `Terms` allows nothing odd in a tag or a handle."""
    folded = fold(term)
    if folded[0] == "@":
        return f"from:{folded[1:]} OR retweets_of:{folded[1:]} OR to:{folded[1:]}"
    if folded[0] == "#":
        return "#" + term[1:]
    return '"' + " ".join(term.replace("\\", " ").replace('"', " ").split()) + '"'


async def set_rules(client: httpx.AsyncClient, terms: Terms | None) -> set[str]:
    """Make our rules those of `terms`. Gives the ids of the user's own rules that do the work of one of ours.

    X refuses a second rule with the same text, so such a rule is listened to as it is.
    """
    wanted = {rule_for(term) for term in terms.typed} if terms else set()
    rules: list[Rule] = []
    page: dict[str, str] | None = {}
    while page is not None:
        answer = _read(await client.get(PATH, params=page))
        rules += answer.data
        page = {"pagination_token": answer.meta.next_token} if answer.meta.next_token else None
    if stale := [rule.id for rule in rules if rule.tag == TAG and rule.value not in wanted]:
        _read(await client.post(PATH, json={"delete": {"ids": stale}}))
    if missing := sorted(wanted - {rule.value for rule in rules}):
        answer = _read(await client.post(PATH, json={"add": [{"value": value, "tag": TAG} for value in missing]}))
        for problem in answer.errors:
            raise TurfwatchError(f"X refused the rule {problem.value!r}: {' '.join(problem.details) or problem.title}")
    return {rule.id for rule in rules if rule.tag != TAG and rule.value in wanted}


def _read(response: httpx.Response) -> _Answer:
    try:
        return msgspec.json.decode(response.raise_for_status().content, type=_Answer)
    except msgspec.DecodeError as error:
        raise httpx.DecodingError(str(error)) from None
