"""How a session's latest handoff is going, for any process to show. Disposable."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from attrs import evolve, frozen

from fold_engine.clock import now_ms
from fold_engine.errors import note_of
from fold_engine.files import make_private_folder, replacing
from fold_engine.places import handoffs_folder
from fold_engine.runtime import codec
from fold_engine.spill_files import folder_name
from fold_engine.wording import Note, note

Report = Callable[[Note], None]

_BEAT_SECONDS = 1
_SILENCE_MS = 6000  # With no beat for this long, its process has died.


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
        beat = round(_path(session).stat().st_mtime * 1000)
        if found.state == "running" and now_ms() - beat > _SILENCE_MS:
            return Progress("failed", note("handoff-interrupted"), found.started_at, beat)
        return found
    return None


@contextmanager
def tracking(session: str) -> Iterator[Report]:
    latest, ended = Progress("running", note("handoff-starting"), now_ms()), threading.Event()

    def save(**changes: Any) -> None:
        nonlocal latest
        latest = evolve(latest, **changes)
        with suppress(OSError):
            make_private_folder(_path(session).parent)
            with replacing(_path(session), durable=False) as file:
                file.write(codec.encode(latest, Progress))

    def beat() -> None:
        while not ended.wait(_BEAT_SECONDS):
            with suppress(OSError):
                os.utime(_path(session))

    save()
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield lambda phase: save(phase=phase)
    except BaseException as error:
        save(state="failed", phase=note_of(error), ended_at=now_ms())
        raise
    finally:
        ended.set()
    save(state="done", ended_at=now_ms())


def _path(session: str) -> Path:
    return handoffs_folder() / f"{folder_name(session)}.json"
