"""One function over many logs: on every core, or on a Dask cluster. A bad log stops nothing."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Generic, TypeVar

from attrs import frozen

from fold_engine.errors import FoldEngineError, missing_extra, note_of

T = TypeVar("T")

_BATCHES_PER_WORKER = 16
_MOST_ON_WINDOWS = 61
_WORTH_A_POOL_LOGS = 32
_WORTH_A_POOL_BYTES = 8 << 20


@frozen
class Outcome(Generic[T]):
    """Either a `value`, or the `error` that reading the log gave."""

    path: Path
    value: T | None
    error: str | None = None


@frozen
class Workers:
    """Where to run: on `jobs` local processes (None: one for each core), or on a Dask cluster."""

    jobs: int | None = None
    cluster: str | None = None

    def map(self, work: Callable[[Path], T], logs: Sequence[Path]) -> Iterator[Outcome[T]]:
        """Outcomes in the order of `logs`. `work` and its results must be picklable."""
        run = partial(_run_batch, work)
        if self.cluster:
            return _on_cluster(self.cluster, run, logs)
        jobs = min(self.jobs or _cores(), len(logs))
        if jobs > 1 and (self.jobs or _is_worth_a_pool(logs)):
            return _on_pool(jobs, run, logs)
        return chain.from_iterable(run([log]) for log in logs)


def _run_batch(work: Callable[[Path], T], logs: Sequence[Path]) -> list[Outcome[T]]:
    outcomes: list[Outcome[T]] = []
    for log in logs:
        try:
            outcomes.append(Outcome(log, work(log.absolute())))
        except FoldEngineError as error:
            outcomes.append(Outcome(log, None, str(error)))
        except Exception as error:  # A fault of ours that only this log brings out.
            outcomes.append(Outcome(log, None, f"{log}: {note_of(error)}"))
    return outcomes


def _on_pool(
    jobs: int, run: Callable[[Sequence[Path]], list[Outcome[T]]], logs: Sequence[Path]
) -> Iterator[Outcome[T]]:
    import multiprocessing
    import signal
    from concurrent.futures import ProcessPoolExecutor

    # Forking skips a start-up for each worker, but is safe only on Linux with one thread.
    method = "fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn"
    die_quietly = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context(method), die_quietly)
    batches = pool.map(run, _batches(logs, jobs))

    def outcomes() -> Iterator[Outcome[T]]:
        try:
            yield from chain.from_iterable(batches)
        finally:
            pool.shutdown(cancel_futures=True)

    return outcomes()


def _on_cluster(
    address: str, run: Callable[[Sequence[Path]], list[Outcome[T]]], logs: Sequence[Path]
) -> Iterator[Outcome[T]]:
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("cluster") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FoldEngineError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        # Workers have their own current folder. Dask reruns the batches of one that dies.
        batches = _batches([log.absolute() for log in logs], max(1, len(client.nthreads())))
        futures = client.map(run, batches, pure=False)
        outcomes = chain.from_iterable(futures.pop(0).result() for _ in batches)
        for log, outcome in zip(logs, outcomes, strict=True):
            yield Outcome(log, outcome.value, outcome.error)


def _batches(logs: Sequence[Path], workers: int) -> list[Sequence[Path]]:
    size = max(1, min(64, len(logs) // (workers * _BATCHES_PER_WORKER)))
    return [logs[start : start + size] for start in range(0, len(logs), size)]


def _is_worth_a_pool(logs: Sequence[Path]) -> bool:
    sizes = (log.stat().st_size for log in logs if log.exists())
    return len(logs) >= _WORTH_A_POOL_LOGS or sum(sizes) >= _WORTH_A_POOL_BYTES


def _cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return min(os.cpu_count() or 1, _MOST_ON_WINDOWS)
