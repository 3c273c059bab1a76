"""worldsum, through its public interface only."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd

import worldsum as ws
from benchmarks.timing import Timing, Workload, time_calls

ws.warm_up()  # on import, so that no measurement here includes compiling or loading a kernel


def marginals(path: Path, work: Workload) -> tuple[Timing, Timing]:
    """The answer alone, then with every number read out: on a model each, so that no cache is shared."""
    net = ws.load(path)
    alone = time_calls(lambda case: net.marginals(given=case.evidence), work, read=lambda m: m.to_dict())
    net = ws.load(path)
    return alone, time_calls(lambda case: net.marginals(given=case.evidence).to_dict(), work.first(alone.calls))


def query(path: Path, work: Workload) -> Timing:
    net = ws.load(path)
    return time_calls(lambda case: net.prob(f'"{case.target}"="{case.state}"', given=case.evidence), work)


def first(path: Path, work: Workload) -> Timing:
    return time_calls(
        lambda fresh: fresh[0].marginals(given=fresh[1]), work, lambda case: (ws.load(path), case.evidence)
    )


def predict(path: Path, frame: pd.DataFrame, target: str, box: float, options: dict[str, Any]) -> Timing:
    net = ws.load(path)
    work = Workload([frame.head(len(frame) // 10)], [frame] * 20, box)
    return time_calls(lambda rows: net.predict(rows, [target], **options), work)


def sample(path: Path, work: Workload) -> Timing:
    net = ws.load(path)
    return time_calls(lambda count: net.sample(count, seed=1), work)


def plan(path: Path, evidence: Path, search_seconds: float) -> tuple[float, float]:
    model = ws.load(path).observe(evidence)
    start = perf_counter()
    found = model.plan("log_z", search_seconds=search_seconds)
    return math.log2(found.multiplications), perf_counter() - start


def _repeat(call: Callable[[], Any], box: float) -> Timing:
    return time_calls(lambda _: call(), Workload([None], [None] * 100, box, least=2))


def ask(path: Path, question: str, box: float, options: dict[str, Any]) -> Timing:
    """One question without evidence, again and again."""
    method = getattr(ws.load(path), question)
    return _repeat(lambda: method(**options), box)


def cells(path: Path, box: float) -> tuple[float, float]:
    """The multiplications and the seconds of all marginals on one thread."""
    net = ws.load(path)
    seconds = _repeat(lambda: net.marginals(threads=1), box).seconds
    return net.plan("marginals").multiplications, seconds


def _resident(field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def _footprint(call: Callable[[], Any]) -> tuple[float, int]:
    """The seconds of one call, and its peak bytes above what the process held before."""
    Path("/proc/self/clear_refs").write_text("5")  # tells Linux to forget this process's peak so far
    baseline, start = _resident("VmRSS"), perf_counter()
    call()
    return perf_counter() - start, _resident("VmHWM") - baseline


def rows_footprint(path: Path, frame: pd.DataFrame, target: str) -> tuple[float, int]:
    net = ws.load(path)
    net.predict(frame.head(100), [target])
    return _footprint(lambda: net.predict(frame, [target]))


def chain_footprint(length: int) -> tuple[float, int]:
    def solve(nodes: int) -> None:
        links = (ws.CPT(f"X{i}", {True: 0.1, False: 0.5}, parents=[f"X{i - 1}"]) for i in range(1, nodes))
        ws.BayesNet([ws.CPT("X0", 0.4), *links]).marginals()

    solve(100)
    return _footprint(lambda: solve(length))
