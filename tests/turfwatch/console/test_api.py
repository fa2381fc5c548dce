import time

import pytest

from detector.flow.alerts import cascade_alert_id
from tests.turfwatch.console.samples import claim, group, judged, snapshot, write
from tests.turfwatch.console.support import C1, C2, TOKEN, act, caught_up, listening
from turfwatch.console.guards import MAX_BODY_BYTES

URI = "at://did:plc:abc/app.bsky.feed.post/3k?#"
ACTIONS = f"/api/v1/cases/{C1}/actions"


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    records = [
        *judged(snapshot("c1", size=40)),
        judged(snapshot("c2"))[-1],
        *judged(snapshot(URI, size=50), 0.1),
        group(),
        *claim(texts={"c7": "Ballots dumped"}),
    ]
    return caught_up(write(tmp_path_factory.mktemp("results"), records))


@pytest.fixture(scope="module")
def client(console):
    with listening(console) as client:
        yield client


def test_incidents_come_in_pages(client):
    def ids(**query):
        return [incident["id"] for incident in client.get("/api/v1/incidents", params=query).json()["incidents"]]

    assert ids() == ["g1", C1, C2] == ids(limit=2) + ids(limit=2, offset=2)


def test_a_case_carries_its_evidence(client):
    case = client.get(f"/api/v1/cases/{C1}").json()
    assert (case["alert"]["kind"], case["snapshot"]["size"], case["verdicts"][0]["score"]) == ("cascade", 40, 0.9)


def test_a_cascade_with_no_alert_can_be_opened_and_labelled(client):
    largest = client.get("/api/v1/cascades").json()["cascades"][0]
    assert (largest["id"], largest["state"]) == (cascade_alert_id(URI), None)
    assert "No alert was raised" in client.get(f"/cases/{largest['id']}").text
    assert act(client, largest["id"], "confirm").json()["labelling"] == {"label": "suspect", "in_library": False}
    assert "--library" in client.get(f"/cases/{largest['id']}").text


def test_an_alert_that_outran_its_snapshot_still_has_a_page(client):
    page = client.get(f"/cases/{C2}").text
    assert "snapshot has not arrived" in page and "Boxes of ballots" in page and "@handle1" in page
    assert client.get(f"/api/v1/cases/{C2}/export?format=csv").status_code == 409


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/api/v1/cases/nothing", None, 404, "no such case"),
        ("/api/v1/incidents?state=odd", None, 422, "state"),
        ("/api/v1/incidents?limit=9999", None, 422, "limit"),
        (f"/api/v1/cases/{C1}/export?format=pdf", None, 422, "format"),
        (ACTIONS, b'{"action": "ban"}', 422, "action"),
        (ACTIONS, b'{"action": "note", "note": " "}', 422, "needs some text"),
        (ACTIONS, b'{"action": "note", "note": "\\ud800"}', 422, "note"),
        (ACTIONS, b'{"action": "undo"}', 409, "nothing to undo"),
        ("/api/v1/incidents?since=yesterday", None, 422, "since"),
        ("/api/v1/cases/k1", None, 404, "no such case"),
        ("/api/v1/claims/g1", None, 404, "no such claim"),
        (ACTIONS, b'{"action": "split"}', 422, "for claims"),
        (ACTIONS, b'{"action": "watch", "by": "a\\nb"}', 422, "by"),
        ("/api/v1/claims/k1/actions", b'{"action": "merge", "other": "k1"}', 409, "two different claims"),
        ("/api/v1/claims/k1/actions", b'{"action": "split", "cascades": ["c7"]}', 409, "not all"),
        (ACTIONS, b"{", 422, "JSON"),
        (ACTIONS, b" " * (MAX_BODY_BYTES + 1), 413, "at most"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_bad_request_gets_its_reason(client, path, body, status, words):
    response = client.request(
        "POST" if body else "GET", path, content=body, headers={"Content-Type": "application/json"}
    )
    assert response.status_code == status and words in response.json()["error"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Content-Type": "text/plain"},
    ],
)
def test_another_site_cannot_write(client, console, headers):
    assert client.post(ACTIONS, json={"action": "confirm"}, headers=headers).status_code in (403, 415)
    assert console.case(C1).history == ()


@pytest.mark.parametrize("host", ["elsewhere.example", "localhost.elsewhere.example", "127.0.0.1.example:80"])
def test_a_name_that_was_pointed_at_loopback_reads_nothing(client, host):
    assert client.get("/api/v1/incidents", headers={"Host": host}).status_code == 403


