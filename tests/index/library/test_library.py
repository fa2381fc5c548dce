import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import pytest
from sklearn.preprocessing import normalize

from detector.cascades.stages import Stage
from detector.errors import TurfwatchError
from detector.judges.quick import fit as fitting
from detector.judges.quick import inputs, model, neighbours
from detector.judges.quick.judge import Quick
from detector.records.examples import Retrieval
from detector.records.verdicts import Label
from index.library import library as library_module
from index.library.library import Library
from index.library.store import FILE, Store
from tests.index.fakes import WordEncoder, cascade, cascades

STORY = "zebra crossing moved overnight"
QUERY = cascade("query", Label.SUSPECT, STORY).stages[Stage.CLOSED]


@pytest.fixture
def folder(tmp_path):
    Library(WordEncoder(), cascades(8)).save(tmp_path / "lib?#%")
    return tmp_path / "lib?#%"


def opened(folder):
    return Library.open(folder, WordEncoder())


def verdict(library):
    return next(Quick(library, threshold=0.5).judge([QUERY]))


def labels(library):
    return {labelled.id: labelled.label for labelled in library.labelled}


def test_a_saved_library_judges_as_it_did_in_memory(tmp_path):
    library = Library(WordEncoder(), cascades(30))
    library.save(tmp_path)
    assert verdict(opened(tmp_path)) == verdict(library)
    assert opened(tmp_path).labelled == library.labelled


def test_a_running_judge_takes_up_what_another_adds_and_removes(folder):
    running = opened(folder)
    before = verdict(running)
    opened(folder).add([cascade("new", Label.SUSPECT, STORY)])
    after = verdict(running)
    assert after.examples[0].id == "new"
    assert after.score > before.score
    assert after.versions != before.versions
    opened(folder).remove(["new"])
    assert verdict(running) == before


def test_a_running_judge_takes_up_a_new_build_which_spares_other_files(folder):
    running = opened(folder)
    verdict(running)
    (folder / "notes").write_text("kept")
    Library(WordEncoder(), cascades(6, seed=5)).save(folder)
    assert all(example.id.startswith("c5-") for example in verdict(running).examples)
    assert (folder / "notes").read_text() == "kept"


def test_adding_a_known_cascade_changes_its_label():
    library = Library(WordEncoder(), [*cascades(4), cascade("x", Label.SUSPECT, STORY)])
    assert verdict(library).label is Label.SUSPECT
    library.add([cascade("x", Label.ORGANIC, STORY)])
    assert len(library) == 5
    assert verdict(library).label is verdict(library).examples[0].label is Label.ORGANIC


def test_an_analysts_label_covers_the_old_one_until_it_is_undone(folder):
    library, first = opened(folder), cascades(1)[0]
    before = library.versions
    for _ in range(2):
        library.relabel({first.id: (list(first.stages.values()), Label.ORGANIC)})
    assert len(library) == 8
    assert labels(opened(folder))[first.id] is Label.ORGANIC
    for _ in range(2):
        library.relabel({first.id: None})
    assert labels(opened(folder))[first.id] is Label.SUSPECT
    assert library.versions == before


def test_a_label_reaches_a_running_judge_before_any_refit_and_so_does_its_undoing(tmp_path, monkeypatch):
    Library(WordEncoder(), cascades(60)).save(tmp_path)
    monkeypatch.setattr(library_module, "REFIT_AT_ONCE", 0)
    running, console = opened(tmp_path), opened(tmp_path)
    before, scores = verdict(running), {}
    for label in (Label.SUSPECT, Label.ORGANIC):
        console.relabel({"seen": ([cascade("seen", label, STORY).stages[Stage.CLOSED]], label)})
        after = verdict(running)
        assert (after.drivers.neighbours[0].id, after.examples[0].label) == ("seen", label)
        assert (after.versions["quick"], console.refit_due) == (before.versions["quick"], False)
        scores[label] = after.score
    assert scores[Label.ORGANIC] < before.score < scores[Label.SUSPECT]
    console.relabel({"seen": None})
    assert verdict(running) == before

    console.relabel({one.id: (list(one.stages.values()), one.label) for one in cascades(29, seed=3)})
    assert (console.refit_due, console.quick.labels_wanted) == (False, 1)
    console.relabel({QUERY.cascade: ([QUERY], Label.SUSPECT)})
    assert console.refit_due
    console.refit()
    assert not running.refit_due
    assert verdict(running).versions["quick"] != before.versions["quick"]


