"""Speed ratios by network, as a dot plot."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from benchmarks.jobs.speed import NETWORKS, label

# Told apart by shape too, and by people who confuse red with green.
STYLES = [("o", "#0072b2"), ("D", "#009e73"), ("s", "#e69f00"), ("^", "#cc79a7")]


def draw(series: dict[str, dict[str, float]], path: Path) -> None:
    networks = [name for name in NETWORKS if any(name in ratios for ratios in series.values())]
    figure = Figure(figsize=(8, 2 + 0.26 * len(networks)), layout="constrained")
    axes = figure.subplots()
    for (name, ratios), (marker, colour) in zip(series.items(), STYLES):
        rows = [networks.index(network) for network in ratios]
        axes.plot(list(ratios.values()), rows, marker, color=colour, alpha=0.85, label=name)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda ratio, _: f"{ratio:g}x"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("Peer's time over worldsum's (right of the line, worldsum is faster)")
    axes.set_yticks(range(len(networks)), map(label, networks))
    axes.invert_yaxis()
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    # Fixed ids and no date, so that the file changes only when the figures do.
    with matplotlib.rc_context({"svg.hashsalt": "worldsum", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
