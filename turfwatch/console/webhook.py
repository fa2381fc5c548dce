"""Tells another system of new incidents and of new claims of high priority.

The store says which are owed, and one is struck off only when the receiver has accepted it, so delivery is at least
once and outlasts a restart. Those that arrive between two messages share the next, so a surge is no flood.
"""

from dataclasses import dataclass, field
from html import escape
from sqlite3 import Connection
from typing import Any, Literal
from urllib.parse import urlsplit

import httpx
import msgspec
from msgspec.structs import replace

from detector.claims.records import Claim
from detector.records.alerts import CoordinationAlert
from detector.records.base import SCHEMA, encode
from detector.retry_after import retry_after
from storage.sqlite import column, transaction
from turfwatch.console import lists
from turfwatch.console.cases import Brief, Incident, Standing
from turfwatch.console.phrases import case_path, clip, counted, standing, title
from turfwatch.console.queries import is_public, largest_pushes, most_active
from turfwatch.console.store import list_rows
from turfwatch.console.store.database import recall, remember

PER_MESSAGE = {"generic": 100, "slack": 10}
LONGEST_WAIT_SECONDS = 300
_REFUSAL_CHARS = 200
# A field that is not listed is left out for a restricted author, so one that is added later cannot leak.
_NAMING_NOBODY = {"id", "kind", "state", "time", "size", "score", "grown", "decision", "by", "pattern", "signal"}
_NAMING_NOBODY |= {"priority", "high_priority", "reach", "accounts", "trend"}
_OWED = (
    "SELECT id FROM announcements CROSS JOIN rows ON id = incident WHERE NOT sent AND list = ? "
    "ORDER BY urgency DESC, id"
)


