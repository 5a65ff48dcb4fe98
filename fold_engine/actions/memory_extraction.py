"""Drawing memories from a session that no host has open."""

from pathlib import Path

from fold_engine.actions.model import Endpoint
from fold_engine.recall import extraction
from fold_engine.runtime.replay import replay_log
from fold_engine.settings import Settings
from fold_projections.memory import Entry


def draw_memories(log: Path, settings: Settings) -> list[Entry]:
    """Calls a model once for each turn that has not been mined."""
    replay = replay_log(log, ())
    endpoint = Endpoint(settings.llm, replay.surface.route.model)
    return [
        entry
        for turn in extraction.finished_turns(log)
        for entry in extraction.extract(
            replay.header, turn, endpoint.model, endpoint.ask, settings.memory
        )
    ]
