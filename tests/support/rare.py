"""Sessions with what few real logs hold."""

from copy import deepcopy

from tests.support.script import FLASH, Script, busy_session, image, text, usage


def rare_session(version):
    """A fork, in an older format, with one of each event and source that few real logs hold."""
    script = Script(version)
    script.chat("read the file", "alpha")
    script = script.fork("session-2")
    prompt = next(event["seq"] for event in script.events if event["type"] == "user/message")
    titler = {"kind": "plugin", "plugin": "dsh-session-title-llm"}
    asked = {"titleProvider": "llm", "messageSeqs": [prompt], "route": _ROUTE, "system": "Name it."}
    asked |= {"messages": [script._message("user", [text("hello")], titler)], "maxTokens": 9}
    upload = {"sessionId": "session-2", "throughSeq": 3}
    upload |= {"sessionFormatVersion": version} if version else {}
    dispatch = "tool/ptc-dispatch" if version == 3 else "tool/code-dispatch"
    inner = {"rootCallId": "a", "parentCallId": "a", "subCallId": "b", "name": "read"}
    inner |= {"arguments": {"path": "file"}}
    events = [
        *_RARE_EVENTS,
        *(_FEEDBACK if version >= 2 else []),
        ("session/title-llm-request", asked),
        ("session-log-deepseek/delivery-accepted", upload),
        ("command/run", {"commandId": "c", "name": "plan", "source": {"kind": "user"}}),
        ("command/done", {"commandId": "c", "kind": "success", "sourceEventSeq": prompt}),
        (f"{dispatch}-start", inner),
        (f"{dispatch}-start", inner | {"parentCallId": "b", "subCallId": "c"}),
        (dispatch, inner | {"isError": False, "content": [text("beta")]}),
    ]
    script.begin([text("look"), image(), _FILE])
    script.step(failures=[usage()])
    for kind, data in events:
        script.emit(kind, deepcopy(data))
    for source in _RARE_SOURCES:
        message = script._message("user", [text("a note")], deepcopy(source))
        script.emit("user/message", message, surfaceOp="append")
    # The next turn starts for a queued prompt, and this one never ends.
    queue = {"target": "next-turn", "start": 0}
    queued = script._message("user", [text("go on")], {"kind": "user"})
    script.emit("agent/inbox/spliced", queue | {"inserted": [queued]})
    with script.turn("go on"):
        script.emit("agent/inbox/spliced", queue | {"removedCount": 1, "inserted": []})
        script.rewrite(*script.step(results=["gamma " * 50]), "gamma, pruned")
        script.step()
    return script


def earliest_rows():
    """A busy v0 log as the very first hosts spelled it: no ids, and other names."""
    script = busy_session(0)
    retry = {"step": 1, "provider": "deepseek-official", "mode": "always", "policyKey": "p"}
    retry |= {"delayMs": 0.5, "failure": _FAILURE}
    failed = {"kind": "error", "step": 1}
    for reason in (failed | {"message": "no"}, failed | {"failure": _FAILURE}, {"kind": "aborted"}):
        script.begin()
        script.step()
        at = {"turn": script.turn_number}
        script.emit("llm/retry", at | retry | {"retry": 1})
        script.emit("llm/retry", at | retry | {"retry": 2})
        steer = {"content": [text("no, the other")], "source": {"kind": "user"}}
        script.emit("steering/message", at | steer, surfaceOp="append")
        script.emit("turn/end", at | {"reason": reason})
    rows = script.rows
    for row in rows[1:]:
        kind, data = row["type"], row["data"]
        row["type"] = kind.replace("compaction/", "compact/")
        data.pop("compactionId", None)
        if kind == "turn/start":
            data["trigger"] = {"kind": "message"}
        elif kind == "request/header":
            data["header"]["messagePrefix"] = []
        elif kind == "user/message":
            del data["id"], data["role"]
            data["source"].pop("compactionId", None)
        elif kind == "assistant/message":
            data |= {"content": data.pop("message")["content"], "provenance": dict(_ROUTE)}
        elif kind == "tool/result":
            (result,) = data.pop("message")["content"]
            data |= {"callId": result["toolCallId"], "content": result["content"], "isError": False}
    return rows


