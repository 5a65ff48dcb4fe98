"""How a session's latest handoff is going, for any process to show. Disposable."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from attrs import evolve, frozen

from fold_engine.clock import now_ms
from fold_engine.errors import note_of
from fold_engine.files import cache_home, make_private_folder, replacing
from fold_engine.runtime import codec
from fold_engine.spill_files import folder_name
from fold_engine.wording import Note, note

Report = Callable[[Note], None]

_LONGEST_MS = 3_600_000  # Three model calls time out sooner, so its process has died.


@frozen
class Progress:
    """Once it has ended, `phase` is the outcome."""

    state: Literal["running", "done", "failed"]
    phase: Note
    started_at: int
    ended_at: int | None = None


def load(session: str) -> Progress | None:
    with suppress(OSError, ValueError, TypeError):
        found = codec.decode(_path(session).read_bytes(), Progress)
        if found.state != "running" or now_ms() - found.started_at < _LONGEST_MS:
            return found
    return None


@contextmanager
def tracking(session: str) -> Iterator[Report]:
    latest = Progress("running", note("handoff-starting"), now_ms())

    def save(**changes: Any) -> None:
        nonlocal latest
        latest = evolve(latest, **changes)
        with suppress(OSError):
            make_private_folder(_path(session).parent)
            with replacing(_path(session), durable=False) as file:
                file.write(codec.encode(latest, Progress))

    try:
        yield lambda phase: save(phase=phase)
    except BaseException as error:
        save(state="failed", phase=note_of(error), ended_at=now_ms())
        raise
    save(state="done", ended_at=now_ms())


def _path(session: str) -> Path:
    return cache_home() / "handoffs" / f"{folder_name(session)}.json"
