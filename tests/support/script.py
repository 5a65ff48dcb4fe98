"""Healthy logs in any format version, written event by event from the format's description."""

import json
from contextlib import contextmanager
from copy import deepcopy

import zstandard

from tests.support import reference

FLASH = "deepseek-v4-flash"
START = 1_790_000_000_000


def text(words):
    return {"type": "text", "text": words}


def image(name="a.png"):
    facts = {"attachmentId": "sha256:" + "0" * 64, "mediaType": "image/png", "bytes": 9}
    return {"type": "image", "attachment": facts | {"width": 1, "height": 1, "name": name}}


def usage(uncached=10, cached=0, output=5):
    return {"inputTokens": uncached, "outputTokens": output, "cacheReadTokens": cached}


def line(row):
    spelled = json.dumps(row, ensure_ascii=False, separators=(",", ":"))
    return spelled.encode(errors="backslashreplace") + b"\n"


def frame(data):
    return zstandard.ZstdCompressor(write_checksum=True).compress(data)


def write_rows(path, rows, per_frame=4):
    lines = [row if isinstance(row, bytes) else line(row) for row in rows]
    if path.suffix == ".zstd":
        batches = [lines[i : i + per_frame] for i in range(1, len(lines), per_frame)]
        lines = [frame(b"".join(batch)) for batch in [lines[:1], *batches]]
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(".staged.tmp")  # One who follows the log never sees it half written.
    staged.write_bytes(b"".join(lines))
    staged.replace(path)
    return path


