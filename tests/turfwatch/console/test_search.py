"""Searches, filters and pages read the whole evidence."""

import csv
import io

import networkx as nx
import pytest
from msgspec.structs import replace

from detector.cascades.cascade import Cascade
from detector.flow.alerts import cascade_alert_id
from detector.records.alerts import NearMiss, Partner, Partners
from detector.records.base import utc
from detector.records.events import Event, Kind
from tests.turfwatch.console.samples import START, claim, crew, deletion, events, judged, snapshot, write
from tests.turfwatch.console.support import caught_up, leads, listening, page_of, queue
from turfwatch.console import search, tally
from turfwatch.console.accounts import account
from turfwatch.console.exports.cases import export_case

DAY = 86_400
BLUESKY = "at://did:plc:ana/app.bsky.feed.post/3k"
POSTS = [
    Event("1", Kind.POST, "a", START, text="The voting machine broke", columns={"party": "Red"}),
    Event("2", Kind.POST, "b", START + 1, text="Voting machines are fraudulent", columns={"party": "Red"}),
    Event("3", Kind.POST, "c", START + 2, text="Fraude en las elecciones, @nobody", columns={"party": "Blue"}),
    Event("4", Kind.REPOST, "c", START + 3, root="99", text="RT @gone: Tablets, in two counties"),
    Event(BLUESKY, Kind.POST, "did:plc:ana", START + 4, text="Elección", handle="ana.example"),
]


def reposts(root, name, times):
    text = f"RT @{name}: The tally sheets are gone"
    return [Event(f"{root}-r{n}", Kind.REPOST, f"fan{n}", at, root=root, text=text) for n, at in enumerate(times)]


@pytest.fixture(scope="module")
def posts(tmp_path_factory):
    return caught_up(write(tmp_path_factory.mktemp("results"), POSTS))


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("voting machine", "21"),
        ("voting machines", "21"),
        ('"voting machine"', "21"),
        ('"machine"', "1"),
        ("eleccion", "k3"),
        ("county", "4"),
        ("machine OR tablet", "421"),
        ("voting broke OR fraude", "1"),
        ("machine -broke", "2"),
        ("fraud*", "32"),
        ("voting fraud*", "2"),
        ("@ana*", "k"),
        ("https://twitter.com/b/status/2?s=20", "2"),
        ("https://x.com/gone/status/99", "4"),
        ("https://bsky.app/profile/ana.example/post/3k", "k"),
    ],
)
def test_a_query_takes_plurals_operators_and_the_address_of_a_post(posts, query, ids):
    with posts.reading() as db:
        assert "".join(event.id[-1] for event in search.found_events(db, "search", query)) == ids


def test_the_overview_counts_the_data_and_says_what_it_lacks(posts):
    with listening(posts) as client:
        page, mentioned = client.get("/").text, client.get("/account?q=@nobody").text
        exported = list(csv.DictReader(io.StringIO(client.get("/api/v1/events/export?q=voting").text)))
    assert "By its own column party" in page and "Follower counts are missing for all posts" in page
    assert "1 are not in the data themselves" in page
    assert "no event of its own" in mentioned and "Fraude en las elecciones" in mentioned
    assert [row["dump_party"] for row in exported] == ["Red", "Red"]


def test_a_large_result_has_a_whole_total_and_says_what_is_estimated(tmp_path, monkeypatch):
    monkeypatch.setattr(tally, "MOST_READ", 200)
    with listening(caught_up(write(tmp_path, reposts("7", "gone", [START + n for n in range(700)])))) as client:
        page = client.get("/search?q=tally").text
    assert "700 events" in page and "700 accounts" in page and "one event in 4" in page


def test_a_claim_is_found_by_any_of_its_posts_and_only_on_days_when_it_has_one(tmp_path):
    late = replace(events("c1")[2], id="late", author="latecomer", handle=None, time=START + 2 * DAY)
    console = caught_up(write(tmp_path, [*claim(time=utc(late.time)), late]))
    assert [row.match for row in queue(console, "claims", q="they")] == ["@c2_writer: They dumped the ballots"]
    assert leads(console, "claims", q="@latecomer") == ["k1"]
    days = [(utc(START + n * DAY - 100), utc(START + n * DAY + 100)) for n in range(3)]
    assert [leads(console, "claims", period=search.Period(*day)) for day in days] == [["k1"], [], ["k1"]]


