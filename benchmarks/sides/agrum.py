"""pyAgrum. Except for a first answer, one engine is kept across calls."""

from pathlib import Path
from typing import Any

import pyagrum as gum

from benchmarks.cases import Case
from benchmarks.timing import Timing, Workload, time_calls


def _engine(net: gum.BayesNet, kind: str, threads: int) -> Any:
    engine = getattr(gum, kind)(net)
    engine.setNumberOfThreads(threads)
    return engine


def _posteriors(engine: Any, case: Case) -> list[gum.Tensor]:
    engine.setEvidence(case.evidence)
    engine.makeInference()
    return [engine.posterior(node) for node in engine.BN().nodes()]


def _labelled(posteriors: list[gum.Tensor]) -> dict[str, dict[str, float]]:
    return {p.names[0]: dict(zip(p.variable(0).labels(), p.tolist())) for p in posteriors}


def marginals(path: Path, work: Workload, kind: str, threads: int) -> Timing:
    net = gum.loadBN(str(path))
    engine = _engine(net, kind, threads)
    return time_calls(lambda case: _posteriors(engine, case), work, read=_labelled)


def first(path: Path, work: Workload, kind: str, threads: int) -> Timing:
    net = gum.loadBN(str(path))  # holds no inference state, so need not be loaded again
    return time_calls(lambda case: _posteriors(_engine(net, kind, threads), case), work)


def query(path: Path, work: Workload, kind: str, threads: int) -> Timing:
    net = gum.loadBN(str(path))
    engine = _engine(net, kind, threads)

    def answer(case: Case) -> gum.Tensor:
        engine.setTargets({case.target})
        engine.setEvidence(case.evidence)
        engine.makeInference()
        return engine.posterior(case.target)

    return time_calls(answer, work)


def predict(path: Path, work: Workload, kind: str, threads: int) -> Timing:
    net = gum.loadBN(str(path))
    engine = _engine(net, kind, threads)
    engine.setTargets({work.timed[0].target})
    observed: set[str] = set()

    def answer(case: Case) -> list[float]:
        # Updating in place keeps the junction tree whenever the same cells are filled.
        nonlocal observed
        for name in observed - case.evidence.keys():
            engine.eraseEvidence(name)
        observed = set(case.evidence)
        engine.updateEvidence(case.evidence)
        engine.makeInference()
        return engine.posterior(case.target).tolist()

    return time_calls(answer, work)


def sample(path: Path, work: Workload) -> Timing:
    net = gum.loadBN(str(path))

    def draw(count: int) -> Any:
        generator = gum.BNDatabaseGenerator(net)
        generator.drawSamples(count)
        return generator.to_pandas()

    return time_calls(draw, work)
