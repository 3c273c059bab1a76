"""Files of rows, read and written a batch at a time."""

from __future__ import annotations

import io
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from worldsum.errors import Error, listing
from worldsum.formats.files import extension_of, is_gzipped, through_gzip, write_bytes
from worldsum.formats.rows import PARQUET_EXTENSIONS, TABLE_EXTENSIONS
from worldsum.logic.syntax import NUMBER
from worldsum.models.frames import RowReader, Rows
from worldsum.models.spelling import FORMULA_START
from worldsum.runtime.progress import report

_CELLS_AT_ONCE = 2_000_000
_CELL_BYTES = 100  # of a cell on its way through the reader, the engine and the writer
_TEXT_CELLS_AT_ONCE = 200_000
_MOST_ROWS_AT_ONCE = 65_536
_FEWEST_ROWS = 256  # fewer would spend the time on handling columns


def read_table(path: str | os.PathLike[str], reader: RowReader) -> Iterator[Rows]:
    """Batches of Arrow columns; always at least one. Every cell of a CSV file or a workbook is text."""
    import csv

    import pyarrow as pa

    from worldsum.formats import sheets

    name, extension, done = os.fspath(path), extension_of(path), 0
    if os.path.isdir(name):
        raise Error(f"{name} is a folder; name one of its files")
    if extension not in TABLE_EXTENSIONS:
        raise Error(f"{name}: the name of a table must end in .csv, .tsv, .txt, .xlsx or .parquet")
    if not os.path.isfile(name):
        raise Error(f"cannot read {name}: there is no such file")
    try:
        if is_text := extension not in PARQUET_EXTENSIONS:
            sheet = sheets.read_workbook(name) if extension == ".xlsx" else sheets.read_csv(name)
            name, names = sheet.name, pa.table([[]] * len(sheet.header), sheet.header)
            evidence = reader.evidence_positions(Rows(names, name))
            batches = sheets.data_rows(sheet, evidence, _batch_rows(len(sheet.header), reader))
        else:
            batches = _parquet_batches(name, reader)
        for batch in batches:
            if len(batch) or not done:
                yield Rows(batch, name, done + 1, is_text)
            done += len(batch)
            report(f"Read {done:,} rows")
    except (OSError, EOFError, UnicodeError, zlib.error, csv.Error, pa.ArrowException) as error:
        raise Error(f"cannot read {name}: {_cause(error)}") from None


def stacked(batches: list[Rows]) -> Rows:
    """As one batch. Columns are matched by name."""
    first = batches[0]
    if len(batches) == 1:
        return first
    import pyarrow as pa

    for batch in batches:
        if sorted(batch.names) != sorted(first.names):
            raise Error(f"the tables must have the same columns, not {listing(first.names)} and {listing(batch.names)}")
    try:
        tables = [_as_arrow(batch.frame) for batch in batches]
        are_alike = all(table.schema == tables[0].schema for table in tables)  # then names may repeat
        table = pa.concat_tables(tables, promote_options="none" if are_alike else "permissive")
    except pa.ArrowException as error:
        raise Error(f"the tables cannot be stacked: {_cause(error)}") from None
    name = first.file if all(batch.file == first.file for batch in batches) else "the stacked tables"
    return Rows(table, name, 1, first.is_text)


