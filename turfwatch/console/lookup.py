"""`turfwatch lookup`: the console's search of the events, with no console running."""

from collections.abc import Iterator
from pathlib import Path

from detector.errors import TurfwatchError
from detector.records.events import Event
from streams.store.database import STORE
from turfwatch.console.meanings import Meanings, Progress, asked
from turfwatch.console.search import found_events
from turfwatch.console.store.folder import opened


def look_up(folder: Path, query: str, store: Path | None = None) -> Iterator[Event]:
    """Newest first."""
    if not query.strip():
        raise TurfwatchError("name an account, a link, a domain, a tag or some words to look up")
    with opened(folder, store) as db:
        yield from found_events(db, "search", query.encode(errors="replace").decode())


def look_up_like(folder: Path, sentence: str, limit: int, store: Path | None, progress: Progress) -> list[Event]:
    """The first post of each text, the nearest in meaning first. Texts that the index lacks are embedded first."""
    asked(sentence)  # Before minutes of indexing.
    with opened(folder, store) as db:
        meanings = Meanings(folder / STORE)
        meanings.update(progress)
        return [hit.event for hit in meanings.like(db, sentence, limit)]
