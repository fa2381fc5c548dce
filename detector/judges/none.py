"""The judge that only passes features on."""

from collections.abc import Iterator, Sequence

from detector.snapshots import Snapshot
from detector.verdicts import Verdict, verdict_on


class NoJudge:
    def judge(self, snapshots: Sequence[Snapshot], waiting: int = 0) -> Iterator[Verdict]:
        return (verdict_on(snapshot, "none", None) for snapshot in snapshots)
