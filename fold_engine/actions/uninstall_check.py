"""The stubs that would be left behind, naming a tool that is gone."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fold_engine.actions.offline import open_closed_log
from fold_engine.errors import FoldEngineError
from fold_engine.formats.dsh.header import NEWEST_FORMAT
from fold_engine.formats.dsh.layout import generation
from fold_engine.formats.homes import ONLY_DSH
from fold_engine.formats.walk import logs_under
from fold_engine.policies.fold import unfold_all
from fold_engine.runtime.replay import replay_log
from fold_engine.settings import Settings


def logs_with_stubs(home: Path) -> Iterator[tuple[Path, int]]:
    """Each with how many of ours its context holds."""
    for log in logs_under(home, ONLY_DSH):
        with suppress(FoldEngineError):
            if generation(log.name) == NEWEST_FORMAT and (
                stubs := unfold_all(replay_log(log, ()).surface)
            ):
                yield log, len(stubs)


def unfold_everything(path: Path, settings: Settings) -> None:
    log = open_closed_log(path, settings)
    log.apply(log.session.propose(unfold_all(log.session.situation.surface)))
