"""What tests of every package share."""

import os
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
import zstandard
from filelock import FileLock

REPO = Path(__file__).parent.parent
DATA = Path(os.environ.get("TURFWATCH_TEST_DATA", REPO.parent / "shared" / "data"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "turfwatch"
SMALL_LLM = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
PROGRAM = (sys.executable, "-m", "turfwatch")


def research_data(name):
    """A file of public research data, or the folder that an archive unpacks to. Skips the test without it."""
    path = DATA / name
    if not path.exists():
        pytest.skip(f"{name} is not in TURFWATCH_TEST_DATA")
    if not name.endswith(".tar.xz"):
        return path
    folder = CACHE / "test-data" / name.removesuffix(".tar.xz")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with tarfile.open(path) as archive:
                archive.extractall(folder.with_suffix(".part"), filter="data")
            folder.with_suffix(".part").rename(folder)
    return folder


def unavailable(reason):
    """Skip a test whose server cannot be had, except in CI, where a skip would hide a failure."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def turfwatch(*args, **options):
    """Run the program as a user would."""
    return subprocess.run([*PROGRAM, *map(str, args)], capture_output=True, text=True, check=False, **options)


def contents(folder):
    """Each file's bytes, by its name. What a store holds compressed is there too, under "state" and "records"."""
    found = {}
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            found[str(path.relative_to(folder))] = path.read_bytes()
    for store in folder.glob("store.sqlite"):
        with closing(sqlite3.connect(store, timeout=60)) as db:
            state = "body FROM segments UNION ALL SELECT value FROM keyed UNION ALL SELECT value FROM before_the_end"
            for name, query in (("state", state), ("records", "body FROM records")):
                packed = [b for (b,) in db.execute(f"SELECT {query}") if b and b.startswith(zstandard.FRAME_HEADER)]
                found[name] = b"".join(map(zstandard.decompress, packed))
    return found


def saved(operator):
    """Saves an operator whose tables lie in memory, and gives all that they then hold."""
    operator.save()
    return b"".join(value for rows in operator.tables._in_memory.values() for _, _, value in rows._rows.values())


def restarted(operator, make):
    """`make` opens another operator on the same tables."""
    operator.save()
    (fresh := make(operator.tables)).restore()
    return fresh
