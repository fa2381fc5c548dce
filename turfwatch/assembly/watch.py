"""`watch`: a live source in, and a folder of results or a Kafka topic out."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from detector.errors import TurfwatchError
from detector.flow.topology import FlowOptions
from detector.records.base import stable_id
from storage.sqlite import connect
from streams.live.journal import Journal
from streams.live.to_folder import FolderSink
from streams.local.live import LiveFlow
from streams.results import FILES, JOURNAL, SUMMARY, Summary
from streams.store.database import SCHEMA, STORE, note
from streams.store.folder import locked
from turfwatch.console.store.folder import forget_deleted_meanings, take_in_decisions
from turfwatch.migrations.folders import upgrade_folder
from turfwatch.migrations.watches import take_over


@contextmanager
def open_journal(folder: Path, recording: Path | None = None) -> Iterator[Journal]:
    results = [folder / name for name in FILES.values()]
    if not (folder / JOURNAL).exists() and any(path.exists() for path in results):
        raise TurfwatchError(f"{folder} holds the results of a scan; give the watch its own --out")
    if recording and recording.resolve() in [path.resolve() for path in (*results, folder / SUMMARY, folder / STORE)]:
        raise TurfwatchError(f"--record {recording} is one of the result files; choose another name")
    folder.mkdir(parents=True, exist_ok=True)
    with closing(Journal(folder / JOURNAL)) as journal:
        yield journal


@contextmanager
def open_folder(
    folder: Path,
    journal: Journal,
    options: FlowOptions,
    settings: dict[str, Any],
    on_raised: Callable[[Any], None],
    retention_seconds: float | None = None,
    reusable: dict[str, Any] | None = None,
) -> Iterator[FolderSink]:
    """`on_raised` hears once of each alert, lead and claim of high priority.

    `settings` go in the summary. With the `reusable` ones, a console counts corrections once the watch has stopped.
    """
    with locked(folder):
        upgrade_folder(folder)
        take_in_decisions(folder)
        with closing(connect(folder / STORE, SCHEMA)) as db:
            try:
                take_over(db, journal, options)
                note(db, "settings", reusable)
                flow = LiveFlow(options, folder, db, on_raised, retention_seconds)
            except ValueError as error:
                raise TurfwatchError(f"cannot go on from the results in {folder} ({error}); use a new --out") from None
            versions = {"turfwatch": version("turfwatch")}
            about = Summary(id=stable_id(settings), counts={}, settings=settings, versions=versions)
            with closing(flow):
                yield FolderSink(flow, about)
        forget_deleted_meanings(folder)
