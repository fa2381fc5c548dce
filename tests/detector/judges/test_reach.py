"""A score becomes a label only where the library's own test shows that it works, and new labels do no harm."""

import random
from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from detector.cascades.stages import Stage
from detector.flow.alerts import next_alert
from detector.judges.fused.judge import Fused
from detector.judges.fused.options import FusedOptions, ThresholdPolicy
from detector.judges.quick.judge import Quick
from detector.judges.quick.reach import Reach
from detector.judges.quick.scores import TOO_FAR, TOO_FEW, UNPROVEN
from detector.records.verdicts import Label
from index.library.library import Library
from tests.index.fakes import WordEncoder, cascade, cascades
from tests.scripted_llm import ScriptedLlm

LABELS = (Label.SUSPECT, Label.ORGANIC)


def closed(labelled):
    return [one.stages[Stage.CLOSED] for one in labelled]


def judged(library, labelled):
    return list(Quick(library, n=0).judge(closed(labelled)))


def football(count, seed, telling):
    """Posts on another subject. If `telling`, three of their words give the label away."""
    draw = random.Random(seed)

    def one(n):
        own = [f"{LABELS[n % 2] if telling else 'any'}{word}" for word in draw.sample(range(6), 3)]
        return cascade(f"f{seed}-{n}", LABELS[n % 2], " ".join(own + [f"goal{k}" for k in draw.sample(range(9), 4)]))

    return [one(n) for n in range(count)]


@cache
def election():
    return Library(WordEncoder(), cascades(80))


def test_a_stream_like_the_library_gets_labels():
    test = cascades(200, seed=1)
    given = [verdict.label for verdict in judged(election(), test)]
    assert np.mean([label is one.label for label, one in zip(given, test, strict=True)]) > 0.9


def test_another_subject_keeps_its_score_gets_no_label_asks_no_llm_and_raises_no_alert():
    llm, snapshots = ScriptedLlm(lambda post: 0.9), closed(football(40, 1, telling=True))
    verdicts = list(Fused(election(), llm).judge(snapshots))
    assert {(verdict.label, verdict.caveat, verdict.drivers.new_story) for verdict in verdicts} == {
        (Label.UNDECIDED, TOO_FAR, True)
    }
    assert any(verdict.score >= verdict.threshold for verdict in verdicts)
    assert not llm.calls
    assert not any(next_alert(None, one, verdict) for one, verdict in zip(snapshots, verdicts, strict=True))


def test_an_undecided_score_clears_no_alert():
    (snapshot,), (far,) = closed(cascades(1)), closed(football(1, 1, telling=True))
    alert = next_alert(None, snapshot, next(Quick(election()).judge([snapshot])))
    assert alert
    assert next_alert(alert, replace(far, size=99), next(Quick(election()).judge([far]))) is None


def test_a_threshold_of_the_users_own_gives_labels_anywhere():
    judge = Fused(election(), None, options=FusedOptions(policy=ThresholdPolicy(threshold=0.5)))
    assert Label.UNDECIDED not in {verdict.label for verdict in judge.judge(closed(football(10, 1, telling=True)))}


@pytest.mark.parametrize(("examples", "why"), [(cascades(8), TOO_FEW), (football(120, 0, telling=False), UNPROVEN)])
def test_a_library_that_has_not_shown_that_it_works_labels_not_even_its_own_posts(examples, why):
    verdicts = judged(Library(WordEncoder(), examples), examples)
    assert {(verdict.label, verdict.caveat) for verdict in verdicts} == {(Label.UNDECIDED, why)}


def test_labels_stop_where_the_held_out_examples_stop_being_right():
    nearness, suspect = np.linspace(0.3, 0.7, 1_000), np.arange(1_000) % 2 == 0
    flagged = np.where(nearness > 0.55, suspect, np.arange(1_000) % 4 < 2)
    assert Reach.tested(nearness, suspect, flagged).least == pytest.approx(0.55, abs=0.02)
    assert Reach.tested(nearness, suspect, suspect).least == pytest.approx(0.325, abs=0.002)


@pytest.mark.parametrize(("telling", "labelled"), [(True, (0.85, 1)), (False, (0, 0))])
def test_labels_on_a_new_subject_must_pass_a_test_of_their_own(telling, labelled):
    library = Library(WordEncoder(), cascades(160))
    library.add(football(80, 0, telling))
    share = np.mean([verdict.label is not Label.UNDECIDED for verdict in judged(library, football(60, 1, telling))])
    assert labelled[0] <= share <= labelled[1]


def test_a_label_on_another_subject_serves_only_copies_of_its_post_whose_score_agrees_with_it():
    library, (post, other) = Library(WordEncoder(), cascades(40)), football(2, 1, telling=True)
    (before,) = judged(library, [post])
    agreeing, contrary = LABELS if before.score >= before.threshold else LABELS[::-1]
    for label in (agreeing, contrary):
        library.relabel({"labelled": ([replace(closed([post])[0], cascade="labelled")], label)})
        copy, unlike = judged(library, [post, other])
        assert copy.label is label if label is agreeing else copy.label is not agreeing
        assert unlike.label is Label.UNDECIDED


def test_many_later_labels_that_fail_their_test_stay_out_of_the_fit_and_are_not_tried_again():
    library = Library(WordEncoder(), cascades(40))
    before = library.quick.version
    library.relabel({one.id: (closed([one]), Label.ORGANIC) for one in cascades(30, seed=2)})
    assert (library.quick.version, library.refit_due, library.quick.reach(later=True).least) == (before, False, None)


def test_one_dismissal_lowers_its_own_story_a_little_and_silences_no_other():
    library = Library(WordEncoder(), cascades(40))
    story, *others = (
        cascade(f"h{n}", Label.SUSPECT, f"insiders claim hidden county {word}")
        for n, word in enumerate(["morning", "night", "school", "street"])
    )
    before = judged(library, [story, *others])
    library.relabel({"dismissed": ([replace(closed([story])[0], cascade="dismissed")], Label.ORGANIC)})
    after = judged(library, [story, *others])
    assert 0.5 < after[0].score < before[0].score
    assert after[0].drivers.signals["labels"] == pytest.approx(after[0].score - before[0].score, abs=0.002)
    assert {verdict.label for verdict in before + after} == {Label.SUSPECT}


def test_confirming_alerts_makes_no_other_post_suspect():
    library, test = Library(WordEncoder(), cascades(80)), cascades(60, seed=1)
    before = [verdict.label for verdict in judged(library, test)]
    library.relabel({one.id: (closed([one]), one.label) for one in cascades(60, seed=2)[::2]})
    assert [verdict.label for verdict in judged(library, test)] == before
