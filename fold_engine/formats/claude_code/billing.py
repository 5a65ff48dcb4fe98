"""What Claude Code's responses cost, and what its running totals hold beyond them."""

from collections.abc import Iterable, Iterator, Sequence
from operator import add

from attrs import evolve

from fold_engine.formats.jsonl.rows import Row, count, fields, objects, text
from fold_projections.core.events import Terms, Usage
from fold_projections.core.jsontext import Json

LOCAL_MODEL = "<synthetic>"

# By model: the five counts of a `Usage`, and web searches.
Sums = dict[str, list[int]]

_NONE = [0] * 6
_TOTALS = (
    "inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens",
    "cacheCreationEphemeral1hInputTokens", "webSearchRequests",
)  # fmt: skip
_CACHE_MS = {"5m": 300_000, "1h": 3_600_000}
_UNIQUE_ID_CHARS = 20


def counts_of(record: Json) -> Json:
    return fields(fields(record.get("message")).get("usage"))


def final_counts(lines: Sequence[Row]) -> Json:
    """Every line repeats the usage, and the output grows."""
    if len(lines) == 1:
        return counts_of(lines[0].record)
    counts = [counts_of(line.record) for line in lines]
    return max(counts, key=lambda usage: count(usage.get("output_tokens")) + bool(usage))


def usage_of(counts: Json) -> Usage:
    written = count(counts.get("cache_creation_input_tokens"))
    for_an_hour = count(fields(counts.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    return Usage(
        count(counts.get("input_tokens")),
        count(counts.get("cache_read_input_tokens")),
        written,
        count(counts.get("output_tokens")),
        min(written, for_an_hour),
    )


def last_pass(counts: Json) -> Usage | None:
    """The counts of a response sum every pass over its context."""
    own = [item for item in objects(counts.get("iterations")) if item.get("type") == "message"]
    return pass_usage(own[-1], counts) if len(own) > 1 else usage_of(counts) if counts else None


def pass_usage(item: Json, counts: Json) -> Usage:
    """A pass may not say how long it writes for, where the whole response does."""
    usage, whole = usage_of(item), usage_of(counts)
    if item.get("type") == "message" and whole.cache_write_1h == whole.cache_write:
        return evolve(usage, cache_write_1h=usage.cache_write)
    return usage


def terms_of(record: Json, counts: Json, usage: Usage | None) -> Terms:
    written = ("1h" if usage.cache_write_1h else "5m") if usage and usage.cache_write else ""
    return Terms(
        "fast" if counts.get("speed") == "fast" else "",
        "us" if counts.get("inference_geo") == "us" else "",
        count(fields(counts.get("server_tool_use")).get("web_search_requests")),
        _CACHE_MS.get(text(record.get("promptCacheRequested")) or written, 0),
    )


def is_one_response(earlier: Json, later: Json) -> bool:
    """Of two lines with one message id. A relay may give that id to every answer."""
    if "requestId" in later and later["requestId"] == earlier.get("requestId"):
        return True
    sizes = {usage_of(counts_of(record)).prompt for record in (earlier, later)}
    return len(sizes - {0}) < 2


def call_key(record: Json, counts: Json) -> str | None:
    """The same for every line and every copy of a response."""
    if not (name := text(fields(record.get("message")).get("id"))):
        return None
    is_unique = "requestId" in record or len(name) >= _UNIQUE_ID_CHARS
    return f"{name}/{usage_of(counts).prompt}/{'' if is_unique else text(record.get('timestamp'))}"


def add_call(sums: Sums, model: str | None, used: Usage, searches: int = 0) -> None:
    counts = (used.input, used.cache_read, used.cache_write, used.output, used.cache_write_1h)
    sums[model or ""] = list(map(add, sums.get(model or "", _NONE), (*counts, searches)))


def sums_of(rows: Iterable[Row]) -> Sums:
    """Of a subagent's log."""
    responses: dict[object, list[Row]] = {}
    for row in rows:
        if row.type == "assistant":
            responses.setdefault(call_key(row.record, counts_of(row.record)), []).append(row)
    sums: Sums = {}
    for lines in responses.values():
        counts, model = final_counts(lines), fields(lines[0].record.get("message")).get("model")
        add_call(sums, text(model), usage_of(counts), terms_of({}, counts, None).searches)
    return sums


def unlogged_calls(totals: Json, logged: Iterable[Sums]) -> Iterator[tuple[str, Usage, int]]:
    """What a `cost-state` record counts and no response shows, such as a compaction's call."""
    known = [(_plain(model), counts) for sums in logged for model, counts in sums.items()]
    names = {_plain(model): model.removesuffix("[1m]") for model in totals}
    # A relay may answer under another name than it was asked by. Then nothing can be told apart.
    if any(model not in names and any(counts) for model, counts in known):
        return
    for plain, model in names.items():
        reported = [fields(own) for name, own in totals.items() if _plain(name) == plain]
        rest = [
            sum(count(own.get(name)) for own in reported)
            - sum(counts[index] for other, counts in known if other == plain)
            for index, name in enumerate(_TOTALS)
        ]
        *tokens, for_an_hour, searches = (max(0, number) for number in rest)
        if any(tokens) or searches:
            uncached, read, written, output = tokens
            yield model, Usage(uncached, read, written, output, min(written, for_an_hour)), searches


def _plain(model: str) -> str:
    """The program counts under the name that it asked for, which may lack the date."""
    name, _, end = (model := model.removesuffix("[1m]")).rpartition("-")
    return name if end.isdigit() and len(end) == len("20260101") else model
