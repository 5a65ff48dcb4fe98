"""The official DSH runtime, in a home of its own, talking only to the scripted model."""

import json
import re
import time
import uuid
from importlib.util import find_spec
from types import SimpleNamespace

import zstandard

from tests.support import reference
from tests.support.commands import require
from tests.support.model import ScriptedModel, bash, lines_of, say
from tests.support.script import frame, line

# Rows of the `sdk` profile that could reach another machine or add model calls.
DISABLED = """session-log-deepseek plugin-package-inventory-deepseek session-telemetry-otel
deepseek-account llm-deepseek-account llm-pi-ai plugin-manager web-search-deepseek web-deepseek-api
web-fetch-http tool-web session-title-llm llm-retry"""

VISION = "deepseek-flash"
NO_COMPACTION = {"id": "compaction-basic", "config": {"auto": False}}


def window(tokens, reserved=1000):
    return {"id": "llm-deepseek", "config": {"defaultContextWindow": tokens, "maxTokens": reserved}}


class HostRefused(Exception):
    """The host would not load a log, or could not build a request from it."""


class Host:
    def __init__(self, root, patches=(NO_COMPACTION,), permissions="danger-full-access", **options):
        require(find_spec("deepseek_harness"), "deepseek-harness-sdk")
        from deepseek_harness import DeepSeekHarness

        self.home, self.workspace = root / "dsh", root / "workspace"
        self.workspace.mkdir(parents=True, exist_ok=True)
        rows = [*({"id": row, "disabled": True} for row in DISABLED.split()), *patches]
        (root / "patch.yml").write_text(json.dumps(rows))
        environment = {"HOME": str(root), "USERPROFILE": str(root), "DSH_TELEMETRY_DISABLED": "1"}
        environment |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        environment |= {"DSH_PERMISSION_MODE": permissions} if permissions else {}
        self.model = ScriptedModel()
        self.harness = DeepSeekHarness(
            dsh_home=str(self.home),
            cwd=str(self.workspace),
            patches=(str(root / "patch.yml"),),
            base_url=self.model.url,
            api_key="mock",
            env=environment,
            initialize_timeout_seconds=120,
            request_timeout_seconds=120,
            shutdown_timeout_seconds=10,
            **options,
        )

    def __enter__(self):
        self.harness.start()
        return self

    def __exit__(self, *_):
        self.harness.close()
        self.model.close()

    def session(self):
        return self.harness.start_session()

    def turn(self, session, prompt, *replies):
        """Run one turn, and return the last request that it made."""
        self.model.script = list(replies)
        result = session.run(prompt)
        if result.finish_reason != "completed":
            raise HostRefused([e["data"] for e in result.events if e["type"] == "turn/end"])
        return self.model.requests[-1]

    def log_of(self, session_id):
        project = re.sub(r"[/\\:]+", "-", str(self.workspace.resolve())).lstrip("-")
        return self.home / "sessions" / f"--{project}--" / session_id / "session.v4.jsonl.zstd"

    def adopt(self, log):
        """A copy of `log` in this home, under a new id. Every byte after the header is kept."""
        data = log.read_bytes()
        if log.suffix != ".zstd":
            first, _, rest = data.partition(b"\n")
            data = frame(first + b"\n") + frame(rest)
        stream = zstandard.ZstdDecompressor().decompressobj()
        first, _, rest = stream.decompress(data).partition(b"\n")
        name = f"session-{uuid.uuid4().hex}"
        header = json.loads(first) | {"id": name, "cwd": str(self.workspace.resolve())}
        copy = self.log_of(name)
        copy.parent.mkdir(parents=True)
        copy.write_bytes(frame(line(header) + rest) + stream.unused_data)
        return copy

    def resume(self, session_id):
        from deepseek_harness.errors import JsonRpcError

        try:
            return self.harness.resume_session(session_id)
        except JsonRpcError as error:
            raise HostRefused(str(error)) from None

    def next_request(self, log):
        """What the host sends when a copy of `log` is resumed and given one more prompt."""
        return self.turn(self.resume(self.adopt(log).parent.name), "next prompt")

    def settled_log(self, session):
        """The session's log, once its last turn has reached the disk."""
        log = self.log_of(session.id)
        wait_until(lambda: _turns_are_closed(reference.content_of(log)))
        return log


def _turns_are_closed(content):
    return content.count(b'{"type":"turn/start"') == content.count(b'{"type":"turn/end"')


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def record_long_session(root):
    eager = {"headroomTokens": 500, "maxTokens": 500, "retainTokens": 500}
    with Host(root, [window(16_000), {"id": "compaction-basic", "config": eager}]) as host:
        session = host.session()
        for turn in range(7):
            steps = [bash(lines_of(f"big{turn}", 450), thinking="Look first."), bash("echo 汉字🚀")]
            host.turn(session, f"task {turn}", *steps, say(f"Finished task {turn}. " * 30))
    return SimpleNamespace(log=host.log_of(session.id), home=host.home, model=host.model)
