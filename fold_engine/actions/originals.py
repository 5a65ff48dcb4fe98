"""What a repair found, saved whole where the host never looks, and putting it back."""

import shutil
from collections.abc import Iterator, Sequence
from hashlib import file_digest
from pathlib import Path

import cattrs
from attrs import frozen

from fold_engine.clock import now_ms
from fold_engine.errors import FoldEngineError, Refused
from fold_engine.files import make_private_folder, read_text, replacing, require_format, sync_folder
from fold_engine.formats.dsh.branch import Branch
from fold_engine.places import data_home
from fold_engine.runtime.codec import to_json
from fold_engine.text import digest
from fold_engine.wording import note
from fold_projections.core.jsontext import dumps, loads

FORMAT = 1

_RECORD = "repair.json"


@frozen
class Original:
    path: str
    saved_as: str
    sha256: str


@frozen
class Record:
    """One repair. `result` is the log that it left, with `spoken` prompts and answers."""

    time: int
    session: str
    result: str
    result_sha256: str
    spoken: int
    originals: tuple[Original, ...]
    undone: bool = False
    format: int = FORMAT


def save(files: Sequence[Path], session: str, result: Path, staged: Path) -> Path:
    """Returns the folder. All in it is on the disk by then."""
    now = now_ms()
    folder = make_private_folder(_root() / f"{now}-{digest(str(result), 12)}")
    try:
        originals = tuple(keep(folder, path) for path in files)
        write_record(
            folder,
            Record(now, session, str(result), sha256_of(staged), Branch(staged).spoken, originals),
        )
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    sync_folder(folder.parent)
    return folder


def keep(folder: Path, path: Path) -> Original:
    """Under a name that nobody takes for a log."""
    name = f"{sum(1 for _ in folder.glob('*.original')) + 1}-{path.name}.original"
    with path.open("rb") as source, replacing(folder / name) as copy:
        shutil.copyfileobj(source, copy)
    return Original(str(path), name, sha256_of(folder / name))


def write_record(folder: Path, record: Record) -> None:
    with replacing(folder / _RECORD) as file:
        file.write(dumps(to_json(record)) + b"\n")


def standing() -> Iterator[tuple[Path, Record]]:
    """The repairs that have not been undone, newest first, each with its folder."""
    for path in sorted(_root().glob(f"*/{_RECORD}"), reverse=True):
        try:
            record = cattrs.structure(loads((read_text(path) or "").encode()), Record)
        except (ValueError, TypeError, cattrs.BaseValidationError):
            raise FoldEngineError(note("repair-record-broken", path=path)) from None
        require_format(path, record.format, FORMAT)
        if not record.undone:
            yield path.parent, record


def first_saved(folder: Path) -> Path:
    """The log itself."""
    return next(folder.glob("1-*.original"))


def checked(folder: Path, original: Original) -> Path:
    saved = folder / Path(original.saved_as).name
    if not saved.is_file() or sha256_of(saved) != original.sha256:
        raise Refused(note("original-damaged", path=saved))
    return saved


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _root() -> Path:
    return data_home() / "repairs"
