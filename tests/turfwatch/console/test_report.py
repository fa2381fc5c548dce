import re
import subprocess
import sys

from msgspec.structs import replace

from detector.verdicts import verdict_on
from streams.results import ResultFolder, Summary
from tests.turfwatch.console.samples import deletion, group, judged, snapshot, write
from tests.turfwatch.console.support import C1, C2, C3
from turfwatch.console import report
from turfwatch.console.report import write_report


def page(folder, records):
    return write_report(write(folder, records)).read_text("utf-8")


def shown(text):
    return re.findall(r'<article id="(\w+)"', text)


def test_it_shows_groups_then_cascades_with_their_evidence(tmp_path):
    text = page(tmp_path, [*judged(snapshot("c1", size=10)), *judged(snapshot("c2", size=99)), snapshot("c3"), group()])
    assert shown(text) == ["g1", C2, C1, C3]
    for evidence in ("Boxes of ballots", "It names no source.", "Is it true? (1)", "@member3_says", "a-model"):
        assert evidence in text


def test_with_no_judge_it_shows_the_largest_cascades_and_the_summary(tmp_path):
    cuts = [snapshot("c1", size=10), snapshot("c2", size=20, trigger="size:20"), snapshot("c1", size=30)]
    with ResultFolder(tmp_path) as results:
        for cut in cuts:
            results.write(cut)
            results.write(verdict_on(cut, "none", None))
        counts, settings = {"events": 12_345}, {"sizes": [10, 100], "columns": {"id": "tweet"}}
        results.write_summary(Summary(id="s", counts=counts, caveats=("Mind <this>.",), settings=settings, versions={}))
    text = write_report(tmp_path).read_text("utf-8")
    assert shown(text) == [C1, C2]
    for words in ("No alert is open", "A cascade of 30 posts", "12,345", "Mind &lt;this&gt;.", "10, 100"):
        assert words in text


def test_an_empty_folder_gets_a_page_that_says_so(tmp_path):
    assert "No cascade grew large enough" in write_report(tmp_path).read_text("utf-8")


def test_cleared_alerts_and_deleted_texts_are_left_out(tmp_path):
    first = judged(snapshot(text="Zanzibar", size=10, trigger="size:10"))
    text = page(tmp_path, [*first, *judged(snapshot(text="Zanzibar"), 0.1, first[-1]), deletion("c1", "c1")])
    assert "No alert is open" in text and "its text is erased" in text and "Zanzibar" not in text


def test_a_large_folder_gives_a_bounded_page_of_the_most_urgent(tmp_path):
    model = snapshot(size=4)
    cuts = [replace(model, id=f"s{n}", cascade=f"c{n}", size=10 + (n * 7) % 600) for n in range(600)]
    text = page(tmp_path, [record for cut in cuts for record in judged(cut)])
    sizes = [int(size) for size in re.findall(r"<h2>A cascade of (\d+)", text)]
    assert sizes == list(range(609, 609 - report.SHOWN_ALERTS, -1))
    assert "600 alerts" in text and text.count('<li class="row') == report.LISTED_ALERTS + report.LISTED_CASCADES


def test_it_loads_nothing_heavy(tmp_path):
    write(tmp_path, [*judged(snapshot()), group()])
    code = (
        "import pathlib, sys; from turfwatch.console.report import write_report;"
        "write_report(pathlib.Path(sys.argv[1]));"
        "assert not {'fastapi', 'torch', 'networkx'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
