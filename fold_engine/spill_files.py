"""Spill files: originals saved where the model can read them. The log can always remake them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from attrs import frozen

from fold_engine.files import make_private_folder, replacing
from fold_engine.places import data_home, typed_path
from fold_engine.settings import Settings
from fold_engine.text import digest


@frozen
class SpillFolder:
    path: Path

    @classmethod
    def of(cls, settings: Settings, home: Path, session: str) -> "SpillFolder":
        return cls(home_folder(settings, home) / folder_name(session))

    def file(self, seq: int, tool: str | None) -> str:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", tool or "tool")[:24]
        return f"{self.path}{os.sep}{seq}-{name}.txt"


def write_spills(texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        make_private_folder(Path(name).parent)
        with replacing(Path(name), durable=False) as file:
            file.write(text.encode(errors="replace"))


def _spill_root(settings: Settings) -> Path:
    chosen = settings.spill.folder
    return data_home() / typed_path(chosen or "spill")


def home_folder(settings: Settings, home: Path) -> Path:
    return _spill_root(settings) / digest(str(home.resolve()), 8)


def folder_name(session: str) -> str:
    return f"session-{digest(session, 12)}"
