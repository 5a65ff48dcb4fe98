import gc
import os
import signal
from functools import cache

# Before any record class is made. Set it empty to test with records unfrozen, as shipped.
os.environ.setdefault("FOLD_ENGINE_FREEZE", "1")

import pytest
from hypothesis import HealthCheck, settings

gc.set_threshold(200_000)  # As the command does.
pytest.register_assert_rewrite("tests.support")

# A run in the background ignores Ctrl-C, and so would every process that a test must stop with it.
signal.signal(signal.SIGINT, signal.default_int_handler)

collect_ignore = [] if os.name == "nt" else ["test_windows.py"]

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("FOLD_ENGINE_EXAMPLES", 40)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _own_homes(tmp_path_factory, monkeypatch):
    """No test sees an agent's real home, or real settings."""
    root = tmp_path_factory.mktemp("homes")
    monkeypatch.setenv("FOLD_ENGINE_HOME", str(root / "fold-engine"))
    monkeypatch.setenv("DSH_HOME", str(root / "dsh"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(root / "claude"))
    monkeypatch.setenv("CODEX_HOME", str(root / "codex"))
    monkeypatch.setenv("TZ", "UTC")
    for name in ("DEEPSEEK_API_KEY", "FOLD_ENGINE_CACHE", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    """One official runtime, shared by the tests that need no configuration of their own."""
    from tests.support.host import Host

    with Host(tmp_path_factory.mktemp("host")) as running:
        yield running


@pytest.fixture(scope="session")
def oracle(tmp_path_factory):
    """A runtime that also says whether it opens logs of older formats, and whole homes."""
    from tests.support.upgrading import Oracle

    with Oracle(tmp_path_factory.mktemp("oracle")) as running:
        yield running


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """A session that the official runtime wrote, with tools, a prune and a compaction."""
    from tests.support.host import record_long_session

    return record_long_session(tmp_path_factory.mktemp("recorded"))


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    """Gives the folder and the runs of a scenario of the real Claude Code or Codex."""
    from tests.support.agents import scenarios
    from tests.support.agents.rig import isolated

    @cache
    def record(name):
        folder = tmp_path_factory.mktemp(name)
        return folder, isolated(getattr(scenarios, name), folder)

    return record


@pytest.fixture(scope="module")
def browser():
    from tests.support.server import chromium

    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    from tests.support.browsing import watched_page

    with watched_page(browser) as opened:
        yield opened


@pytest.fixture
def dsh_page(browser):
    """Not watched as our own page is, since the host's scripts have errors of their own."""
    with browser.new_context(locale="en-US", viewport={"width": 1400, "height": 900}) as context:
        yield context.new_page()
