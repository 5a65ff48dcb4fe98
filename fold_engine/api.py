"""The functions of the public API. `fold_engine` itself exports them."""

from collections.abc import Generator, Sequence
from pathlib import Path

from fold_engine.formats.discovery import find_log
from fold_engine.runtime.context import Context, chosen_seq, context_of
from fold_engine.runtime.registry import select
from fold_engine.runtime.replay import Replay, replay_log
from fold_engine.settings import load_settings
from fold_projections.core.contract import AnyProjection


def replay(
    session: str | Path,
    projections: Sequence[str | AnyProjection] = (),
    *,
    at: int | None = None,
    cache: bool = True,
) -> Replay:
    """Fold a session: a log file, its folder, an id or unique prefix, or `"latest"`.

    `projections` defaults to the standard five. `at` stops after the event with that seq.
    """
    return replay_log(find_log(session), select(load_settings(), projections), at, cache=cache)


def watch(
    session: str | Path, projections: Sequence[str | AnyProjection] = ()
) -> Generator[Replay, None, None]:
    """As `replay`, and then again each time that a view changes, until the session is deleted."""
    from fold_engine.runtime.follow import follow

    return follow(find_log(session), select(load_settings(), projections))


def context(
    session: str | Path,
    *,
    at: int | None = None,
    turn: int | None = None,
    step: int | None = None,
    cache: bool = True,
) -> Context:
    """What the model sees now, after seq `at`, or in a turn's step (the first by default)."""
    path = find_log(session)
    result = replay_log(path, (), chosen_seq(path, at, turn, step, cache=cache), cache=cache)
    return context_of(result)
