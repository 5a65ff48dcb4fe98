"""What the real programs are made to do with our plugin installed."""

import json
import os
import re
import subprocess
from datetime import datetime, timedelta

from fold_engine.bridge.agent_plugin.folder import PLUGIN_ID
from fold_engine.formats.codex.plugin import hooks_of
from tests.support.agents.model import Reply, Usage
from tests.support.agents.rig import Rig, program
from tests.support.agents.scenarios import PATCH, SECRET, SUMMARY, bash, code, exec_command, tool

_CLAUDE_RECALL = "mcp__plugin_fold-engine_fold__fold_recall"
# So that a busy machine cannot make Codex go on without the server.
_CODEX_SETTINGS = "mcp_optional_startup_grace_ms = 60000\ntools.update_plan.enabled = true"


def install_and_uninstall(folder, agent):
    rig = Rig(agent, folder)
    config = rig.home / ("settings.json" if agent == "claude" else "config.toml")
    if agent == "claude":
        config.write_text('{\n\t"cleanupPeriodDays": 90\n}')
    seen = {"before": config.read_text(), "doctor": [_doctor(rig)]}
    seen["install"] = _ours(rig, "install", "--agent", agent)
    seen["doctor"].append(_doctor(rig))
    _trust_hooks(rig)
    _ours(rig, "install", "--agent", agent)
    seen["doctor"].append(_doctor(rig))
    (folder / "ours/agent-plugin/plugin/hooks/hooks.json").write_text("{}")
    seen["doctor"].append(_doctor(rig))
    seen["uninstall"] = [_ours(rig, "uninstall", "--agent", agent) for _ in range(2)]
    seen["after"] = config.read_text()
    seen["listed"] = rig.call(program(agent), "plugin", "list", "--json").stdout

    _ours(rig, "install", "--agent", agent)
    _trust_hooks(rig)
    old, new = ("90", "91") if agent == "claude" else ('"never"', '"on-request"')
    config.write_text(config.read_text().replace(f" {old}", f" {new}"))
    _ours(rig, "uninstall", "--agent", agent)
    seen["edited"] = [seen["before"].replace(f" {old}", f" {new}"), config.read_text()]
    return seen | {"backups": [path.name for path in rig.home.glob("*fold-engine*")]}


def recall_after_compaction(folder, agent):
    """The word is put together by the command, so that only its result holds it."""
    rig = _with_plugin(folder, agent)
    shell = bash if agent == "claude" else exec_command
    (rig.project / "key.txt").write_text(f"mascot GITHUB_TOKEN={SECRET}\n")
    look = Reply(calls=[shell("echo the mascot is WOM$((3+4))BAT; cat key.txt")])
    if agent == "claude":
        write = tool("Write", file_path=str(rig.project / "notes.txt"), content="one\n")
        plan = tool("TaskCreate", subject=f"Rotate {SECRET}", description="Soon")
        session = rig.run("look", look, Reply(calls=[write, plan]), tools="TaskCreate")
        rig.run("/compact", Reply(SUMMARY), resume=session)
        rig.run("go on", resume=session)
    else:
        steps = {"plan": [{"step": f"Rotate {SECRET}", "status": "pending"}]}
        write = code(f"await tools.apply_patch({json.dumps(PATCH)})")
        plan = code(f"await tools.update_plan({json.dumps(steps)})")
        full = Reply("Done.", usage=Usage(1000, 250_000))
        session = rig.run("look", look, Reply(calls=[write, plan]), full)
        rig.run("go on", Reply("We looked."), resume=session)
    seen = {"session": session, "compacted": _last_request(rig)}
    seen["found"] = _recall(rig, session, query="WOM7BAT mascot")
    seq = int(re.search(r"#(\d+) [^#]*WOM7BAT", seen["found"])[1])
    seen["other"] = _recall(rig, None, seq=seq, session=session)
    seen["other_hits"] = _recall(rig, None, query="mascot")
    return seen | {"own": _recall(rig, session, seq=seq)}


def recall_from_a_copy(folder, agent):
    """The model does what a stub says, before and after the original is deleted."""
    rig = _with_plugin(folder, agent)
    shell = bash if agent == "claude" else exec_command
    (rig.project / "long.txt").write_text("a line\n" * 900 + f"TOKEN={SECRET}\n" + "more\n" * 900)
    original = rig.run("look", Reply(calls=[shell("cat long.txt")]))
    copy = json.loads(_ours(rig, "fold", original, "--copy", "--apply", "--json"))["copy"]["id"]
    rig.run("go on", resume=copy)
    seen = {"sent": _last_request(rig)}
    seq = int(re.search(r"fold_recall[^\d]{1,20}(\d+)", seen["sent"].rpartition("cat long")[2])[1])
    seen["recalled"] = _recall(rig, copy, seq=seq, session=original)
    next(rig.home.rglob(f"*{original}.jsonl")).unlink()
    return seen | {"deleted": _recall(rig, copy, seq=seq, session=original)}


