"""Small logs of Claude Code and Codex, written record by record."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path

START_MS = 1_780_000_000_000
CLAUDE_ID = "11111111-1111-4111-8111-111111111111"


def stamp(ms):
    return datetime.fromtimestamp(ms / 1000, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def ordered_id(ms):
    """A UUID of version 7."""
    return f"{ms >> 16:08x}-{ms & 0xFFFF:04x}-7000-8000-000000000000"


class Script:
    def __init__(self, id, now):
        self.id, self.now, self.records, self.requests = id, now, [], 0

    def append(self, record):
        self.now += 10
        self.records.append({"timestamp": stamp(self.now), **record})
        return self.records[-1]

    @property
    def lines(self):
        return [json.dumps(record).encode() + b"\n" for record in self.records]

    def write(self, path=None):
        """By default, where its agent would."""
        path = path or self.place
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(self.lines))
        return path


class Claude(Script):
    """`tip` is the parent of the next record. Set it to rewind."""

    def __init__(self, id=CLAUDE_ID, now=START_MS, **common):
        super().__init__(id, now)
        self.tip, self.model = None, "claude-sonnet-4-5-20250929"
        self.common = {"sessionId": id, "cwd": "/project", "isSidechain": False, **common}

    @property
    def place(self):
        return Path(os.environ["CLAUDE_CONFIG_DIR"], "projects", "-project", f"{self.id}.jsonl")

    def add(self, type, **fields):
        name = f"{self.id}/{len(self.records)}"
        self.append({"type": type, "uuid": name, "parentUuid": self.tip, **self.common, **fields})
        self.tip = name
        return name

    def user(self, content, **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def lines_of(self, *blocks, **usage):
        """One line for each block. The output grows by 10 with each."""
        self.requests += 1
        usage = {
            "input_tokens": 3,
            "cache_read_input_tokens": 20_000 + 100 * self.requests,
            "cache_creation_input_tokens": 100,
            **usage,
        }
        message = {"id": f"msg-{self.id}-{self.requests}", "role": "assistant", "model": self.model}
        return [
            self.add(
                "assistant",
                message=message | {"content": [block], "usage": usage | {"output_tokens": 10 * n}},
            )
            for n, block in enumerate(blocks, 1)
        ]

    def say(self, text, **usage):
        thought = {"type": "thinking", "thinking": "hm"}
        return self.lines_of(thought, {"type": "text", "text": text}, **usage)[-1]

    def tools(self, *outputs):
        """Parallel calls. Each result is the child of its own call, and the last is the first's."""
        names = [f"call-{len(self.records)}-{index}" for index in range(len(outputs))]
        use = {"type": "tool_use", "name": "Bash", "input": {"command": "ls"}}
        calls = self.lines_of(*(use | {"id": name} for name in names))
        for call, name, output in reversed(list(zip(calls, names, outputs, strict=True))):
            self.tip = call
            self.user([{"type": "tool_result", "tool_use_id": name, "content": output}])
        return names

    def turn(self, prompt, *outputs):
        self.user(prompt)
        if outputs:
            self.tools(*outputs)
        return self.say(f"done: {prompt}")

    def compact(self, summary, **metadata):
        before, self.tip = self.tip, None
        self.add(
            "system", subtype="compact_boundary", logicalParentUuid=before, compactMetadata=metadata
        )
        return self.user(summary, isCompactSummary=True)

    def clear(self, *calls):
        metadata = {"compactedToolIds": list(calls)}
        self.add("system", subtype="microcompact_boundary", microcompactMetadata=metadata)


def item(role, text):
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}