def test_a_group_is_searched_counted_and_exported_from_every_act_and_not_from_its_cut_alert(tmp_path):
    *evidence, alert = crew(accounts=range(9), targets=[f"c{n}" for n in range(40)])
    largest = crew(accounts=range(9, 12), targets=["c0"])[:-1]
    cut = replace(alert, pushes=alert.pushes[-2:], ties=(), sources=(), tags=())
    console = caught_up(write(tmp_path, [*events("c0", "Zanzibar #early", 1), *evidence, *largest, cut]))
    assert leads(console, q="zanzibar") == leads(console, tag="early") == ["g1"]
    found = page_of(console, "g1")
    assert (found.case.brief.text, found.tags) == ("Zanzibar #early", (("early", 1),))
    assert ("@c0_writer", 1) in found.sources
    with console.reading() as db:
        graph = nx.read_graphml(io.BytesIO(export_case(db, found.case, "graphml")))
    assert graph["member0"]["member8"]["weight"] == 40
    with listening(console) as client:
        (row,) = csv.DictReader(io.StringIO(client.get("/api/v1/lists/incidents/export").text))
    assert len(row["accounts"].split()) == 12


def test_an_accounts_page_has_all_its_claims_by_stance_and_only_its_own_groups(tmp_path):
    records = [one for n in range(12) for one in claim(f"k{n}", {f"p{n}": f"Words {n}"}, disputing=["p0"] * (n == 0))]
    records = [
        replace(one, author="ana", handle="ana") if getattr(one, "kind", "") == "post" else one for one in records
    ]
    groups = [*crew("fans", range(3), targets=["p1"]), *crew("own", range(3, 6), targets=["x"])]
    with caught_up(write(tmp_path, [*records, *groups])).reading() as db:
        ana, member, replier = (account(db, name, None) for name in ("@ana", "member4", "user1"))
    assert {stance: cases.total for stance, cases in ana.claims.items()} == {"asserts": 11, "denies": 1, "related": 0}
    assert (ana.groups.total, ana.pushed_by.total, ana.reposters, member.groups.listed[0].id) == (0, 1, 3, "own")
    assert not any(cases.total for cases in replier.claims.values())


def test_an_original_that_was_never_seen_is_no_post_and_has_no_time_but_has_edges(tmp_path):
    seen, cascade = reposts("7", "gone", [START + 5 * n for n in range(3)]), Cascade("7")
    for event in seen:
        cascade.add(event)
    *_, place, record = claim(texts={"7": "The tally sheets are gone"}, posts=3, reach=3)
    console = caught_up(write(tmp_path, [*seen, cascade.snapshot(cascade.tree({}), "close"), place, record]))
    assert [(post.handle, post.posts, post.seen) for post in page_of(console, "k1").posts] == [("gone", 3, False)]
    with listening(console) as client:
        page = client.get(f"/cases/{cascade_alert_id('7')}").text
        graph = nx.read_graphml(io.BytesIO(client.get("/api/v1/claims/k1/export?format=graphml").content))
        assert 'gone"' not in client.get("/api/v1/claims/k1/export?format=graphml&pseudonymise=true").text
        assert "reported reposts" not in client.get("/claims/k1").text
    assert "not in the data; first reposted" in page and "First response" not in page
    assert sorted(graph.edges) == [(f"fan{n}", "gone") for n in range(3)]


def test_a_list_calls_a_deleted_post_deleted(tmp_path):
    with listening(caught_up(write(tmp_path, [*judged(snapshot()), deletion("c1", "c1")]))) as client:
        assert "Deleted, so its text is erased" in client.get("/?state=new").text


def test_partners_near_misses_and_related_groups_are_shown(tmp_path):
    partner = Partner("member1", "member1_says", 71, 40, 90, 5.0)
    partners = Partners(id="member0", handle=None, time=utc(START), acts=89, partners=(partner,))
    told = {"reason": "Two accounts shared 3 links.", "shortfall": "That is too few.", "evidence": 1.0}
    miss = NearMiss(id="n", time=utc(START), accounts=("a", "b"), account_count=2, targets=(("tag", "x"),), **told)
    groups = [*crew(related=(("g2", "#vote"),)), *crew("g2", range(20, 25))]
    with listening(caught_up(write(tmp_path, [*groups, partners, miss]))) as client:
        assert "shares 71 of its 89 acts, 40 of them within" in client.get("/account?q=member0").text
        assert "That is too few." in client.get("/?state=new").text
        assert "both push #vote" in client.get("/cases/g1").text
