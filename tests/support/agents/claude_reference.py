"""Claude Code's logs, read slowly and plainly. It shares no code with the engine."""

import json

COUNTS = {
    "input": "input_tokens",
    "cache_read": "cache_read_input_tokens",
    "cache_write": "cache_creation_input_tokens",
    "output": "output_tokens",
}


def read(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def blocks(message):
    """Each with its role, which is how contexts are compared."""
    content = message["content"]
    content = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [(message["role"], block) for block in content]


def is_request(record):
    return record["type"] == "assistant" and record["message"]["model"] != "<synthetic>"


def usage(path):
    """The totals, from the line of each response that has the most output."""
    responses = {}
    for record in filter(is_request, read(path)):
        responses.setdefault(record["message"]["id"], []).append(record["message"]["usage"])
    final = [max(lines, key=lambda u: u["output_tokens"]) for lines in responses.values()]
    return {ours: sum(u.get(theirs, 0) for u in final) for ours, theirs in COUNTS.items()}


def contexts(path):
    """What each request saw, but for attachments, whose wording is not logged."""
    is_subagent = path.name.startswith("agent-")
    tree = [r for r in read(path) if "uuid" in r and (is_subagent or not r.get("isSidechain"))]
    first_lines = {}
    for index, record in enumerate(tree):
        if is_request(record):
            first_lines.setdefault(record["message"]["id"], index)
    return [_seen(_ancestors(tree[: index + 1]), tree[:index]) for index in first_lines.values()]


def _ancestors(tree):
    """Of the last record, oldest first. The record before stands in for a missing parent."""
    places = {record["uuid"]: index for index, record in enumerate(tree)}
    chain, index = [], len(tree) - 1
    while index and tree[index]["parentUuid"] is not None:
        index = places.get(tree[index]["parentUuid"], index - 1)
        chain.insert(0, tree[index])
    metadata = chain[0].get("compactMetadata", {}) if chain else {}
    kept = [tree[places[name]] for name in metadata.get("preservedMessages", {}).get("uuids", [])]
    if (segment := metadata.get("preservedSegment")) and not kept:
        end = places[segment["tailUuid"]]
        kept = [*_ancestors(tree[: end + 1]), tree[end]]
        kept = kept[kept.index(tree[places[segment["headUuid"]]]) :]
    return chain[:2] + kept + chain[2:]


def _seen(chain, earlier):
    lines, results, cleared = {}, [], set()
    for record in earlier:
        if record["type"] == "assistant":
            lines.setdefault(record["message"]["id"], []).extend(blocks(record["message"]))
        elif record["type"] == "user":
            results += [b for _, b in blocks(record["message"]) if b["type"] == "tool_result"]
    for record in chain:
        cleared.update(record.get("microcompactMetadata", {}).get("compactedToolIds", []))
    seen = []
    for record in chain:
        if record["type"] == "user":
            seen += [pair for pair in blocks(record["message"]) if pair[1]["type"] != "tool_result"]
        elif record["type"] == "assistant" and not record.get("isApiErrorMessage"):
            response = lines.pop(record["message"]["id"], [])
            calls = {block["id"] for _, block in response if block["type"] == "tool_use"}
            seen += response
            seen += [("user", _sent(b, cleared)) for b in results if b["tool_use_id"] in calls]
    return seen


def _sent(result, cleared):
    if result["tool_use_id"] in cleared:
        return result | {"content": "[cleared by a microcompaction]"}
    return result
