import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.claims import ledger
from detector.claims.operator import POLL_SECONDS
from detector.claims.records import Claim, Context, Match, Stance, Trend
from detector.claims.spaces import Space
from detector.claims.updates import SETTLE_SECONDS
from detector.errors import TurfwatchError
from detector.records.alerts import Act, CoordinationAlert, Pattern
from detector.records.base import encode, utc
from detector.records.events import Event, Kind
from tests.detector.claims.support import (
    DITCH,
    PENS,
    SOUP,
    START,
    TermEncoder,
    TermEntailment,
    delete,
    feed,
    operator,
    placed,
    post,
    reply,
    reposts,
    run,
    standing,
)
from tests.support import restarted, saved

DEBUNK = f"Fact check: it is false that {DITCH}"


def test_rewordings_are_one_claim_with_its_first_poster_and_largest_amplifier():
    events = [post("a", DITCH), post("b", f"Shocking: {DITCH} today", 60), *reposts("b", 4, 61), post("c", SOUP, 70)]
    records = run(events)
    claim, other = standing(records)
    assert (claim.cascades, claim.posts, claim.accounts, claim.reach, claim.first) == (2, 6, 6, 6, utc(START))
    assert claim.first_poster.account == "a-author"
    assert (claim.amplifiers[0].account, claim.amplifiers[0].reach) == ("b-author", 5)
    assert claim.text == {"a": events[0], "b": events[1]}[claim.text_event].text
    assert claim.priority == pytest.approx(sum(reason.points for reason in claim.reasons))
    assert {cascade: at.claim for cascade, at in placed(records).items()} == {
        "a": claim.id,
        "b": claim.id,
        "c": other.id,
    }


def test_only_posts_that_spread_repeat_or_report_a_large_count_are_embedded_and_each_text_once():
    encoder = TermEncoder()
    events = [post("alone", SOUP), post("again", SOUP, author="alone-author"), post("spreads", DITCH)]
    events += [*reposts("spreads", 2), post("copy1", PENS), post("copy2", f"{PENS} https://t.co/x", 900)]
    events += [post("viral", "Somebody was bussed into the rally", reposts=39_699)]
    records = run(events, min_size=3, encoders=dict.fromkeys(Space, encoder))
    assert placed(records).keys() == {"spreads", "copy1", "copy2", "viral"}
    assert len(encoder.asked) == 3
    assert (standing(records)[0].posts, standing(records)[0].reach) == (1, 39_700)


def test_a_post_known_only_from_reposts_has_their_words_and_the_handle_that_they_name():
    (claim,) = standing(run(reposts("unseen", 3, text=f"RT @origin: {DITCH}"), min_size=3))
    assert (claim.text, claim.text_event, claim.posts, claim.reach) == (DITCH, "unseen", 3, 3)
    assert (claim.first_poster.account, claim.first_poster.handle) == (None, "origin")


def test_a_reply_stands_for_itself_if_it_went_far_or_if_every_post_is_wanted_and_its_thread_is_unseen():
    events = [
        post("a", SOUP),
        reply("far", "a", DITCH, reposts=80),
        reply("near", "a", "Yum"),
        reply("lone", "x", PENS),
    ]
    assert placed(run(events, min_size=3)).keys() == {"a", "far"}
    assert placed(run(events, min_size=1)).keys() == {"a", "far", "lone"}


def test_whoever_disputes_a_claim_is_never_its_amplifier_title_or_first_poster():
    events = [post("debunk", DEBUNK), *reposts("debunk", 9), post("a", DITCH, 20)]
    events += [post("checker", f"{DITCH}?", 30, handle="snopes", reposts=500)]
    events += [post("linker", f"{DITCH} again", 35, links=("https://example.org/fact-check/ditch",))]
    events += [reply("no", "a", "This is false, it was debunked", 40), reply("yes", "a", "Outrageous", 41)]
    events += [Event("r", Kind.REPOST, "debunk-author", START + 50, "a", "a")]
    (claim,) = standing(run(events))
    assert (claim.text_event, claim.first_poster.event) == ("a", "a")
    assert [poster.account for poster in claim.amplifiers] == ["a-author"]
    assert {poster.event for poster in claim.disputers} == {"debunk", "checker", "linker", "no"}
    assert (claim.disputing_posts, claim.disputing_replies) == (3, 1)
    assert (claim.cascades, claim.posts) == (1, 2)


