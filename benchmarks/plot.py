"""Dot plots: speed ratios by network, and coverage by family."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from benchmarks.jobs.speed import NETWORKS, label

# Told apart by shape too, and by people who confuse red with green.
STYLES = [("o", "#0072b2"), ("D", "#009e73"), ("s", "#e69f00"), ("^", "#cc79a7")]


def draw_ratios(series: dict[str, dict[str, float]], path: Path) -> None:
    networks = [name for name in NETWORKS if any(name in ratios for ratios in series.values())]
    with _dots(series, networks, 1, path) as axes:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda ratio, _: f"{ratio:g}x"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_xlabel("Peer's time over worldsum's (right of the line, worldsum is faster)")


def draw_coverage(series: dict[str, dict[str, float]], path: Path) -> None:
    families = list(dict.fromkeys(family for shares in series.values() for family in shares))
    with _dots(series, families, 0.95, path) as axes:
        axes.set_xlim(min(0.8, *(share - 0.03 for shares in series.values() for share in shares.values())), 1.01)
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set_xlabel("Intervals that hold the truth (the line is the 95% that they claim)")


@contextmanager
def _dots(series: dict[str, dict[str, float]], rows: list[str], line: float, path: Path) -> Iterator[Axes]:
    figure = Figure(figsize=(8, 2 + 0.26 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for (name, values), (marker, colour) in zip(series.items(), STYLES):
        axes.plot(list(values.values()), list(map(rows.index, values)), marker, color=colour, alpha=0.75, label=name)
    axes.axvline(line, color="black", linewidth=1)
    axes.set_yticks(range(len(rows)), map(label, rows))
    axes.invert_yaxis()
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    yield axes
    # Fixed ids and no date, so that the file changes only when the figures do.
    with matplotlib.rc_context({"svg.hashsalt": "worldsum", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
