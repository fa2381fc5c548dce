"""Writes the demo's files, and does with them what a user would do with their own.

The whole stream is scanned with the quick judge. Each paper's judge then gets a scan of its own, of a few cascades.
"""

import csv
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from detector.records.base import utc
from detector.records.events import Event, encode_event
from index.encoder import ENGLISH_ENCODER, claim_encoders, shared_encoder
from index.library.library import Library
from streams.local.scan import Progress
from streams.readers.dump import open_dump
from streams.readers.options import ReadOptions
from streams.results import Summary
from turfwatch.assembly.factchecks import Wanted, add_checks
from turfwatch.assembly.labelled import labelled_cascades
from turfwatch.assembly.scan import ScanSettings, run_scan
from turfwatch.demo import election, texts
from turfwatch.settings.llm import LlmSettings
from turfwatch.settings.virtual_node import VirtualNodeSettings

SYNTHETIC = "Every post and account here is synthetic. The demo shows what turfwatch does, not how accurate it is."
SMALL_LLM = "local:HuggingFaceTB/SmolLM2-135M-Instruct"  # Too weak for real work, and quick on any CPU.
WEAK = "The demo's own LLM is too small to be right: balanced-rag may call plain news suspect. Give --llm a real one."
PAPERS = ("balanced-rag", "virtual-node")
# As little as shows the methods: two cores without bfloat16 read a few hundred tokens a second.
TRAINING = {"max_subchains": 2, "background_tokens": 8, "link_threshold": 0.5}
AT_CLOSE_ONLY: dict[str, Any] = {"sizes": "none", "ages": "none", "claims": False, "coordination": False}


def scan_stream(out: Path, progress: Progress) -> Summary:
    out.mkdir(parents=True, exist_ok=True)
    _write(out / "events.jsonl", election.stream())
    progress("Building the library", 0, 1)
    _build_library(out)
    progress("Building the library", 1, 1)
    add_checks([_write_checks(out)], out / "factchecks", claim_encoders(), Wanted(), ReadOptions(), progress)
    settings = ScanSettings.load({"judge": "quick", "library": out / "library", "factchecks": out / "factchecks"})
    return run_scan([out / "events.jsonl"], out, settings, False, progress, caveats=(SYNTHETIC,))


def scan_with_each_paper(out: Path, llm: LlmSettings, progress: Progress) -> None:
    """As `train virtual-node` and then `scan --judge PAPER --out OUT/PAPER` would."""
    from turfwatch.assembly.virtual_node import train_library

    caveats = [SYNTHETIC]
    if "llm" not in llm.model_fields_set:
        llm, caveats = llm.changed(llm=SMALL_LLM), [SYNTHETIC, WEAK]
    _write(out / "sample.jsonl", election.sample(election.stream()))
    train_library(out / "library", llm.patient(), VirtualNodeSettings.load(TRAINING), None, progress)
    for paper in PAPERS:
        given = {"judge": paper, "library": out / "library", "examples": 4} | AT_CLOSE_ONLY
        settings = replace(ScanSettings.load(given), llm=llm)
        run_scan([out / "sample.jsonl"], out / paper, settings, False, progress, caveats=caveats)


def _build_library(out: Path) -> None:
    examples, labels = election.library()
    _write(out / "examples.jsonl", examples)
    (out / "labels.csv").write_text("cascade,label\n" + "".join(f"{id_},{label}\n" for id_, label in labels.items()))
    with open_dump(out / "examples.jsonl") as dump:
        Library(shared_encoder(ENGLISH_ENCODER), labelled_cascades(dump, labels)).save(out / "library")


def _write_checks(out: Path) -> Path:
    path = out / "factchecks.csv"
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["url", "claim", "rating", "publisher", "date"])
        for number, (claim, rating) in enumerate(texts.FACT_CHECKS, 1):
            url = f"https://factcheck.example/{number}"
            table.writerow([url, claim, rating, "Synthetic Checks", utc(election.POLLS_OPEN).date()])
    return path


def _write(path: Path, events: Iterable[Event]) -> None:
    path.write_bytes(b"".join(encode_event(event) + b"\n" for event in events))