def test_an_event_that_comes_twice_counts_once_even_as_a_quote_that_heads_its_own_cascade():
    quote = Event("q", Kind.QUOTE, "quoter", START + 9, "a", "a", f"Yes, {DITCH}")
    heading = Event("q", Kind.QUOTE, "quoter", START + 9, "q", "a", quote.text)
    events = [post("a", DITCH), *reposts("a", 2), quote, heading, *reposts("q", 1, 20)]
    claims = operator()
    records = [*feed(claims, events), *claims.on_time(START + 100), *run(events, claims)]
    (claim,) = standing(records)
    assert (claim.cascades, claim.posts, claim.reach) == (2, 5, 5)


def test_a_post_on_the_same_subject_is_never_named_and_founds_its_own_claim_if_it_is_on_a_topic():
    other = DITCH.replace("Marlow", "Ashby")
    records = run([post("ashby", other), post("a", DITCH, 60), post("b", f"{DITCH} today", 90)], topics=DITCH)
    marlow, ashby = standing(records)
    assert (marlow.text, marlow.first_poster.event, marlow.accounts) == (DITCH, "a", 2)
    assert (ashby.text, ashby.posts) == (other, 1)


def test_a_denial_or_a_question_titles_nothing_and_joins_the_claim_that_comes_later():
    events = [post("no", DEBUNK), *reposts("no", 5), post("asks", "Mail ballots dumped ditch?", 20)]
    assert standing(run(events)) == []
    records = run([*events, post("a", DITCH, 600)])
    (claim,) = standing(records)
    assert (claim.posts, claim.first, claim.disputing_posts, claim.related) == (1, utc(START + 600), 1, 1)
    stances = {cascade: at.stance for cascade, at in placed(records).items()}
    assert stances == {"no": Stance.DENIES, "asks": Stance.RELATED, "a": Stance.ASSERTS}


def test_a_repost_of_a_reply_is_no_repost_of_the_post_that_it_answers():
    passed_on = Event("r", Kind.REPOST, "sceptic", START + 9, "a", "no")
    (claim,) = standing(run([post("a", DITCH), reply("no", "a", "Hardly likely", 5), passed_on], topics=DITCH))[:1]
    assert [poster.account for poster in claim.amplifiers] == ["a-author"]


def test_a_lone_post_or_reply_is_read_if_its_words_may_be_on_a_topic_and_a_long_message_by_its_sentence():
    encoder, long = TermEncoder(), f"{SOUP}. " * 30 + f"{DITCH} again. " + f"{PENS}. " * 5
    events = [post("soup", SOUP), post("long", long, 5), reply("lone", "soup", f"{DITCH} again today", 9)]
    (claim,) = standing(run(events, min_size=3, topics=DITCH, encoders=dict.fromkeys(Space, encoder)))
    assert (claim.text, claim.text_event, claim.posts) == (f"{DITCH} again.", "long", 2)
    assert SOUP not in encoder.asked


class Credulous:
    def probabilities(self, pairs):
        return np.array([(0.999, 0.0005, 0.0005)] * len(pairs), np.float32)


class Blurred(TermEncoder):
    def encode(self, texts):
        return super().encode(["выборы"] * len(texts))


@pytest.mark.parametrize(
    ("title", "said", "asserts"),
    [
        ("Clerks burned votes for @ann at table four", "The clerks burned votes for @bo at table four", False),
        ("Clerks burned votes for @ann at table four", "Look, @bo: clerks burned votes for @Ann at table four", True),
        (
            "Clerks burned votes at table four via @ann today",
            "@cy The clerks burned votes at table four today @bo",
            True,
        ),
    ],
)
def test_the_same_words_about_another_account_are_another_claim(title, said, asserts):
    events = [post("a", title), post("b", said, 9)]
    at = placed(run(events, encoders=dict.fromkeys(Space, Blurred()), entailment=Credulous()))
    assert ((at["b"].claim, at["b"].stance) == (at["a"].claim, "asserts")) == asserts


@pytest.mark.parametrize("names", ["Ann Lee and Bo Marsh", "@AnnLee and @BoMarsh", "#AnnLee and #BoMarsh"])
def test_a_post_that_only_names_the_same_people_asserts_nothing(names):
    events = [post("a", f"Look, {names} burned the postal ballots"), post("other", f"I met {names} at the fair", 9)]
    events += [post("same", f"They say that the ballots were burned by {names} today", 20)]
    at = placed(run(events, encoders=dict.fromkeys(Space, Blurred()), entailment=Credulous()))
    asserting = {cascade for cascade, its in at.items() if (its.claim, its.stance) == (at["a"].claim, "asserts")}
    assert asserting == {"a", "same"}


@pytest.mark.parametrize(
    ("claim", "report"),
    [
        (
            "Postal ballots were burned in Marlow",
            "Police look into allegations that postal ballots were burned in Marlow",
        ),
        ("Quemaron papeletas en el colegio", "Un candidato denuncia que quemaron papeletas en el colegio"),
    ],
)
def test_a_post_that_tells_of_an_allegation_does_not_make_it(claim, report):
    events = [post("said", f"{claim} 2 km from here"), post("told", report, 9)]
    records = run(events, track=claim, encoders=dict.fromkeys(Space, Blurred()), entailment=Credulous())
    assert [poster.event for poster in standing(records)[0].amplifiers] == ["said"]


def test_a_question_founds_no_claim():
    assert not standing(run([post("a", "Who will burn the 300 postal ballots in Marlow this year? @AnnLee @BoMarsh")]))


def test_outside_english_the_models_word_alone_names_nobody():
    claim = "Бюллетени вчера вечером выбросили прямо возле школы"
    events = [post("a", claim), post("other", "Профессор подвёл итоги выборов для студентов", 9)]
    events += [post("same", f"Говорят, {claim}", 20)]
    records = run(events, track=claim, encoders=dict.fromkeys(Space, Blurred()), entailment=Credulous())
    assert {poster.event for poster in standing(records)[0].amplifiers} == {"a", "same"}


def test_copies_need_no_entailment_model_even_when_cut_short():
    model, whole = TermEntailment(), f"{DITCH} by a courier early this morning"
    events = [post("a", whole), post("b", f"{whole.upper()}!!"), post("c", whole[:-3] + "…")]
    assert standing(run(events, entailment=model))[0].posts == 3
    assert model.asked == []


def test_a_tracked_sentence_gathers_what_was_said_before_and_after_and_gives_it_back():
    lines = [PENS]
    claims = operator(min_size=3, track=lines)
    before = [post("lone", f"{DITCH} today"), post("big", f"{DITCH} yesterday", 5, reposts=50), post("no", DEBUNK, 9)]
    records = [*feed(claims, before), *claims.on_time(START + 60)]
    assert [(claim.text, claim.posts) for claim in standing(records) if claim.tracked] == [(PENS, 0)]
    lines[:] = [DITCH]
    records += run([post("later", f"Look, {DITCH}", 70)], claims)
    (claim,) = standing(records)
    assert (claim.tracked, claim.text, claim.text_event) == (True, DITCH, None)
    assert (claim.posts, claim.disputing_posts, claim.first_poster.event) == (3, 1, "lone")
    lines.clear()
    records += claims.on_end()
    assert [claim.tracked for claim in standing(records)] == [False] * len(standing(records))
    assert placed(records)["big"].claim in {claim.id for claim in standing(records)}


def test_a_claim_that_has_ended_is_quiet_and_its_priority_fades():
    burst = [post("a", DITCH), *reposts("a", 20, at=9000)]
    (fresh,) = standing(run(burst))
    (old,) = [claim for claim in standing(run([*burst, post("b", SOUP, 45 * 86_400)])) if claim.text == DITCH]
    assert (old.trend, old.posts) == (Trend.QUIET, fresh.posts)
    assert old.priority == pytest.approx(sum(reason.points for reason in old.reasons))
    assert old.priority < fresh.priority / 2


