"""Choosing projections by name: the built-in ones, installed ones and a user's own."""

import logging
import sys
from collections.abc import Sequence
from importlib import import_module, util
from pathlib import Path
from typing import Any

from attrs import evolve

from fold_engine.errors import FoldEngineError
from fold_engine.settings import Settings
from fold_projections.core.contract import AnyProjection, Projection
from fold_projections.fold_index import FOLD_INDEX
from fold_projections.ledger import LEDGER
from fold_projections.surface import SURFACE
from fold_projections.timeline import TIMELINE
from fold_projections.usage import USAGE

ENTRY_POINT_GROUP = "fold_engine.projections"

_ON_REQUEST = {
    name: f"fold_projections.{name}:{name.upper()}"
    for name in ("activity", "caption", "spend", "stats")
}


def standard(settings: Settings) -> list[AnyProjection]:
    timeline = evolve(TIMELINE, settings=settings.timeline)
    return [SURFACE, timeline, evolve(LEDGER, settings=settings.ledger), FOLD_INDEX, USAGE]


def every_built_in() -> list[AnyProjection]:
    return select(Settings(), extra=list(_ON_REQUEST))


def select(
    settings: Settings, only: Sequence[str | AnyProjection] = (), extra: Sequence[str] = ()
) -> list[AnyProjection]:
    """`only`, or else the standard five, and then `extra`."""
    if isinstance(only, str | Projection):
        raise FoldEngineError("Give the projections as a list, even if there is only one.")
    added = [_load(reference) for reference in extra if ":" in reference]
    known = {p.name: p for p in (*added, *standard(settings))}
    names = [*(only or standard(settings)), *(name for name in extra if ":" not in name)]
    chosen: dict[str, AnyProjection] = {}
    for item in (*names, *added):
        projection = (known.get(item) or _named(item, known)) if isinstance(item, str) else item
        taken = chosen.setdefault(projection.name, projection)
        if taken is not projection and taken.apply is not projection.apply:
            raise FoldEngineError(f"Two projections are called {projection.name}. Rename yours.")
    if chosen.get(SURFACE.name, SURFACE).apply is not SURFACE.apply:
        raise FoldEngineError("The name `surface` is the engine's own. Rename your projection.")
    return list(chosen.values())


def installed() -> list[str]:
    """The names of the projections that packages offer. One that cannot be used is left out."""
    names: list[str] = []
    for name in _entry_points():
        try:
            select(Settings(), extra=[*_ON_REQUEST, *names, name])
            names.append(name)
        except FoldEngineError as error:
            logging.getLogger("fold_engine").warning("%s", error)
    return names


def _entry_points() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}


def _named(name: str, known: dict[str, AnyProjection]) -> AnyProjection:
    if name in _ON_REQUEST or ":" in name:
        return _load(_ON_REQUEST.get(name, name))
    offered = _entry_points()
    if name not in offered:
        names = ", ".join([*known, *_ON_REQUEST, *offered])
        raise FoldEngineError(
            f"There is no projection {name!r}. Choose from: {names}. "
            "For your own, write MODULE:NAME or FILE.py:NAME."
        )
    return _load(offered[name])


def _load(reference: str) -> AnyProjection:
    """`MODULE:NAME`, where the module may lie in the current folder, or `FILE.py:NAME`."""
    module, _, name = reference.rpartition(":")
    try:
        found = getattr(_import(module), name)
    except Exception as error:
        raise FoldEngineError(
            f"Cannot load the projection {reference} ({type(error).__name__}: {error}). "
            "Write MODULE:NAME or FILE.py:NAME."
        ) from None
    if not isinstance(found, Projection):
        raise FoldEngineError(f"{reference} is not a fold_engine.Projection. Wrap it in one.")
    return found


def _import(module: str) -> Any:
    if not module.endswith(".py"):
        if "" not in sys.path:
            sys.path.append("")  # Last, so that a stray file cannot shadow a library.
        return import_module(module)
    spec = util.spec_from_file_location(f"fold_engine_user_{Path(module).stem}", module)
    assert spec is not None and spec.loader is not None  # noqa: PT018
    sys.modules[spec.name] = loaded = util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded
