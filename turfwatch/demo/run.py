"""Writes the demo's files, builds its library and scans its stream, as a user would with their own."""

from collections.abc import Iterable
from pathlib import Path

from detector.events import Event, encode_event
from index.encoder import SentenceEncoder
from index.library import Library
from streams.readers.dump import open_dump
from streams.results import Summary
from streams.scan import Progress
from turfwatch.demo import election
from turfwatch.labelled import labelled_cascades
from turfwatch.scanning import ScanSettings, run_scan
from turfwatch.settings.llm import LlmSettings

SYNTHETIC = "Every post and account here is synthetic. The demo shows what turfwatch does, not how accurate it is."
LLM_CALLS = 40  # What two cores get through in a minute or so.


def run_demo(out: Path, llm: LlmSettings, progress: Progress) -> Summary:
    out.mkdir(parents=True, exist_ok=True)
    examples, labels = election.library()
    _write(out / "examples.jsonl", examples)
    _write(out / "events.jsonl", election.stream())
    (out / "labels.csv").write_text("cascade,label\n" + "".join(f"{id_},{label}\n" for id_, label in labels.items()))
    progress("Building the library", 0, 1)
    with open_dump(out / "examples.jsonl") as dump:
        Library(SentenceEncoder(), labelled_cascades(dump, labels)).save(out / "library")
    progress("Building the library", 1, 1)
    if llm.llm_budget is None:
        llm = llm.model_copy(update={"llm_budget": LLM_CALLS})
    settings = ScanSettings.load({"library": out / "library"})._replace(llm=llm)
    return run_scan([out / "events.jsonl"], out, settings, False, progress, caveats=(SYNTHETIC,))


def _write(path: Path, events: Iterable[Event]) -> None:
    path.write_bytes(b"".join(encode_event(event) + b"\n" for event in events))
