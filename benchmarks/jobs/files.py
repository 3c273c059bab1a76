"""Loading models."""

import warnings
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks.isolation import Failure, isolated, least_of_three
from benchmarks.report import Section, at_least, at_most, duration, megabytes, times
from benchmarks.run import AGRUM, Run

SHARED_FORMATS = [".net", ".bifxml", ".xdsl"]
FORMAT_NETWORKS = ["alarm", "hepar2", "pigs", "pathfinder"]
CHAIN_NODES = 1000, 10_000


def _seconds(run: Run, library: str, path: Path) -> float | Failure:
    if library == "pyagrum" and AGRUM not in run.peers:
        return Failure("not run")
    return isolated("loading", "seconds", library, path, run.box, timeout=60)


def _against_agrum(run: Run, title: str, note: str, paths: list[Path], goal: str) -> Section:
    section, ratios = Section(title, note, ["File", "Size", "worldsum", AGRUM, "Times as fast"]), {}
    for path in paths:
        ours, theirs = _seconds(run, "worldsum", path), _seconds(run, "pyagrum", path)
        if not isinstance(theirs, Failure):
            ratios[path.name] = 0.0 if isinstance(ours, Failure) else theirs / ours
        cells = [megabytes(path.stat().st_size), duration(ours), duration(theirs), times(ratios.get(path.name))]
        section.rows.append([path.name, *cells])
    mean = f"; mean {times(geometric_mean(ratios.values()))}" if ratios and all(ratios.values()) else ""
    section.targets.append(at_least(f"{goal}, over pyAgrum, worst file", min(ratios.values(), default=None), 1, mean))
    section.ratios[goal] = ratios
    return section


def _saved(model, path: Path) -> Path:
    with warnings.catch_warnings(action="ignore"):  # of states renamed for GeNIe
        model.save(path)
    return path


def load(run: Run) -> list[Section]:
    import worldsum as ws

    names = sorted(path.name.removesuffix(".bif.gz") for path in (run.data / "bnlearn").glob("*.bif.gz"))
    note = "From an unpacked file to a checked model. The least processor time of several loads."
    bif = _against_agrum(run, "Loading BIF", note, [network.path for network in run.networks(names)], "Loading BIF")
    others = [
        _saved(ws.load(network.path), network.path.with_suffix(extension))
        for network in run.networks(FORMAT_NETWORKS)
        for extension in SHARED_FORMATS
    ]
    note = "The same, from files that worldsum wrote."
    return [bif, _against_agrum(run, "Loading other formats", note, others, "Loading other formats")]


def growth(run: Run) -> Section:
    import worldsum as ws

    note = (
        "Chains in which each node has three states and two parents. The quickest of three loads, each in a new "
        "process. Linear growth would show as 10x."
    )
    header = ["Format", *(f"{count:,} nodes" for count in CHAIN_NODES), "Large over small"]
    section, rng, worst = Section("Loading larger files", note, header), np.random.default_rng(1), 0.0

    def chain(count: int) -> ws.BayesNet:
        parents = [[f"n{other}" for other in range(max(0, node - 2), node)] for node in range(count)]
        tables = [rng.dirichlet([1] * 3, [3] * len(its)) for its in parents]
        return ws.BayesNet(ws.CPT(f"n{node}", *its, ["a", "b", "c"]) for node, its in enumerate(zip(tables, parents)))

    nets = [chain(count) for count in (3, *CHAIN_NODES)]
    for extension in [".bif", *SHARED_FORMATS, ".uai", ".json"]:
        tiny, *paths = [_saved(net, run.scratch / f"chain{len(net.variables)}{extension}") for net in nets]
        small, large = (least_of_three(isolated, "loading", "first_seconds", path, tiny, timeout=60) for path in paths)
        failed = isinstance(small, Failure) or isinstance(large, Failure)
        ratio = float("inf") if failed else large / small
        section.rows.append([extension, duration(small), duration(large), times(ratio)])
        worst = max(worst, ratio)
    section.targets.append(at_most("Loading, time of ten times the nodes, worst format", worst, 12))
    return section


JOBS: dict = {"load": load, "growth": growth}