def test_a_label_that_comes_during_a_refit_is_kept(folder, monkeypatch):
    fit, other = model.fit, opened(folder)

    def fit_and_label(*examples):
        monkeypatch.setattr(model, "fit", fit)
        other.relabel({QUERY.cascade: ([QUERY], Label.SUSPECT)})
        return fit(*examples)

    monkeypatch.setattr(library_module, "REFIT_AT_ONCE", 0)
    monkeypatch.setattr(model, "fit", fit_and_label)
    opened(folder).refit()
    assert verdict(opened(folder)).drivers.neighbours[0].id == QUERY.cascade


def test_a_build_into_the_same_folder_keeps_analysts_labels_even_with_another_encoder(folder):
    class Narrow(WordEncoder):
        name = "narrow"

        def encode(self, texts):
            return normalize(super().encode(texts)[:, :32])

    opened(folder).relabel({QUERY.cascade: ([QUERY], Label.SUSPECT)})
    Library(Narrow(), cascades(6, seed=5)).save(folder)
    assert Store(folder).analyst_labels() == {QUERY.cascade: Label.SUSPECT}
    rebuilt = Library.open(folder, Narrow())
    assert (len(rebuilt), rebuilt.quick.changes) == (7, 0)


def stored_model(folder, change):
    with closing(sqlite3.connect(folder / FILE)) as db, db:
        db.execute("UPDATE quick SET model = ?", [change(db.execute("SELECT model FROM quick").fetchone()[0])])


def as_released_before(raw):
    ids, fitted = msgspec.msgpack.decode(raw)
    return msgspec.msgpack.encode((ids, {name: fitted[name] for name in ("coder", "reader", "stages")}))


OTHER_TOKENISER = inputs, "_TOKEN", inputs._TOKEN.replace("1,5", "1,4")


@pytest.mark.parametrize(
    ("stored", "code", "refits"),
    [
        (bytes, (), 0),
        (as_released_before, (), 1),
        (bytes, OTHER_TOKENISER, 1),
        (bytes, (neighbours, "VOTE_SHARPNESS", 10), 1),
        (lambda raw: b"\0", (), 1),
    ],
)
def test_a_model_is_refitted_once_if_the_code_reads_it_otherwise(folder, monkeypatch, caplog, stored, code, refits):
    stored_model(folder, stored)
    if code:
        monkeypatch.setattr(*code)
    assert verdict(opened(folder)) == verdict(opened(folder)) == verdict(Library(WordEncoder(), cascades(8)))
    assert caplog.text.count("refitting") == refits


class Noting(WordEncoder):
    def encode(self, texts):
        self.texts = texts
        return super().encode(texts)


def test_a_library_of_the_first_release_is_embedded_again_once_with_its_analysts_labels(folder, caplog):
    """A change to what is embedded would leave stored vectors unlike new ones."""
    text = "RT @ann: #StopTheCount &amp; @Bo_Li2 said so in town #vote https://t.co/x"
    post = cascade("q", Label.SUSPECT, text).stages[Stage.CLOSED]
    opened(folder).relabel({post.cascade: ([post], Label.SUSPECT)})
    before = verdict(opened(folder))
    with closing(sqlite3.connect(folder / FILE)) as db, db:
        db.execute("UPDATE about SET encoder = 'words'")  # As the first release wrote it.
        db.execute("UPDATE examples SET vector = zeroblob(length(vector))")
    assert Library.open(folder, Noting()).encoder.texts == ["Stop The Count & Bo Li 2 said so in town"]
    assert (verdict(opened(folder)).score, verdict(opened(folder)).examples) == (before.score, before.examples)
    assert Store(folder).analyst_labels() == {"q": Label.SUSPECT}
    assert caplog.text.count("again, once") == 1


