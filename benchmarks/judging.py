"""What judging costs, in CPU time.

python -m benchmarks.judging labels LIBRARY      A label and its undoing, until a running judge has scored with them
python -m benchmarks.judging threads             The in-process LLM while another process keeps a core busy
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_WRITING = """
import time, turfwatch
from detector.judges.llm.local import LocalLlm
from detector.judges.llm.protocol import Prompt
llm = LocalLlm("HuggingFaceTB/SmolLM2-135M-Instruct", 512)
start = time.perf_counter()
llm.write([Prompt("You are a poet.", "Write a long poem.")], 40)
print(time.perf_counter() - start)
"""


def labels(library: Path, work: Path) -> None:
    from msgspec.structs import replace

    from detector.cascades.stages import Stage
    from detector.records.verdicts import Label
    from index.library.library import Library
    from turfwatch.assembly.judges import open_judge
    from turfwatch.settings.judges import JudgingSettings
    from turfwatch.settings.llm import LlmSettings

    given = {"library": shutil.copytree(library, work / "library"), "llm_budget": 0}
    judge, console = open_judge(JudgingSettings.load(given), LlmSettings.load(given)), Library.open(work / "library")
    like = console.labelled[0].stages[Stage.CLOSED]
    root = replace(like.root, text="Poll workers in the north of the city were seen throwing ballots into the river")
    labelled, retold = (replace(like, cascade=id_, nodes=(root, *like.nodes[1:])) for id_ in ("labelled", "retold"))
    print(f"a synthetic post scores {next(judge.judge([retold])).score}")
    steps = {
        "a copy labelled organic": lambda: console.relabel({labelled.cascade: ([labelled], Label.ORGANIC)}),
        "undone": lambda: console.relabel({labelled.cascade: None}),
        "a copy labelled suspect": lambda: console.relabel({labelled.cascade: ([labelled], Label.SUSPECT)}),
    }
    for name, step in steps.items():
        start = time.process_time()
        step()
        written = time.process_time()
        score = next(judge.judge([retold])).score
        print(
            f"{name}: {score}, after {written - start:.2f} s, then {time.process_time() - written:.2f} s in the judge"
        )


def threads() -> None:
    """In wall time, since waiting is the point."""
    cores = str(os.cpu_count())
    settings = {
        "one thread": {"OMP_NUM_THREADS": "1"},
        "every core, as shipped": {"OMP_NUM_THREADS": cores},
        "every core, spinning": {"OMP_NUM_THREADS": cores, "OMP_WAIT_POLICY": "ACTIVE"},
    }
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            for name, variables in settings.items():
                seconds = subprocess.check_output([sys.executable, "-c", _WRITING], env=os.environ | variables)
                print(f"{name}: {float(seconds):.1f} s")
        finally:
            busy.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["labels", "threads"])
    parser.add_argument("library", type=Path, nargs="?")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        if args.what == "labels":
            labels(args.library, Path(work))
        else:
            threads()


if __name__ == "__main__":
    main()
