"""`scan`: dumps in, a folder of results out."""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, fields, replace
from functools import partial
from importlib.metadata import version
from itertools import chain
from os import PathLike
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from detector.cascades.tree import Follows, joined
from detector.errors import TurfwatchError
from detector.flow.topology import FlowOptions
from detector.records.base import stable_id
from detector.records.events import Event, Rejected
from detector.records.snapshots import ClosedTree
from storage.sqlite import column, connect, transaction
from streams.local.resume import Kept, Reusing, start_over
from streams.local.runner import open_steps
from streams.local.scan import Progress, scan_events, take_back_the_end
from streams.local.tally import Tally
from streams.readers.dump import Dump, open_dump
from streams.results import FILES, JOURNAL, REPORT, Summary, write_summary
from streams.store import files, intake, records, retention
from streams.store.database import DRAFT, SCHEMA, STORE, note, noted, summary
from streams.store.folder import locked, replacing
from streams.store.set_aside import set_aside
from turfwatch.assembly.flow import FlowSettings
from turfwatch.assembly.inputs import check_paths, plan_reading
from turfwatch.console.report import write_report
from turfwatch.console.store.folder import forget_deleted_meanings, listed_draft, take_in_decisions
from turfwatch.migrations.folders import upgrade_folder
from turfwatch.settings.readers import ReadingSettings

PathText = str | PathLike[str]


@dataclass
class ScanSettings(FlowSettings):
    reading: ReadingSettings


def run_scan(
    paths: Sequence[Path],
    out: Path,
    settings: ScanSettings,
    trees: bool,
    progress: Progress,
    caveats: Sequence[str] = (),
    resume: bool = False,
) -> Summary:
    check_paths(list(paths), out)
    options = settings.options(trees=trees)
    if (out / JOURNAL).exists():
        raise TurfwatchError(f"{out} holds the results of a watch; give the scan its own --out")
    with locked(out):
        upgrade_folder(out)
        take_in_decisions(out)
        with replacing(out) as draft, ExitStack() as stack:
            earlier = stack.enter_context(closing(connect(out / STORE if (out / STORE).exists() else "file:", SCHEMA)))
            db = stack.enter_context(closing(connect(draft / STORE, DRAFT)))
            scan = _Scan(db, earlier, settings, progress, summary(earlier) if resume else None)
            made = scan.run(paths, options, caveats)
            with transaction(db):
                made = set_aside(earlier, db, out, draft, made)
                retention.carry_over(earlier, db)
                note(db, "summary", made)
                note(db, "run", secrets.token_hex(8))
                note(db, "settings", settings.listed(absolute=True))
                files.publish(db, draft)
            if trees:
                (draft / FILES[ClosedTree]).touch()
            write_summary(draft, made)
            db.close()
            with listed_draft(draft / STORE, earlier) as listed:
                write_report(listed, draft / REPORT)
        forget_deleted_meanings(out)
    return made


