import random
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.alerts import State
from detector.coordination.coordinator import Coordinator
from detector.coordination.options import CoordinationOptions
from detector.coordination.shares import plain_link
from detector.events import Event, Kind
from detector.records import encode
from turfwatch.demo import election

CREW = [f"crew{n}" for n in range(10)]
WORDS = [f"word{n}" for n in range(400)]
START = 1.7e9


class Town:
    """A synthetic day of ordinary posts and reposts, to which a test adds its own."""

    def __init__(self, seed=0, posts=30):
        self.random, self.events, self._ids = random.Random(seed), [], count()
        self.posts = [self.post(f"writer{n}", START + self.random.uniform(0, 86_400), crowd=60) for n in range(posts)]

    def add(self, kind, author, time, **fields):
        self.events.append(Event(fields.pop("id", None) or f"e{next(self._ids)}", kind, author, time, **fields))
        return self.events[-1]

    def sentence(self):
        return " ".join(self.random.sample(WORDS, 14))

    def post(self, author, time, crowd=0, text=None):
        post = self.add(Kind.POST, author, time, text=text or self.sentence())
        for reader in self.random.sample(range(3_000 + crowd), crowd):
            self.add(Kind.REPOST, f"reader{reader}", time + self.random.lognormvariate(6.5, 1.5), root=post.id)
        return post

    def push(self, act, times=5, spread=20, crew=CREW):
        for post in self.random.sample(self.posts, times):
            signal, words = post.time + self.random.uniform(300, 3_000), self.sentence()
            for account in crew:
                act(self, account, signal + self.random.uniform(0, spread), post, words)
        return self


def repost(town, account, time, post, words):
    town.add(Kind.REPOST, account, time, root=post.id)


def repost_of_an_unseen_root(town, account, time, post, words):
    town.add(Kind.REPOST, account, time, root=f"unseen-{post.id}")


def reply(town, account, time, post, words):
    town.add(Kind.REPLY, account, time, root=post.id, parent=post.id, text=town.sentence())


def link(town, account, time, post, words):
    town.post(account, time, text=f"{town.sentence()} https://www.example.org/{post.id}?utm_source={account}")


def text(town, account, time, post, words):
    town.post(account, time, text=f"@friend_of_{account} {words.upper()} {town.random.choice(WORDS)}")


def delete(town, account, time, post, words):
    town.add(Kind.DELETE, account, time + 1_800, id=town.post(account, time).id)


def alerts_of(events, options=None, every=1):
    coordinator, alerts = Coordinator(options), []
    for place, event in enumerate(sorted(events, key=lambda event: event.time)):
        if place % every == 0:
            alerts += coordinator.advance(event.time)
        coordinator.add(event)
    return alerts + coordinator.finish()


def groups_of(events, options=None):
    latest = {alert.id: alert for alert in alerts_of(events, options)}
    return [alert for alert in latest.values() if alert.state is State.OPEN]


@pytest.mark.parametrize(
    ("act", "signal"),
    [(repost, "repost"), (repost_of_an_unseen_root, "repost"), *((f, f.__name__) for f in (reply, link, text, delete))],
)
def test_each_signal_finds_the_crew_and_nobody_else(act, signal):
    (group,) = groups_of(Town().push(act).events)
    assert sorted(group.accounts) == CREW
    assert {push.signal for push in group.pushes} == {signal}
    assert group.chance < 0.01


@pytest.mark.parametrize("act", [repost, reply])
def test_a_group_has_the_tags_of_what_it_pushed(act):
    town = Town()
    town.posts = [town.post("star", START + 3_600 * n, 60, f"{town.sentence()} #Vote #day{n}") for n in range(5)]
    (group,) = groups_of(town.push(act).events)
    assert group.tags == ("vote", "day0", "day1", "day2", "day3", "day4")


@pytest.mark.parametrize(("times", "spread", "size"), [(3, 5, 12), (4, 10, 5), (6, 600, 15), (10, 1_800, 15)])
def test_no_window_has_to_be_chosen(times, spread, size):
    crew = [f"crew{n}" for n in range(size)]
    (group,) = groups_of(Town().push(repost, times, spread, crew).events)
    assert set(group.accounts) == set(crew)


