"""Seeded damage to a healthy log."""

from copy import deepcopy
from random import Random

from tests.support.script import frame, line, write_rows

_OTHER_VALUES = [None, 0, 7, -1, 1.5, "", "other", True, [], {}]


def places(value, depth=0):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in list(keys)[:12]:
        yield value, key, depth
        if isinstance(value[key], dict | list):
            yield from places(value[key], depth + 1)


def _some_field(rng, row):
    found = list(places(row))
    holder, key, _ = rng.choices(
        found, [0.45**depth * (1 if depth else 0.15) for *_, depth in found]
    )[0]
    return holder, key


def _renumber(rows):
    """Close the seq run again, so that the host has to find the deeper fault."""
    new = {row["seq"]: seq for seq, row in enumerate(rows[1:])}

    def moved(value):
        if isinstance(value, dict):
            return {key: moved(inner) for key, inner in value.items()}
        return [moved(v) for v in value] if isinstance(value, list) else new.get(value, value)

    for row in rows[1:]:
        for holder in (row, row["data"]):
            for key in holder.keys() & {
                "sourceEventSeqs",
                "surfaceOp",
                "shadowedRange",
                "shadowedSeqs",
                "messageSeqs",
                "headerSeq",
            }:
                holder[key] = moved(holder[key])
    for seq, row in enumerate(rows[1:]):
        row["seq"] = seq


def _break_replace(rng, rows):
    index = rng.choice(
        [i for i, row in enumerate(rows) if isinstance(row.get("surfaceOp"), dict)] or [0]
    )
    if not index:
        return
    row, claim = rows[index], rows[index - 1]["data"]
    if len(span := claim.get("shadowedSeqs", [])) > 2 and rng.random() < 0.6:
        start = rng.randrange(len(span))
        span[:] = span[start : rng.randrange(start, len(span)) + 1]
        claim["shadowedRange"] = {"start": span[0], "end": span[-1]}
        row["surfaceOp"] |= {"startSeq": span[0], "endSeq": span[-1]}
    else:
        row["surfaceOp"][rng.choice(["startSeq", "endSeq"])] = rng.randrange(index)


_NEW_EVENTS = [
    ("team/mode", {"enabled": True}),
    ("workspace-root/change", {"cwd": "/work/tree"}),
    ("tool/progress", {"share": 0.5}),
    ("sandbox/mode", {"mode": "container"}),
    ("subagent/catalog", {"version": 1, "childId": "c", "childCreatedAt": 1, "mode": "remote"}),
    (
        "subagent/catalog",
        {"version": 3, "childId": "c", "childCreatedAt": 1, "mode": "continuable", "name": "ada"},
    ),
]


def _add_novelty(rng, rows, index):
    """What a newer host might write: well formed, and unknown to the runtime that we have."""
    row, how = rows[index], rng.choice(["event", "event", "field", "field", "word", "header"])
    if how == "event":
        kind, data = rng.choice(_NEW_EVENTS)
        at = rng.choice([i for i, other in enumerate(rows) if other["type"] == "turn/end"]) + 1
        rows.insert(at, {"type": kind, "seq": -1, "time": rows[at - 1]["time"], "data": data})
        _renumber(rows)
        return kind
    if how == "header":
        rows[0] |= rng.choice([{"origin": "side"}, {"workspace": "w-1"}])
    elif how == "field" and "surfaceOp" not in row:
        rng.choice([row, row["data"]])["trace"] = "t-1"
    else:
        header = next(other for other in rows if other["type"] == "request/header")
        header["data"]["reason"] = "handover"
    return how


def mutate(rows, seed, path):
    """Write one mutant of `rows` to `path`, and describe it."""
    rng, rows = Random(seed), deepcopy(rows)
    how = rng.choice(
        [
            "drop",
            "repeat",
            "swap",
            "renumber",
            "remove",
            "remove",
            "retype",
            "retype",
            "replace",
            "cut",
            "corrupt",
            "stop",
        ]
    )
    if rows[0]["version"] == 4 and rng.random() < 0.2:
        how = "novelty"
    if any("seq0" in row for row in rows):
        how = rng.choice(["cut", "corrupt", "stop", "remove", "retype"])
    kind = rng.choice(sorted({row["type"] for row in rows[1:-1]}))
    index = rng.choice([i for i, row in enumerate(rows[:-1]) if i and row["type"] == kind])
    row, detail = rows[index], ""
    if how in ("drop", "repeat", "swap"):
        after = rows[index + 1]
        rows[index : index + 2] = {
            "drop": [after],
            "repeat": [row, deepcopy(row), after],
            "swap": [after, row],
        }[how]
        if rng.random() < 0.8:
            _renumber(rows)
    elif how == "renumber":
        row["seq"] += rng.choice([-2, -1, 1, 50])
    elif how in ("remove", "retype"):
        holder, detail = _some_field(rng, row)
        if how == "remove":
            del holder[detail]
        else:
            holder[detail] = rng.choice(_OTHER_VALUES)
            detail = f"{detail}={holder[detail]!r}"
    elif how == "replace":
        _break_replace(rng, rows)
    elif how == "novelty":
        detail = _add_novelty(rng, rows, index)
    elif how == "stop":
        del rows[index + 1 :]
    data = bytearray(write_rows(path, rows).read_bytes())
    place = rng.randrange(len(frame(line(rows[0]))), len(data))
    if how == "corrupt":
        data[place] ^= 1 << rng.randrange(8)
    path.write_bytes(data[:place] if how == "cut" else data)
    return f"seed {seed}: {how} {kind} at {index - 1} {detail}"