class _Scan:
    """Fills a new store. `before` is the summary of the `earlier` scan, if this one resumes it."""

    def __init__(
        self, db: Connection, earlier: Connection, settings: ScanSettings, progress: Progress, before: Summary | None
    ) -> None:
        self._db, self._earlier, self._settings, self._progress, self._before = db, earlier, settings, progress, before

    def run(self, paths: Sequence[Path], options: FlowOptions, caveats: Sequence[str]) -> Summary:
        db, earlier, before, listed = self._db, self._earlier, self._before, self._settings.listed()
        reading = plan_reading(paths, self._settings.reading, before)
        if reading.keeps_earlier and not noted(earlier, "read"):
            raise TurfwatchError("that scan kept no events to go on from: scan all the dumps once without --resume")
        resumed = before if reading.keeps_earlier else None
        self._begin(bool(resumed))

        def reject(record: Rejected) -> None:
            records.put(db, record)

        kept, progress = Kept(earlier) if resumed else None, partial(self._progress, "Reading")
        touched = kept.touched if kept else ()
        with open_dump(reading.unread, self._settings.reading.options(), reject, progress, touched) as dump:
            read = Counter({"rejected": dump.rejected, **dump.counts})
            read.update(noted(earlier, "read") if resumed else {})
            count, remarks = self._follow(dump, options, kept)
        note(db, "read", read)
        tally = Tally.of_store(db)
        tally.remarks += remarks
        counts = {"events": count} | read | {"snapshots": tally.counts()["verdicts"]} | tally.counts()
        news = None
        if before:
            news, news_counts = tally.news(Tally.of_store(earlier, verdicts=False))
            counts |= {"new_events": count - before.counts["events"]} | news_counts
        return Summary(
            id=stable_id("summary", counts, listed),
            counts=counts,
            caveats=(*caveats, *reading.caveats, *tally.caveats()),
            settings=listed,
            versions={"turfwatch": version("turfwatch")} | tally.versions,
            inputs=reading.inputs,
            reading=tuple(dict.fromkeys((*(resumed.reading if resumed else ()), *dump.notes))),
            news=news,
        )

    def _begin(self, resumed: bool) -> None:
        db, earlier = self._db, self._earlier
        if resumed:
            earlier.backup(db)
            db.executescript(DRAFT.pragmas)
        with transaction(db):
            if resumed:
                retention.drop_former(db)
                take_back_the_end(db)
            else:
                retention.carry_deletions_and_corrections(earlier, db)

    def _follow(self, dump: Dump, options: FlowOptions, kept: Kept | None) -> tuple[int, list[str]]:
        """Gives the number of events in all, and the operators' caveats."""
        db, earlier, settings = self._db, self._earlier, self._settings
        follows = joined(dump.follows, noted(earlier, "follows", {}) if kept else {})
        options = replace(options, follows=joined(options.follows, follows))
        flow = stable_id(settings.flow_digest(), options.keep_trees, _sorted(options.follows))
        judge, forgotten_seconds = settings.judge_digest(), settings.growth.idle + settings.growth.reopen
        if self._before and noted(earlier, "judge") == judge and not settings.judging.decides_nothing:
            options = replace(options, judge=Reusing(options.judge, earlier))
        deleted = set(column(db, "SELECT event FROM erased")).union(dump.deleted)
        # A dump can hold a post, and not the deletion that an earlier one had.
        unheard = deleted.difference(dump.deleted)
        placed = dump.events(forgotten_seconds)
        stream: Iterator[Event] | None = placed
        untouched = kept.count_untouched() if kept else 0
        count = to_come = dump.count + untouched
        with ExitStack() as stack:
            if kept and self._before:
                stream = kept.past(placed, deleted) if noted(earlier, "flow") == flow else None
                to_come -= self._before.counts["events"] if stream else 0
            with transaction(db):
                if stream is None:
                    start_over(db)
                    if kept and untouched:
                        dump = stack.enter_context(open_dump([], kept=chain(kept.untouched(), dump.events())))
                    stream, count = dump.events(forgotten_seconds), dump.count
                intake.erase(db, dump.deleted)  # Before anything is written, so that no draft holds their words.
                operators = open_steps(db, options)
            stream = (event.without(unheard) for event in stream) if unheard else stream
            scan_events(stream, to_come, operators, db, self._progress)
        for name, value in {"follows": follows, "flow": flow, "judge": judge}.items():
            note(db, name, value)
        return count, [remark for operator in operators.values() for remark in operator.caveats()]


def _sorted(follows: Follows) -> list[tuple[str, list[str]]]:
    return sorted((follower, sorted(followed)) for follower, followed in follows.items())


def scan(
    paths: PathText | Iterable[PathText],
    out: PathText,
    *,
    trees: bool = False,
    resume: bool = False,
    config: PathText | None = None,
    **settings: Any,
) -> dict[str, int]:
    """Do what `turfwatch scan` does, and return the counts of its summary.

    A setting is a flag's name with underscores, such as `min_size=5`, `sizes=[10, 100]` or `ages="10m,1h"`.
    Raises `TurfwatchError` if one is wrong or nothing could be read.
    """
    given = [paths] if isinstance(paths, str | PathLike) else paths
    groups: list[Any] = [field.type for field in fields(ScanSettings)]
    if unknown := sorted(settings.keys() - {name for group in groups for name in group.model_fields}):
        raise TurfwatchError(f"scan has no setting named {unknown[0]!r}")
    loaded = ScanSettings.load(settings, None if config is None else Path(config))
    return run_scan([Path(path) for path in given], Path(out), loaded, trees, lambda *_: None, resume=resume).counts