def test_a_model_of_another_revision_is_refitted(folder, monkeypatch):
    for module in (fitting, model):
        monkeypatch.setattr(module, "REVISION", 99)
    opened(folder)
    assert Store(folder).about().fit == 2


def test_a_label_on_a_young_cascade_serves_every_stage(folder):
    young = cascade("young", Label.SUSPECT, STORY).stages[Stage.TEN_MINUTES]
    opened(folder).relabel({young.cascade: ([young], Label.SUSPECT)})
    assert opened(folder).retrieve([QUERY], Retrieval.PAIRS, 1)[0][0].snapshot == young


def test_undecided_is_no_label(folder):
    with pytest.raises(TurfwatchError, match="suspect or organic"):
        opened(folder).relabel({QUERY.cascade: ([QUERY], Label.UNDECIDED)})


def test_removed_words_leave_the_files(folder):
    def on_disk():
        return any(b"zebra" in file.read_bytes() for file in folder.iterdir())

    opened(folder).relabel({QUERY.cascade: ([QUERY], Label.SUSPECT)})
    assert on_disk()
    opened(folder).relabel({QUERY.cascade: None})
    assert not on_disk()


def test_writers_at_once_lose_nothing(folder):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda labelled: opened(folder).add([labelled]), cascades(4, seed=1)))
    library = opened(folder)
    assert len(library) == 12
    assert all(library.quick.knows(id_) for id_ in labels(library))


def test_a_writer_that_dies_half_way_leaves_the_library_as_it_was(folder):
    before = verdict(opened(folder))
    dying = (
        "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA cache_size = 1');"
        "db.execute('DELETE FROM examples'); db.execute('UPDATE quick SET model = zeroblob(9000000)'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", dying, folder / FILE], check=False).returncode == 9
    assert (folder / f"{FILE}-journal").exists()
    assert verdict(opened(folder)) == before


def test_a_running_judge_outlives_a_damaged_file_and_warns_once(folder, caplog):
    running = opened(folder)
    before = verdict(running)
    (folder / FILE).write_bytes(b"not a database" * 99)
    assert verdict(running) == verdict(running) == before
    assert len(caplog.records) == 1


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("PRAGMA user_version = 2", "has format 2.*upgrade"),
        ("UPDATE about SET encoder = 'other'", "built with the encoder other"),
        ("DELETE FROM about", "cannot use"),
        ("UPDATE examples SET cascade = '{}'", "cannot use"),
    ],
)
def test_a_library_that_cannot_be_used_says_why(folder, damage, message):
    with closing(sqlite3.connect(folder / FILE)) as db, db:
        db.execute(damage)
    with pytest.raises(TurfwatchError, match=message):
        opened(folder)


@pytest.mark.parametrize("damage", ["PRAGMA user_version = 2", "UPDATE examples SET cascade = '{}'", None])
def test_a_build_leaves_alone_a_library_that_it_cannot_read(folder, damage):
    opened(folder).relabel({QUERY.cascade: ([QUERY], Label.SUSPECT)})
    if damage:
        with closing(sqlite3.connect(folder / FILE)) as db, db:
            db.execute(damage)
    else:
        (folder / FILE).write_bytes(b"x" * 16 + (folder / FILE).read_bytes()[16:])
    before = (folder / FILE).read_bytes()
    with pytest.raises(TurfwatchError, match="not replaced"):
        Library(WordEncoder(), cascades(6)).save(folder)
    assert (folder / FILE).read_bytes() == before


def test_a_folder_with_no_library_says_how_to_make_one(tmp_path):
    with pytest.raises(TurfwatchError, match="library build"):
        opened(tmp_path)


def test_there_is_a_limit_to_its_size(folder, monkeypatch):
    monkeypatch.setattr(library_module, "MAX_EXAMPLES", 9)
    with pytest.raises(TurfwatchError, match="at most 9"):
        opened(folder).add(cascades(2, seed=1))
