"""Reads columns from, and builds, pandas, Polars and Arrow frames."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from worldsum.errors import Error, unknown
from worldsum.models.spelling import with_point
from worldsum.models.states import States
from worldsum.runtime.arrays import Floats
from worldsum.runtime.collector import not_collecting
from worldsum.runtime.extras import require

BACKENDS = ("pandas", "polars", "arrow")
_BATCH_BYTES = 200 * 10**6
_ROW_NUMBERS = re.compile(r"\s*|__index_level_\d+__|__null_dask_index__|Unnamed: \d+")  # a nameless index


class Coded(NamedTuple):
    """A categorical column."""

    codes: Any
    states: States


class Rows:
    """A frame of evidence, or one batch of a file that starts at data row `first_in_file`.

    With `is_text`, the file had no types, and its header may be a row of data.
    """

    def __init__(self, frame: Any, file: str | None = None, first_in_file: int = 1, is_text: bool = False) -> None:
        package = type(frame).__module__.partition(".")[0]
        self.backend = "arrow" if package == "pyarrow" else package
        if self.backend == "polars" and hasattr(frame, "collect"):
            frame = frame.collect()
        if hasattr(frame, "map_partitions"):
            raise Error("this takes no Dask frame; call its compute(), or use map_partitions")
        if isinstance(frame, Mapping | list):
            frame, self.backend = _pandas_frame(frame), "pandas"
        elif hasattr(frame, "iloc"):
            self.backend = "pandas"
        if self.backend not in BACKENDS or not hasattr(frame, "columns"):
            raise Error(
                "rows must be a pandas, Polars or Arrow frame, or a CSV, .xlsx or Parquet file, not "
                f"{type(frame).__name__}"
            )
        self.frame, self.file, self._first_in_file, self.is_text = frame, file, first_in_file, is_text
        self.names = [str(name) for name in (frame.schema.names if self.backend == "arrow" else frame.columns)]

    def __len__(self) -> int:
        return len(self.frame)

    def column(self, position: int, span: slice = slice(None)) -> Any:
        if self.backend == "pandas":
            column = self._series[position]
            return column if span.indices(len(column))[:2] == (0, len(column)) else column.iloc[span]
        return (self.frame.column(position) if self.backend == "arrow" else self.frame.to_series(position))[span]

    @cached_property
    def _series(self) -> list[Any]:
        """pandas takes several times as long to hand them over one by one."""
        frame = self.frame
        if frame.attrs:  # which pandas would copy deeply for each column
            (frame := frame.copy(deep=False)).attrs = {}
        with not_collecting():
            return [column for _, column in frame.items()]

    def data_positions(self) -> list[int]:
        """Of the columns that have a name."""
        return [position for position, name in enumerate(self.names) if not _ROW_NUMBERS.fullmatch(name)]

    def is_categorical(self, position: int) -> bool:
        column = self.column(position, slice(0))
        kind = str(column.type if self.backend == "arrow" else column.dtype)
        return kind.lower().startswith(("categor", "dictionary", "enum"))

    def distinct(self, position: int, span: slice) -> tuple[Any, list[Any]]:
        """A column's distinct values, and each cell's index among them, or -1 if it is empty."""
        column = self.column(position, span)
        if self.backend == "polars" and str(column.dtype) in ("Object", "Int128", "UInt128"):  # Arrow has none
            return np.arange(len(column)), column.to_list()
        if self.backend != "pandas":
            return _arrow_distinct(column.to_arrow() if self.backend == "polars" else column)
        import pandas as pd

        cells = column.array
        if isinstance(cells, pd.Categorical):
            return cells.codes, _listed(cells.categories)
        if _is_arrow_text(cells):
            return _arrow_distinct(cells.__arrow_array__())
        try:
            codes, values = cells.factorize()
        except TypeError:  # sets of states cannot be hashed
            return np.where(column.isna(), -1, np.arange(len(column))), column.tolist()
        return codes, values.tolist()

    def numbers(self, position: int, span: slice) -> Floats:
        """A column as floats, with NaN for empty cells."""
        column = self.column(position, span)
        if self.is_text:
            with suppress(ValueError):  # then some cell is not plainly a number
                column = _as_floats(column)
        cells = column.to_numpy(zero_copy_only=False) if self.backend == "arrow" else column.to_numpy()
        if cells.dtype.kind in "fiub" and not self.is_categorical(position):  # Arrow would fill their empty cells
            return cells.astype(np.float64)
        codes, values = self.distinct(position, span)
        numbers = np.full(len(values) + 1, np.nan)
        for code, value in enumerate(values):
            try:
                if not is_empty(value):
                    numbers[code] = float(with_point(value) if isinstance(value, str) else value)
            except (TypeError, ValueError):
                if (codes == code).any():
                    row = span.start + int(np.argmax(codes == code))
                    raise Error(f"{self.place(row, position)}: '{value}' is not a number, or not clearly one") from None
        return numbers[codes]

    def place(self, row: int, position: int | None = None) -> str:
        where = f"row {self.frame.index[row] if self.backend == 'pandas' else row}"
        if self.file:
            where = f"{self.file}, data row {self._first_in_file + row}"
        return where if position is None else f"{where}, column '{self.names[position]}'"

    def beside(self, kept: Sequence[int], names: Sequence[str], numbers: Floats) -> Any:
        """A frame of this kind: the `kept` columns, then a column for each row of `numbers`. NaN is empty."""
        if self.backend == "pandas":
            import pandas as pd

            answers = pd.DataFrame(numbers.T, index=self.frame.index, columns=names, copy=False)
            for offset, position in enumerate(kept):
                answers.insert(offset, self.names[position], self.column(position).array)
            return answers
        columns = {self.names[position]: self.column(position) for position in kept}
        return make_frame(columns | dict(zip(names, numbers)), self.backend)


class RowReader:
    """What a file's rows are read for. As it stands: in large batches, with no evidence and nothing to answer."""

    @property
    def batch_bytes(self) -> int:
        """The memory that one batch may take."""
        return _BATCH_BYTES

    @property
    def answer_columns(self) -> int:
        return 0

    def evidence_positions(self, rows: Rows) -> set[int]:
        """The columns that say something of a variable."""
        return set()


