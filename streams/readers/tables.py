"""Delimited text as people save it: any common separator, a title above the header, empty rows."""

import csv
from collections import deque
from collections.abc import Iterator
from itertools import islice

from detector.events import BadEvent, Event
from streams.readers.intake import Intake
from streams.readers.layouts import Header, find_header
from streams.readers.options import COLUMN_FIELDS, MIB, ReadOptions
from streams.readers.sources import BOM, Source, Unreadable

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 30
MAX_ROW_BYTES = MIB
MAX_ROW_LINES = 1000


def opening_lines(source: Source) -> list[str]:
    """The first lines, to find the shape of a table by."""
    if source.head.count(0, 0, 1024) > 4:
        raise Unreadable("this is not UTF-8 text; if it is a table, save it as CSV UTF-8")
    return [line.decode(errors="replace") for line in source.head.splitlines()[: MAX_TITLE_LINES + 1]]


def split_line(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])]


def read_table(source: Source, intake: Intake, options: ReadOptions) -> None:
    lines = opening_lines(source)
    for number, line in enumerate(lines, 1):
        for delimiter in DELIMITERS:
            cells = split_line(line, delimiter)
            if header := find_header(cells, options):
                table = _Table(source, header, cells, delimiter)
                intake.take(source, table.rows(after=number), table.parse)
                return
    list(islice(source.chunks, 2))  # Damage near the start raises here, and is the better reason.
    if not any(line.strip() for line in lines):
        return
    widest = max((split_line(line, delimiter) for line in lines[:5] for delimiter in DELIMITERS), key=len)
    if len(widest) < 3:
        raise Unreadable("not a format that turfwatch reads")
    raise Unreadable(
        f"no columns for id, author and time among {', '.join(widest)[:200]!r}; name them, as in "
        f"--columns id=NAME,author=NAME,time=NAME (the fields are {', '.join(COLUMN_FIELDS)})"
    )


class _Table:
    """`rows` gives each row's bytes, and `parse` the events of the one given last."""

    def __init__(self, source: Source, header: Header, names: list[str], delimiter: str) -> None:
        self._source = source
        self._header = header
        self._names = names
        self._delimiter = delimiter
        self._cells: list[str] | csv.Error = []

    def rows(self, after: int) -> Iterator[bytes]:
        row: list[tuple[int, bytes]] = []
        again: deque[tuple[int, bytes]] = deque()
        numbered = ((self._source.line, line) for line in self._source.lines() if self._source.line > after)

        def feed() -> Iterator[str]:
            size = 0
            while pair := again.popleft() if again else next(numbered, None):
                row.append(pair)
                size = len(pair[1]) + (size if len(row) > 1 else 0)
                if size > MAX_ROW_BYTES or len(row) > MAX_ROW_LINES:
                    raise csv.Error(f"the limits are {MAX_ROW_BYTES // MIB} MiB and {MAX_ROW_LINES} lines")
                yield pair[1].removeprefix(BOM).decode(errors="surrogateescape")

        while True:
            try:
                for self._cells in csv.reader(feed(), delimiter=self._delimiter, strict=True, skipinitialspace=True):  # noqa: B020
                    if any(map(str.strip, self._cells)) and self._cells != self._names:
                        yield from self._at_its_line(row)
                    row.clear()
                return
            except csv.Error as error:
                # A stray quote swallows the rows after it. They are read again, so that only its own row is lost.
                self._cells = error
                again.extendleft(reversed(row[1:]))
                yield from self._at_its_line(row[:1])
                row.clear()

    def _at_its_line(self, row: list[tuple[int, bytes]]) -> Iterator[bytes]:
        self._source.line = row[0][0]
        yield b"".join(line for _, line in row)

    def parse(self, raw: bytes) -> list[Event]:
        cells, width = self._cells, len(self._names)
        if isinstance(cells, csv.Error):
            raise BadEvent(f"the row has a stray quote, is cut off or is too long ({cells})")
        raw.decode()
        # Some programs drop empty cells from the end of a row, but a short last row is more likely cut off.
        if any(map(str.strip, cells[width:])) or (len(cells) < width and not raw.endswith((b"\n", b"\r"))):
            raise BadEvent(f"the row has {len(cells)} cells and the header {width}")
        return self._header.events(cells)
