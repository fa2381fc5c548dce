import msgspec
import pytest

from detector.claims.records import Action, Claim, Stance, split_id, tracked_id
from detector.records.base import utc
from tests.detector.claims.support import (
    DITCH,
    PENS,
    SOUP,
    START,
    correction,
    operator,
    placed,
    post,
    reposts,
    run,
    standing,
)
from tests.support import restarted

EVENTS = [
    post("a", DITCH),
    *reposts("a", 2),
    post("b", f"{DITCH} today", 60),
    *reposts("b", 3, 61),
    *reposts("pens", 4, 120, text=f"RT @inky: {PENS}"),
    post("lone", SOUP, 200),
]
CORRECTIONS = {
    "merge": (correction("1", Action.MERGE, claim="pens", into="a"), [(DITCH, 11)]),
    "split": (correction("1", Action.SPLIT, posts=("a",)), [(f"{DITCH} today", 4), (PENS, 4), (DITCH, 3)]),
    "strike": (correction("1", Action.STRIKE, posts=("b",)), [(PENS, 4), (DITCH, 3)]),
    "stance": (correction("1", Action.STANCE, posts=("b",), stance=Stance.DENIES), [(PENS, 4), (DITCH, 3)]),
    "add": (correction("1", Action.ADD, claim="pens", posts=("lone",)), [(DITCH, 7), (PENS, 5)]),
    "retitle": (correction("1", Action.RETITLE, claim="b", text="Ours"), [("Ours", 7), (PENS, 4)]),
    "track": (correction("1", Action.TRACK, text=SOUP), [(DITCH, 7), (PENS, 4), (SOUP, 1)]),
}


def counts(records):
    return sorted(
        ((claim.text, claim.posts) for claim in standing(records)), key=lambda pair: (-pair[1], pair[0][0] != "M")
    )


def finished():
    """As the console has it: restored from the state at the end of a scan."""
    claims = operator(min_size=3)
    records = run(EVENTS, claims)
    return restarted(claims, lambda tables: operator(min_size=3, tables=tables)), records


@pytest.mark.parametrize(("given", "expected"), CORRECTIONS.values(), ids=CORRECTIONS)
def test_a_correction_counts_the_same_after_a_scan_and_before_a_rescan(given, expected):
    claims, records = finished()
    assert counts(records + run([given, given], claims)) == expected
    assert counts(run([given, *EVENTS], min_size=3)) == expected


@pytest.mark.parametrize("name", [name for name in CORRECTIONS if name != "add"])
def test_taking_a_correction_back_restores_the_claims(name):
    claims, before = finished()
    given = CORRECTIONS[name][0]
    records = before + run([given], claims) + run([msgspec.structs.replace(given, undone=True), given], claims)
    assert (standing(records), placed(records)) == (standing(before), placed(before))


def test_a_merge_counts_each_account_once_and_keeps_the_names_of_a_claim_made_of_reposts():
    claims, before = finished()
    records = before + run([correction("1", Action.MERGE, claim="a", into="pens")], claims)
    (claim,) = standing(records)
    assert (claim.text, claim.posts, claim.accounts, claim.first) == (PENS, 11, 6, utc(START))
    assert (claim.first_poster.event, claim.amplifiers[0].event) == ("a", "b")
    assert "inky" in {poster.handle for poster in claim.amplifiers}
    assert {record.merged_into for record in records if isinstance(record, Claim)} == {None, claim.id}
    assert {at.claim for at in placed(records).values()} == {claim.id}


def test_each_part_of_a_split_has_its_own_dates_and_names():
    claims, before = finished()
    records = before + run([correction("1", Action.SPLIT, posts=("b",))], claims)
    (part,) = [claim for claim in standing(records) if claim.id == split_id("1")]
    assert (part.first, part.first_poster.event, part.accounts) == (utc(START + 60), "b", 4)


def test_later_posts_follow_a_merge_into_a_tracked_claim():
    claims, before = finished()
    given = [correction("1", Action.TRACK, text=SOUP), correction("2", Action.MERGE, claim="a", into=tracked_id(SOUP))]
    records = before + run([*given, post("c", f"{DITCH} again", 900, reposts=20)], claims)
    assert placed(records)["c"].claim == tracked_id(SOUP)
    assert standing(records)[0].posts == 9