def test_it_says_when_almost_nothing_is_on_a_topic(monkeypatch):
    monkeypatch.setattr("detector.claims.operator.MANY_READ", 2)
    claims = operator(topics=DITCH)
    run([post("a", SOUP), post("b", PENS)], claims)
    assert "Almost nothing" in claims.caveats()[0]


def test_a_growing_claim_is_written_seldom_and_its_exact_counts_follow():
    claims = operator()
    records = [*feed(claims, [post("a", DITCH), *reposts("a", 3000)]), *claims.on_time(START + 3020 + SETTLE_SECONDS)]
    assert sum(isinstance(record, Claim) for record in records) < 25
    (claim,) = standing(records)
    assert claim.posts == claim.growth == sum(posts for _, posts in claim.timeline) == 3001
    assert claim.accounts == pytest.approx(3001, rel=0.15)
    assert list(claims.on_end()) == []


def test_a_claim_that_wakes_up_is_rising():
    (claim,) = standing(run([post("a", DITCH), *reposts("a", 20, at=9000)]))
    assert (claim.trend, claim.growth) == (Trend.RISING, 20)


def test_a_small_claim_on_a_topic_stands_above_a_large_one_that_is_not():
    events = [post("a", DITCH), post("b", SOUP, reposts=5000), post("c", "Mail ballots arrive by post on Friday")]
    topics = f"[ballots]\n{DITCH} again\nMail ballots arrive late\n[ignore]\nMail ballots arrive by post"
    first, *others = standing(run(events, topics=topics))
    assert (first.text, first.topics, first.reasons[0].factor) == (DITCH, ("ballots",), "topic")
    assert [claim.topics for claim in others] == [(), ()]


def act(group, account="fan0", signal="repost"):
    return Act(
        id=account, group=group, account=account, event="e", signal=signal, target="a", time=utc(START), cascade="a"
    )


def group(id_, pattern):
    return CoordinationAlert(
        id=id_, incident=id_, time=utc(START), reason="", accounts=(), cascades=(), pushes=(), pattern=pattern
    )


@pytest.mark.parametrize(
    ("later", "groups"),
    [
        ([act("g")], ("g",)),
        ([act("g"), act("survivor")], ("survivor",)),
        ([act("g"), group("g", Pattern.AUDIENCE)], ()),
        ([act("g", signal="reply")], ()),
    ],
)
def test_a_claim_names_the_groups_that_pushed_it_as_they_now_stand(later, groups):
    claims = operator()
    records = feed(claims, [post("a", DITCH)])
    for item in later:
        records += [*claims.on_time(START + 60), *claims.on_item(item)]
    assert standing([*records, *claims.on_time(START + 70)])[0].groups == groups


class Checks:
    version = "empty"
    check = Match(url="https://example.org/1", claim="Ballots were dumped", score=0.9, shown=True, rating="False")

    def citing(self, post_id, url):
        return [self.check] if post_id == "cited" else []

    def match(self, said, vector, space, time):
        unsure = Match(url="https://example.org/2", claim="Something else", score=0.1, shown=False)
        return [self.check, unsure] if "ditch" in said and self.version != "empty" else [unsure]


def test_a_check_added_later_reaches_the_claim_and_the_prompts_of_its_cascades():
    checks = Checks()
    claims = operator(checks=checks)
    (before,) = standing([*feed(claims, [post("a", DITCH), post("b", DEBUNK)]), *claims.on_time(START + 60)])
    checks.version = "added"
    records = list(claims.on_time(START + 61))
    (after,) = standing(records)
    assert (before.factchecks, after.factchecks) == ((), (checks.check,))
    assert after.priority > before.priority
    told = {record.cascade: record.sentences for record in records if isinstance(record, Context)}
    assert told["a"] == (checks.check.sentence,)
    assert "dispute" in told["b"][-1]


def test_a_post_that_a_review_cites_is_matched_however_small():
    (claim,) = standing(run([post("cited", SOUP), post("other", PENS)], min_size=3, checks=Checks()))
    assert claim.factchecks == (Checks.check,)


