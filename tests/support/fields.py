"""Every JSON field that the commands and the routes give, one line each.

`python -m tests.support.fields` prints them, for adding to `tests/stored/fields.txt`.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

from tests.support.commands import STORED, attempt
from tests.support.host import wait_until
from tests.support.script import busy_session, usage
from tests.support.server import Server

_COMMANDS = """\
sessions HOME
replay LOG
replay LOG --only stats,activity,spend,caption
replay DAMAGED --salvage --only usage
context LOG --diff
audit DAMAGED
transcript LOG
cost HOME
fold LOG
folds LOG
unfold MARKED all
truncate LOG
truncate LOG status
compact LOG --keep 0
rewind LOG
spill prune
spill write LOG
simulate LOG --tune
recall alpha --in LOG
recall --seq 8 --in MARKED
ledger LOG
memory add Remember.
memory list
export LOG --output OUT
bench LOG
synth NEW --requests 2
install
doctor
uninstall
config get fold.auto
config set fold.auto true
config show"""

# What these hold is data, or is pinned elsewhere.
_OPAQUE = {"messages", "tools", "own_by_model", "inherited_by_model", "settings"}


def fields(folder):
    """`folder` holds the DSH home and ours, which the environment must name."""
    home = Path(os.environ["DSH_HOME"])
    script = busy_session()
    script.chat("again", billed=usage(uncached=9000))
    script.chat("a miss", billed=usage(uncached=9000))
    places = {"HOME": home, "OUT": folder / "out", "NEW": folder / "new.jsonl"}
    places["LOG"] = script.write(home / "sessions/--work--/session-1")
    places["MARKED"] = shutil.copy(STORED / "marked.jsonl", folder)
    del script.events[9]
    places["DAMAGED"] = script.write(folder / "damaged")
    for command in _COMMANDS.splitlines():
        printed = attempt(*(places.get(word, word) for word in command.split()), "--json")
        yield from (f"{command}: {path}" for path in _paths(json.loads(printed.stdout_bytes)))
    for table in sorted(places["OUT"].glob("*.jsonl")):
        row = json.loads(table.read_bytes().partition(b"\n")[0] or b"{}")
        yield from (f"export {table.name}: {path}" for path in _paths(row))
    with Server.of(home) as server:
        wait_until(lambda: server.json("/api/sessions")["sessions"][0]["audit"])
        for route, depth in (("/api/sessions", 9), ("/api/sessions/session-1", 2)):
            yield from (f"GET {route}: {path}" for path in _paths(server.json(route), depth))
        with server.stream("/api/sessions/session-1/stream") as events:
            yield from (f"stream: {path}" for path in _paths(next(events), depth=2))


def _paths(value, depth=9):
    if isinstance(value, list):
        return sorted({f"[]{path}" for item in value for path in _paths(item, depth)})
    if not isinstance(value, dict) or not depth:
        return []
    return [
        f".{key}{path}"
        for key, inner in value.items()
        for path in (key not in _OPAQUE and _paths(inner, depth - 1)) or [""]
    ]


def lines(folder):
    """One line for each object, so that the pinned file stays short."""
    objects = {}
    for field in fields(folder):
        holder, _, name = field.rpartition(".")
        objects.setdefault(holder, []).append(name)
    return [f"{holder}.{{{' '.join(names)}}}" for holder, names in objects.items()]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        os.environ |= {"DSH_HOME": f"{name}/dsh", "FOLD_ENGINE_HOME": f"{name}/ours"}
        print("\n".join(lines(Path(name))))
