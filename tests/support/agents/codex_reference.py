"""Codex's rollouts, read slowly and plainly. It shares no code with the engine."""

import json


def read(path):
    records = map(json.loads, path.read_bytes().splitlines())
    return [(record["type"], record["payload"]) for record in records]


def is_the_models(item):
    kind = item["type"]
    return kind == "reasoning" or kind.endswith("_call") or item.get("role") == "assistant"


def is_prompt(item):
    return item.get("role") == "user" and not _text(item).startswith(("<", "# AGENTS.md"))


def usage(path):
    """The totals of all its counts, a parent's included."""
    records = read(path)
    counts = [records[index][1]["info"]["last_token_usage"] for index in _counts(records)]
    prompt, cached, written, output = (
        sum(count.get(f"{name}_tokens", 0) for count in counts)
        for name in ("input", "cached_input", "cache_write_input", "output")
    )
    fresh = prompt - cached - written
    return {"input": fresh, "cache_read": cached, "cache_write": written, "output": output}


def contexts(path):
    """The history as it stood before each response. A count or a prompt parts two responses."""
    records, history, found, is_new = read(path), [], [], True
    counts = set(_counts(records))
    for index, (kind, payload) in enumerate(records):
        if index in counts:
            is_new = True
        elif kind == "response_item":
            if is_the_models(payload) and is_new:
                found.append(list(history))
            is_new = is_prompt(payload) or (is_new and not is_the_models(payload))
            history.append(payload)
        elif kind == "compacted":
            summary = {"type": "message", "role": "user", "content": payload["message"]}
            history = list(
                payload.get("replacement_history") or [*filter(is_prompt, history), summary]
            )
        elif payload.get("type") == "thread_rolled_back":
            history = _rolled_back(history, payload["num_turns"])
    return found


def _rolled_back(history, turns):
    """What was injected for a turn goes with it, unless it opened the thread."""
    prompts = [index for index, item in enumerate(history) if is_prompt(item)]
    cut = prompts[max(0, len(prompts) - turns)] if prompts else len(history)
    while prompts and cut > prompts[0] and _is_injected(history[cut - 1]):
        cut -= 1
    return history[:cut]


def _is_injected(item):
    return item.get("role") in ("user", "developer") and not is_prompt(item)


def _counts(records):
    """The places of those whose total has moved."""
    total = None
    for index, (_, payload) in enumerate(records):
        info = payload.get("info") if payload.get("type") == "token_count" else None
        if info and info["total_token_usage"] != total:
            total = info["total_token_usage"]
            yield index


def _text(item):
    content = item["content"]
    words = content if isinstance(content, str) else content[0].get("text", "")
    return "" if words.startswith("<image") else words
