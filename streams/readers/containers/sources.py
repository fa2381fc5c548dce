"""Turns paths into plain files: folders are walked, and compression and archives are undone as a stream.

Wrappers are known by their first bytes, never by a name. Damage is raised as `Unreadable` only once the bytes before it
have been handed out, so a cut-off file gives up what it holds.
"""

import bz2
import codecs
import gzip
import io
import json
import lzma
import os
import re
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeVar

import zstandard

from detector.errors import TurfwatchError
from streams.readers.options import FREE_EXPANSION_BYTES, MAX_EXPANSION, MAX_RECORD_BYTES, MAX_WRAPPERS, MIB

T = TypeVar("T")
OnProgress = Callable[[int, int | None], None]  # Bytes read, of a total that a pipe does not know.

BOM = b"\xef\xbb\xbf"
TOO_LONG = f"the record is over the limit of {MAX_RECORD_BYTES // MIB} MiB"
_CHUNK_BYTES = 256 * 1024
_HEAD_BYTES = 64 * 1024
_BLANK_RUN_BYTES = 4096
_DAMAGE = (
    UnicodeError,
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zstandard.ZstdError,
    tarfile.TarError,
    zipfile.BadZipFile,
)
# xls, or a zip that opens with a part of an xlsx or ods file.
_WORKBOOK = re.compile(
    rb"\xd0\xcf\x11\xe0|PK\x03\x04.{26}(\[Content_Types\]\.xml|_rels/|docProps/|xl/|customXml/|mimetype)", re.DOTALL
)
_CLUTTER = re.compile(r"(^|/)(\.[^./]|__MACOSX/|(README|LICEN[CS]E)[^/]*$|Thumbs\.db$|desktop\.ini$)", re.IGNORECASE)


class Unreadable(Exception):
    """The rest of a file cannot be read. The message is the reason given to the user."""


class Source:
    """One file. It can be read once, and only until the next one is asked for."""

    def __init__(self, name: str, path: str, chunks: Iterator[bytes]) -> None:
        self.name = name  # As the user would call it.
        self.path = path  # In full: research sets keep labels and ids in the names of their folders.
        self.line = 0  # The last that `lines` gave.
        self.head = b""
        try:
            while len(self.head) < _HEAD_BYTES and (chunk := next(chunks, None)) is not None:
                self.head += chunk
        except Unreadable as error:
            chunks = failing(error)
        self.head = self.head.removeprefix(BOM)
        self.chunks = chain([self.head], chunks)

    def lines(self) -> Iterator[bytes]:
        """Lines with their ends. One over `MAX_RECORD_BYTES` is cut a little past that, for the caller to refuse."""
        held: list[bytes] = []
        held_bytes = count = 0
        for chunk in self.chunks:
            if len(chunk) > _BLANK_RUN_BYTES and all(map(bytes.isspace, chain([chunk], held))):
                count += chunk.count(b"\n")  # Too many empty lines to go through one by one.
            elif b"\n" in chunk or b"\r" in chunk:
                lines = b"".join([*held, chunk]).splitlines(keepends=True)
                held = [] if lines[-1].endswith(b"\n") else [lines.pop()]
                held_bytes = 0
                for self.line, line in enumerate(lines, count + 1):
                    yield line
                count += len(lines)
            elif held_bytes <= MAX_RECORD_BYTES:
                held.append(chunk)
                held_bytes += len(chunk)
        for self.line, line in enumerate(b"".join(held).splitlines(keepends=True), count + 1):
            yield line

    def read(self) -> bytes:
        """A file that is one record."""
        whole = bytearray()
        for chunk in self.chunks:
            whole += chunk
            if len(whole) > MAX_RECORD_BYTES:
                raise Unreadable(TOO_LONG)
        return bytes(whole)


def is_workbook(head: bytes) -> bool:
    return bool(_WORKBOOK.match(head))


def decoded(source: Source, encoding: str | None = None) -> Source:
    """The same text in UTF-8. A UTF-16 or UTF-32 BOM overrides `encoding`."""
    # Bytes that a named encoding lacks stay as they are, and cost only their own row.
    found = json.detect_encoding(source.head)
    encoding, errors = (encoding, "surrogateescape") if found == "utf-8" else (found, "replace")
    if encoding is None:
        return source
    texts = codecs.iterdecode(source.chunks, encoding, errors)
    return Source(source.name, source.path, _guarded(text.encode(errors="surrogateescape") for text in texts))


def failing(error: Unreadable) -> Iterator[Any]:
    yield from ()
    raise error


def _guarded(items: Iterable[T]) -> Iterator[T]:
    try:
        yield from items
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.strerror:
            raise Unreadable(f"cannot read the file: {error.strerror}") from None
        raise Unreadable(
            f"the file is cut off or damaged, and what came before this point was read ({error})"
        ) from None


def _chunks(stream: Any) -> Iterator[bytes]:
    # `read` would throw away what it had gathered when it meets the damage.
    return iter(partial(stream.read1, _CHUNK_BYTES), b"")


class ChunkFile(io.RawIOBase):
    """Chunks as a file, for the libraries that unpack or parse them."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size] = self._left[:size]
        self._left = self._left[size:]
        return size


def _unzstd(stream: IO[bytes]) -> Iterator[bytes]:
    """zstandard's own reader takes a cut-off file for a whole one. Small bites bound what one of them unpacks to."""
    decompressor = zstandard.ZstdDecompressor(max_window_size=2**31)
    frame = None
    while bite := stream.read(256):
        while bite:
            frame = frame or decompressor.decompressobj()
            yield from _chunks(io.BytesIO(frame.decompress(bite)))
            bite, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame:
        raise EOFError("the last zstd frame has no end")