def test_a_crew_is_found_with_no_crowd_to_compare_it_with():
    town = Town(posts=0)
    town.posts = [town.post(f"writer{n}", START + 7_200 * n) for n in range(5)]
    assert [sorted(group.accounts) for group in groups_of(town.push(repost).events)] == [CREW]


@settings(max_examples=5)
@given(st.integers(0, 999))
def test_a_crowd_a_viral_post_one_push_and_greetings_are_no_group(seed):
    town = Town(seed).push(repost, times=1)
    town.post("star", START + 500, crowd=3_000)
    town.push(lambda town, account, time, *_: town.post(account, time, text="Good morning!"))
    assert not alerts_of(town.events)


def outlet(turnout, delay):
    town = Town()
    for hour in range(12):
        post = town.post("outlet", START + 3_600 * hour + 7, crowd=80)
        for fan in CREW + [f"fan{n}" for n in range(20)] * (turnout < 1):
            if town.random.random() < turnout:
                town.add(Kind.REPOST, fan, post.time + delay(town.random), root=post.id)
    return town.events


def test_quick_fans_of_one_outlet_are_no_group_but_its_boosters_are():
    assert not alerts_of(outlet(0.6, lambda chance: chance.lognormvariate(4, 1)))
    (group,) = groups_of(outlet(1, lambda chance: chance.uniform(20, 30)))
    assert sorted(group.accounts) == CREW


def test_two_crews_are_two_groups_and_an_id_lasts_as_members_join():
    others = [f"other{n}" for n in range(8)]
    town = Town().push(repost, crew=others)
    town.posts.sort(key=lambda post: post.time)
    early, late = town.posts[:10], town.posts[15:]
    for town.posts, crew in ((early, CREW[:6]), (late, CREW)):
        town.push(repost, crew=crew)
    history = [alert for alert in alerts_of(town.events) if CREW[0] in alert.accounts]
    assert len({alert.id for alert in history}) == 1
    assert (len(history[0].accounts), sorted(history[-1].accounts)) == (6, CREW)
    assert len(groups_of(town.events)) == 2


def test_allowed_accounts_are_in_no_group():
    (group,) = groups_of(Town().push(repost).events, CoordinationOptions(allowed=frozenset(CREW[:3])))
    assert sorted(group.accounts) == CREW[3:]


def test_how_often_time_is_advanced_changes_nothing():
    events = Town().push(repost).events
    assert alerts_of(events) == alerts_of(events, every=97) != []


def test_history_is_bounded_by_the_horizon_and_by_the_cap():
    for options in (CoordinationOptions(horizon_seconds=5_000), CoordinationOptions(max_acts=500)):
        coordinator = Coordinator(options)
        for n in range(10_000):
            coordinator.advance(START + 10 * n)
            coordinator.add(Event(f"r{n}", Kind.REPOST, f"u{n}", START + 10 * n, f"p{n // 3}"))
        history = coordinator.examiner.history
        assert max(len(history.acts), len(history.names), len(history.numbers)) < 600


def test_a_large_group_fits_in_a_record():
    crew = [f"a-long-account-name-{n}" for n in range(300)]
    alerts = alerts_of(Town(posts=6).push(repost, crew=crew).events)
    assert len(alerts[-1].accounts) == 300
    assert max(len(encode(alert)) for alert in alerts) <= 300_000


def test_the_demo_has_one_campaign_and_its_look_alikes_stay_quiet():
    (group,) = groups_of(election.stream())
    assert set(group.accounts) == {f"synthetic-{account}" for account in election.CAMPAIGN}


def test_spellings_of_a_link_agree():
    assert plain_link("HTTP://www.Example.org/a/?id=1&fbclid=x#top") == plain_link("example.org/a?id=1")
    assert plain_link("example.org/a?id=1") != plain_link("example.org/a?id=2")