def cold_cache(folder, agent):
    """For each prompt: what the hook replies to it, what the program shows, and what it sends."""
    rig = _with_plugin(folder, agent)
    large = Reply("Done.", usage=Usage(1000, 0, 119_000) if agent == "claude" else Usage(120_000))
    small, session, seen = rig.run("small"), rig.run("large", large), {}
    for name, resumed, minutes in (
        ("small", small, 180),
        ("warm", session, 2),
        ("cold", session, 180),
    ):
        log = _age(rig, resumed, minutes)
        reply = _hook_reply(rig, log)
        rig.run(f"after {name}", large, resume=resumed)
        seen[name] = [reply, json.dumps(rig.runs[-1]["events"]), _last_request(rig)]
    return seen | {"session": session, "afterwards": _hook_reply(rig, log)}


def memories(folder, agent):
    """The last request of each turn. In the last turn, the hook fails."""
    rig, sent = _with_plugin(folder, agent), []

    def turn(session):
        session = rig.run("how is money stored?", resume=session)
        sent.append(_last_request(rig))
        return session

    _ours(rig, "memory", "add", "Money is stored in cents", "--project", ".")
    session = turn(None)
    _ours(rig, "config", "set", "memory.inject", "true")
    turn(turn(session))
    for text in ("Money is rounded half up", "Money is never a float"):
        _ours(rig, "memory", "add", text, "--project", ".")
    turn(turn(session))
    turn(None)
    (folder / "ours/settings.toml").write_text("[")
    turn(None)
    return sent


def _with_plugin(folder, agent):
    rig = Rig(agent, folder, _CODEX_SETTINGS)
    _ours(rig, "install", "--agent", agent)
    _trust_hooks(rig)
    return rig


def _ours(rig, *arguments):
    done = rig.ours(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _doctor(rig):
    checks = json.loads(_ours(rig, "doctor", "--json"))["checks"]
    return next(f"{c['verdict']}: {c['detail']}" for c in checks if c["name"].endswith(" plugin"))


def _trust_hooks(rig):
    """Records what Codex's /hooks screen does when its user agrees."""
    if rig.agent == "codex":
        os.environ.update(rig.env)
        hooks = hooks_of(str(program("codex")), PLUGIN_ID)
        with (rig.home / "config.toml").open("a") as config:
            for hook in hooks:
                config.write(f'\n[hooks.state."{hook["key"]}"]\n')
                own, content = hook["currentHash"].split("/")
                config.write(f'trusted_hash = "{own}"\ntrusted_content_hash = "{content}"\n')


def _recall(rig, resume, /, **arguments):
    """The answer, as the model is sent it."""
    if rig.agent == "claude":
        calls = [
            tool("ToolSearch", query=f"select:{_CLAUDE_RECALL}"),
            tool(_CLAUDE_RECALL, **arguments),
        ]
    else:
        calls = [code(f"text(await tools.mcp__fold__fold_recall({json.dumps(arguments)}))")]
    rig.run("recall it", *(Reply(calls=[c]) for c in calls), resume=resume, tools=_CLAUDE_RECALL)
    sent = map(json.dumps, json.loads(_last_request(rig)))
    return [item for item in sent if '"tool_result"' in item or '_call_output"' in item][-1]


def _last_request(rig):
    body = rig.runs[-1]["requests"][-1]["body"]
    return json.dumps(body.get("messages") or body["input"])


def _age(rig, session, minutes):
    """As if the session had been left alone for that long."""

    def earlier(found):
        time = datetime.fromisoformat(found[1]) - timedelta(minutes=minutes)
        return f'"timestamp":"{time.isoformat(timespec="milliseconds")}Z"'

    log = next(rig.home.rglob(f"*{session}.jsonl"))
    log.write_text(re.sub(r'"timestamp":"([-\d]+T[:.\d]+)Z"', earlier, log.read_text()))
    return log


def _hook_reply(rig, log):
    hooks = json.loads(
        (rig.project.parent / "ours/agent-plugin/plugin/hooks/hooks.json").read_text()
    )
    command = hooks["hooks"]["UserPromptSubmit"][0]["hooks"][0]["command"]
    event = {"hook_event_name": "UserPromptSubmit", "transcript_path": str(log)}
    event |= {"prompt": "go on", "cwd": str(rig.project)}
    done = subprocess.run(
        command, shell=True, input=json.dumps(event), env=rig.env, capture_output=True, text=True,
        timeout=120,
    )  # fmt: skip
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
