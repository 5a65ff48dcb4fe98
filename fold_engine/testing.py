"""The test kit for a projection of your own."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from fold_engine.logs.discovery import find_log
from fold_engine.logs.reader import LogFile, Scan
from fold_engine.logs.rows import everything
from fold_engine.runtime import codec
from fold_engine.runtime.fold import Fold
from projections.core.contract import AnyProjection
from projections.core.jsontext import dumps

__all__ = ["check_projection"]


def check_projection(projection: AnyProjection, session: str | Path | None = None) -> None:
    """Raise `AssertionError` unless `projection` keeps the contract on a log, or a generated one.

    After every event: `apply` changed neither argument and gives the same answer twice; it returned
    the state itself if nothing changed or it does not read the event; the state survives a
    checkpoint; and a fold resumed from that checkpoint agrees. This is slow: use a small log.
    """
    if session is None:
        from fold_engine.synth import Recipe, temporary_log

        with temporary_log(Recipe(requests=40, window=20_000)) as generated:
            return check_projection(projection, generated)

    with LogFile(find_log(session)) as log:
        fold = Fold(log.header)
        state = projection.init(log.header, projection.settings)
        resumed = _through_checkpoint(projection, state, "after init")
        for event in fold.walk(Scan(log, everything)):
            place = f"{projection.name}, at seq {event.seq} ({event.type})"
            read = projection.subscribes(type(event), event.type)
            saved = codec.encode(state, projection.state)
            record = deepcopy(event.raw)
            after = projection.apply(state, event)
            _require(
                codec.encode(state, projection.state) == saved, place, "apply changed its state"
            )
            _require(event.raw == record, place, "apply changed the event")
            _require(read or after is state, place, "apply acts on an event that is not in `reads`")
            _require(
                after is state or after != state, place, "return the state itself if unchanged"
            )
            if read:
                _require(projection.apply(state, event) == after, place, "apply is not repeatable")
                _require(projection.apply(resumed, event) == after, place, "a resume differs")
            if after is not state:
                state, resumed = after, _through_checkpoint(projection, after, place)
        views = [dumps(codec.to_json(projection.view(s, fold.surface))) for s in (state, resumed)]
        _require(views[0] == views[1], projection.name, "the view differs after a resume")
    return None


def _through_checkpoint(projection: AnyProjection, state: Any, place: str) -> Any:
    try:
        restored = codec.decode(codec.encode(state, projection.state), projection.state)
    except Exception as error:
        raise AssertionError(
            f"{place}: the state does not survive a checkpoint: {error}"
        ) from error
    _require(restored == state, place, "the state does not survive a checkpoint")
    return restored


def _require(holds: bool, place: str, problem: str) -> None:
    if not holds:
        raise AssertionError(f"{place}: {problem}")
