"""Reads labelled cascades from users' files, and builds a library of them."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from detector.cascades.stages import Stage
from detector.errors import TurfwatchError
from detector.records.events import Rejected
from detector.records.examples import Labelled
from detector.records.verdicts import Label
from index.encoder import VECTOR_CACHE, SentenceEncoder
from index.library import pheme
from index.library.library import Library, suited_encoder
from streams.local.scan import Progress
from streams.readers.dump import open_dump
from streams.readers.options import ReadOptions
from streams.readers.tables.pairs import read_follows, read_labels
from turfwatch.assembly.labelled import labelled_cascades
from turfwatch.settings.library import EncoderSettings

SHOWN_REJECTS = 5


class Examples(NamedTuple):
    cascades: list[Labelled]
    notes: list[str]  # On what was skipped or left out.


def read_examples(
    paths: Sequence[Path],
    options: ReadOptions,
    progress: Progress,
    labels: Path | None = None,
    follows: Path | None = None,
    without: Sequence[Path] = (),
) -> Examples:
    """`without` names dumps whose cascades are left out."""
    given, followed = read_labels(labels) if labels else None, read_follows(follows) if follows else None
    notes: list[str] = []

    def note(rejected: Rejected) -> None:
        if len(notes) < SHOWN_REJECTS:
            notes.append(str(rejected))

    barred: set[str] = set()
    if without:
        with open_dump(without, options, on_progress=partial(progress, "Reading what to leave out")) as other:
            barred = {events[0].cascade for events in other.cascades()}
    with open_dump(paths, options, note, partial(progress, "Reading")) as dump:
        cascades = []
        for cascade in labelled_cascades(dump, given, followed):
            cascades.append(cascade)
            progress("Growing trees", len(cascades), None)
    if dump.rejected:
        notes.append(f"Records skipped: {dump.rejected:,}.")
    kept = [cascade for cascade in cascades if cascade.id not in barred]
    if without:
        notes.append(f"Cascades left out: {len(cascades) - len(kept):,}.")
    return Examples(kept, notes)


def download_pheme(url: str | None, progress: Progress, without: Sequence[Path] = ()) -> Examples:
    with tempfile.TemporaryDirectory() as scratch:
        archive = Path(scratch) / "pheme.tar.bz2"
        pheme.download(url or pheme.ARCHIVE, archive, partial(progress, "Downloading"))
        examples = read_examples([archive], ReadOptions(), progress, without=without)
    if not without and (count := len(examples.cascades)) != pheme.THREADS:
        examples.notes.append(
            f"The archive has {count:,} labelled threads, where the published one has {pheme.THREADS:,}."
        )
    return examples


def encoder_for(cascades: Sequence[Labelled]) -> str:
    return suited_encoder([cascade.stages[Stage.CLOSED] for cascade in cascades])


def build_library(cascades: Sequence[Labelled], out: Path, encoding: EncoderSettings, progress: Progress) -> Library:
    if missing := sorted({Label.SUSPECT, Label.ORGANIC} - {cascade.label for cascade in cascades}):
        raise TurfwatchError(f"a library needs both labels, and no cascade here is {' or '.join(missing)}")
    cache = VECTOR_CACHE if encoding.vector_cache else None
    encoder = SentenceEncoder(encoding.encoder or encoder_for(cascades), cache, partial(progress, "Embedding"))
    library = Library(encoder, cascades)
    progress("Fitting", 0, None)
    library.save(out)
    return library
