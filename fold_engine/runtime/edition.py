"""Which code made a cached value, so that nobody has to remember to raise a number."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from zlib import crc32

import fold_projections
from fold_engine.text import digest
from fold_projections.core.contract import AnyProjection

_ENGINE = Path(__file__).parents[1]
_CORE = Path(fold_projections.__file__).parent


@cache
def edition(*packages: str) -> str:
    """Changes with all that reads, prices, folds or saves events, and with these packages."""
    folders = (_CORE, *(_ENGINE / name for name in ("formats", "runtime", *packages)))
    return _checksum(path for folder in folders for path in sorted(folder.rglob("*.py")))


def is_built_in(projection: AnyProjection) -> bool:
    functions = (projection.init, projection.apply, projection.view)
    return all(str(getattr(f, "__module__", "")).startswith(f"{_CORE.name}.") for f in functions)


def projection_key(projection: AnyProjection) -> str:
    """Changes with the version, the settings, and any edit to the file that holds `apply`."""
    source = None
    with suppress(AttributeError, OSError):
        if not is_built_in(projection):
            source = _checksum([Path(projection.apply.__code__.co_filename)])
    return digest(repr((projection.name, projection.version, projection.settings, source)))


def _checksum(paths: Iterable[Path]) -> str:
    checksum = 0
    for path in paths:
        checksum = crc32(path.read_bytes(), checksum)
    return f"{checksum:08x}"
