import bz2
import gzip
import io
import lzma
import random
import tarfile
import zipfile

import pytest
import zstandard

from detector.errors import TurfwatchError
from streams.readers.containers import sources
from streams.readers.dump import open_dump
from streams.readers.options import MAX_RECORD_BYTES, MIB
from tests.streams.readers.samples import event, lines, read, read_content, write

CHANCE = random.Random(0)
DUMP = lines(*(event(f"p{n:04}", time=n, text=CHANCE.randbytes(100).hex()) for n in range(1500)))
IDS = [f"p{n:04}" for n in range(1500)]


def zipped(content, method=zipfile.ZIP_DEFLATED, name="data/dump"):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        archive.writestr("__MACOSX/._dump", b"\0\5\26")
        archive.writestr(name, content)
    return packed.getvalue()


def tarred(content):
    packed, member = io.BytesIO(), tarfile.TarInfo("./dump")
    member.size = len(content)
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": lambda content: bz2.compress(content, 1),
    "xz": lambda content: lzma.compress(content, preset=0),
    "zst": zstandard.compress,
    "zip": zipped,
    "stored zip": lambda content: zipped(content, zipfile.ZIP_STORED),
    "tar": tarred,
    "tar.gz": lambda content: gzip.compress(tarred(content)),
    "gz in a zip": lambda content: zipped(gzip.compress(content)),
}


@pytest.mark.parametrize("packer", PACKERS)
def test_packing_is_known_by_content(tmp_path, packer):
    events, rejects = read_content(tmp_path, PACKERS[packer](DUMP))
    assert ([event.id for event in events], rejects) == (IDS, [])


@pytest.mark.parametrize("packer", [packer for packer in PACKERS if "zip" not in packer])
def test_a_cut_off_file_gives_up_what_it_holds(tmp_path, packer):
    packed = PACKERS[packer](DUMP)
    events, rejects = read_content(tmp_path, packed[: len(packed) * 3 // 4])
    assert len(events) > 700
    assert [event.id for event in events] == IDS[: len(events)]
    assert "cut off" in rejects[0].reason


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_cut_off_file_names_the_line_that_was_reached(tmp_path, encoding):
    events, (reject,) = read_content(tmp_path, gzip.compress(DUMP.decode().encode(encoding))[:-2000])
    assert reject.line == len(events) > 1000


@pytest.mark.parametrize("packer", ["gz", "bz2", "xz", "zst"])
def test_compressed_files_can_be_joined_end_to_end(tmp_path, packer):
    parts = [PACKERS[packer](lines(event(id_))) for id_ in "ab"]
    assert [event.id for event in read_content(tmp_path, b"".join(parts))[0]] == ["a", "b"]


@pytest.mark.parametrize("packer", ["gz", "zst", "zip"])
def test_a_bomb_is_refused(tmp_path, packer):
    with pytest.raises(TurfwatchError, match="unpacks to over 500 times"):
        read_content(tmp_path, PACKERS[packer](b'{"id": "' + b"a" * 80 * MIB))


def test_endless_wrapping_is_refused(tmp_path):
    content = lines(event("a"))
    for _ in range(5):
        content = gzip.compress(content)
    with pytest.raises(TurfwatchError, match="more than 4 layers"):
        read_content(tmp_path, content)


def test_an_overlong_line_costs_only_itself(tmp_path):
    content = lines(event("a"), event("b", text="x" * (MAX_RECORD_BYTES + MIB)), event("c"))
    events, (reject,) = read_content(tmp_path, content)
    assert [event.id for event in events] == ["a", "c"]
    assert (reject.line, reject.reason) == (2, "the record is over the limit of 32 MiB")


def test_line_numbers_hold_where_a_chunk_splits_a_line_end():
    source = sources.Source("x", "x", iter([b"a" * 70_000 + b"\r", b"\nb\r", b"c", b"\n\nd"]))
    assert [(source.line, line[-3:]) for line in source.lines()] == [
        (1, b"a\r\n"),
        (2, b"b\r"),
        (3, b"c\n"),
        (4, b"\n"),
        (5, b"d"),
    ]


def test_a_folder_is_read_but_for_its_clutter_and_loops(tmp_path):
    files = {"a": lines(event("a")), "sub/b.gz": gzip.compress(lines(event("b"))), "README.md": "Hi", ".DS_Store": "\0"}
    write(tmp_path, files | {"sub/notes.txt": "Some notes"})
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    events, (reject,) = read(tmp_path)
    assert [event.id for event in events] == ["a", "b"]
    assert reject.file.endswith("notes.txt")


def test_folders_that_link_to_each_other_are_read(tmp_path):
    write(tmp_path, {"one/a": lines(event("a")), "other/b": lines(event("b"))})
    (tmp_path / "one" / "link").symlink_to(tmp_path / "other")
    (tmp_path / "other" / "link").symlink_to(tmp_path / "one")
    events, rejects = read(tmp_path / "one")
    assert ([event.id for event in events], rejects) == (["a", "b"], [])


def test_progress_counts_the_bytes_on_disk(tmp_path):
    packed, seen = gzip.compress(DUMP), []
    open_dump([write(tmp_path, {"a": packed, "b": DUMP})], on_progress=lambda *step: seen.append(step)).close()
    assert seen == sorted(seen)
    assert seen[-1] == (len(packed) + len(DUMP),) * 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no records"),
        (b"\x1f\x8b", "cut off"),
        (b"Dear diary", "not a format"),
        (zipped(DUMP)[:5000], "zip is cut off"),
        (b'{"colour": "red"}\n', "no column for author"),
        (b'{"id": "a", "kind": "post"}\n' * 5000, "line 1: `author` is missing. A file was given up after 1,000 bad"),
    ],
    ids=range(6),
)
def test_reading_nothing_names_the_cause(tmp_path, content, cause):
    with pytest.raises(TurfwatchError, match=cause):
        read_content(tmp_path, content)


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(TurfwatchError, match="gone: no such file"):
        read(tmp_path / "gone")