class Script:
    def __init__(self, version=4, window=100_000, model=FLASH, time=START, **header):
        self.version = version
        self.window = window
        self.model = model
        self.time = time
        self.header = {"type": "session", "version": version, "id": "session-1"}
        self.header |= {"createdAt": time, "cwd": "/work", "delegationDepth": 0}
        self.header |= ({"isSeeded": False} if version >= 2 else {}) | header
        self.events, self.surface = [], []
        self.turn_number = self.step_number = 0
        self.in_turn, self.prompt, self.announced = False, None, None

    @property
    def rows(self):
        return deepcopy([self.header, *self.events])

    @property
    def seqs(self):
        return [event["seq"] for event in self.surface]

    def write(self, folder, compress=True, per_frame=4):
        generation = f".v{self.version}" if self.version else ""
        name = f"session{generation}.jsonl{'.zstd' if compress else ''}"
        return write_rows(folder / name, self.rows, per_frame)

    def emit(self, kind, data, **envelope):
        self.time += 10
        event = {"type": kind, "seq": len(self.events), "time": self.time, "data": data, **envelope}
        self.events.append(event)
        self.surface = reference.surface_after(self.surface, event)
        return event["seq"]

    @contextmanager
    def turn(self, prompt="hello"):
        self.begin(prompt)
        yield self
        self.emit("turn/end", {"turn": self.turn_number, "reason": {"kind": "completed"}})
        self.in_turn = False

    def begin(self, prompt="hello"):
        self.turn_number, self.step_number = self.turn_number + 1, 0
        self.prompt, self.in_turn = prompt, True
        self.emit("turn/start", {"turn": self.turn_number})

    def chat(self, prompt="hello", *results, **step):
        """A whole turn: one step for each result, then an answer. Returns the results' seqs."""
        with self.turn(prompt):
            seqs = [seq for result in results for seq in self.step(results=[result])]
            self.step(**step)
        return seqs

    def step(
        self,
        answer="done",
        results=(),
        billed=None,
        failures=(),
        errors=False,
        tool="bash",
        command="cat file",
        arguments=None,
    ):
        """`billed=False` logs no usage. Each of `failures` is a failed attempt's usage, or None."""
        at = self.open_step()
        for spent in failures:
            failure = {"kind": "error", "failure": {"message": "busy", "code": "SERVER"}}
            stream = self._stream(spent, failure)
            if self.version >= 2:
                self.emit("assistant/attempt", at | {"stream": stream})
        calls = [
            {"type": "tool-call", "id": f"call-{len(self.events)}-{n}", "name": tool}
            | {"arguments": json.dumps(arguments or {"command": f"{command}{n}"})}
            for n in range(len(results))
        ]
        blocks = [text(answer)] if isinstance(answer, str) else answer
        billed = usage() if billed is None else billed
        first = len(self.events)
        stream = self._stream(billed, {"kind": "stop"}, blocks + calls)
        source = {"kind": "model", "provider": "deepseek-official", "model": self.model}
        data = at | {"message": self._message("assistant", blocks + calls, source)}
        data |= {"usage": billed} if billed else {}
        cites = {} if self.version >= 2 else {"sourceEventSeqs": [[first, len(self.events) - 1]]}
        data |= {"stream": stream} if self.version >= 2 else {}
        self.emit("assistant/message", data, **cites, surfaceOp="append")
        seqs = [self._result(c, result, errors) for c, result in zip(calls, results, strict=True)]
        self.emit("step/end", at)
        return seqs

    def open_step(self):
        self.step_number += 1
        at = {"turn": self.turn_number, "step": self.step_number}
        self.emit("step/start", at)
        if self.version >= 3 and not self.surface:
            self.system("You are a test.")
        if self.prompt is not None:
            content = [text(self.prompt)] if isinstance(self.prompt, str) else self.prompt
            message = self._message("user", content, {"kind": "user"})
            self.emit("user/message", message, surfaceOp="append")
            self.prompt = None
        if self.announced != self.model:
            route = {"provider": "deepseek-official", "model": self.model}
            header = {"config": route | {"maxTokens": 1000}}
            header |= {"system": "You are a test."} if self.version < 3 else {}
            header["tools"] = [{"name": "bash", "description": "Run", "parameters": {}}]
            reason = "change" if self.announced else "initial"
            self.emit("request/header", {"header": header, "reason": reason})
            window = {"contextWindow": self.window} if self.window else {}
            self.emit("request/context", route | window)
            self.announced = self.model
        return at

    def system(self, words):
        source = self._source("@deepseek-ai/dsh-system-prompt", "system-prompt")
        data = {"turn": self.turn_number, "step": self.step_number}
        data["message"] = self._message("system", [text(words)], source)
        return self.emit("system/message", data, surfaceOp="append")

    def inject(self, words="a reminder"):
        message = self._message("user", [text(words)], self._source("notes", "plugin:notes"))
        return self.emit("user/message", message, surfaceOp="append")

    def title(self, words):
        data = {"title": words, "messageSeqs": [], "source": {"kind": "user"}}
        return self.emit("session/title", data)

    def rewrite(self, seq, words, announce=True):
        """Replace a tool result's text, as a pruner does."""
        data = deepcopy(self.events[seq]["data"])
        holder = data["message"] if self.version == 4 else data["message"]["content"][0]
        holder["content"] = [text(words)]
        if announce:
            self.emit("compaction/prune", self._shadow([seq]))
        return self.emit("tool/result", data, sourceEventSeqs=[seq], surfaceOp=self._op([seq]))

    def compact(self, span=None, summary="What happened so far.", billed=None):
        span = span or self.seqs[self.version >= 3 :]
        named = {"compactionId": f"compaction-{len(self.events)}"}
        turn = {"turn": self.turn_number if self.in_turn else None}
        start = self.emit("compaction/start", named | turn)
        data = named | {"summary": [text(summary)]} | self._shadow(span)
        data |= {"provider": "deepseek-official", "model": self.model}
        noted = self.emit("compaction/summary", data | ({"usage": billed} if billed else {}))
        source = self._source("compact", "compact-checkpoint") | named
        seq = self.emit(
            "user/message",
            self._message("user", [text(summary)], source),
            sourceEventSeqs=[start, noted, *span],
            surfaceOp=self._op(span),
        )
        self.emit("compaction/end", named | turn)
        return seq

    def fork(self, name):
        child = deepcopy(self)
        child.header |= {"id": name, "parentSession": self.header["id"]}
        modern = self.version >= 2
        child.header |= {"isSeeded": True} if modern else {"seedLength": len(self.events)}
        child.emit("session/end-seed", {"inherited": True} if modern else {})
        return child

    def _stream(self, spent, reason, blocks=None):
        chunks = [{"type": "text-delta", "index": 0, "text": piece} for piece in "ab"]
        if self.version < 4 and blocks is not None:  # A migration compares it with the answer.
            ends = [{"type": "block-end", "index": n, "block": b} for n, b in enumerate(blocks)]
            chunks = chunks + deepcopy(ends) if blocks else []
        chunks += [{"type": "usage", "usage": dict(spent)}] if spent else []
        chunks.append({"type": "finish", "reason": reason})
        if self.version < 2:
            at = {"turn": self.turn_number, "step": self.step_number}
            for chunk in chunks:
                self.emit("assistant/chunk", at | {"chunk": chunk})
        return [{"type": "chunk", "time": self.time, "chunk": chunk} for chunk in chunks]

    def _result(self, call, result, is_error):
        at = {"turn": self.turn_number, "step": self.step_number}
        fields = {"callId": call["id"], "name": call["name"], "arguments": call["arguments"]}
        cited = self.emit("tool/call", at | fields)
        content = [text(result)] if isinstance(result, str) else result
        body = {"toolCallId": call["id"], "content": content, "isError": is_error}
        source = {"kind": "tool", "callId": call["id"]}
        if self.version == 4:
            message = self._message("tool", content, source) | body
        else:
            message = self._message("user", [{"type": "tool-result", **body}], source)
        data = at | {"message": message}
        return self.emit("tool/result", data, sourceEventSeqs=[cited], surfaceOp="append")

    def _message(self, role, content, source):
        return {"role": role, "content": content, "source": source, "id": f"m{len(self.events)}"}

    def _source(self, plugin, modern_kind):
        return {"kind": modern_kind} if self.version == 4 else {"kind": "plugin", "plugin": plugin}

    def _shadow(self, span):
        tokens = sum(reference.price(self.events[seq]) for seq in span)
        ends = {"start": span[0], "end": span[-1]}
        return {"shadowedRange": ends, "shadowedSeqs": span, "shadowedTokenCount": tokens}

    def _op(self, span):
        start, end = ("startSeq", "endSeq") if self.version >= 3 else ("start", "end")
        return {"op": "replace", start: span[0], end: span[-1]}


def busy_session(version=4, **options):
    """A little of everything: tools, an injection, a prune, a compaction and a title."""
    script = Script(version, **options)
    first, _ = script.chat("read the files", "alpha " * 400, "beta " * 400)
    script.title("A busy session")
    script.inject()
    with script.turn("go on"):
        script.rewrite(first, "alpha, pruned")
        script.step(results=["gamma " * 400, "delta"], failures=[usage()])
        script.step()
    script.compact(script.seqs[version >= 3 : 5 + (version >= 3)], billed=usage())
    script.chat("and now", "epsilon " * 400)
    return script