def test_with_a_token_nothing_is_shown_or_done_without_it(console):
    with listening(console, TOKEN) as client:
        for path in (
            "/?state=new",
            "/search?q=ballots",
            "/api/v1/lists/claims/export",
            "/cascades",
            f"/cases/{C1}",
            "/api/v1/status",
            f"/api/v1/cases/{C1}/export",
        ):
            for headers in ({}, {"Authorization": "Bearer wrong"}, {"Cookie": "turfwatch_session=wrong"}):
                refused = client.get(path, headers=headers)
                assert refused.status_code == 401 and "Ballots" not in refused.text
            assert client.get(path, headers={"Authorization": f"Bearer {TOKEN}", "Host": "any.example"}).is_success
        assert act(client, C1, "confirm").status_code == 401
        assert client.post("/sign-in", json={"token": "wröng"}).status_code == 401
        cookie = client.post("/sign-in", json={"token": TOKEN}).headers["Set-Cookie"]
        assert "HttpOnly" in cookie and TOKEN not in cookie and client.get("/claims").is_success


def test_a_sign_in_gives_its_name_to_actions_and_ends_by_signing_out_or_by_time(tmp_path):
    console = caught_up(write(tmp_path, [group()]))
    for seconds, end in ((60, lambda: client.post("/sign-out", json={})), (0, lambda: time.sleep(0.01))):
        with listening(console, TOKEN, seconds) as client:
            cookie = client.post("/sign-in", json={"token": TOKEN, "name": " Ana "}).headers["Set-Cookie"]
            act(client, "g1", "watch")
            end()
            assert client.get("/api/v1/status", headers={"Cookie": cookie.partition(";")[0]}).status_code == 401
    assert [step.by for step in console.case("g1").history] == ["Ana"]


def test_a_named_program_is_warned_of_a_colleagues_decision_and_an_unnamed_one_works_as_ever(tmp_path):
    with listening(caught_up(write(tmp_path, [group()]))) as client:
        act(client, "g1", "confirm", by="ana")
        warning = act(client, "g1", "dismiss", by="ben")
        assert warning.status_code == 409 and "ana" in warning.json()["error"]
        assert act(client, "g1", "dismiss", by="ben", overrule=warning.json()["decision"]).is_success
        assert act(client, "g1", "watch").json()["brief"]["state"] == "watching"


def test_the_released_routes_show_no_claim(client):
    for path in ("incidents?state=all", "cascades", f"cases/{C1}", "cases/g1"):
        assert '"claim"' not in client.get(f"/api/v1/{path}").text
    assert [one["id"] for one in client.get("/api/v1/claims").json()["claims"]] == ["k1"]


@pytest.mark.parametrize(("period", "found"), [("until=2026-11-03", 3), ("since=2026-11-03T11:00", 1), ("since=", 3)])
def test_a_list_is_narrowed_by_time_in_utc(client, period, found):
    assert len(client.get(f"/api/v1/incidents?{period}").json()["incidents"]) == found


def test_a_period_in_another_zone_is_shown_in_utc(client):
    page = client.get("/overview?since=2026-11-03T22:00-03:00").text
    assert 'value="2026-11-04"' in page and 'value="01:00"' in page
    assert client.get("/overview?until=9999-12-31T23:00-03:00").status_code == 422


def test_each_analyst_has_their_own_news(tmp_path):
    console = caught_up(write(tmp_path, [group()]))
    with listening(console) as client:

        def news():
            return [one["id"] for one in client.get("/api/v1/incidents?unseen=true").json()["incidents"]]

        client.post("/api/v1/lists/incidents/look", json={"seen_all": False})
        caught_up(write(tmp_path, [group("g2")], append=True), console)
        client.post("/api/v1/lists/incidents/look", json={"seen_all": False})
        assert news() == ["g2"]
        client.post("/api/v1/lists/incidents/look", json={"seen_all": True})
        assert news() == []
        client.post("/sign-in", json={"name": "A newcomer"})
        assert news() == ["g1", "g2"]


def test_with_no_token_a_browser_gives_a_name_before_its_first_action(tmp_path):
    with listening(caught_up(write(tmp_path, [group()]))) as client:
        client.headers["Origin"] = str(client.base_url)
        assert act(client, "g1", "confirm").status_code == 428
        client.post("/sign-in", json={"name": "Ana"})
        assert act(client, "g1", "confirm").json()["brief"]["by"] == "Ana"
        client.post("/sign-in", json={"name": "Ben"})
        assert act(client, "g1", "undo").status_code == 409
