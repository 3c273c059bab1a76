"""compiled-knowledge: arithmetic circuits. Compiling is not timed."""

from collections.abc import Callable
from typing import Any

from ck.pgm import PGM
from ck.pgm_circuit.marginals_program import MarginalsProgram
from ck.pgm_circuit.target_marginals_program import TargetMarginalsProgram
from ck.pgm_compiler import NamedPGMCompiler

from benchmarks.cases import Case, Network
from benchmarks.timing import Timing, Workload, time_calls


def _compile(network: Network) -> tuple[Any, dict[str, Any], Callable[[Case], list[Any]]]:
    """The circuit, its variables by name, and a function from a case to its indicators."""
    model = PGM()
    variables = {name: model.new_rv(name, states) for name, states in network.states.items()}
    for axes, table in network.tables.items():
        model.new_factor(*(variables[name] for name in axes)).set_dense().set_iter(table.ravel().tolist())
    return (
        NamedPGMCompiler.FE_MIN_FILL(model),
        variables,
        lambda case: [variables[name](state) for name, state in case.evidence.items()],
    )


def marginals(network: Network, work: Workload) -> Timing:
    circuit, _, indicators = _compile(network)
    program = MarginalsProgram(circuit)
    return time_calls(lambda case: program.compute_conditioned(*indicators(case)), work)


def predict(network: Network, work: Workload) -> Timing:
    circuit, variables, indicators = _compile(network)
    program = TargetMarginalsProgram(circuit, variables[work.timed[0].target])

    def answer(case: Case) -> Any:
        weights = program.compute_conditioned(*indicators(case))
        return weights / weights.sum()

    return time_calls(answer, work)
