"""What only a terminal gets: bars, colours and progress. Rich is slow to import, so it waits until it is needed."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from worldsum.explain.sections import Section, as_text, shown
from worldsum.models.numeric import Probability
from worldsum.runtime.progress import reporting_to

DIGITS = 12
_BAR_WIDTH = 24
_QUIET_SECONDS = 0.7


def draw_rows(verdict: str, headers: Sequence[str], rows: Sequence[Sequence[str | float]]) -> None:
    from rich.bar import Bar
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(highlight=False)
    if verdict:
        console.print(Text(shown(verdict)))
    table = Table(*headers, box=None, show_header=bool(headers), pad_edge=False, header_style="dim")
    previous = None
    for first, *rest in rows:
        cells: list[Any] = [
            Text("" if first == previous else shown(first, DIGITS), style="bold"),
            *(Text(shown(value, DIGITS)) for value in rest),
        ]
        if rest and isinstance(rest[-1], Probability) and not console.options.ascii_only:
            cells.append(Bar(1, 0, rest[-1], width=_BAR_WIDTH, color="cyan"))
        table.add_row(*cells)
        previous = first
    for column in table.columns:
        column.overflow = "fold"  # never cut a name or a digit
    if table.rows:
        console.print(table)


def draw_sections(sections: Sequence[Section]) -> None:
    from rich.cells import cell_len
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Column, Table
    from rich.text import Text

    console = Console(highlight=False)
    for place, (title, before, headers, rows, after) in enumerate(sections):
        cells = [list(map(shown, column)) for column in zip(headers, *rows)]
        longest = [max(cell_len(word) for cell in column for word in cell.split(" ")) for column in cells]
        if sum(longest) + 2 * len(longest) > console.width:  # a table would have to break a name or a number
            print("\n" * bool(place) + as_text([sections[place]]))
            continue
        console.print(Text("\n" * bool(place) + shown(title), style="bold"))
        columns = [
            Column(Text(column[0]), overflow="fold", no_wrap=max(map(cell_len, column)) == width)
            for column, width in zip(cells, longest)
        ]
        table = Table(*columns, box=None, pad_edge=False, header_style="dim")
        for row in rows:
            covered = "query" in headers and row[headers.index("query")] == "holds"
            table.add_row(*(Text(shown(cell)) for cell in row), style="cyan" if covered else "")
        texts: list[list[Any]] = [[Text(shown(line)) for line in lines] for lines in (before, after)]
        for part in (*texts[0], *([table] if rows else []), *texts[1]):
            console.print(Padding(part, (0, 0, 0, 2), expand=False))


@contextmanager
def showing_progress() -> Iterator[None]:
    """In a terminal, show a bar on standard error once the work has gone on for a while."""
    started = time.monotonic()
    bar: list[Any] = []

    def show(activity: str, done: float, total: float | None) -> None:
        if not bar and time.monotonic() - started > _QUIET_SECONDS:
            from rich.console import Console
            from rich.progress import Progress

            progress = stack.enter_context(
                Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            )
            bar.extend([progress, progress.add_task(activity, total=total)])
        if bar:
            bar[0].update(bar[1], description=activity, completed=done, total=total)

    with ExitStack() as stack, reporting_to(show if sys.stderr.isatty() else None):
        yield
