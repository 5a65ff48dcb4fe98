"""The tables of many logs as JSON Lines, CSV or Parquet files."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

import zstandard
from attrs import frozen

from fold_engine.errors import missing_extra
from fold_engine.files import writing_through
from fold_engine.reports.tables import Row, columns, rows_of, table_names
from fold_engine.text import encodable, printable
from fold_projections.core.jsontext import dumps, loads

Format = Literal["jsonl", "csv", "parquet"]

_BATCH_ROWS = 5000
_ROW_GROUP_ROWS = 50_000
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


@frozen
class Batch:
    """Rows already spelled and compressed, so that the workers do the work and little travels."""

    table: str
    rows: int
    data: bytes


def export_log(
    kind: Format, projections: Sequence[str], repeated: Mapping[str, frozenset[int]], path: Path
) -> list[Batch]:
    """`repeated` holds, by path, the seqs of calls that another file bills."""
    batches: list[Batch] = []
    waiting: dict[str, list[Row]] = {table: [] for table in table_names(projections)}

    def seal(table: str) -> None:
        rows, waiting[table] = waiting[table], []
        batches.append(Batch(table, len(rows), zstandard.compress(_spell(kind, table, rows), 1)))

    for table, row in rows_of(path, projections, repeated.get(str(path), frozenset())):
        waiting[table].append(row)
        if len(waiting[table]) == _BATCH_ROWS:
            seal(table)
    for table in list(waiting):
        seal(table)
    return batches


def write_tables(
    folder: Path, kind: Format, tables: Sequence[str], logs: Iterable[list[Batch]]
) -> dict[str, int]:
    """One file for each table, put in place only once all are whole. Returns the row counts."""
    counts = dict.fromkeys(tables, 0)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        files = {t: stack.enter_context(writing_through(folder / f"{t}.{kind}")) for t in tables}
        sinks = {t: stack.enter_context(_sink(kind, t, file)) for t, file in files.items()}
        for batches in logs:
            for batch in batches:
                sinks[batch.table](zstandard.decompress(batch.data))
                counts[batch.table] += batch.rows
    return counts


def _spell(kind: Format, table: str, rows: Sequence[Row]) -> bytes:
    if table == "views" and kind != "jsonl":
        rows = [(*row[:-1], dumps(row[-1]).decode()) for row in rows]
    if kind == "csv":
        return _csv(rows)
    names = list(columns(table))
    clean = (map(_storable, row) for row in rows)
    return b"".join([dumps(dict(zip(names, row, strict=True))) + b"\n" for row in clean])


def _storable(cell: object) -> object:
    """A number that no 64-bit column holds is nonsense, and so unknown."""
    if type(cell) is int:
        return cell if cell.bit_length() < 64 else None
    return encodable(cell) if type(cell) is str else cell


def _csv(rows: Iterable[Row]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([_inert(c) if type(c) is str else c for c in row] for row in rows)
    return text.getvalue().encode()


def _inert(cell: str) -> str:
    """Text that no spreadsheet runs as a formula."""
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) or cell[:1] == "\t" else cell


@contextmanager
def _sink(kind: Format, table: str, file: BinaryIO) -> Iterator[Callable[[bytes], object]]:
    if kind == "parquet":
        yield from _parquet_sink(table, file)
        return
    if kind == "csv":
        file.write(_csv([tuple(columns(table))]))
    yield file.write


def _parquet_sink(table: str, file: BinaryIO) -> Iterator[Callable[[bytes], object]]:
    try:
        import pyarrow
        from pyarrow.parquet import ParquetWriter
    except ImportError:
        raise missing_extra("parquet") from None
    types = {str: pyarrow.string(), bool: pyarrow.bool_(), int: pyarrow.int64()}
    schema = pyarrow.schema([(name, types[kind]) for name, kind in columns(table).items()])
    group: list[pyarrow.RecordBatch] = []

    def flush() -> None:
        writer.write_table(pyarrow.Table.from_batches(group, schema))
        group.clear()

    def add(lines: bytes) -> None:
        group.append(pyarrow.RecordBatch.from_pylist(list(map(loads, lines.splitlines())), schema))
        if len(group) >= 1000 or sum(map(len, group)) >= _ROW_GROUP_ROWS:
            flush()

    with ParquetWriter(file, schema) as writer:
        yield add
        flush()
