"""The folders that are read when a command is given no path."""

import logging
from collections.abc import Sequence
from pathlib import Path

from fold_engine.agents import AGENTS, DSH
from fold_engine.errors import FoldEngineError
from fold_engine.formats import format_named, name_of
from fold_engine.wording import note

Agents = Sequence[str]
ONLY_DSH: Agents = (DSH,)


class NoHome(FoldEngineError):
    """`other` is an agent whose home does exist."""

    def __init__(self, agent: str) -> None:
        own = format_named(agent)
        super().__init__(
            note("no-home", path=own.home(), agent=own.NAME, variable=own.HOME_VARIABLE)
        )
        self.other = next((name for name in AGENTS if format_named(name).home().is_dir()), None)

    def instead(self, command: str) -> FoldEngineError:
        return FoldEngineError(
            note(
                "other-home",
                home=self.note.statement,
                agent=name_of(self.other or DSH),
                command=command,
            )
        )


def agents_named(choice: str) -> Agents:
    if choice not in (*AGENTS, "all"):
        raise FoldEngineError(f"There is no agent {choice!r}. Choose {', '.join(AGENTS)} or all.")
    return tuple(AGENTS) if choice == "all" else (choice,)


def dsh_home() -> Path:
    return format_named(DSH).home()


def existing_homes(agents: Agents) -> dict[str, Path]:
    homes = {agent: home for agent in agents if (home := format_named(agent).home()).is_dir()}
    if not homes:
        raise NoHome(agents[0])
    return homes


def expected_home() -> Path:
    """The DSH home, for work that can go on without one. A mistyped one must not pass unseen."""
    home = dsh_home()
    if not home.is_dir():
        logging.getLogger("fold_engine").warning("%s: found no DSH home. Check DSH_HOME.", home)
    return home


def home_of(log: Path) -> Path:
    """The DSH home that a log lies in, or else its own folder."""
    folders = log.absolute().parents
    return folders[3] if len(folders) > 3 and folders[2].name == "sessions" else folders[0]
