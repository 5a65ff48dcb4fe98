"""The dashboard in a real browser."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import fold_engine.dashboard
from fold_engine.settings.options import options
from tests.support.commands import run, run_json
from tests.support.model import bash, say
from tests.support.script import Script, busy_session
from tests.support.server import Server, chromium

STATIC = Path(fold_engine.dashboard.__file__).with_name("static")
MARKUP = '<img src=x onerror="window.hacked=1"><a href="https://evil.example">link</a>'

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    problems = []
    with browser.new_context(locale="en-US") as context:
        opened = context.new_page()
        opened.on("pageerror", lambda error: problems.append(error.message))
        opened.on("console", lambda m: "Content Security" in m.text and problems.append(m.text))
        opened.on("request", lambda r: "//127.0.0.1" in r.url or problems.append(r.url))
        yield opened
    assert problems == []


def visit(page, server, place=""):
    page.goto(server.link)
    page.goto(f"http://127.0.0.1:{server.port}/#/{place}")


def figure(page, label):
    return page.locator(f"dt:text-is('{label}') + dd")


def test_a_session_is_watched_as_the_host_writes_it(page, host):
    session = host.session()
    host.turn(session, "watch me grow")
    with Server.of(host.settled_log(session).parent.parent) as server:
        visit(page, server)
        page.get_by_role("searchbox").fill(session.id)
        page.get_by_role("link", name="watch me grow").click()
        expect(figure(page, "Steps")).to_have_text("1")
        host.turn(session, "again", bash("echo hi"), say("done"))
        expect(figure(page, "Steps")).to_have_text("3")
        expect(figure(page, "Tool calls")).to_have_text("1")


def test_a_request_from_before_a_compaction_opens_whole(page, tmp_path):
    run("config", "set", "timeline.turns", 1)
    with Server.of(busy_session().write(tmp_path)) as server:
        visit(page, server, "session/session-1")
        for _ in range(2):
            with page.expect_response(re.compile(r"\?at=")):
                page.get_by_role("button", name="Load older turns").click()
        expect(page.get_by_role("slider")).to_have_attribute("max", "6")
        page.get_by_role("slider").press("Home")
        page.get_by_role("slider").press("ArrowRight")
        expect(page).to_have_url(re.compile("/context/11$"))
        page.reload()
        page.locator("summary:visible", has_text="alpha").click()
        expect(page.locator("pre")).to_have_text("alpha " * 400)


def test_a_log_full_of_markup_stays_text_on_every_page(page, tmp_path):
    script = Script(model=MARKUP, cwd=f"/{MARKUP}")
    script.chat(MARKUP, MARKUP * 20, answer=MARKUP)
    script.title(MARKUP)
    script.compact(summary=MARKUP)
    script.chat(MARKUP)
    script.emit(MARKUP, {})
    run("memory", "add", MARKUP)
    with Server.of(script.write(tmp_path)) as server:
        tabs = ("context/11", "events", "cost", "context")
        for place in (
            "",
            "memory",
            "search/onerror",
            *(f"session/session-1/{tab}" for tab in tabs),
        ):
            visit(page, server, place)
            expect(page.locator("main")).to_contain_text("<img src=x")
            page.evaluate("document.querySelectorAll('details').forEach(item => item.open = true)")
            expect(page.get_by_text("Loading…")).to_have_count(0)
            assert page.locator("main img, a[href*=evil]").count() == 0
        page.locator(".nsewdrag").hover(force=True)
        expect(page.locator(".hovertext")).to_contain_text("<img src=x")
        assert page.locator(".hovertext a").count() == 0
        page.locator(".nsewdrag").click(force=True)
        expect(page).to_have_url(re.compile(r"/context/\d+$"))
        assert page.evaluate("window.hacked") is None


def test_empty_signed_out_and_disconnected_states_say_so(page, tmp_path):
    with Server.of(tmp_path) as server:
        page.goto(server.link.partition("#")[0])
        expect(page.get_by_role("alert")).to_contain_text("Open the link")
        page.goto(server.link)
        expect(page.get_by_text("No sessions yet")).to_be_visible()
    expect(page.get_by_text("Disconnected")).to_be_visible()
    busy_session().write(tmp_path / "a")
    with Server.of(tmp_path, server.port):
        expect(page.get_by_role("link", name="A busy session")).to_be_visible()
        page.get_by_role("button", name="中文").click()
        expect(page.get_by_role("heading", name="会话")).to_be_visible()


def test_settings_are_a_draft_that_is_checked_as_it_is_typed(page, tmp_path):
    with Server.of(tmp_path) as server:
        visit(page, server, "settings")
        field = page.locator("[name='fold.threshold_chars']")
        save = page.get_by_role("button", name="Save")
        field.fill("100")
        expect(page.get_by_role("alert")).to_contain_text("must exceed")
        expect(save).to_be_disabled()
        page.get_by_role("button", name="Discard").click()
        expect(field).to_have_value("800")
        field.fill("900")
        expect(page.get_by_text("Not saved yet")).to_be_visible()
        assert run_json("config", "show")["changed"] == []
        save.click()
        expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
        assert run_json("config", "show")["changed"] == ["fold.threshold_chars"]
        page.get_by_role("button", name="Restore defaults").click()
        expect(field).to_have_value("800")


def test_a_fold_is_previewed_confirmed_and_simulated(page, tmp_path):
    log = busy_session().write(tmp_path)
    with Server.of(log) as server:
        visit(page, server, "session/session-1/controls")
        page.get_by_role("button", name="Fold", exact=True).click()
        page.get_by_role("button", name="Confirm").click()
        expect(page.get_by_text("Done.")).to_be_visible()
        page.get_by_role("link", name="Simulate").click()
        expect(page.locator(".js-plotly-plot")).to_have_count(2)
    assert len(run_json("folds", log)["folds"]) == 2


def test_the_demo_grows(page):
    with Server("demo", "--serve") as server:
        visit(page, server)
        page.locator("td a").click()
        expect(figure(page, "Steps")).not_to_have_text(figure(page, "Steps").inner_text())


def test_every_text_has_its_chinese():
    sources = "".join(path.read_text("utf-8") for path in STATIC.rglob("*.js"))
    texts = {
        *re.findall(r"\bt\('([^']+)'", sources),
        *(option.doc for option in options().values()),
    }
    chinese = (STATIC / "zh.js").read_text("utf-8")
    assert [text for text in texts if f"  {text!r}: " not in chinese] == []
