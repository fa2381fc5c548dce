"""The console and the report in real Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from detector.alerts import Push
from tests.support import unavailable
from tests.turfwatch.console.samples import ARABIC, HOSTILE, group, judged, snapshot, write
from tests.turfwatch.console.support import C1, C2, C3, TOKEN, caught_up, listening
from turfwatch.console.report import write_report

NO_BACKGROUND_TRAFFIC = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SCRIPT_LINK = "javascript:window.hacked=1"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        unavailable("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=NO_BACKGROUND_TRAFFIC)


@pytest.fixture
def page(browser):
    """Fails its test on an error in a script, a breach of the page's own policy, or a request to anywhere else."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "file:")) or faults.append(sent.url))
    yield page
    page.context.close()
    assert not faults


@pytest.fixture
def console(tmp_path):
    alert = group(handles={"member0": HOSTILE, "member1": ARABIC}, tags=(HOSTILE,))
    link = Push("link", SCRIPT_LINK, (), alert.time, (("member0", 0.0),))
    hostile = snapshot("c3", f"{HOSTILE} \u202e{'W' * 3_000}", 12, reply=HOSTILE, handle=HOSTILE, url=SCRIPT_LINK)
    records = [
        *judged(snapshot("c1", size=300, url="https://posts.example/1")),
        *judged(snapshot("c2", ARABIC, 100)),
        *judged(hostile, model_reasoning=HOSTILE, caveat=HOSTILE),
        group(handles=alert.handles, tags=alert.tags, pushes=(*alert.pushes, link)),
    ]
    return caught_up(write(tmp_path, records))


@pytest.fixture
def url(console):
    with listening(console) as client:
        yield str(client.base_url)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_the_queue_is_triaged_from_the_keyboard(page, url, console):
    page.goto(url)
    press(page, "c", "d", "j", "w")  # With no pause: each key must act on the row that the last one left selected.
    expect(page.locator("#list .row")).to_have_count(1)
    assert [console.case(id_).brief.state for id_ in (C1, C2, "g1", C3)] == [
        "confirmed",
        "dismissed",
        "new",
        "watching",
    ]
    press(page, "u", "u")
    expect(page.locator("#list .selected")).to_contain_text(ARABIC)
    press(page, "Enter")
    expect(page.locator("h1")).to_contain_text("A cascade of 100 posts")
    page.wait_for_load_state()
    press(page, "n")
    page.keyboard.type("could be wrong")  # Its c, d, u and w are letters here, not decisions.
    press(page, "Control+Enter")
    expect(page.locator(".history")).to_contain_text("could be wrong")
    assert console.case(C2).brief.state == "new"
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator("#label")).to_contain_text("Labelled suspect")
    press(page, "Escape")
    expect(page.locator("#states .here")).to_have_text("New 2")


def test_the_queue_is_live_and_can_be_searched(page, url, console, tmp_path):
    page.goto(url)
    press(page, "j")
    caught_up(write(tmp_path, judged(snapshot("c4", "Fresh news #other", 900)), append=True), console)
    expect(page.locator("#list .row").first).to_contain_text("Fresh news")
    expect(page.locator("#list .selected")).to_contain_text(ARABIC)
    press(page, "/")
    page.keyboard.type("dumped")
    expect(page.locator("#list a.title")).to_have_text(["Ballots dumped #vote"])
    page.get_by_label("Kind").select_option("Groups")
    expect(page.locator("#list")).to_contain_text("Nothing matches")
    page.get_by_role("link", name="clear the filters").click()
    page.get_by_role("link", name="#other", exact=True).click()
    expect(page.locator("#list a.title")).to_have_text(["Fresh news #other"])


def test_hostile_text_stays_text_on_every_page(page, url, tmp_path):
    page.goto(f"{url}/cases/{C3}")
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="One page").click()
    download.value.save_as(tmp_path / "export.html")
    files = [(tmp_path / "export.html").as_uri(), write_report(tmp_path).as_uri()]
    for address in (url, f"{url}/cascades", f"{url}/cases/{C3}", f"{url}/cases/g1", *files):
        page.goto(address)
        text = page.locator("main").inner_text()
        assert HOSTILE in text and "\u202e" not in text
        assert page.locator("main script, img, [href^='javascript']").count() == 0
        assert page.evaluate("[window.hacked, document.documentElement.scrollWidth <= innerWidth]") == [None, True]


def test_a_cascade_is_drawn_in_light_and_dark_and_its_post_in_its_own_direction(page, url):
    page.goto(f"{url}/cases/{C1}")
    expect(page.locator(".post a").first).to_have_attribute("href", "https://posts.example/1")
    expect(page.locator(".edge.observed")).to_have_css("stroke-dasharray", "none")
    expect(page.locator(".edge.guessed")).to_have_css("stroke-dasharray", re.compile(r"\d"))
    expect(page.locator(".post .words")).to_have_css("direction", "ltr")
    page.goto(f"{url}/cases/{C2}")
    expect(page.locator(".post .words")).to_have_css("direction", "rtl")
    for scheme, colour in (("light", "rgb(245, 245, 242)"), ("dark", "rgb(18, 21, 24)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)


def test_signing_in_and_losing_the_server(page, console):
    with listening(console, TOKEN) as client:
        page.goto(f"{client.base_url}/cases/g1")
        page.get_by_label("Token").fill("wrong")
        press(page, "Enter")
        expect(page.locator("#toast")).to_contain_text("not this console's token")
        page.get_by_label("Token").fill(TOKEN)
        press(page, "Enter")
        expect(page.locator("h1")).to_contain_text("12 accounts acting together")
        page.wait_for_load_state()
    press(page, "c")
    expect(page.locator("#toast")).to_contain_text("Not saved")
    expect(page.locator("#offline")).to_be_visible()
