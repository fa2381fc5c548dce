"""A case with every row of its evidence."""

from sqlite3 import Connection

import msgspec
from msgspec.structs import replace

from detector.records.alerts import CoordinationAlert
from detector.records.events import Event
from streams.store import events
from turfwatch.console import search
from turfwatch.console.cases import Case, Dossier
from turfwatch.console.dossiers import FIRST_PAGES, dossier
from turfwatch.console.groups import ActRow, Evidence
from turfwatch.console.phrases import counted


class Whole(msgspec.Struct, frozen=True, kw_only=True):
    dossier: Dossier
    events: tuple[Event, ...] = ()  # A cascade's or a claim's, or those of a group's acts.
    acts: tuple[ActRow, ...] = ()


def gather(db: Connection, case: Case) -> Whole:
    case = replace(case, history=tuple(step for step in case.history if not step.undone))
    found = dossier(db, case, dict.fromkeys(FIRST_PAGES, slice(0, None)))
    if isinstance(case.alert, CoordinationAlert):
        acts = Evidence(db, case.alert).acts
        posted = (events.get(db, id_) for id_ in dict.fromkeys(act.event for act in acts) if id_)
        return Whole(dossier=found, acts=tuple(acts), events=tuple(filter(None, posted)))
    posts = [one.cascade for one in found.all_posts]
    held = search.any_of(search.in_cascades(posts), search.passing_on(posts))
    return Whole(dossier=found, events=tuple(search.read(db, held, newest_first=False)))


def caveats(whole: Whole) -> list[str]:
    """What a reader of this one export should know. They name nobody."""
    found = whole.dossier
    case, said = found.case, []
    if isinstance(case.alert, CoordinationAlert):
        if (case.alert.act_count or 0) > len(whole.acts) or not all(push.whole for push in found.pushes):
            said.append(f"It is not whole: only {counted(len(whole.acts), 'act')} of this group were kept.")
    else:
        listed = {event.id for event in whole.events} | {one.cascade for one in found.posts}
        listed.update(node.id for node in (case.snapshot.nodes if case.snapshot else ()))
        if len(listed) < case.brief.size:
            said.append(f"It is not whole: only {len(listed):,} of its {case.brief.size:,} posts were kept.")
    if case.brief.cascade and not found.posts[0].seen:
        said.append("The original is not in the data, so delays count from its first repost or reply that is.")
    if case.snapshot and case.snapshot.features.get("guessed_edge_share"):
        said.append(
            "Only an observed parent is a fact. The others are guesses, and so is any count of posts below one."
        )
    if found.restricted or any(event.restricted for event in whole.events):
        said.append("Authors marked restricted asked not to be shown to the public: do not publish their posts.")
    if case.brief.former:
        said.append("It comes from an earlier scan than the latest.")
    return said