@dataclass
class Webhook:
    url: str = field(repr=False)  # Often a secret in itself, so it is never shown.
    shape: Literal["generic", "slack"]
    gap_seconds: float
    console_url: str
    problem: str | None = None
    _failures: int = 0

    def send_owed(self, db: Connection) -> float | None:
        """Send one message if any is owed, and say how long to wait before the next."""
        _skip_those_decided_before_the_first_message(db)
        with transaction(db, "DEFERRED"):
            owed = {name: column(db, _OWED, (name,)) for name in ("alerts", "claims")}
            incidents, claims = (
                [_for_the_public(db, lists.incident(db, id_)) for id_ in ids[: PER_MESSAGE[self.shape]]]
                for ids in owed.values()
            )
        if not incidents and not claims:
            self.problem, self._failures = None, 0
            return None
        more = len(owed["alerts"]) - len(incidents), len(owed["claims"]) - len(claims)
        message = (self._generic if self.shape == "generic" else self._slack)(incidents, claims, *more)
        if wait := self._post(message):
            return wait
        # A person is told how many more there are; a program gets them in the next message.
        done = [one.id for one in incidents + claims] if self.shape == "generic" else owed["alerts"] + owed["claims"]
        with transaction(db):
            db.executemany("INSERT OR REPLACE INTO announcements VALUES (?, 1)", zip(done))
        return self.gap_seconds

    def send_trial(self) -> None:
        """Send one message that announces nothing. `problem` then says whether it was accepted."""
        trial = {"text": "turfwatch check: this webhook works."}
        self._post(self._generic([], [], 0, 0) if self.shape == "generic" else trial)

    def complaint(self, db: Connection) -> str | None:
        """A failure matters only while something is owed, and the next try may be minutes away."""
        return self.problem if db.execute("SELECT 1 FROM announcements WHERE NOT sent").fetchone() else None

    def _post(self, message: dict[str, Any]) -> float | None:
        """If it fails, how long to wait before trying again."""
        asked = None
        try:
            headers = {"Content-Type": "application/json"}
            with httpx.stream("POST", self.url, content=encode(message), headers=headers, timeout=10) as response:
                if response.is_success:
                    self.problem, self._failures = None, 0
                    return None
                asked = retry_after(response.headers)
                self.problem = f"it answered {response.status_code}{self._refusal(response)}"
        except httpx.HTTPError as error:
            self.problem = f"it could not be reached ({type(error).__name__})"
        self._failures = min(self._failures + 1, 16)
        backoff = min(self.gap_seconds * 2 ** (self._failures - 1), LONGEST_WAIT_SECONDS)
        return max(backoff, self.gap_seconds, min(asked or 0, 3_600))

    def _refusal(self, response: httpx.Response) -> str:
        """The start of its body, less any part of the address that it repeats."""
        body = next(response.iter_text(10 * _REFUSAL_CHARS), "")
        address = urlsplit(self.url)
        for secret in (*address.path.split("/"), *address.query.replace("=", "&").split("&")):
            body = body.replace(secret, "…") if len(secret) >= 8 else body
        body = " ".join("".join(char if char.isprintable() else " " for char in body).split())
        return f" ({clip(body, _REFUSAL_CHARS)})" if body else ""

    def _link(self, incident: Incident) -> str:
        return self.console_url + case_path(incident.lead)

    def _generic(
        self, incidents: list[Incident], claims: list[Incident], more: int, more_claims: int
    ) -> dict[str, Any]:
        message = {
            "schema": SCHEMA,
            "incidents": [msgspec.to_builtins(one) | {"url": self._link(one)} for one in incidents],
            "more": more,
        }
        listed = [msgspec.to_builtins(one.lead) | {"url": self._link(one)} for one in claims]
        return message | ({"claims": listed, "more_claims": more_claims} if claims else {})

    def _slack(self, incidents: list[Incident], claims: list[Incident], more: int, more_claims: int) -> dict[str, Any]:
        """Nothing from a post goes into markup, where it could mention a channel or pose as a link.

        Mattermost shows `text` alone, so that has the links too.
        """
        headlines, links, blocks = [], [], []
        for listed, rest, noun, path in (
            (claims, more_claims, "new claim", "/claims"),
            (incidents, more, "new incident", "/?state=new"),
        ):
            headlines += [counted(len(listed) + rest, noun)] if listed else []
            for one in listed:
                decided = (
                    "" if one.state is Standing.NEW else f" (already {standing(one.state, one.lead.kind).lower()})"
                )
                links.append(f"<{self._link(one)}|{title(one.lead, scored=True)}{decided}>")
                blocks.append(_section("mrkdwn", f"*{links[-1]}*"))
                blocks.append(_section("plain_text", escape(clip(_words(one), 300), quote=False)))
            if rest:
                links.append(f"<{self.console_url}{path}|And {rest:,} more in the console>")
                blocks.append(_section("mrkdwn", links[-1]))
        text = "\n".join([f"turfwatch: {' and '.join(headlines)}", *links])
        return {"text": text, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def _skip_those_decided_before_the_first_message(db: Connection) -> None:
    """A desk that has worked for weeks with no webhook does not want all those weeks sent."""
    if not recall(db, "webhook"):
        with transaction(db):
            db.execute("UPDATE announcements SET sent = 1 WHERE incident IN (SELECT id FROM rows WHERE state != 'new')")
            remember(db, "webhook", True)


def _for_the_public(db: Connection, incident: Incident) -> Incident:
    """A restricted author's case keeps its counts and its link. Even a post's id names its author on Bluesky."""
    lead = incident.lead
    if not lead.restricted and all(is_public(db, post) for post in _drawn_on(db, lead) if post):
        return incident
    kept = {name: getattr(lead, name) for name in lead.__struct_fields__ if name in _NAMING_NOBODY}
    return replace(incident, lead=type(lead)(**kept, restricted=True))


def _drawn_on(db: Connection, lead: Brief) -> list[str | None]:
    """The posts whose words, ids or authors its line may show."""
    record = list_rows.subject(db, lead.id)
    if isinstance(record, Claim):
        return [record.text_event, record.first_poster.event if record.first_poster else None]
    if isinstance(record, CoordinationAlert):
        own = [event for _, _, event in most_active(db, record)]
        pushes = [*largest_pushes(db, record), *((push.signal, push.target, push.text_event) for push in record.pushes)]
        pushed = [target if signal in ("repost", "reply") else event for signal, target, event in pushes]
        return [*own, *pushed]
    return [lead.cascade]


def _words(incident: Incident) -> str:
    lead = incident.lead
    if lead.restricted:
        return "An author may have asked not to be shown to the public, so it is only in the console."
    if lead.kind == "coordination":
        return lead.reason or "No reason was given."
    return ": ".join([*lead.names[: lead.kind == "cascade"], lead.text or "no text is known"])


def _section(kind: str, text: str) -> dict[str, Any]:
    return {"type": "section", "text": {"type": kind, "text": text}}
