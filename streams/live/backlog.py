"""Judges snapshots on a thread of its own, so that a slow LLM never holds up the feed.

Its queue is the file of snapshots itself. So a backlog of any length costs no memory and outlasts a restart.
"""

import threading
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from queue import SimpleQueue

import msgspec

from detector.snapshots import Snapshot
from detector.verdicts import Judge, Verdict

THREAD = "judge"
SNAPSHOTS_A_CALL = 256  # A budget goes to those in a call that need it most.

_decode = msgspec.json.Decoder(Snapshot).decode


class Backlog:
    def __init__(self, judge: Judge, path: Path, offset: int) -> None:
        """`offset` is where the first snapshot without a verdict starts."""
        self.offset = offset
        self.reading = threading.Lock()  # Held to rewrite the file, as half a rewritten line is not JSON.
        self._judge = judge
        self._path = path
        with path.open("rb") as lines:
            lines.seek(offset)
            self._written = sum(1 for _ in lines)
        self._taken = 0
        self._judged: SimpleQueue[tuple[Snapshot, Verdict, int] | Exception] = SimpleQueue()
        self._more = threading.Semaphore()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name=THREAD, daemon=True)
        self._thread.start()

    def __len__(self) -> int:
        return self._written - self._taken

    def grew(self, snapshots: int) -> None:
        """This many more are in the file, flushed."""
        if snapshots:
            self._written += snapshots
            self._more.release()

    def take(self) -> Iterator[tuple[Snapshot, Verdict]]:
        """The verdicts that are ready. What the judge raised is raised here."""
        while not self._judged.empty():
            judged = self._judged.get()
            if isinstance(judged, Exception):
                raise judged
            yield judged[:2]
            self.offset = judged[2]
            self._taken += 1

    def stop(self, seconds: float) -> None:
        """Wait this long for the verdict in hand."""
        self._stopping = True
        self._more.release()
        self._thread.join(seconds)

    def _run(self) -> None:
        offset, read = self.offset, 0
        try:
            while not self._stopping:
                if read == self._written:
                    self._more.acquire()
                    continue
                with self.reading, self._path.open("rb") as file:
                    file.seek(offset)
                    lines = list(islice(file, min(SNAPSHOTS_A_CALL, self._written - read)))
                snapshots = [_decode(line) for line in lines]
                read += len(lines)
                verdicts = self._judge.judge(snapshots, waiting=self._written - read)
                for line, snapshot, verdict in zip(lines, snapshots, verdicts, strict=True):
                    offset += len(line)
                    self._judged.put((snapshot, verdict, offset))
                    if self._stopping:
                        return
        except Exception as error:
            self._judged.put(error)
