"""Tells another system of new incidents.

The store says which are owed, and one is struck off only when the receiver has accepted it, so delivery is at least
once and outlasts a restart. Incidents that arrive between two messages share the next, so a surge is no flood.
"""

from dataclasses import dataclass, field
from html import escape
from sqlite3 import Connection
from typing import Any, Literal
from urllib.parse import quote

import httpx
import msgspec

from detector.records import SCHEMA, encode
from turfwatch.console.cases import Incident
from turfwatch.console.queries import select_incidents
from turfwatch.console.store import transaction
from turfwatch.console.wording import clip, counted, score

PER_MESSAGE = {"generic": 100, "slack": 10}
LONGEST_WAIT_SECONDS = 300
_OWED = "id IN (SELECT incident FROM announcements WHERE NOT sent) AND +state = 'new'"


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
        with transaction(db, "DEFERRED"):
            owed = [id_ for (id_,) in db.execute("SELECT incident FROM announcements WHERE NOT sent")]
            incidents = select_incidents(db, _OWED, (), "+urgency", PER_MESSAGE[self.shape])
            (waiting,) = db.execute(f"SELECT count(*) FROM incidents WHERE {_OWED}").fetchone()
        more = waiting - len(incidents)
        if incidents and (wait := self._post(self._message(incidents, more))):
            return wait
        # A person is told how many more there are; a program gets them in the next message.
        done = [incident.id for incident in incidents] if more and self.shape == "generic" else owed
        if done:
            with transaction(db):
                db.executemany("UPDATE announcements SET sent = 1 WHERE incident = ?", [(id_,) for id_ in done])
        return self.gap_seconds if incidents else None

    def _post(self, message: dict[str, Any]) -> float | None:
        """If it fails, how long to wait before trying again."""
        asked = ""
        try:
            headers = {"Content-Type": "application/json"}
            with httpx.stream("POST", self.url, content=encode(message), headers=headers, timeout=10) as response:
                if response.is_success:
                    self.problem, self._failures = None, 0
                    return None
                self.problem = f"it answered {response.status_code}"
                asked = response.headers.get("Retry-After", "")
        except httpx.HTTPError as error:
            self.problem = f"it could not be reached ({type(error).__name__})"
        self._failures = min(self._failures + 1, 16)
        backoff = min(self.gap_seconds * 2 ** (self._failures - 1), LONGEST_WAIT_SECONDS)
        return max(backoff, self.gap_seconds, min(int(asked[:9]), 3_600) if asked.isdecimal() else 0)

    def _link(self, incident: Incident) -> str:
        return f"{self.console_url}/cases/{quote(incident.lead.id, safe='')}"

    def _message(self, incidents: list[Incident], more: int) -> dict[str, Any]:
        if self.shape == "generic":
            listed = [msgspec.to_builtins(incident) | {"url": self._link(incident)} for incident in incidents]
            return {"schema": SCHEMA, "incidents": listed, "more": more}
        blocks = [block for incident in incidents for block in self._slack_blocks(incident)]
        if more:
            blocks.append(_section("mrkdwn", f"<{self.console_url}/|And {more:,} more in the queue>"))
        headline = f"turfwatch: {counted(len(incidents) + more, 'new incident')}"
        return {"text": headline, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}

    def _slack_blocks(self, incident: Incident) -> list[dict[str, Any]]:
        """Nothing from a post goes into markup, where it could mention a channel or pose as a link."""
        lead = incident.lead
        if lead.kind == "cascade":
            title = f"A cascade of {counted(lead.size, 'post')}, scored {score(lead.score)}"
            words = f"{lead.names[0]}: {lead.text or 'no text is known'}"
        else:
            title, words = f"{counted(lead.size, 'account')} acting together", lead.reason or "No reason was given."
        link = _section("mrkdwn", f"*<{self._link(incident)}|{title}>*")
        return [link, _section("plain_text", escape(clip(words, 300), quote=False))]


def _section(kind: str, text: str) -> dict[str, Any]:
    return {"type": "section", "text": {"type": kind, "text": text}}
