"""Seeded, realistic session logs of any size, for demos, tests and benchmarks."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from attrs import evolve

from fold_engine.clock import now_ms
from fold_engine.files import replacing
from fold_engine.formats.synth.conversation import Recipe, Shape, frames

__all__ = ["Recipe", "Shape", "frames", "growing_log", "temporary_log", "write_log"]


def write_log(path: Path, recipe: Recipe) -> Path:
    """Compressed if the name ends in `.zstd`. The same recipe gives the same bytes."""
    with replacing(path) as file:
        file.writelines(frames(recipe, compress=path.suffix == ".zstd"))
    return path


@contextmanager
def temporary_log(recipe: Recipe) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="fold-engine-") as folder:
        yield write_log(Path(folder, recipe.file_name), recipe)


@contextmanager
def growing_log(
    recipe: Recipe, head_start: int = 900, pause_seconds: float = 0.4
) -> Iterator[Path]:
    """A temporary DSH home, whose one log gains a frame after each pause."""
    coming, stopped = frames(evolve(recipe, start=now_ms() - 5_400_000)), threading.Event()

    def grow(file: BinaryIO) -> None:
        while not stopped.wait(pause_seconds) and (frame := next(coming, None)):
            file.write(frame)

    with tempfile.TemporaryDirectory(prefix="fold-engine-") as home:
        folder = Path(home, "sessions", "--project--", "demo")
        folder.mkdir(parents=True)
        with (folder / recipe.file_name).open("wb", buffering=0) as file:
            file.writelines(islice(coming, head_start))
            writer = threading.Thread(target=grow, args=(file,))
            writer.start()
            try:
                yield Path(home)
            finally:
                stopped.set()
                writer.join()
