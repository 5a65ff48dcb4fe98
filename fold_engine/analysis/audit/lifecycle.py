"""The order of turns, steps, tool calls, retries and compactions. Only v4 hosts enforce it."""

from typing import Any

from attrs import Factory, define, frozen

from fold_engine.analysis.audit.findings import Fault
from fold_engine.logs.messages import message_of
from projections.core.jsontext import Json


@frozen
class _Compaction:
    names: tuple[Any, Any]
    turn: int | None
    summarised: bool = False


def require(holds: object, problem: str, *, seq: int | None = None) -> None:
    if not holds:
        raise Fault("lifecycle", problem, since=4, seq=seq)


@define
class Lifecycle:
    turn: int | None = None
    last_turn: int = 0
    step: int | None = None
    last_step: int = 0
    # Each unanswered call's name and arguments, or None once its `tool/call` is logged.
    calls: dict[str, tuple[str, str] | None] = Factory(dict)
    compaction: _Compaction | None = None
    crossed_at: int | None = None  # A turn's edge inside the open compaction.
    provider: str | None = None
    retries: dict[tuple[Any, ...], tuple[str, int]] = Factory(dict)
    scheduled: set[tuple[Any, ...]] = Factory(set)

    def check(self, row: Json) -> None:
        kind, data = row["type"], row["data"]
        match kind:
            case "step/start":
                self._start_step(data)
            case "step/end":
                self._end_step(data)
            case "tool/call":
                self._in_step(kind, data)
                self._call(data)
            case "assistant/message":
                self._in_step(kind, data)
                self._answer(message_of(row))
            case "tool/result" if row.get("surfaceOp") == "append":
                self._in_step(kind, data)
                self._result(row)
            case "turn/start" | "turn/end":
                if self.compaction and self.crossed_at is None:
                    self.crossed_at = row["seq"]
                (self._start_turn if kind == "turn/start" else self._end_turn)(data["turn"])
            case "system/message" | "developer/message" | "assistant/attempt":
                self._in_step(kind, data)
            case "request/header":
                self.provider = data["header"]["config"]["provider"]
                self._in_turn(kind)
            case (
                "tool/result" | "request/context" | "tool/ptc-dispatch" | "tool/ptc-dispatch-start"
            ):
                self._in_turn("a replacing tool/result" if kind == "tool/result" else kind)
            case "llm/retry":
                self._retry(data)
            case "llm/retry-started":
                attempt = (data["retryId"], data["retry"], data["turn"], data["step"])
                require(attempt in self.scheduled, "this retry was not scheduled, or starts twice")
                self.scheduled.remove(attempt)
            case "compaction/start" | "compaction/summary" | "compaction/end":
                self._compact(kind, data)
            case "user/message" if row.get("surfaceOp") != "append":
                if data["source"]["kind"] == "compact-checkpoint":
                    self._owner("the checkpoint", data["source"])
            case "session/end-seed":
                self.compaction = self.crossed_at = None

    def finish(self) -> None:
        """A turn's edge may cross a compaction only if a later reopening abandons it."""
        crossed, self.crossed_at = self.crossed_at, None
        require(crossed is None, "a turn starts or ends inside an open compaction", seq=crossed)

    def _start_turn(self, turn: int) -> None:
        was_open, expected = self.turn, self.last_turn + 1
        self.turn = self.last_turn = turn
        self.step, self.last_step, self.calls, self.retries = None, 0, {}, {}
        require(was_open is None, f"turn {turn} starts while turn {was_open} is open")
        require(turn == expected, f"turn {turn} starts where turn {expected} should")

    def _end_turn(self, turn: int) -> None:
        was_open, self.turn = self.turn, None
        require(turn == was_open, f"turn {turn} ends, but it is not the open turn")
        require(self.step is None, f"turn {turn} ends while step {self.step} is open")

    def _start_step(self, data: Json) -> None:
        was_open, expected, step = self.step, self.last_step + 1, data["step"]
        self.step = self.last_step = step
        require(data["turn"] == self.turn, f"a step of turn {data['turn']} starts outside it")
        require(was_open is None, f"step {step} starts while step {was_open} is open")
        require(step == expected, f"step {step} starts where step {expected} should")

    def _end_step(self, data: Json) -> None:
        self._in_step("step/end", data)
        unanswered = next(iter(self.calls), None)
        self.step = None
        self.calls = {}
        require(unanswered is None, f"the step ends with no result for the call {unanswered}")

    def _in_turn(self, what: str) -> None:
        require(self.turn, f"{what} was written while no turn was open")

    def _in_step(self, kind: str, data: Json) -> None:
        if data["turn"] != self.turn or data["step"] != self.step:
            require(
                False, f"{kind} names turn {data['turn']}, step {data['step']}, which is not open"
            )

    def _answer(self, message: Json) -> None:
        for block in message["content"]:
            if block["type"] == "tool-call":
                require(block["id"] not in self.calls, f"the call id {block['id']} is used twice")
                self.calls[block["id"]] = (block["name"], block["arguments"])

    def _call(self, data: Json) -> None:
        asked, self.calls[data["callId"]] = self.calls.get(data["callId"]), None
        require(asked == (data["name"], data["arguments"]), "the model did not ask for this call")

    def _result(self, row: Json) -> None:
        message, error = message_of(row), row["data"].get("error")
        call = message["source"]["callId"]
        require(call in self.calls, "this result answers no pending call")
        if self.calls.pop(call) is not None:
            is_closer = (
                isinstance(error, dict)
                and (error.get("name"), error.get("code"))
                == ("ToolNotStartedError", "TOOL_NOT_STARTED")
                and message["id"].startswith(
                    (f"interrupted-tool-result-{call}-", f"forked-tool-result-{call}-")
                )
                and "sourceEventSeqs" not in row
            )
            require(is_closer, "this result has no tool/call before it")

    def _retry(self, data: Json) -> None:
        chain = (data["step"], data["provider"], str(data.get("policyKey")))
        others = [name for key, (name, _) in self.retries.items() if key != chain]
        name, count = self.retries.get(chain, (data["retryId"], 0))
        self.retries[chain] = (data["retryId"], data["retry"])
        self.scheduled.add((data["retryId"], data["retry"], data["turn"], data["step"]))
        place = (data["turn"], data["step"], data["provider"])
        require(
            place == (self.turn, self.last_step, self.provider),
            "this retry is not of the current request",
        )
        in_order = (data["retryId"], data["retry"]) == (name, count + 1) and name not in others
        require(in_order, "retries must count up from 1 under one id")

    def _compact(self, kind: str, data: Json) -> None:
        if kind == "compaction/start":
            earlier = self.compaction
            self.compaction = _Compaction(_names(data), data["turn"])
            self.finish()
            require(earlier is None, "a compaction starts while another is open")
            require(data["turn"] == self.turn, "the compaction does not name the open turn")
            return
        current = self._owner(kind, data)
        is_end = kind == "compaction/end"
        self.compaction = None if is_end else _Compaction(current.names, current.turn, True)
        self.finish()
        if is_end:
            require(data["turn"] == current.turn, "the compaction ends under another turn")
            require(current.summarised or "error" in data, "the compaction has no summary or error")
        else:
            require(not current.summarised, "the compaction has a second summary")

    def _owner(self, what: str, data: Json) -> _Compaction:
        current = self.compaction
        require(current and current.names == _names(data), f"{what} matches no open compaction")
        assert current
        return current


def _names(data: Json) -> tuple[Any, Any]:
    return data.get("compactionId"), data.get("sourceCommandId")
