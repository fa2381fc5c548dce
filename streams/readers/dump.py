"""Opens whatever dumps the user has as one ordered run of events."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from detector.errors import TurfwatchError
from detector.records.events import Event
from streams.readers import order
from streams.readers.containers.delimited import read_delimited
from streams.readers.containers.json_records import is_json, json_records
from streams.readers.containers.parquet import parquet_records
from streams.readers.containers.sources import OnProgress, Source, Unreadable, decoded, is_workbook, walk
from streams.readers.datasets import fakenewsnet, pheme, weibo
from streams.readers.datasets.tree_files import TreeFiles
from streams.readers.datasets.twitter15 import Twitter15
from streams.readers.intake import BAD_RECORD, Intake, OnReject, reason_for
from streams.readers.notes import Notes
from streams.readers.options import MAX_OPENING_REJECTS, Format, ReadOptions
from streams.readers.platforms import telegram
from streams.readers.platforms.records import RecordParser, unwrapped
from streams.readers.stage import Staging
from streams.readers.tables.table import look_ahead
from streams.readers.ties import named_ids


class Dump:
    """Events with duplicates dropped and roots found. They lie in temporary files until the dump is closed."""

    def __init__(self, staging: Staging, intake: Intake) -> None:
        self.count = order.place_events(staging, intake.notes.counts)
        self.rejected = intake.rejected
        self.labels = intake.labels  # By cascade, where a research set carries them.
        self.topics = intake.topics  # The news event of each cascade, likewise.
        self.follows = intake.follows
        self.notes = intake.notes.sentences()  # Sentences: what was taken for what, repaired and not read.
        self.counts = dict(+intake.notes.counts)  # Of repairs, and of what was not read. One that is zero is left out.
        self._staging = staging

    @cached_property
    def deleted(self) -> list[str]:
        """The ids of its deletes."""
        return [id_ for (id_,) in self._staging.rows("SELECT DISTINCT id FROM events WHERE rank = 2")]

    def events(self, reopen_seconds: float | None = None) -> Iterator[Event]:
        """In time order; at one instant roots come first and deletes last.

        A reply or quote that is named as a root comes twice: as a leaf of its thread, and with its own id as `root`.
        Its delete comes once for each.

        The engine forgets a closed cascade. So with `reopen_seconds`, an event that follows a longer gap in its cascade
        is followed by the root once more, unless that was deleted.
        """
        if reopen_seconds is not None:
            self._staging.run(order.REOPENERS, {"gap": reopen_seconds})
            self._staging.run(order.REPEATS)
        yield from self._events(order.IN_TIME if reopen_seconds is None else order.IN_TIME_REOPENING)

    def distinct_events(self) -> Iterator[Event]:
        """Each event once, in time order. Reading these again gives the same `events`."""
        return self._events(order.ONCE_EACH)

    def cascades(self) -> Iterator[list[Event]]:
        """One cascade's events at a time, each list in time order."""
        return (list(events) for _, events in groupby(self._events(order.BY_CASCADE), attrgetter("cascade")))

    def _events(self, query: str) -> Iterator[Event]:
        for payload, place, size, root, parent in self._staging.rows(query):
            event = self._staging.event(payload, place, size)
            # If what it named as its root turned out to be a repost, that is where it came from.
            yield event if root is None else replace(event, root=root, parent=event.parent or parent)

    def close(self) -> None:
        self._staging.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_dump(
    paths: Sequence[Path | str] | Path | str,
    options: ReadOptions | None = None,
    on_reject: OnReject | None = None,
    on_progress: OnProgress | None = None,
    kept: Iterable[Event] | Callable[[set[str] | None], Iterable[Event]] = (),
) -> Dump:
    """Read files, folders, archives or "-" to the end. Bad records go to `on_reject`, and the reading goes on.

    `kept` is what `Dump.events` gave in an earlier run. It has no part in the notes, the counts or the progress.
    A function is given `named_ids`, and need return only the cascades that those ids lie in.
    """
    given = [Path(path) for path in ([paths] if isinstance(paths, Path | str) else paths)]
    options, staging = options or ReadOptions(), Staging()
    try:
        intake = Intake(staging.add, on_reject, Notes(staging.add_versions))
        _read_files(walk(given, on_progress), intake, options)
        for event in kept(named_ids(staging)) if callable(kept) else kept:
            staging.add(event, kept=True)
        intake.notes.warn_of_unused(options)
        dump = Dump(staging, intake)
        if not dump.count and (bad := intake.first_rejected):
            gave_up = f". A file was given up after {MAX_OPENING_REJECTS:,} bad records" * intake.gave_up_on_rejects
            raise TurfwatchError(f"nothing could be read: {bad}{gave_up}")
        if not dump.count and not intake.accepted:
            raise TurfwatchError(f"nothing could be read: there are no records in {', '.join(map(str, given))}")
    except BaseException:
        staging.close()
        raise
    return dump


def _read_files(sources: Iterable[Source], intake: Intake, options: ReadOptions) -> None:
    """Hands each file to the reader of its format."""
    asked, twitter15, trees = options.format, Twitter15(intake), TreeFiles(intake)
    # Each says whether a file was one of its own.
    research: dict[Format, Callable[[Source], bool]] = {
        Format.PHEME: lambda source: pheme.read(source, intake),
        Format.WEIBO: lambda source: weibo.read(source, intake),
        Format.TWITTER15: twitter15.read,
        Format.FAKENEWSNET: lambda source: fakenewsnet.read(source, intake, asked is Format.FAKENEWSNET),
        Format.TREES: lambda source: trees.read(source, asked is Format.TREES),
    }
    for source in sources:
        try:
            if any(read(source) for name, read in research.items() if asked in (Format.AUTO, name)):
                continue
            if asked in research:
                raise Unreadable(f"not a file of the {asked} layout")
            if is_workbook(source.head):
                from streams.readers.containers.workbooks import read_workbook  # Few dumps need the library.

                read_workbook(source, intake, options)
            elif source.head.startswith(b"PAR1\x15"):
                _read_records(source, parquet_records(source), intake, options)
            else:
                source = decoded(source, options.encoding)  # This one counts the lines, which `give_up` names.
                _read_text(source, intake, options)
        except (Unreadable, *BAD_RECORD) as error:
            intake.give_up(source, reason_for(error))
    twitter15.finish()


def _read_text(source: Source, intake: Intake, options: ReadOptions) -> None:
    asked = options.format
    if asked is Format.TELEGRAM or (asked is Format.AUTO and telegram.is_export(source.head)):
        telegram.read_export(source, intake, options)
    elif asked is Format.TABLE or (asked is Format.AUTO and not is_json(source.head)):
        read_delimited(source, intake, options)
    else:
        _read_records(source, unwrapped(json_records(source)), intake, options)


def _read_records(source: Source, records: Iterator[bytes], intake: Intake, options: ReadOptions) -> None:
    parser = RecordParser(options, intake.notes)
    sample, records = look_ahead(source, records, len)
    parser.sample(sample)
    try:
        intake.take(source, records, parser.parse)
    finally:
        if parser.objects.table:
            intake.notes.columns(source.name, parser.objects.table.said)
