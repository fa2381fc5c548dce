"""Spreadsheets, read by calamine: xlsx, xls and ods. Each sheet that has a header is a table."""

import io
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from detector.records.events import BadEvent
from streams.readers.containers.sources import Source, Unreadable
from streams.readers.intake import Intake
from streams.readers.options import (
    FREE_EXPANSION_BYTES,
    MAX_EXPANSION,
    MAX_SHEET_CELLS,
    MAX_WORKBOOK_BYTES,
    MIB,
    ReadOptions,
)
from streams.readers.tables.table import MAX_TITLE_LINES, RawRow, header_among, read_rows

_FILLED_CELL = re.compile(rb""" r=["']([A-Z]{1,7})(\d{1,10})["'][^<>/]{0,150}>""")
_EXACT_WHOLE = 10**15  # A spreadsheet keeps whole numbers below this to the last digit.


@contextmanager
def open_workbook(source: Source) -> Iterator[CalamineWorkbook]:
    """Sheets are parsed when they are asked for, so damage met within the block is `Unreadable` too."""
    with tempfile.TemporaryFile() as copy:
        copy.writelines(source.chunks)
        try:
            _check_size(copy)
            workbook = CalamineWorkbook.from_filelike(copy)
        except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError) as error:
            raise Unreadable(f"the workbook is damaged or locked ({error})") from None
        try:
            yield workbook
        except CalamineError as error:
            raise Unreadable(f"the workbook is damaged ({error})") from None


def read_workbook(source: Source, intake: Intake, options: ReadOptions) -> None:
    name = source.name
    with open_workbook(source) as workbook:
        for title in workbook.sheet_names:
            source.name = f"{name}, sheet {title}" if len(workbook.sheet_names) > 1 else name
            try:
                _read_sheet(source, workbook.get_sheet_by_name(title), intake, options)
            except (Unreadable, BadEvent) as error:
                intake.give_up(source, str(error))


def _check_size(file: IO[bytes]) -> None:
    """calamine holds a sheet as one rectangle, so a stray cell far away could take all memory."""
    size = file.seek(0, io.SEEK_END)
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > min(MAX_WORKBOOK_BYTES, max(FREE_EXPANSION_BYTES, MAX_EXPANSION * size)):
                raise Unreadable(f"the workbook unpacks to {unpacked // MIB} MiB, over the limit; save it as CSV UTF-8")
            if any(_area(archive, name) > MAX_SHEET_CELLS for name in archive.namelist() if "worksheets/" in name):
                raise Unreadable(f"a sheet spans over {MAX_SHEET_CELLS:,} cells; save it as CSV UTF-8")
    file.seek(0)


def _area(archive: zipfile.ZipFile, sheet: str) -> int:
    width = height = 0
    with archive.open(sheet) as xml:
        tail = b""
        while chunk := xml.read(MIB):
            cells = _FILLED_CELL.findall(tail + chunk)
            for letters in {letters for letters, _ in cells}:
                width = max(width, sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(letters[::-1])))
            height = max(height, max(map(int, {row for _, row in cells}), default=0))
            tail = chunk[-200:]
    return width * height


def _read_sheet(source: Source, sheet: CalamineSheet, intake: Intake, options: ReadOptions) -> None:
    if sheet.start is None:
        return
    rows = sheet_rows(sheet)
    opening = list(islice(rows, MAX_TITLE_LINES + 1))
    found = header_among([row.cells for row in opening], options)
    if found is None:
        raise Unreadable("the sheet has no row of column names")
    names = [cell.strip() for cell in opening[found].cells]
    body = (row for row in chain(opening[found + 1 :], rows) if row.cells != opening[found].cells)
    read_rows(source, names, body, intake, options)


def sheet_rows(sheet: CalamineSheet) -> Iterator[RawRow]:
    for line, values in enumerate(sheet.iter_rows(), 1):
        cells = [value if isinstance(value, str) else _text(value) for value in values]
        if any(map(str.strip, cells)):
            yield RawRow(line, "\t".join(cells).encode(errors="replace"), cells)


def _text(value: object) -> str:
    """A long number stays a float, to be treated as the rounded id that it is."""
    return str(int(value) if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_WHOLE else value)
