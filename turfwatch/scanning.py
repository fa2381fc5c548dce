"""`scan`: dumps in, a folder of results out."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import msgspec

from detector.errors import TurfwatchError
from detector.events import Rejected
from detector.grower import Grower
from detector.records import encode, stable_id
from streams.embedded import Pipeline
from streams.readers.dump import open_dump
from streams.readers.pairs import read_follows
from streams.results import FILES, Record, ResultFolder, Summary
from streams.scan import Progress, scan_events
from turfwatch.console.report import write_report
from turfwatch.judging import open_judge
from turfwatch.settings.coordination import CoordinationSettings
from turfwatch.settings.growth import GrowthSettings
from turfwatch.settings.judging import JudgingSettings
from turfwatch.settings.llm import LlmSettings
from turfwatch.settings.reading import ReadingSettings

PathText = str | PathLike[str]


class ScanSettings(NamedTuple):
    growth: GrowthSettings
    judging: JudgingSettings
    llm: LlmSettings
    coordination: CoordinationSettings
    reading: ReadingSettings

    @classmethod
    def load(cls, given: dict[str, Any], config: Path | None = None) -> "ScanSettings":
        groups = cls.__annotations__.values()
        if unknown := sorted(given.keys() - {name for group in groups for name in group.model_fields}):
            raise TurfwatchError(f"scan has no setting named {unknown[0]!r}")
        return cls(*(group.load(given, config) for group in groups))

    def listed(self) -> dict[str, Any]:
        listed = {name: value for group in self for name, value in group.model_dump(mode="json").items()}
        return listed | {"library": self.judging.library and str(self.judging.library.resolve())}


def run_scan(
    paths: Sequence[Path],
    out: Path,
    settings: ScanSettings,
    trees: bool,
    progress: Progress,
    caveats: Sequence[str] = (),
) -> Summary:
    _check_paths(paths, out)
    growth = settings.growth
    judge = open_judge(settings.judging, settings.llm)
    coordination = settings.coordination.options()
    follows = read_follows(growth.follows) if growth.follows else {}
    out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        # Rejects wait here, so that an input that cannot be read at all costs no earlier results.
        rejects = stack.enter_context(TemporaryFile(dir=out))
        dump = stack.enter_context(
            open_dump(
                paths,
                settings.reading.options(),
                on_reject=lambda rejected: rejects.write(encode(rejected) + b"\n"),
                on_progress=partial(progress, "Reading"),
            )
        )
        results = stack.enter_context(ResultFolder(out, trees=trees))
        rejects.seek(0)
        for line in rejects:
            results.write(msgspec.json.decode(line, type=Rejected))
        for follower, followed in dump.follows.items():
            follows.setdefault(follower, set()).update(followed)
        grower = Grower(growth.windows(), follows, keep_trees=trees)

        def open_pipeline(publish: Callable[[Record], None]) -> Pipeline:
            return Pipeline(grower, publish, coordination)

        tally = scan_events(dump.events(growth.idle), dump.count, open_pipeline, judge, results, progress)
        counts = {"events": dump.count, "rejected": dump.rejected} | tally.counts()
        summary = Summary(
            id=stable_id("summary", counts, settings.listed()),
            counts=counts,
            caveats=(*caveats, *tally.caveats()),
            settings=settings.listed(),
            versions={"turfwatch": version("turfwatch")} | tally.versions,
        )
        results.write_summary(summary)
        write_report(out)
    return summary


def _check_paths(paths: Sequence[Path], out: Path) -> None:
    """Before the folder's earlier results are replaced."""
    for path in paths:
        if str(path) != "-" and not path.exists():
            raise TurfwatchError(f"there is no file or folder {path}")
        if out.resolve().is_relative_to(path.resolve()) and path.is_dir():
            raise TurfwatchError(
                f"--out {out} lies in the input {path}, so results would be read as posts: move it out"
            )
        if path.resolve().parent == out.resolve() and path.name in FILES.values():
            raise TurfwatchError(f"the results would overwrite the input {path}: choose another --out")


def scan(
    paths: PathText | Iterable[PathText],
    out: PathText,
    *,
    trees: bool = False,
    config: PathText | None = None,
    **settings: Any,
) -> dict[str, int]:
    """Do what `turfwatch scan` does, and return the counts of its summary.

    A setting is a flag's name with underscores, such as `min_size=5`, `sizes=[10, 100]` or `ages="10m,1h"`.
    Raises `TurfwatchError` if one is wrong or nothing could be read.
    """
    given = [paths] if isinstance(paths, str | PathLike) else paths
    loaded = ScanSettings.load(settings, None if config is None else Path(config))
    return run_scan([Path(path) for path in given], Path(out), loaded, trees, lambda *_: None).counts