_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[Any], Iterator[bytes]]] = {
    (b"\x1f\x8b",): lambda stream: _chunks(gzip.open(stream)),  # noqa: SIM115
    tuple(b"BZh%d" % level for level in range(1, 10)): lambda stream: _chunks(bz2.open(stream)),  # noqa: SIM115
    (b"\xfd7zXZ\x00",): lambda stream: _chunks(lzma.open(stream)),  # noqa: SIM115
    (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"): _unzstd,
}
_SUFFIX = re.compile(r"\.(gz|bz2|xz|zst)$", re.IGNORECASE)


class _Input:
    """One file on disk, or standard input, and all that is packed inside it."""

    def __init__(self, on_read: Callable[[int], None]) -> None:
        self._on_read = on_read
        self._read = 0
        self._unpacked = [0] * (MAX_WRAPPERS + 1)  # By depth.

    def open(self, name: str) -> Iterator[bytes]:
        with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
            for chunk in _chunks(file):
                self._read += len(chunk)
                self._on_read(len(chunk))
                yield chunk

    def unwrap(self, source: Source, depth: int = 0) -> Iterator[Source]:
        head = source.head
        decompress = next((undo for magic, undo in _DECOMPRESSORS.items() if head.startswith(magic)), None)
        is_zip, is_tar = head.startswith(b"PK\x03\x04"), head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head
        if not (decompress or is_zip or is_tar) or is_workbook(head):
            yield source
            return
        try:
            if depth == MAX_WRAPPERS:
                raise Unreadable(f"the file is packed more than {MAX_WRAPPERS} layers deep")
            if decompress:
                chunks = self._metered(decompress(io.BufferedReader(ChunkFile(source.chunks))), depth)
                yield from self.unwrap(Source(source.name, _SUFFIX.sub("", source.path), chunks), depth + 1)
                return
            for name, chunks in _guarded(_zip_members(source) if is_zip else _tar_members(source)):
                if not _CLUTTER.search(name):
                    name = name.removeprefix("./")
                    member = Source(f"{source.name}/{name}", f"{source.path}/{name}", self._metered(chunks, depth))
                    yield from self.unwrap(member, depth + 1)
                    if self._overblown(depth):
                        return
        except Unreadable as error:
            yield Source(source.name, source.path, failing(error))

    def _metered(self, chunks: Iterator[bytes], depth: int) -> Iterator[bytes]:
        for chunk in _guarded(chunks):
            self._unpacked[depth] += len(chunk)
            if self._overblown(depth):
                raise Unreadable(
                    f"the file unpacks to over {MAX_EXPANSION} times its size; if it is sound, unpack it first"
                )
            yield chunk

    def _overblown(self, depth: int) -> bool:
        return self._unpacked[depth] > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * self._read)


def _tar_members(source: Source) -> Iterator[tuple[str, Iterator[bytes]]]:
    with tarfile.open(fileobj=ChunkFile(source.chunks), mode="r|") as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # It would keep every header that it has seen.
            if member.isfile():
                yield member.name, _chunks(archive.extractfile(member))


def _zip_members(source: Source) -> Iterator[tuple[str, Iterator[bytes]]]:
    with tempfile.TemporaryFile() as copy:  # A zip's index is at its end, and a pipe cannot go back.
        copy.writelines(source.chunks)
        if not zipfile.is_zipfile(copy):
            raise Unreadable("the zip is cut off or damaged, and has lost its index; download it again")
        with zipfile.ZipFile(copy) as archive:
            for member in archive.infolist():
                if not member.is_dir():
                    yield member.filename, _zip_member(archive, member)


def _zip_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    try:
        with archive.open(member) as file:
            yield from _chunks(file)
    except RuntimeError:
        raise Unreadable("the zip needs a password or uses a rare method; unpack it first") from None


def _files(path: Path, above: tuple[Path, ...] = ()) -> Iterator[tuple[str, int | None]]:
    """Each file under a path, and its size. `above` are the folders that led here, and a link back to one is a loop."""
    if str(path) == "-":
        yield "-", None
    elif path.is_dir():
        above = (*above, path)
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            if _CLUTTER.search(entry.name + "/" * entry.is_dir()):
                continue
            if entry.is_file():
                yield entry.path, entry.stat().st_size
            elif entry.is_dir() and not (entry.is_symlink() and _holds_any(Path(entry), above)):
                yield from _files(Path(entry), above)
    elif path.exists():
        yield str(path), path.stat().st_size if path.is_file() else None
    else:
        raise TurfwatchError(f"{path}: no such file or folder")


def _holds_any(folder: Path, others: Iterable[Path]) -> bool:
    return any(other.resolve().is_relative_to(folder.resolve()) for other in others)


def walk(paths: Sequence[Path], on_progress: OnProgress | None = None) -> Iterator[Source]:
    """Every plain file in `paths`, in a fixed order. "-" is standard input."""
    files = dict(file for path in paths for file in _files(path))
    total = None if None in files.values() else sum(filter(None, files.values()))
    done = 0

    def on_read(size: int) -> None:
        nonlocal done
        done += size
        if on_progress:
            on_progress(done, total)

    for name in files:
        file = _Input(on_read)
        path = os.path.abspath(name).replace(os.sep, "/")  # noqa: PTH100  # Links stay as the user named them.
        yield from file.unwrap(Source("standard input" if name == "-" else name, path, _guarded(file.open(name))))