@pytest.mark.parametrize("order", ["after", "held", "before"])
def test_a_deleted_posts_words_leave_the_saved_state_and_the_title(order):
    secret = f"{DITCH} xylophone"
    events = [post("a", secret), *reposts("a", 3, text=f"RT @a: {secret}"), post("b", DITCH, 30)]
    claims, deletion = operator(), delete("a", 50)
    records = feed(claims, [deletion, *events] if order == "before" else events)
    records += claims.on_time(START + 45) if order == "after" else []
    if order != "before":
        assert b"xylophone" in saved(claims)
        records += feed(claims, [deletion])
    assert b"xylophone" not in saved(claims)
    later = list(claims.on_end())
    assert b"xylophone" not in encode(later)
    assert DITCH in [claim.text for claim in standing(records + later)]


def test_a_claim_whose_only_post_is_deleted_keeps_its_counts_and_no_words():
    (claim,) = standing(run([post("a", DITCH), *reposts("a", 2), delete("a", 100)]))
    assert (claim.text, claim.posts) == (None, 3)


def test_posts_wait_for_an_encoder_that_cannot_load_and_a_scan_fails():
    class Flaky(TermEncoder):
        broken = True

        def encode(self, texts):
            if self.broken:
                raise TurfwatchError("cannot load the encoder")
            return super().encode(texts)

    encoders = {Space.ENGLISH: TermEncoder(), Space.MULTILINGUAL: (flaky := Flaky())}
    claims = operator(encoders=encoders)
    russian = post("ru", "Бюллетени вчера вечером выбросили прямо возле школы")
    records = [*feed(claims, [post("en", DITCH), russian, *reposts("ru", 2)]), *claims.on_time(START + 60)]
    assert placed(records).keys() == {"en"}
    assert "cannot load" in claims.trouble
    with pytest.raises(TurfwatchError, match="cannot load"):
        list(claims.on_end())
    again = restarted(claims, lambda tables: operator(encoders=encoders, tables=tables))
    flaky.broken = False
    for one in (claims, again):
        assert standing(one.on_time(START + 61 + POLL_SECONDS))[0].posts == 3
        assert one.trouble is None


def test_past_its_limit_it_forgets_the_oldest_claims_and_never_reuses_their_ids(monkeypatch):
    monkeypatch.setattr(ledger, "MAX_CLAIMS", 15)
    claims = operator()
    events = [post(f"p{n}", f"{n}alpha {n}beta {n}gamma {n}delta {n}zeta", 20 * n) for n in range(60)]
    records = run(
        [*events, *reposts("p0", 1, 5000), post("again", "59alpha 59beta 59gamma 59delta 59zeta too", 6000)], claims
    )
    assert claims.claims_held == 15
    assert len(standing(records)) == 61
    assert placed(records)["again"].claim == placed(records)["p59"].claim


def test_a_deletion_takes_effect_at_its_time_however_much_is_held():
    events = [post("a", DITCH), *reposts("a", 40), post("b", f"{DITCH} today", 60), *reposts("b", 4, 61)]
    claims = operator(min_size=3)
    records = feed(claims, [*events, delete("a", 7200)])
    claims.save()
    assert [claim.posts for claim in standing([*records, *claims.on_end()])] == [46]


def stream(draw):
    events = []
    for n in range(draw.randint(1, 25)):
        at = draw.uniform(0, 3000)
        text = " ".join(
            [draw.choice([DITCH, PENS, SOUP, DEBUNK]), *draw.sample(f"{DITCH} {PENS}".split(), draw.randint(0, 6))]
        )
        events += [post(f"p{n}", text, at), *reposts(f"p{n}", draw.randint(0, 5), at + draw.uniform(0, 900))]
    return sorted(events, key=lambda event: event.time)


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_the_records_do_not_depend_on_interleaving_on_how_seldom_it_is_told_or_on_a_restore(seed):
    draw = random.Random(seed)
    events = stream(draw)
    expected = run(events, min_size=3, topics=DITCH)
    claims, records = operator(3, DITCH), []
    while events:
        size = draw.randint(1, 20)
        some, events = events[:size], events[size:]
        records += feed(claims, draw.sample(some, len(some)))
        records += claims.on_time(some[-1].time) if draw.random() < 0.7 else []
        claims.save()
        if draw.random() < 0.3:
            claims = restarted(claims, lambda tables: operator(3, DITCH, tables=tables))
    assert [*records, *claims.on_end()] == expected
