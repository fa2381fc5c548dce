from itertools import permutations

import pytest
from msgspec.structs import replace

from detector.cascades.stages import Stage, cut_stages
from detector.flow.alerts import Alerting, next_alert
from detector.flow.incidents import pushes_of
from detector.records.alerts import CascadeAlert, CoordinationAlert, Pattern, State
from detector.records.base import utc
from detector.records.events import Event, Kind
from detector.records.snapshots import Deletion
from detector.records.verdicts import verdict_on
from tests.support import restarted


def published(*steps):
    """The (size, state) of each record that follows from verdicts given as (size, score)."""
    alerts = []
    for size, score in steps:
        reposts = [Event(f"r{n}", Kind.REPOST, f"u{n}", n, "p") for n in range(1, size)]
        snapshot = cut_stages([Event("p", Kind.POST, "u", 0, text="hi"), *reposts])[Stage.CLOSED]
        if alert := next_alert(alerts[-1] if alerts else None, snapshot, verdict_on(snapshot, "test", score)):
            alerts.append(alert)
    assert len({alert.id for alert in alerts}) <= 1
    return [(alert.size, alert.state) for alert in alerts]


def test_an_alert_is_raised_updated_cleared_and_raised_again():
    steps = (2, 0.1), (3, 0.9), (4, 0.8), (5, 0.2), (6, 0.2), (7, 0.9)
    assert published(*steps) == [(3, State.OPEN), (4, State.OPEN), (5, State.CLEARED), (7, State.OPEN)]


def test_an_undecided_verdict_clears_nothing():
    assert published((3, 0.9), (4, None)) == [(3, State.OPEN)]


def test_repeats_and_stragglers_overrule_nothing():
    assert published((9, 0.9), (9, 0.9), (3, 0.1)) == [(9, State.OPEN)]
    assert published((3, 0.9), (9, 0.1), (3, 0.9)) == [(3, State.OPEN), (9, State.CLEARED)]


def judged(id_):
    events = [Event(id_, Kind.POST, "u", 0, text="root words"), Event("r", Kind.REPLY, "v", 1, id_, text="reply words")]
    snapshot = cut_stages(events)[Stage.CLOSED]
    return snapshot, verdict_on(snapshot, "test", 0.9, model_reasoning="root words, reply words")


def group(id_, *cascades, **more):
    fields = {"accounts": ("a", "b", "c"), "cascades": cascades, "pushes": ()}
    return CoordinationAlert(id=id_, incident=id_, time=utc(0), reason="", **fields, **more)


def records(steps):
    """Every alert that is published. The operator is saved and restored after each step."""
    alerting, outputs = Alerting(), []
    for step in steps:
        if isinstance(step, tuple):
            outputs += alerting.conclude(*step)
        else:
            for item in pushes_of(step) if isinstance(step, CoordinationAlert) else [step]:
                outputs += alerting.on_item(item)
        alerting = restarted(alerting, Alerting)
    return [output for output in outputs if isinstance(output, CascadeAlert)]


def latest(steps):
    return {alert.cascade: alert for alert in records(steps)}


@pytest.mark.parametrize(
    "steps", list(permutations([judged("pushed"), judged("other"), group("g", "pushed", "quiet")]))
)
def test_a_pushed_cascade_joins_its_groups_incident_whichever_came_first(steps):
    final = latest(steps)
    assert (final["pushed"].incident, final["pushed"].groups) == ("g", ("g",))
    assert (final["other"], len(final)) == (next_alert(None, *judged("other")), 2)


def test_a_merged_group_hands_its_cascades_on():
    merged = replace(group("g", "pushed"), state=State.CLEARED, incident="h")
    final = latest([judged("pushed"), group("g", "pushed"), merged, group("h", "pushed")])["pushed"]
    assert (final.incident, final.groups) == ("h", ("h",))


def test_no_alert_is_folded_into_an_audience():
    final = latest([judged("p"), group("g", "p"), group("g", "p", pattern=Pattern.AUDIENCE)])["p"]
    assert (final.incident, final.groups) == (final.id, ())


@pytest.mark.parametrize(("event", "words"), [("p", "root words"), ("r", "reply words")])
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_deleted_words_are_not_published_again_whatever_came_first(event, words, order):
    steps = [Deletion(id="d", cascade="p", event=event), judged("p"), group("g", "p")]
    steps = [steps[place] for place in order]
    before = records(steps[: order.index(0)])
    after = records(steps)[len(before) :]
    assert after
    assert words not in str(after)
    assert "words" in str(after[-1])
