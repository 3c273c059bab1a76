"""CSV and Parquet files, read and written a batch at a time."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO, Any

from worldsum.errors import Error
from worldsum.formats.files import extension_of, is_gzipped, replacing
from worldsum.logic.syntax import NUMBER
from worldsum.models.frames import Rows
from worldsum.runtime.database import connect
from worldsum.runtime.progress import report

_CELLS_AT_ONCE = 2_000_000
_MOST_ROWS_AT_ONCE = 65_536
_MOST_TITLE_ROWS = 20
_PARQUET = (".parquet", ".pq")
_TEXT = (".csv", ".tsv", ".txt")
_SPREADSHEET_FORMULA = r"^[=+\-@\t\r]"


def read_table(path: str | os.PathLike[str]) -> Iterator[Rows]:
    """Batches of Arrow columns; always at least one. Every cell of a CSV file is text."""
    import pyarrow as pa

    name = os.fspath(path)
    if extension_of(name) not in _PARQUET + _TEXT:
        raise Error(f"{name}: the name of a table must end in .csv, .tsv, .txt or .parquet")
    if not os.path.isfile(name):
        raise Error(f"cannot read {name}: there is no such file")
    done = 0
    try:
        for batch in _parquet_batches(name) if extension_of(name) in _PARQUET else _csv_batches(name):
            if len(batch) or not done:
                yield Rows(batch, name, done + 1)
            done += len(batch)
            report(f"Read {done:,} rows")
    except (OSError, pa.ArrowException) as error:
        raise Error(f"cannot read {name}: {_first_lines(error)}") from None


def _batch_rows(columns: int) -> int:
    return max(_MOST_TITLE_ROWS, min(_MOST_ROWS_AT_ONCE, _CELLS_AT_ONCE // max(columns, 1)))


def _parquet_batches(name: str) -> Iterator[Any]:
    from pyarrow import parquet

    with open(name, "rb") as stream, parquet.ParquetFile(stream, pre_buffer=False, buffer_size=2**16) as file:
        yield from file.iter_batches(_batch_rows(len(file.schema_arrow)))
        yield file.schema_arrow.empty_table()


def _csv_batches(name: str) -> Iterator[Any]:
    import duckdb

    literal = re.sub(r"[*?\[]", r"[\g<0>]", os.path.abspath(name))  # not a pattern
    # Left to find the header itself, DuckDB would skip rows of another length and rename repeated columns.
    layout: dict[str, Any] = {"header": False, "null_padding": True, "parallel": False, "comment": ""}
    try:
        with connect() as connection:
            table = connection.read_csv(literal, all_varchar=True, hive_partitioning=False, **layout)
            yield from _below_header(table.to_arrow_reader(_batch_rows(len(table.columns))), name)
    except duckdb.Error as error:
        raise Error(f"cannot read {name}: {_first_lines(error)}") from None


def _below_header(batches: Iterator[Any], name: str) -> Iterator[Any]:
    """The header is the first row that is neither empty nor a title, which fills only the first cell."""
    first = next(batches, None)
    top = (
        []
        if first is None
        else [[(cell or "").strip() for cell in row.values()] for row in first[:_MOST_TITLE_ROWS].to_pylist()]
    )
    filled = [row for row, cells in enumerate(top) if any(cells[1:])] or [
        row for row, cells in enumerate(top) if any(cells)
    ]
    if first is None or not filled:
        raise Error(f"{name} is empty; its first row must name the columns")
    header = top[filled[0]]
    width = max(column for column, cell in enumerate(header) if cell) + 1
    done = 0
    for batch in chain([first[filled[0] + 1 :]], batches):
        if beyond := [
            column.is_valid().index(True).as_py() for column in batch.columns[width:] if column.null_count < len(batch)
        ]:
            raise Error(
                f"{name}, data row {done + min(beyond) + 1}: it has more cells than the header has columns ({width})"
            )
        done += len(batch)
        yield batch.select(range(width)).rename_columns(header[:width])


def _first_lines(error: Exception) -> str:
    """The cause, without the reading library's advice on its own options."""
    if "Error when sniffing" in str(error):
        return "its rows cannot be told apart; look for a quote that is never closed, or line ends of two kinds"
    lines = re.split(r"\n\s*\n|Possible (?:fixes|Solution)|The search space", str(error))[0].strip().splitlines()
    return " ".join(line[:200] for line in lines[:4])


@contextmanager
def table_writer(output: str | os.PathLike[str] | IO[bytes]) -> Iterator[Callable[[Any], None]]:
    """A function that appends a frame to a CSV or Parquet file, or as CSV to a stream.

    Nothing reaches `output` unless the whole run succeeds.
    """
    import shutil
    import tempfile

    import pyarrow as pa

    is_path = isinstance(output, str | os.PathLike)
    extension = extension_of(output) if is_path or not hasattr(output, "write") else ".csv"
    if extension not in _PARQUET + _TEXT:
        raise Error(f"{output}: the name of a table must end in .csv, .tsv, .txt or .parquet")
    with ExitStack() as stack:
        if isinstance(output, str | os.PathLike):
            sink: Any = stack.enter_context(open(stack.enter_context(replacing(output)), "wb"))
            if is_gzipped(output):
                sink = stack.enter_context(pa.CompressedOutputStream(sink, "gzip"))
        else:
            sink = stack.enter_context(tempfile.TemporaryFile())
        writers: list[Any] = []

        def write(frame: Any) -> None:
            table = pa.Table.from_pandas(frame, preserve_index=False) if hasattr(frame, "iloc") else pa.table(frame)
            if extension not in _PARQUET:
                _write_csv(table, sink, "\t" if extension == ".tsv" else ",", header=not writers)
                writers.append(None)
                return
            if not writers:
                from pyarrow import parquet

                writers.append(stack.enter_context(parquet.ParquetWriter(sink, table.schema)))
            writers[0].write_table(table)

        yield write
        if not isinstance(output, str | os.PathLike):
            sink.seek(0)
            shutil.copyfileobj(sink, output)


def _write_csv(table: Any, sink: Any, separator: str, header: bool) -> None:
    import pyarrow as pa
    from pyarrow import csv

    names = _as_text(pa.array(table.column_names, pa.string())).to_pylist()
    table = pa.table([_as_text(column.combine_chunks()) for column in table.columns], names)
    csv.write_csv(table, sink, csv.WriteOptions(include_header=header, delimiter=separator, batch_size=8192))


def _as_text(column: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which reading drops."""
    import pyarrow as pa
    from pyarrow import compute

    if pa.types.is_dictionary(column.type):
        return _as_text(column.dictionary).take(column.indices)
    if not (
        pa.types.is_string(column.type) or pa.types.is_large_string(column.type) or pa.types.is_string_view(column.type)
    ):
        return column
    column = column.cast(pa.string())
    guarded = compute.replace_substring_regex(column, _SPREADSHEET_FORMULA, r"'\0")
    return compute.if_else(compute.match_substring_regex(column, f"^{NUMBER}$"), column, guarded)
