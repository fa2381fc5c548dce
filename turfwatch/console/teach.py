"""Teach the judge: an analyst labels cascades that are drawn from the whole stream, and those make the library.

The draw is by lot, and no score is shown, so the labels are a fair sample and the library's test on them is a fair one.
"""

from collections.abc import Iterator
from itertools import islice
from sqlite3 import Connection
from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, ConfigDict

from detector.judges.coverage import words_of
from detector.records.snapshots import Snapshot
from streams.store import records
from turfwatch.console.pages import page
from turfwatch.console.parameters import Running
from turfwatch.console.sign_in import Actor
from turfwatch.console.triage import set_label

RECENT_LABELS = 8
MAX_WORDLESS = 2_000  # Passed over in one draw.
LANGUAGE_SAMPLE = 200

router = APIRouter()


class _Lesson(BaseModel):
    model_config = ConfigDict(extra="forbid")

    cascade: str
    label: Literal["suspect", "organic"] | None  # None passes it over, or takes its label back.


@router.get("/teach")
def offer(request: Request, console: Running) -> Response:
    with console.reading() as db:
        recent = db.execute(
            "SELECT case_id, label FROM labels JOIN cascades ON id = cascade ORDER BY labels.rowid DESC LIMIT ?",
            (RECENT_LABELS,),
        ).fetchall()
        values = {
            "snapshot": next(_drawn(db), None),
            "recent": [(found, label) for case, label in recent if (found := records.largest_snapshot(db, case))],
            "given": dict(db.execute("SELECT label, count(*) FROM labels GROUP BY label")),
        }
    progress = console.labeller.progress if console.labeller else None
    return page("teach.html", request, here="teach", progress=progress, **values)


@router.post("/teach", status_code=204)
def teach(console: Running, _analyst: Actor, lesson: _Lesson) -> None:
    with console.reading() as db:
        if not db.execute("SELECT 1 FROM cascades WHERE id = ?", (lesson.cascade,)).fetchone():
            raise HTTPException(404, "These results have no such cascade.")
        if lesson.label and console.labeller and not console.labeller.find():
            console.labeller.begin(list(islice(_drawn(db), LANGUAGE_SAMPLE)))
    with console.writing() as db:
        set_label(db, lesson.cascade, lesson.label)


def _drawn(db: Connection) -> Iterator[Snapshot]:
    """The cascades that nobody has labelled or passed over, by lot. A post with no words gives nothing to go by."""
    cases = db.execute(
        "SELECT case_id FROM cascades WHERE id NOT IN (SELECT cascade FROM labels) ORDER BY lot LIMIT ?",
        (MAX_WORDLESS,),
    ).fetchall()
    snapshots = (records.largest_snapshot(db, case) for (case,) in cases)
    return (snapshot for snapshot in snapshots if snapshot and words_of(snapshot.root.text))
