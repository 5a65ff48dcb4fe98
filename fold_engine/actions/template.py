"""The handoff template: the user's own file if there is one, else ours."""

from pathlib import Path

from fold_engine.errors import FoldEngineError
from fold_engine.files import data_home, make_private_folder, read_text, replacing
from fold_engine.settings import Settings

_FORMAT_LINE = "<!-- fold-engine handoff template, format 1 -->\n"


def template_path() -> Path:
    return data_home() / "handoff.md"


def default_template(settings: Settings) -> str:
    return Path(__file__).with_name(f"handoff.{settings.compact.language}.md").read_text("utf-8")


def read_template(settings: Settings) -> str:
    text = (read_text(template_path()) or "").removeprefix(_FORMAT_LINE)
    if text.startswith(_FORMAT_LINE.partition("1")[0]):
        raise FoldEngineError(f"{template_path()}: written for a newer fold-engine. Upgrade it.")
    return text if text.strip() else default_template(settings)


def save_template(text: str) -> None:
    make_private_folder(data_home())
    with replacing(template_path().resolve()) as file:
        file.write((_FORMAT_LINE + text).encode(errors="replace"))
