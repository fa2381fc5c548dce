"""What the models cost, against another checkout's. The contenders take turns, since a shared machine's speed drifts.

python -m benchmarks.models encoder DUMP --against CHECKOUT [--multilingual]
python -m benchmarks.models commands FOLDER --against CHECKOUT
python -m benchmarks.models scan DUMP --against CHECKOUT
python -m benchmarks.models share DUMP
"""

import json
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer

from benchmarks.scan import Cost, cost, program_of
from detector.claims.words import statement
from index.encoder import ENGLISH_ENCODER, MULTILINGUAL_ENCODER, claim_encoders
from index.entailment import claim_entailment
from streams.kafka.producer import partition_of
from streams.readers.dump import open_dump
from tests.support import PROGRAM
from turfwatch.assembly.claims import open_claims
from turfwatch.settings.claims import ClaimsSettings
from turfwatch.settings.growth import GrowthSettings
from turfwatch.settings.llm import LlmSettings

app = typer.Typer(pretty_exceptions_enable=False)
Against = Annotated[Path, typer.Option(help="A checkout of the version to compare with.")]

# Answers each line of texts with the CPU time that they took, and their vectors.
_WORKER = """
import json, sys, time
if sys.argv[2] == "plain":
    from sentence_transformers import SentenceTransformer
    model = SentenceTransformer(sys.argv[1], device="cpu")
    encode = lambda texts: model.encode(texts, normalize_embeddings=True)
else:
    from index.encoder import SentenceEncoder
    encode = SentenceEncoder(sys.argv[1]).encode
for texts in map(json.loads, sys.stdin):
    began = time.process_time()
    vectors = encode(texts)
    print(json.dumps([time.process_time() - began, vectors.tolist()]), flush=True)
"""


def statements(dump: Path) -> list[str]:
    """The distinct texts, as claims would embed them, shuffled."""
    with open_dump(dump) as opened:
        said = sorted({statement(event.text or "") for event in opened.distinct_events()} - {""})
    return random.Random(0).sample(said, len(said))


@app.command()
def encoder(dump: Path, against: Against, multilingual: bool = False, together: int = 256, rounds: int = 4) -> None:
    """Texts a CPU second, once the model is loaded, with `together` texts a call."""
    trees = {"this": Path(__file__).parents[1], "other": against, "plain": against}
    model = MULTILINGUAL_ENCODER if multilingual else ENGLISH_ENCODER
    texts, seconds, vectors = statements(dump), dict.fromkeys(trees, 0.0), {name: [] for name in trees}
    with ExitStack() as stack:
        workers = {name: stack.enter_context(_worker(tree, model, name)) for name, tree in trees.items()}
        for turn in range(-1, rounds):  # The first warms up.
            some = texts[turn * together :][:together] if turn >= 0 else texts[-64:]
            for name, worker in workers.items():
                print(json.dumps(some), file=worker.stdin, flush=True)
                took, found = json.loads(worker.stdout.readline())
                if turn >= 0:
                    seconds[name] += took
                    vectors[name] += found
    for name in trees:
        cosines = (np.array(vectors[name]) * vectors["other"]).sum(axis=1)
        rate, ratio = len(cosines) / seconds[name], seconds["other"] / seconds[name]
        print(
            f"  {name:6}{rate:5.0f} texts a CPU second, {ratio:.2f}x;"
            f" cosine with the other's: mean {cosines.mean():.4f}, least {cosines.min():.3f}",
            flush=True,
        )


def _worker(tree: Path, *arguments: str) -> subprocess.Popen[str]:
    command = ["env", f"PYTHONPATH={tree.resolve()}", sys.executable, "-P", "-c", _WORKER, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@app.command()
def commands(folder: Path, against: Against, repeats: int = 3) -> None:
    """Whole commands, with their start. The first round, which may export a model or fill an index, is not counted."""
    rounds = []
    for _ in range(1 + repeats):
        with TemporaryDirectory() as scratch:
            table = Path(scratch, "three.csv")
            table.write_text("url,claim\n" + "".join(f"u{n},The count in ward {n} was stopped\n" for n in range(3)))
            add = "factchecks", "add", table, "--factchecks"
            runs = {
                "the other's factchecks add": (*program_of(against), *add, Path(scratch, "theirs")),
                "factchecks add": (*PROGRAM, *add, Path(scratch, "ours")),
                "lookup --like": (*PROGRAM, "lookup", folder, "--like", "my vote is not on the tally sheet"),
            }
            rounds.append([cost(*command) for command in runs.values()])
    _compare(list(runs), rounds[1:])


@app.command()
def scan(dump: Path, against: Against) -> None:
    """A scan with no flag, and beside it the other's claims without a judge."""
    with TemporaryDirectory() as theirs, TemporaryDirectory() as ours, ThreadPoolExecutor() as threads:
        other = threads.submit(cost, *program_of(against), "scan", dump, "--out", theirs, "--judge", "none", "--claims")
        this = cost(*PROGRAM, "scan", dump, "--out", ours)
        _compare(["the other's scan", "scan"], [[other.result(), this]])


@app.command()
def share(dump: Path, partitions: int = 8) -> None:
    """The CPU time of claims, between the embedders and the single job. No broker is used, and models are loaded."""
    with open_dump(dump) as opened:
        events = list(opened.events())
    claims = open_claims(ClaimsSettings(claims=True), LlmSettings(), GrowthSettings().min_size)
    single, embedders = claims(None), [claims(None).embedder() for _ in range(partitions)]
    for space, encoder in claim_encoders().items():
        encoder.encode(["warm"]), claim_entailment()[space].probabilities([("warm", "up")])
    seconds = Counter()
    for start in range(0, len(events), 1_000 * partitions):
        some, began = events[start : start + 1_000 * partitions], time.process_time()
        for partition, embedder in enumerate(embedders):
            for item in embedder.embed([one for one in some if partition_of(one.cascade, partitions) == partition]):
                single.on_item(item)
        embedded = time.process_time()
        for event in some:
            list(single.on_item(event))
        list(single.on_time(some[-1].time))
        seconds.update(embedders=embedded - began, single=time.process_time() - embedded)
    for name, spent in seconds.items():
        print(f"{name:10}{spent:7.1f} CPU s, {spent / seconds.total():.0%}")
    print(f"The single job put {sum(model.read for model in claim_entailment().values()):,} pairs to entailment.")


def _compare(names: list[str], rounds: list[list[Cost]]) -> None:
    medians = [[median(values) for values in zip(*costs, strict=True)] for costs in zip(*rounds, strict=True)]
    for name, (seconds, mebibytes) in zip(names, medians, strict=True):
        print(f"{name:28}{seconds:6.2f} CPU s, {seconds / medians[0][0]:.2f}x; {mebibytes:,.0f} MiB")


if __name__ == "__main__":
    app()
