"""The images that a log refers to, which lie in the home beside it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from hashlib import file_digest
from pathlib import Path

from fold_engine.formats.dsh.messages import blocks_of
from fold_projections.core.jsontext import Json

_ID = re.compile(r"sha256:([0-9a-f]{64})")


def images_of(message: Json) -> Iterator[Json]:
    return (block for block in blocks_of(message) if block["type"] == "image")


def stored_image(home: Path, attachment: Json) -> Json | None:
    """What a reference to this image must say. None if the file is missing or damaged."""
    if not (found := _ID.fullmatch(str(attachment.get("attachmentId")))):
        return None
    path = home / "attachments" / "v1" / "objects" / found[1][:2] / found[1]
    return _described(path, path.stat().st_mtime_ns) if path.is_file() else None


@lru_cache(256)
def _described(path: Path, version: int) -> Json | None:
    from PIL import Image

    try:
        with path.open("rb") as file:
            if file_digest(file, "sha256").hexdigest() != path.name:
                return None
            size = file.tell()
            image = Image.open(file, formats=("PNG", "JPEG", "GIF", "WEBP"))
            kind = "image/jpeg" if image.format == "MPO" else image.get_format_mimetype()
            return {"mediaType": kind, "bytes": size, "width": image.width, "height": image.height}
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