_ROUTE = {"provider": "deepseek-official", "model": FLASH}
_FAILURE = {"message": "busy", "code": "SERVER", "status": 503}
_FILE = {
    "type": "file",
    "attachment": {"attachmentId": "sha256:" + "1" * 64, "name": "a", "bytes": 1},
}
_TEAM = {"version": 1, "teamId": "t"}
_GOAL = {"id": "g", "revision": 1, "objective": "Finish", "phase": "paused", "maxGoalRounds": 3}
_GOAL_CHANGE = {"kind": "goal/change", "version": 1, "operation": "create", "goal": _GOAL}
_SCHEDULE = {"id": "s", "kind": "every", "prompt": "Look", "everySeconds": 300}
_MEMBER = {"id": "m", "name": "", "description": "", "provider": "", "context": "fork"}
_TASK = {"id": "k", "revision": 1, "subject": "", "description": "", "status": "pending"}
_LETTER = {"id": "l", "senderId": "m", "senderName": "", "targetId": "n", "delivery": "quiet"}
_HOOK = {"turn": 2, "point": "Stop", "handlerId": "h"}
_SEARCH = {"model": FLASH, "max_tokens": 9, "messages": [{"role": "user", "content": [text("a")]}]}
_SEARCH["tools"] = [{"type": "web_search_20250305", "name": "web_search", "max_uses": 1}]
_RARE_EVENTS = [
    ("agent-preset/selected", {"agentPreset": "code"}),
    ("approval/asked", {"id": "a", "toolName": "bash", "reason": "Why not"}),
    ("approval/decided", {"id": "a", "outcome": "rejected"}),
    ("approval/policy", {"policy": "never", "source": "delegation"}),
    ("feedback/record", {"text": "Good"}),
    ("goal/change", _GOAL_CHANGE | {"roundsStarted": 0, "createdAt": 1, "updatedAt": 1}),
    ("hook/invoked", _HOOK | {"dialect": "codex"}),
    ("hook/result", _HOOK | {"decision": "pass", "durationMs": 0.5, "exitCode": 0}),
    ("model/selection", _ROUTE | {"reasoningEffort": "high"}),
    ("permission/preset", {"preset": "workspace-write"}),
    ("plan/mode", {"active": False}),
    ("sandbox/mode", {"mode": "workspace-write"}),
    (
        "schedule/change",
        {"version": 1, "operation": "create"}
        | {"schedule": _SCHEDULE | {"scheduledAt": "2099-01-31T00:00:00.000Z"}},
    ),
    ("schedule/change", {"version": 1, "operation": "delete", "id": "s"}),
    (
        "subagent/descriptor",
        {"version": 3, "mode": "continuable", "provider": "spawn", "label": "Count"}
        | {"agentProvider": "p", "agentModel": "m", "toolFilter": {"deny": ["bash"]}},
    ),
    ("subagent/model-selection-policy", {"allowedModels": [_ROUTE]}),
    ("team/member", _TEAM | {"member": _MEMBER | {"phase": "active"}}),
    ("team/task", _TEAM | {"task": _TASK | {"blockedBy": ["j"], "writeScopes": [""]}}),
    ("team/message/queued", _TEAM | {"message": _LETTER | {"content": [text("Hello")]}}),
    ("team/message/delivered", _TEAM | {"messageId": "l", "targetId": "n"}),
    ("todo/write", {"todos": [{"content": "Read", "status": "completed"}]}),
    ("tool-workflow/run-start", {"runId": "r", "name": "w"}),
    ("tool-workflow/agent-start", {"runId": "r", "seq": 1, "label": "", "childId": "c"}),
    ("tool-workflow/agent-end", {"runId": "r", "seq": 1, "outcome": "completed"}),
    ("tool-workflow/run-end", {"runId": "r", "stopReason": "completed"}),
    ("web/deepseek-search-llm-request", {"endpoint": "e", "apiVersion": "1", "body": _SEARCH}),
]
_RATING = {"messageId": "m", "rating": "positive", "version": "1", "createdAt": 1, "updatedAt": 1}
_FEEDBACK = [
    ("feedback/message-put", {"sessionId": "session-2", "item": _RATING}),
    ("feedback/message-delete", {"sessionId": "session-2", "messageId": "m"}),
]
_REFERENCE = {"sessionId": "s", "label": "", "capturedThroughSeq": None, "compacted": False}
_REFERENCE |= {"originalMessages": 3, "retainedMessages": 2, "omittedMessages": 1}
_REFERENCE |= {"omittedBytes": 0, "truncated": True, "inputIndex": 0}
_NOTICE = {"form": "notice", "summary": "Done"}
_RARE_SOURCES = [
    {"kind": "plugin", "plugin": "notes", **_NOTICE},
    {"kind": "plugin", "plugin": "n", "form": "snapshot", "sections": [{"name": "a", "text": ""}]},
    {"kind": "session-reference", "form": "recall", "version": 1, "references": [_REFERENCE]},
    {"kind": "team-message", "teamId": "t", "messageId": "l", "senderId": "m", "senderName": ""},
    {"kind": "goal", "goalId": "g", "revision": 1, "round": 1},
    {"kind": "skill-invocation", "form": "instructions", "name": "a"},
    {"kind": "agent-message", "form": "relay", "senderSessionId": "s"},
    {"kind": "subagent-settled", "senderSessionId": "s", **_NOTICE},
    {
        "kind": "webhook",
        "provider": "p",
        "source": "s",
        "deliveryId": "d",
        "ruleId": "r",
        **_NOTICE,
    },
]