def is_empty(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and value != value)


def _as_floats(texts: Any) -> Any:
    from pyarrow import compute

    return compute.if_else(compute.equal(texts, ""), None, texts).cast("float64")


def _pandas_frame(data: Any) -> Any:
    import pandas as pd

    try:
        return pd.DataFrame(data)
    except (TypeError, ValueError) as error:
        raise Error(f"these rows do not make a table: {error}") from None


def _listed(index: Any) -> list[Any]:
    """Arrow lists its own text several times as fast as pandas does."""
    labels = index.array
    return labels.__arrow_array__().to_pylist() if _is_arrow_text(labels) else index.tolist()


def _is_arrow_text(cells: Any) -> bool:
    return getattr(cells.dtype, "storage", "") == "pyarrow" and cells.dtype.name == "str"


def _arrow_distinct(column: Any) -> tuple[Any, list[Any]]:
    import pyarrow as pa

    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_nested(column.type):
        return np.arange(len(column)), column.to_pylist()
    coded = column.dictionary_encode()
    indices = coded.indices.cast(pa.int32()) if coded.indices.type != pa.int32() else coded.indices
    return (indices.fill_null(-1) if indices.null_count else indices).to_numpy(), coded.dictionary.to_pylist()


def check_backend(backend: str) -> None:
    if backend not in (*BACKENDS, "pyarrow"):
        raise unknown("backend", backend, BACKENDS)
    if backend == "polars":
        require("polars", "a Polars frame")


def make_frame(columns: Mapping[str, Any], backend: str) -> Any:
    """A frame from arrays, lists and Coded columns. In Polars and Arrow, categories are the states' text."""
    check_backend(backend)
    if backend == "pandas":
        import pandas as pd

        used = {column.states for column in columns.values() if isinstance(column, Coded)}
        dtypes = {states: pd.CategoricalDtype(pd.Index(states.labels, tupleize_cols=False)) for states in used}
        return pd.DataFrame(
            {
                name: pd.Categorical.from_codes(column.codes, dtype=dtypes[column.states], validate=False)
                if isinstance(column, Coded)
                else column
                for name, column in columns.items()
            },
            copy=False,
        )
    import pyarrow as pa

    def as_arrow(column: Any) -> Any:
        if isinstance(column, Coded):
            return pa.DictionaryArray.from_arrays(column.codes, column.states.texts, safe=False)
        if isinstance(column, np.ndarray):
            return pa.array(column, from_pandas=True)
        return column.to_arrow() if hasattr(column, "to_arrow") else column

    table = pa.table({name: as_arrow(column) for name, column in columns.items()})
    if backend != "polars":
        return table
    import polars as pl

    return pl.DataFrame(table)