class Codex(Script):
    """`order` says where a response's count stands: "before" it, "between" or "after" outputs."""

    def __init__(self, id=None, now=START_MS, order="between", **meta):
        super().__init__(id or ordered_id(now), now)
        self.order, self.context, self.info = order, {"model": "gpt-5.4"}, None
        self.has_turn_ids = id is None
        base = {"cwd": "/project", "base_instructions": {"text": "Be brief."}}
        self.add("session_meta", id=self.id, timestamp=stamp(now), **base, **meta)

    @property
    def place(self):
        name = f"rollout-2026-05-28T20-26-40-{self.id}.jsonl"
        return Path(os.environ["CODEX_HOME"], "sessions", "2026", "05", "28", name)

    def add(self, kind, /, **payload):
        return self.append({"type": kind, "payload": payload})

    def event(self, type, **payload):
        return self.add("event_msg", type=type, **payload)

    def user(self, text, *injected):
        turn = {"turn_id": ordered_id(self.now)} if self.has_turn_ids else {}
        self.event("task_started", model_context_window=258_400, **turn)
        for words in injected:
            self.add("response_item", **item("developer", words))
        self.add("turn_context", **self.context, **turn)
        self.add("response_item", **item("user", text))
        self.event("user_message", message=text)
        self.event("token_count", info=self.info)  # A repeat, which is no request.

    def count(self, **more):
        self.requests += 1
        last = {
            "input_tokens": 9000 + 100 * self.requests,
            "cached_input_tokens": 8000,
            "output_tokens": 50,
            **more,
        }
        before = self.info["total_token_usage"] if self.info else {}
        total = {name: before.get(name, 0) + number for name, number in last.items()}
        self.info = {"total_token_usage": total, "last_token_usage": last}
        self.event("token_count", info=self.info)

    def respond(self, items, outputs=(), **usage):
        thought = {"type": "reasoning", "summary": [], "encrypted_content": "gAAAA"}
        for place, written in (("before", [thought, *items]), ("between", outputs), ("after", ())):
            if place == self.order:
                self.count(**usage)
            for payload in written:
                self.add("response_item", **payload)

    def say(self, text, **usage):
        self.respond([item("assistant", text)], **usage)

    def tools(self, *outputs):
        names = [f"call-{len(self.records)}-{index}" for index in range(len(outputs))]
        call = {"type": "function_call", "name": "exec_command", "arguments": '{"cmd":"ls"}'}
        self.respond(
            [call | {"call_id": name} for name in names],
            [
                {"type": "function_call_output", "call_id": name, "output": output}
                for name, output in zip(names, outputs, strict=True)
            ],
        )

    def turn(self, prompt, *outputs, injected=()):
        self.user(prompt, *injected)
        if outputs:
            self.tools(*outputs)
        self.say(f"done: {prompt}")
        self.event("task_complete")

    def compact(self, *kept):
        history = [item("user", text) for text in kept]
        summary = {"type": "compaction", "encrypted_content": "gAAAA"}
        self.add("compacted", message="", replacement_history=[*history, summary])
        self.event("token_count", info=self.info | {"last_token_usage": {"total_tokens": 700}})

    def fork(self, id=None, pause_ms=0, **meta):
        """Its copies get new timestamps, and its totals go on from these."""
        child = Codex(id, self.now + 60_000, self.order, forked_from_id=self.id, **meta)
        for record in self.records:
            child.add(record["type"], **record["payload"])
        child.info, child.requests, child.now = self.info, self.requests, child.now + pause_ms
        return child


def busy_claude():
    """A little of everything. "alpha" leaves the context, and "omega" is in it at the end."""
    log = Claude()
    log.append({"type": "file-history-snapshot", "isSnapshotUpdate": False})
    log.user("first")
    calls = log.tools("alpha " * 400, "beta " * 400)
    log.add("progress", data={"type": "hook_progress"})
    fork = log.say("seen")
    abandoned = log.turn("abandoned", "gamma")
    log.tip = fork
    log.turn("instead")
    log.tip = abandoned
    log.add("attachment", attachment={"type": "skill_listing", "content": "skills"})
    log.turn("back again")
    log.clear(calls[1])
    head = log.user("kept")
    tail = log.say("kept too")
    log.compact("the summary", preservedSegment={"headUuid": head, "tailUuid": tail})
    log.append({"type": "ai-title", "aiTitle": "A busy session"})
    log.turn("last", "omega")
    return log


def busy_codex(order="between"):
    """As `busy_claude`."""
    log = Codex(order=order)
    log.turn("first", "alpha " * 400, "beta " * 400, injected=["<permissions>all</permissions>"])
    log.turn("abandoned", "gamma")
    log.event("thread_rolled_back", num_turns=1)
    log.context = {"model": "gpt-5.5"}
    log.turn("instead")
    log.compact("first", "instead")
    log.turn("last", "omega")
    return log


BUSY = {"claude": busy_claude, "codex": busy_codex}
