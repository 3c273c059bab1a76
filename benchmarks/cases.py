"""Networks as plain tables, and seeded questions about them, made without worldsum."""

import gzip
import re
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyagrum as gum

from benchmarks.timing import Workload

SEED = 1
DRAWS = 600
WARM_CASES = 20


class Case(NamedTuple):
    evidence: dict[str, str]
    target: str
    state: str


@dataclass(frozen=True)
class Network:
    name: str
    path: Path
    states: dict[str, tuple[str, ...]]
    tables: dict[tuple[str, ...], np.ndarray]  # by axes: the parents, then the node; in topological order


def read_network(name: str, source: Path, scratch: Path) -> Network:
    """Unpack a network into the plain file that every side loads."""
    path = scratch / f"{name}.bif"
    path.write_text(_mend_states(gzip.decompress(source.read_bytes()).decode()))
    net = gum.loadBN(str(path))
    nodes = net.topologicalOrder()
    states = {net.variable(node).name(): tuple(net.variable(node).labels()) for node in nodes}
    return Network(name, path, states, {net.cpt(n).names[::-1]: net.cpt(n).toarray() for n in nodes})


def _mend_states(text: str) -> str:
    """Rename states such as `Asy/Patch` and `<5`, which pyAgrum cannot read."""
    declared = " ".join(re.findall(r"\] \{(.*?)\}", text))
    for number, state in enumerate(sorted(set(re.findall(r"[^\s,]*[^\w\s,][^\s,]*", declared)))):
        text = re.sub(rf"(?<=[ (]){re.escape(state)}(?=[ ,)])", f"state{number}", text)
    return text


def _worlds(network: Network, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Forward samples, as state numbers. Evidence taken from one is always possible."""
    columns: dict[str, np.ndarray] = {}
    for (*parents, node), table in network.tables.items():
        totals = table.cumsum(axis=-1)[tuple(columns[parent] for parent in parents)]
        columns[node] = (totals <= rng.random((count, 1)) * totals[..., -1:]).sum(axis=-1)
    return columns


def questions(network: Network, box: float) -> Workload:
    """Distinct evidence on one to a fifth of the variables, each with an unobserved target."""
    rng = np.random.default_rng(SEED)
    names, worlds = list(network.states), _worlds(network, DRAWS, rng)
    distinct = {}
    for row in range(DRAWS):
        chosen = rng.choice(len(names), 1 + rng.integers(1, len(names) // 5 + 1), replace=False)
        target, *observed = ((names[i], network.states[names[i]][worlds[names[i]][row]]) for i in chosen)
        distinct.setdefault(frozenset(observed), Case(dict(observed), *target))
    cases = list(distinct.values())
    warm = min(WARM_CASES, len(cases) // 4)
    # A tiny network has too few distinct cases to time, so only there do they repeat.
    return Workload(cases[:warm], list(islice(cycle(cases[warm:]), max(100, len(cases) - warm))), box, 6)


def rows_to_predict(network: Network, count: int) -> tuple[pd.DataFrame, str]:
    """A frame of strings over a fifth of the variables, a tenth of its cells empty, and a target."""
    rng = np.random.default_rng(SEED)
    names = list(network.states)
    target, *columns = rng.choice(names, 1 + max(2, len(names) // 5), replace=False).tolist()
    worlds = _worlds(network, count, rng)
    frame = pd.DataFrame({name: np.array(network.states[name], object)[worlds[name]] for name in columns})
    return frame.mask(rng.random(frame.shape) < 0.1), target


def rows_as_questions(frame: pd.DataFrame, target: str, box: float) -> Workload:
    """The first rows, ready for a peer's loop. Reading the frame is not charged to the peer."""
    cases = [
        Case({name: state for name, state in row.items() if isinstance(state, str)}, target, "")
        for row in frame.head(5000).to_dict("records")
    ]
    return Workload(cases[:WARM_CASES], cases[WARM_CASES:], box, 3)
