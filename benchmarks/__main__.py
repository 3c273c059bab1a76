"""Run worldsum and its peers side by side, and print the results as Markdown. Needs Linux."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks import plot, report
from benchmarks.jobs import commands, frames, plans, questions, relational, resources
from benchmarks.jobs.speed import NETWORKS
from benchmarks.run import PEERS, Run

ROOT = Path(__file__).resolve().parent.parent
JOBS = {
    "marginals": questions.marginals,
    "query": questions.query,
    "first": questions.first,
    "process": commands.process,
    "predict": frames.predict,
    "sample": frames.sample,
    "plan": plans.plan,
    "threads": resources.threads,
    "memory": commands.memory,
    "scaling": resources.scaling,
    "cells": resources.cells,
    "smokers": relational.smokers,
    "datasets": relational.datasets,
    "programs": relational.programs,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, models = parser.add_argument, [*NETWORKS, *plans.REFERENCE]
    add("--jobs", nargs="+", choices=JOBS, default=list(JOBS), metavar="JOB", help="of %(choices)s")
    add("--networks", nargs="+", choices=models, metavar="NAME", help="of %(choices)s")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), metavar="PEER", help="of %(choices)s")
    add("--data", type=Path, default=ROOT.parent / "shared" / "data", help="holds bnlearn/, uai/ and mln/")
    add("--box", type=float, default=0.3, help="seconds to repeat each measurement for (%(default)s)")
    add("--timeout", type=float, default=8, help="seconds before a peer is stopped (%(default)s)")
    add("--write", action="store_true", help="write docs/benchmark-results.md and docs/benchmark.svg")
    options = parser.parse_args()
    if not (options.data / "bnlearn").is_dir():
        parser.error(f"{options.data} has no bnlearn folder: name the data with --data")
    return options


def main() -> None:
    options, sections = parse_options(), []
    with TemporaryDirectory() as scratch:
        run = Run(options.data, Path(scratch), options.networks, options.peers, options.box, options.timeout)
        for job in options.jobs:
            start = perf_counter()
            sections.append(JOBS[job](run))
            print(sections[-1], flush=True)
            print(f"{job} took {perf_counter() - start:.0f} s\n", file=sys.stderr)
    print(report.summary(sections))
    if options.write:
        picture = ROOT / "docs" / "benchmark.svg"
        picture.parent.mkdir(exist_ok=True)
        picture.with_name("benchmark-results.md").write_text(report.page(sections, picture.name), "utf-8")
        if series := {name: ratios for s in sections for name, ratios in s.ratios.items() if ratios}:
            plot.draw(series, picture)


if __name__ == "__main__":
    main()
