"""The surface and its prices, slowly and plainly. Shares no code with the engine."""

import io
import json
import math

import zstandard

SURFACE_TYPES = {
    "user/message",
    "assistant/message",
    "system/message",
    "developer/message",
    "tool/result",
}


def content_of(path):
    data = path.read_bytes()
    if not data.startswith(b"\x28\xb5\x2f\xfd"):
        return data
    decompressor = zstandard.ZstdDecompressor()
    return decompressor.stream_reader(io.BytesIO(data), read_across_frames=True).read()


def read_rows(path):
    return [json.loads(line) for line in content_of(path).split(b"\n") if line]


def units(text):
    return sum(2 if ord(character) > 0xFFFF else 1 for character in text)


def quarter(text):
    return math.ceil(units(text) / 4)


def stringify(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def block_price(block):
    if block["type"] in ("text", "reasoning"):
        return quarter(block["text"]) + 4
    if block["type"] == "tool-call":
        return quarter(block["name"]) + quarter(block["arguments"]) + 4
    if block["type"] == "tool-result":
        return sum(block_price(inner) for inner in block["content"]) + 4
    return quarter(stringify({k: v for k, v in block.items() if k != "offloaded"})) + 4


def message(event):
    return event["data"] if event["type"] == "user/message" else event["data"]["message"]


def price(event):
    content = message(event)["content"]
    if not content and event["type"] not in ("user/message", "tool/result"):
        return 0
    if event["type"] == "system/message":
        return quarter("".join(block["text"] for block in content)) + 4
    return sum(block_price(block) for block in content) + 4


def surface_after(surface, event):
    """`surface` is a list of events."""
    if event["type"] not in SURFACE_TYPES:
        return surface
    op = event["surfaceOp"]
    if op == "append":
        return [*surface, event]
    seqs = [node["seq"] for node in surface]
    start = seqs.index(op["startSeq"] if "startSeq" in op else op["start"])
    end = seqs.index(op["endSeq"] if "endSeq" in op else op["end"])
    return [*surface[:start], event, *surface[end + 1 :]]


def priced_surfaces(rows):
    """Each event's seq, and the (seq, price) pairs on the surface after it."""
    surface, prices = [], {}
    for event in rows[1:]:
        if "seq" in event:
            surface = surface_after(surface, event)
            if event["type"] in SURFACE_TYPES:
                prices[event["seq"]] = price(event)
            yield event["seq"], [(node["seq"], prices[node["seq"]]) for node in surface]
