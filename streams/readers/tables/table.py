"""Any table, once it is rows of cells: its header is found, its first rows are sampled, and then all are read."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain, islice
from operator import attrgetter
from typing import NamedTuple, TypeVar

from detector.records.events import BadEvent, Event
from streams.readers.containers.sources import Source, Unreadable, failing
from streams.readers.fields import attempt
from streams.readers.intake import NOT_UTF8, Intake
from streams.readers.notes import ROUNDED_IDS, Notes
from streams.readers.options import MIB, NO_COLUMN, ReadOptions
from streams.readers.tables.cells import flat_cells, structure
from streams.readers.tables.checks import check_columns, check_events
from streams.readers.tables.column_names import NOT_POSTS, bare_name, column_name, fields_named
from streams.readers.tables.columns import Columns, Doubt
from streams.readers.tables.layouts import UNKNOWN, layout_of, names_in_layouts
from streams.readers.tables.rows import RowReader
from streams.readers.tables.sample import Sample

T = TypeVar("T")

MAX_TITLE_LINES = 30
MAX_COLUMNS = 2000
SAMPLE_ROWS = 500
SAMPLE_BYTES = 8 * MIB
MAX_MENDS_TRIED = 12
MAX_NAMES_SHOWN = 25


class RawRow(NamedTuple):
    line: int
    raw: bytes  # For the record of a bad row.
    cells: list[str]
    fault: str | None = None


def look_ahead(source: Source, rows: Iterator[T], size_of: Callable[[T], int]) -> tuple[list[T], Iterator[T]]:
    """A sample of the first rows, and all the rows. Damage within the sample is raised when the reading reaches it."""
    sample, size = [], 0
    try:
        for row in islice(rows, SAMPLE_ROWS):
            sample.append((source.line, row))
            if (size := size + size_of(row)) > SAMPLE_BYTES:
                break
    except Unreadable as error:
        rows = failing(error)
    # `source.line` goes through the sampled lines again, so that a bad row is set aside under its own.
    return [row for _, row in sample], chain((row for source.line, row in sample), rows)


def mapped_names(options: ReadOptions) -> set[str]:
    return {column_name(part) for name in options.columns.values() if name != NO_COLUMN for part in name.split("+")}


def is_known(name: str, options: ReadOptions) -> bool:
    """Whether we or the user know a column of this name."""
    is_ours = bool(fields_named(name)) or bare_name(name) in names_in_layouts()
    return is_ours or column_name(name) in {*mapped_names(options), *map(column_name, options.keep_columns)}


def header_among(lines: Sequence[Sequence[str]], options: ReadOptions) -> int | None:
    """The line with most known names or, failing that, the first of the widest."""
    scores = [sum(is_known(name, options) for name in {*cells[:MAX_COLUMNS]}) for cells in lines]
    if max(scores, default=0) > 1:
        return scores.index(max(scores))
    widths = [sum(map(bool, cells)) for cells in lines]
    return widths.index(max(widths)) if max(widths, default=0) > 2 else None


def not_posts(names: Sequence[str], options: ReadOptions) -> Callable[[Sequence[str]], bool]:
    """A test for rows that a column of kinds calls something else, such as ads. Their other cells can hold anything."""
    layout, mapped = layout_of(names), options.columns.get("kind")
    listed = set(map(bare_name, [mapped] if mapped else layout.columns_for("kind")))
    places = [
        at for at, name in enumerate(names) if (bare_name(name) in listed if listed else "kind" in fields_named(name))
    ]

    @lru_cache(maxsize=256)
    def is_other(kind: str) -> bool:
        return bool(NOT_POSTS.fullmatch(bare_name(kind))) or layout.kinds.get(kind) == "other"

    def test(cells: Sequence[str]) -> bool:
        for at in places:  # noqa: SIM110  # A generator would cost more than the rest of an ad's row.
            if at < len(cells) and is_other(cells[at][:40]):
                return True
        return False

    return test


class Table:
    """Reads rows as a sample of them suggests. An object in a cell gives more columns, such as `user.id`."""

    def __init__(self, names: Sequence[str], sample: Sequence[list[str]], options: ReadOptions, notes: Notes) -> None:
        """Raises `BadEvent` if the sample cannot be read soundly."""
        self._width, self._options, self._notes = len(names), options, notes
        self._nested: dict[int, dict[str, int]] = {}  # A column, to the keys of its objects and their places in a row.
        self._names = list(names)
        for at, name in enumerate(names):
            objects = map(structure, [row[at] for row in sample if at < len(row) and row[at].startswith("{")][:50])
            keys = dict.fromkeys(key for one in objects if isinstance(one, dict) for key, _ in flat_cells(one))
            for key in (key for key in keys if is_known(f"{name}.{key}", options)):
                self._nested.setdefault(at, {})[key] = len(self._names)
                self._names.append(f"{name}.{key}")
        if len(self._names) > MAX_COLUMNS:
            raise BadEvent(f"the table has over {MAX_COLUMNS} columns")
        rows = [self._widened(row) for row in sample]
        try:
            self._columns, self._reader = self._checked(rows, options.columns)
        except Doubt as doubt:
            raise BadEvent(f"{doubt}. The columns are {_some(self._names)}. {self._remedy(rows, doubt)}") from None
        unused = {column.at for column in self._columns.unused()} - {*self._reader.kept.values()}
        self._nested = {at: keys for at, keys in self._nested.items() if not unused.issuperset(keys.values())}
        notes.kept_columns.update(self._reader.kept)
        if self._reader.has_rounded_ids:
            notes.warn(ROUNDED_IDS)
        self.said = self._described(unused - self._nested.keys())

    def _checked(self, rows: list[list[str]], mapped: Mapping[str, str]) -> tuple[Columns, RowReader]:
        columns = Columns(Sample(self._names, rows), mapped)
        check_columns(columns)
        reader = RowReader(columns, self._options)
        read = partial(reader.events, notes=Notes())
        check_events(columns, [events[-1] for row in columns.sample.rows if (events := attempt(read, row))])
        return columns, reader

    def _remedy(self, rows: list[list[str]], doubt: Doubt) -> str:
        """A `--columns` under which the sample passes every check."""
        waiting = [{**self._options.columns, **mend} for mend in doubt.mends]
        for _ in range(MAX_MENDS_TRIED):
            if not waiting:
                break
            mapped = waiting.pop(0)
            try:
                self._checked(rows, mapped)
                return "Check and pass --columns " + shlex.quote(",".join(map("=".join, mapped.items())))
            except Doubt as next_doubt:
                waiting[:0] = [mapped | dict(mend) for mend in next_doubt.mends if mapped | dict(mend) != mapped]
        return "None of them would mend this. If one holds that field, name it with --columns"

    def _described(self, unused: set[int]) -> str:
        columns, layout = self._columns, self._columns.layout
        said = [columns.spelled(), *([] if layout is UNKNOWN else [f"read as {layout.name}"])]
        mapped = (one for field in columns.mapped for one in columns.chosen.get(field, ()))
        said += [f"{one.label}, which --columns names, is empty in the first rows" for one in mapped if not one.values]
        said += self._reader.clock.remarks
        labels = [one.label for one in columns.sample.columns if one.at in unused and one.values and one.name]
        return "; ".join([*said, f"not used: {_some(labels)}"] if labels else said)

    def _widened(self, cells: list[str]) -> list[str]:
        cells = cells[: self._width] + [""] * (len(self._names) - min(len(cells), self._width))
        for at, places in self._nested.items():
            if cells[at].startswith("{") and isinstance(record := structure(cells[at]), dict):
                for key, cell in flat_cells(record):
                    if key in places:
                        cells[places[key]] = cell
        return cells

    def events(self, cells: list[str]) -> list[Event]:
        if self._nested or len(cells) != len(self._names):
            cells = self._widened(cells)
        sample = self._columns.sample
        return self._reader.events(sample.add_made(cells) if sample.made else cells, self._notes)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - MAX_NAMES_SHOWN} more" if len(names) > MAX_NAMES_SHOWN else ""
    # Where a table has no header, a post's words can pass for a name.
    return ", ".join(name[:60] if name.count(" ") < 5 else "…" for name in names[:MAX_NAMES_SHOWN] if name) + more


def read_rows(source: Source, names: list[str], rows: Iterable[RawRow], intake: Intake, options: ReadOptions) -> None:
    is_no_post = not_posts(names, options)

    def posts() -> Iterator[RawRow]:  # They are left out before the sample is taken, since they can fill it.
        for row in rows:
            if is_no_post(row.cells):
                intake.not_a_post()
            else:
                yield row

    def parse(row: RawRow) -> list[Event]:
        source.line = row.line
        if row.fault:
            raise BadEvent(row.fault)
        return table.events(row.cells)

    sample, every_row = look_ahead(source, posts(), lambda row: len(row.raw))
    if sample:
        source.line = max(sample[0].line - 1, 1)
        table = Table(names, [row.cells for row in sample if row.fault in (None, NOT_UTF8)], options, intake.notes)
        intake.notes.columns(source.name, table.said)
    intake.take(source, every_row, parse, attrgetter("raw"))