def _batch_rows(columns: int, reader: RowReader) -> int:
    width = max(columns + reader.answer_columns, 1)
    rows = max(1, min(max(_CELLS_AT_ONCE, _FEWEST_ROWS * width), reader.batch_bytes // _CELL_BYTES) // width)
    return min(rows, _MOST_ROWS_AT_ONCE) if reader.answer_columns else rows


def rows_at_once(columns: int) -> int:
    """How many rows to turn into text together, since text is far larger than the codes and numbers it shows."""
    return max(1, _TEXT_CELLS_AT_ONCE // max(columns, 1))


def _parquet_batches(name: str, reader: RowReader) -> Iterator[Any]:
    from pyarrow import parquet

    with open(name, "rb") as stream, parquet.ParquetFile(stream, pre_buffer=False, buffer_size=2**16) as file:
        yield from file.iter_batches(_batch_rows(len(file.schema_arrow), reader))
        yield file.schema_arrow.empty_table()


def _cause(error: Exception) -> str:
    """Without the library's advice on its own options."""
    if isinstance(error, UnicodeError) or re.search("invalid UTF8|\ufffd", str(error)):
        return "it is not UTF-8 text; save it as UTF-8"
    if re.search("straddling object|field larger|skip initial", str(error)):
        return "a row is too long; look for a quote that is never closed, or use Parquet"
    if ragged := re.search(r"Row #(\d+): Expected (\d+) columns, got (\d+): (.{0,200})", str(error)):
        return "the header has {1} cells, and row {0} has {2}: {3}".format(*ragged.groups())
    return str(error).partition("\n")[0][:400]


@contextmanager
def table_writer(output: str | os.PathLike[str] | IO[bytes] | IO[str]) -> Iterator[Callable[[Any], None]]:
    """A function that appends a frame to a CSV or Parquet file, or as CSV to a stream.

    Nothing reaches `output` unless the whole run succeeds.
    """
    import pyarrow as pa

    is_path = isinstance(output, str | os.PathLike)
    extension = extension_of(output) if is_path or not hasattr(output, "write") else ".csv"
    if extension not in TABLE_EXTENSIONS or extension == ".xlsx":
        raise Error(f"{output}: the name of a table to write must end in .csv, .tsv, .txt or .parquet")
    with ExitStack() as stack:
        if not isinstance(output, str | os.PathLike):
            append = _csv_appender(stack.enter_context(_draft_for(output)), ",")
        elif extension in PARQUET_EXTENSIONS:
            append = stack.enter_context(_parquet_appender(output))
        else:
            file = stack.enter_context(through_gzip(stack.enter_context(write_bytes(output)), output, "wb"))
            append = _csv_appender(file, "\t" if extension == ".tsv" else ",")

        def write(frame: Any) -> None:
            try:
                append(_as_arrow(frame))
            except (pa.ArrowException, TypeError) as error:
                raise Error(f"cannot write {output if is_path else 'the table'}: {_cause(error)}") from None

        yield write


@contextmanager
def _parquet_appender(path: str | os.PathLike[str]) -> Iterator[Callable[[Any], None]]:
    """In the name of a Parquet file, .gz says how its pages are compressed."""
    from pyarrow import parquet

    writer, compression = None, "gzip" if is_gzipped(path) else "snappy"
    with write_bytes(path) as file, ExitStack() as stack:

        def append(table: Any) -> None:
            nonlocal writer
            writer = writer or stack.enter_context(parquet.ParquetWriter(file, table.schema, compression=compression))
            writer.write_table(table)

        yield append


def _csv_appender(file: IO[bytes], separator: str) -> Callable[[Any], None]:
    import pyarrow as pa
    from pyarrow import csv

    options = csv.WriteOptions(delimiter=separator)

    def append(table: Any) -> None:
        names = _as_text(pa.array(table.column_names, pa.string())).to_pylist()
        step = max(_FEWEST_ROWS, rows_at_once(len(names)))
        for first in range(0, len(table) or 1, step):
            columns = [_as_text(column.combine_chunks()) for column in table.slice(first, step).columns]
            csv.write_csv(pa.table(columns, names), file, options)
            options.include_header = False

    return append


@contextmanager
def _draft_for(stream: Any) -> Iterator[IO[bytes]]:
    """A file that is copied to the stream if all goes well."""
    import shutil
    import tempfile

    is_drafted = False
    try:
        with tempfile.TemporaryFile() as draft:
            yield draft
            is_drafted = True
            draft.seek(0)
            is_text = isinstance(stream, io.TextIOBase) or hasattr(stream, "encoding")
            source: Any = io.TextIOWrapper(draft, "utf-8", newline="") if is_text else draft
            with source:
                shutil.copyfileobj(source, stream)
    except BrokenPipeError:
        raise  # the reader has seen enough, which is no mistake
    except (OSError, ValueError) as error:
        if not (is_drafted or isinstance(error, OSError)):
            raise
        raise Error(f"cannot write the table: {getattr(error, 'strerror', None) or error}") from None


def _as_arrow(frame: Any) -> Any:
    """A column of mixed objects has no type in Arrow, so it becomes text."""
    import pyarrow as pa

    if not hasattr(frame, "iloc"):
        return frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame)  # Parquet has no views of text
    for name in frame.columns[frame.dtypes == "object"]:
        try:
            pa.array(frame[name], from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):
            frame = frame.assign(**{name: frame[name].map(str, na_action="ignore")})
    return pa.Table.from_pandas(frame, preserve_index=False)


def _as_text(column: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which reading drops."""
    import pyarrow as pa
    from pyarrow import compute

    if pa.types.is_dictionary(column.type):
        return _as_text(column.dictionary).take(column.indices)
    if pa.types.is_nested(column.type):
        column = pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], pa.string())
    if not (
        pa.types.is_string(column.type) or pa.types.is_large_string(column.type) or pa.types.is_string_view(column.type)
    ):
        return column
    column = column.cast(pa.string())
    guarded = compute.replace_substring_regex(column, f"^{FORMULA_START}", r"'\0")
    return compute.if_else(compute.match_substring_regex(column, f"^{NUMBER}$"), column, guarded)
