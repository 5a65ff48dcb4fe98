"""Using the page as a person would."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

expect.set_options(timeout=30_000)


@contextmanager
def watched_page(browser, **options):
    """Fails on a script error, a blocked resource or a request that leaves the machine."""
    problems = []
    with browser.new_context(**{"locale": "en-US"} | options) as context:
        context.on("weberror", lambda error: problems.append(error.error.message))
        context.on("console", lambda m: "Content Security" in m.text and problems.append(m.text))
        context.on(
            "request",
            lambda r: re.match(r"(blob:)?http://127\.|data:", r.url) or problems.append(r.url),
        )
        yield context.new_page()
    assert problems == []


def visit(page, server, place=""):
    page.goto(server.link)
    page.wait_for_url(lambda url: "token=" not in url)
    page.goto(f"http://127.0.0.1:{server.port}/#/{place}")


def figure(page, label):
    return page.locator(f"dt:text-is('{label}') + dd")


def press(page, *labels):
    for label in labels:
        page.get_by_role("button", name=label, exact=True).first.click()


def sees(page, words):
    expect(page.locator("body")).to_contain_text(words, use_inner_text=True)


def misses(page, words):
    expect(page.locator("body")).not_to_contain_text(words, use_inner_text=True)


@contextmanager
def shown_at_some_time(page, words):
    """For a state that passes by itself, and may be gone before anyone looks."""
    page.evaluate(
        """words => {
            delete document.body.dataset.shown
            const look = () => document.body.textContent.includes(words)
                && (document.body.dataset.shown = words)
            new MutationObserver(look).observe(
                document.body, { childList: true, characterData: true, subtree: true })
        }""",
        words,
    )
    yield
    expect(page.locator("body")).to_have_attribute("data-shown", words)
