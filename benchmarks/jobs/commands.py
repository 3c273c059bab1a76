"""Whole processes, from start to exit."""

import json
import sys
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

from benchmarks.isolation import Failure
from benchmarks.report import Section, Target, at_most, duration, megabytes, times
from benchmarks.run import AGRUM, Run
from benchmarks.stopwatch import run_command

WORLDSUM = str(Path(sys.executable).with_name("worldsum"))
ROUNDS = 7
COLD = "worldsum script, empty kernel cache"
GOALS = {"worldsum script": 1.5, "worldsum command": 2, COLD: 1.5}
AGRUM_SCRIPT = """
import sys, pyagrum as gum
net = gum.loadBN(sys.argv[1])
engine = gum.LazyPropagation(net)
engine.addTarget("HYPOVOLEMIA")
engine.setEvidence({"CVP": "HIGH"})
engine.makeInference()
print(engine.posterior("HYPOVOLEMIA")[0])
"""
WORLDSUM_SCRIPT = """
import sys, worldsum as ws
print(ws.load(sys.argv[1]).prob('HYPOVOLEMIA="TRUE"', given={"CVP": "HIGH"}))
"""


def _median_seconds(run: Run, commands: dict[str, list[str]]) -> dict[str, float | Failure]:
    """Interleaved, so that drift touches all alike. The first round only writes bytecode."""
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    failures = {} if AGRUM in run.peers else {AGRUM: Failure("not run")}
    for _ in range(1 + ROUNDS):
        for name in [name for name in commands if name not in failures]:
            variables = {"NUMBA_CACHE_DIR": mkdtemp(dir=run.scratch)} if name == COLD else {}
            result = run_command(commands[name], **variables)
            if isinstance(result, Failure):
                failures[name] = result
            else:
                seconds[name].append(result.seconds)
    return {name: failures.get(name) or median(seconds[name][1:]) for name in commands}


def process(run: Run) -> Section:
    note = f"Start, load alarm and answer one query. The median of {ROUNDS} runs."
    section = Section("Whole process", note, ["Program", "Time", "Over pyAgrum's"])
    for network in run.networks(["alarm"]):
        path = str(network.path)
        script = [sys.executable, "-c", WORLDSUM_SCRIPT, path]
        command = [WORLDSUM, "query", path, 'HYPOVOLEMIA="TRUE"', "--given", "CVP=HIGH"]
        agrum = [sys.executable, "-c", AGRUM_SCRIPT, path]
        medians = _median_seconds(run, {AGRUM: agrum} | dict(zip(GOALS, [script, command, script])))
        for name, seconds in medians.items():
            failed = isinstance(seconds, Failure) or isinstance(medians[AGRUM], Failure)
            ratio = None if failed else seconds / medians[AGRUM]
            section.rows.append([name, duration(seconds), times(ratio)])
            if name in GOALS:
                section.targets.append(at_most(f"Whole process, {name}, over pyAgrum's", ratio, GOALS[name]))
    return section


def memory(run: Run) -> Section:
    note = "`worldsum marginals FILE --memory 500MB --json`. The peak includes Python and its libraries."
    section = Section("A memory budget", note, ["Network", "Answer", "Time", "Peak resident memory"])
    for network in run.networks(["munin1", "link"]):
        result = run_command([WORLDSUM, "marginals", str(network.path), "--memory", "500MB", "--json"])
        if isinstance(result, Failure):
            exact, cells = False, [result]
        else:
            exact = json.loads(result.output)["exact"]
            cells = ["exact" if exact else "estimated", duration(result.seconds), megabytes(result.peak)]
        section.rows.append([network.name, *cells])
        section.targets.append(Target(f"{network.name}: exact under 500 MB", ", ".join(cells), exact))
    return section
