"""Putting the plugin into a DSH home, and taking it out."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from fold_engine.errors import FoldEngineError
from fold_engine.files import cache_home, data_home, make_private_folder, read_text, replacing
from fold_engine.formats.dsh.patch import (
    PATCH_NAME,
    ROW_ID,
    BadPatch,
    patch_files,
    with_row,
    without_row,
)

SHIPPED_PLUGIN = Path(__file__).with_name("bridge.mjs")


def install(home: Path, profile: str | None) -> Path:
    # A copy, so that DSH still starts if this Python environment is deleted.
    plugin = make_private_folder(data_home()) / SHIPPED_PLUGIN.name
    environment = {
        "FOLD_ENGINE_HOME": data_home(),
        "FOLD_ENGINE_CACHE": cache_home(),
        "DSH_HOME": home.absolute(),
    }
    config = {
        # -P and -E: neither the project's folder nor the host's PYTHONPATH may supply modules.
        "command": [sys.executable, "-P", "-E", "-m", "fold_engine.bridge.child"],
        "env": {name: str(path) for name, path in environment.items()},
    }
    path = _patch_path(home, profile)
    with replacing(plugin) as file:
        file.write(SHIPPED_PLUGIN.read_bytes())
    _edit(path, lambda text: with_row(text, {"id": ROW_ID, "name": str(plugin), "config": config}))
    return path


def uninstall(home: Path, profile: str | None) -> list[Path]:
    """The files that held our row."""
    paths = [_patch_path(home, profile)] if profile else patch_files(home)
    return [path for path in paths if _edit(path, without_row)]


def _patch_path(home: Path, profile: str | None) -> Path:
    profiles = [folder.name for folder in home.glob("profiles/*") if folder.is_dir()]
    if profile and profile not in profiles:
        raise FoldEngineError(
            f"{home} has no profile {profile!r}. It has: {', '.join(profiles) or 'none'}."
        )
    return (home / "profiles" / profile if profile else home) / PATCH_NAME


def _edit(path: Path, change: Callable[[str], str]) -> bool:
    before, real = read_text(path) or "", path.resolve()
    try:
        after = change(before)
        without_row(after)  # Proves that the result still parses.
    except BadPatch as error:
        raise FoldEngineError(f"{path}: {error}. Mend the file; it was not changed.") from None
    if after == before:
        return False
    make_private_folder(real.parent)
    existed = real.exists()
    newline = "\r\n" if existed and b"\r\n" in real.read_bytes() else "\n"
    backup = path.with_name(f"{path.name}.before-fold-engine")
    if existed and (not backup.exists() or without_row(before) == before):
        shutil.copy2(real, backup)
    mode = real.stat().st_mode if existed else 0o600
    with replacing(real) as file:
        file.write(after.replace("\n", newline).encode())
    real.chmod(mode)
    return True
