"""Claims with the real encoders."""

import os
from collections import defaultdict

import pytest

from detector.errors import TurfwatchError
from tests.detector.claims.retellings import RETELLINGS
from tests.detector.claims.support import START, feed, placed, post, run, standing
from turfwatch.assembly.claims import open_claims
from turfwatch.assembly.flow import FlowSettings
from turfwatch.settings.claims import ClaimsSettings
from turfwatch.settings.llm import LlmSettings


def opened(**settings):
    return open_claims(ClaimsSettings(claims=True, **settings), LlmSettings(), 1)(None)


def posts(texts):
    return [post(f"p{n}", text, 60 * n) for n, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("given", "on"),
    [
        ({}, True),
        ({"claims": False}, False),
        ({"judge": "none"}, False),
        ({"judge": "none", "claims": True}, True),
        ({"judge": "none", "track": "ours.txt"}, True),
        ({"judge": "none", "track": "ours.txt", "claims": False}, False),
    ],
)
def test_claims_are_on_unless_the_settings_ask_for_no_model(given, on):
    assert FlowSettings.load(given).claims.claims is on


def test_different_allegations_under_one_hashtag_stay_apart_and_stand_above_the_rest():
    told = {text: number for number, texts in enumerate(RETELLINGS[:2]) for text in texts}
    texts = [*told, "Just voted with my grandmother, such friendly volunteers at the library"]
    records = run(posts(f"{text} #MarlowVotes" for text in texts), opened())
    stories = defaultdict(set)
    for cascade, at in placed(records).items():
        stories[at.claim].add(told.get(texts[int(cascade[1:])]))
    assert all(len(its) == 1 for its in stories.values())
    assert max(claim.cascades for claim in standing(records)) > 1
    assert {claim.topics[0] for claim in standing(records)[:-1]} == {"ballots", "machines"}
    assert standing(records)[-1].topics == ()


@pytest.mark.parametrize(
    ("claim", "asserts", "denies", "other"),
    [
        (
            "Mail ballots were dumped in a ditch in Marlow",
            "They lied to us! Sacks of mail ballots were dumped in a Marlow ditch",
            "No, mail ballots were not dumped in Marlow. The photo is from an old flood",
            "Mail ballots in Marlow must be posted by Friday",
        ),
        (
            "Mi voto no aparece en el acta",
            "Voté en la mesa 4 y mi voto no figura en el acta",
            "Es falso que falten votos: mi voto sí aparece en el acta",
            "¿Dónde puedo ver el acta de mi mesa?",
        ),
    ],
)
def test_a_tracked_claim_names_only_the_post_that_asserts_it(tmp_path, claim, asserts, denies, other):
    (tmp_path / "track.txt").write_text(claim, "utf-8")
    records = run(posts([other, denies, asserts]), opened(track=tmp_path / "track.txt"))
    (tracked,) = [one for one in standing(records) if one.tracked]
    assert (tracked.text, tracked.posts, tracked.first_poster.event) == (claim, 1, "p2")
    assert [poster.event for poster in tracked.disputers] == ["p1"]


def test_the_election_topics_reach_other_languages():
    texts = ["Die Wahlmaschinen wurden gehackt und ändern die Stimmen", "El equipo ganó el partido con dos goles"]
    machines, football = standing(run(posts(texts), opened()))
    assert (machines.text, machines.topics[0], football.topics) == (texts[0], "machines", ())


def test_a_topics_file_is_read_again_when_saved_and_a_broken_save_changes_nothing(tmp_path):
    file = tmp_path / "topics.txt"
    file.write_text("A bridge has collapsed")
    claims = opened(topics=str(file))
    feed(claims, posts(["Do not drink from the tap, the water is poisoned"]))
    assert standing(claims.on_time(START + 60))[0].topics == ()
    file.write_text("[water]\nThe tap water has been poisoned")
    assert standing(claims.on_time(START + 70))[0].topics == ("water",)
    os.truncate(file, 0)
    assert list(claims.on_time(START + 80)) == []


def test_a_missing_topics_file_or_folder_of_checks_is_an_error_before_any_work(tmp_path):
    with pytest.raises(TurfwatchError, match="cannot read the topics file"):
        opened(topics=str(tmp_path / "absent"))
    with pytest.raises(TurfwatchError, match="holds no fact checks"):
        opened(factchecks=tmp_path)
