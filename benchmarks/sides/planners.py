"""cotengrust and omeco. Each function gives log2 of a plan's multiplications, and the seconds to find it."""

import gzip
import math
from pathlib import Path
from time import perf_counter


def _structure(model: Path, evidence: Path) -> tuple[list[list[int]], dict[int, int]]:
    """The scopes of a UAI model, less observed and one-state variables, and each variable's size."""
    numbers = map(int, gzip.decompress(model.read_bytes()).split()[1:])  # lazy: stops before the tables

    def counted() -> list[int]:
        return [next(numbers) for _ in range(next(numbers))]

    observed = set(map(int, evidence.read_text().split()[1::2]))
    sizes = {v: size for v, size in enumerate(counted()) if size > 1 and v not in observed}
    scopes = [[v for v in counted() if v in sizes] for _ in range(next(numbers))]
    return [scope for scope in scopes if scope], sizes


def cotengrust(model: Path, evidence: Path) -> tuple[float, float]:
    from cotengrust import optimize_random_greedy_track_flops as search

    scopes, sizes = _structure(model, evidence)
    # It names an axis by one character.
    inputs, named_sizes = [list(map(chr, scope)) for scope in scopes], {chr(v): n for v, n in sizes.items()}
    start = perf_counter()
    _, log10_cost = search(inputs, [], named_sizes, ntrials=128, seed=1)
    return log10_cost * math.log2(10), perf_counter() - start


def omeco(model: Path, evidence: Path) -> tuple[float, float]:
    from omeco import ScoreFunction, TreeSA, optimize_code

    scopes, sizes = _structure(model, evidence)
    start = perf_counter()
    # Memory gets no weight in the score, since only multiplications are compared.
    tree = optimize_code(scopes, [], sizes, TreeSA(ntrials=1, score=ScoreFunction(sc_weight=0)))
    seconds = perf_counter() - start
    return tree.complexity(scopes, sizes).tc, seconds
