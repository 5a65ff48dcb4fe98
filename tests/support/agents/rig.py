"""The real Claude Code and Codex, headless, against the scripted model.

They run in a network namespace that has only loopback, with a made-up key and none of the
caller's environment. Scripted commands really run: keep them harmless.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from functools import cache
from importlib import import_module
from pathlib import Path

from tests.support.agents.model import Model

ROOT = Path(__file__).parents[3]
_PROGRAMS = {
    "claude": "@anthropic-ai/claude-code-linux-*/claude",
    "codex": "@openai/codex-linux-*/vendor/*/bin/codex",
}
_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_KEY = "made-up-key-for-the-scripted-model"
_CODEX_CONFIG = """\
model_provider = "rig"
check_for_update_on_startup = false
approval_policy = "never"
sandbox_mode = "danger-full-access"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features.daemon_auto_start = false
features.daemon_updates = false
features.remote_plugin = false
features.enable_request_compression = false
{settings}
[model_providers.rig]
name = "{provider}"
base_url = "{url}/v1"
env_key = "RIG_KEY"
wire_api = "responses"
"""


def program(agent):
    return next(iter(sorted((ROOT / "tests/programs/node_modules").glob(_PROGRAMS[agent]))), None)


def isolated(scenario, folder, *arguments):
    """Calls a module's function with the folder, in a process that has no network."""
    from tests.support.commands import require

    require(all(map(program, _PROGRAMS)), "Claude Code or Codex (see tests/programs)")
    require(_can_isolate(), "a network namespace (Linux, with unshare and ip)")
    call = json.dumps([scenario.__module__, scenario.__name__, str(folder), *arguments])
    done = _in_a_namespace(sys.executable, "-m", __name__, call)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def homes(folder):
    """The variables that point the agents, and us, at what was recorded in the folder."""
    places = {"CLAUDE_CONFIG_DIR": ".claude", "CODEX_HOME": ".codex", "DSH_HOME": ".dsh"}
    return {name: str(folder / "home" / place) for name, place in places.items()}


class Rig:
    """`settings` is TOML for Codex, in dotted keys. As "OpenAI", `provider` compacts remotely."""

    def __init__(self, agent, folder, settings="", provider="rig"):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "use `isolated`"
        self.agent, self.model, self.runs = agent, Model(), []
        self.project, self.home = folder / "project", folder / "home" / f".{agent}"
        for made in (self.project, self.home, folder / "tmp"):
            made.mkdir(parents=True, exist_ok=True)
        self.env = homes(folder) | {
            "PATH": "/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "HOME": str(self.home.parent),
            "TMPDIR": str(folder / "tmp"),
            "CLAUDE_CODE_TMPDIR": str(folder / "tmp"),
            "FOLD_ENGINE_HOME": str(folder / "ours"),
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": _KEY,
            "RIG_KEY": _KEY,
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        if agent == "codex":
            config = _CODEX_CONFIG.format(settings=settings, provider=provider, url=self.model.url)
            (self.home / "config.toml").write_text(config, encoding="utf-8")
        threading.Thread(target=self.model.serve_forever, daemon=True).start()

    def ours(self, *arguments):
        """Runs fold-engine as a user would who has the agent on the PATH."""
        path = f"PATH={program(self.agent).parent}:{self.env['PATH']}"
        return self.call("env", path, sys.executable, "-m", "fold_engine", *arguments)

    def call(self, *command):
        return subprocess.run(
            list(map(str, command)), cwd=self.project, env=self.env, stdin=subprocess.DEVNULL,
            capture_output=True, encoding="utf-8", timeout=240,
        )  # fmt: skip

    def run(self, prompt, *script, resume=None, fork=False, args=(), tools=""):
        """Returns the session's id, and adds the run to `runs`."""
        self.model.script, start = list(script), len(self.model.requests)
        if self.agent == "claude":
            again = ["--resume", resume, *["--fork-session"] * fork] if resume else []
            allowed = [
                "--permission-mode",
                "dontAsk",
                "--allowedTools",
                f"Bash,Read,Edit,Write,{tools}",
            ]
            words = ["-p", prompt, "--output-format", "stream-json", "--verbose"]
            words += [*allowed, *again, *args]
        else:
            again = ["fork" if fork else "resume", resume] if resume else []
            words = ["exec", *again, "--json", "--skip-git-repo-check", *args, prompt]
        done = self.call(program(self.agent), *words)
        events = [json.loads(line) for line in done.stdout.split("\n") if line.startswith("{")]
        names = (event.get("session_id") or event.get("thread_id") for event in reversed(events))
        session = next(filter(None, names), None)
        assert session, done.stderr
        requests = self.model.requests[start:]
        self.runs.append({"session": session, "events": events, "requests": requests})
        return session


@cache
def _can_isolate():
    has_tools = all(shutil.which(tool, path=_SYSTEM_PATH) for tool in ("unshare", "ip"))
    return has_tools and _in_a_namespace("true").returncode == 0


def _in_a_namespace(*command):
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    shell = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    return subprocess.run(
        [*unshare, *shell, *command], cwd=ROOT, env={"PATH": _SYSTEM_PATH}, capture_output=True,
        encoding="utf-8", timeout=900,
    )  # fmt: skip


if __name__ == "__main__":
    module, name, folder, *arguments = json.loads(sys.argv[1])
    print(json.dumps(getattr(import_module(module), name)(Path(folder), *arguments)))
