"""Results as Markdown."""

import os
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.isolation import Failure

PACKAGES = ["worldsum", "numba", "numpy", "pandas", "pyagrum", "compiled-knowledge", "cotengrust", "omeco"]
PACKAGES += ["pytoulbar2", "duckdb"]


class Target(NamedTuple):
    text: str
    measured: str = ""
    met: bool | None = None  # None: nothing was measured


@dataclass
class Section:
    title: str
    note: str
    header: list[str]
    rows: list[list[str]] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    ratios: dict[str, dict[str, float]] = field(default_factory=dict)  # to plot: series -> network -> ratio
    coverage: dict[str, dict[str, float]] = field(default_factory=dict)  # to plot: series -> family -> share

    def __str__(self) -> str:
        return f"## {self.title}\n\n{self.note}\n\n{table(self.header, self.rows)}"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([*row, *[""] * (len(header) - len(row))] for row in rows)]
    return "".join(f"| {' | '.join(cell.replace('|', '/') for cell in line)} |\n" for line in lines)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{figure(ratio)}x"


def duration(seconds: float | Failure) -> str:
    if isinstance(seconds, Failure):
        return seconds
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{figure(seconds * scale)} {unit}"


def megabytes(size: float) -> str:
    return f"{figure(size / 1e6)} MB"


def at_least(text: str, ratio: float | None, goal: float, detail: str = "") -> Target:
    text = f"{text}: at least {goal:g}x"
    return Target(text) if ratio is None else Target(text, times(ratio) + detail, ratio >= goal)


def at_most(text: str, ratio: float | None, goal: float) -> Target:
    text = f"{text}: at most {goal:g}x"
    return Target(text) if ratio is None else Target(text, times(ratio), ratio <= goal)


def summary(sections: Sequence[Section]) -> Section:
    verdicts = {True: "met", False: "**missed**", None: "not measured"}
    rows = [[t.text, t.measured, verdicts[t.met]] for section in sections for t in section.targets]
    note = "A mean of ratios is geometric, over the networks on which both sides gave an answer."
    return Section("Targets", note, ["Target", "Measured", "Result"], rows)


def page(suite: str, sections: Sequence[Section], plot: str | None) -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    versions = ", ".join(f"{name} {installed.get(name, 'absent')}" for name in PACKAGES)
    opening = (
        f"# Benchmarks: {suite}\n\nWritten by `python -m benchmarks {suite} --write` on {date.today()}.\n\n"
        f"- Machine: {processor[0]}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 1e9:.0f} GB, {platform.system()}.\n"
        f"- Versions: Python {platform.python_version()}, {versions}.\n"
    ) + (f"\n![A plot of the tables below]({plot})\n" if plot else "")
    return "\n".join(map(str, [opening, summary(sections), *sections]))
