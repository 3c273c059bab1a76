"""Many rows at a time."""

from benchmarks.cases import rows_as_questions, rows_to_predict
from benchmarks.jobs.speed import OURS, Comparison
from benchmarks.report import Section
from benchmarks.run import AGRUM, CIRCUITS, Run
from benchmarks.timing import Workload

# The rows to predict, by network.
SMALL = dict.fromkeys(["child", "alarm", "insurance", "win95pts", "hepar2", "hailfinder"], 100_000)
LARGE = {"pathfinder": 10_000, "andes": 5000, "pigs": 2000, "water": 2000, "munin3": 1000}
SAMPLED_CELLS = 2_000_000


def predict(run: Run) -> Section:
    results = Comparison()
    for network in run.networks(SMALL | LARGE):
        name = network.name
        frame, target = rows_to_predict(network, (SMALL | LARGE)[name])
        work = rows_as_questions(frame, target, run.box)
        results.add(name, OURS, run.worldsum("predict", network.path, frame, target, run.box, {}), len(frame))
        results.add(name, AGRUM, run.fastest_agrum("predict", network, work))
        results.add(name, CIRCUITS, run.peer(CIRCUITS, "predict", name, network, work))
        results.remarks[name] = f"{len(frame):,}"
    note = (
        "Time a row, for one target. The pandas frame holds strings for a fifth of the variables, and a "
        "tenth of its cells are empty. The peers loop over as many of its rows as fit their time."
    )
    section = results.section("Predict", note, [(AGRUM, OURS), (CIRCUITS, OURS)], "Rows")
    section.targets = [
        results.target("`predict` on networks of alarm's size", AGRUM, 100, SMALL),
        results.target("`predict` on large networks", AGRUM, 10, LARGE),
        results.target("`predict`", CIRCUITS, 5),
    ]
    return section


def sample(run: Run) -> Section:
    results = Comparison()
    for network in run.networks(SMALL | LARGE):
        name, count = network.name, SAMPLED_CELLS // len(network.states)
        work = Workload([100], [count] * 20, run.box)
        results.add(name, OURS, run.worldsum("sample", network.path, work))
        results.add(name, AGRUM, run.peer(AGRUM, "sample", name, network.path, work))
        results.remarks[name] = f"{count:,}"
    section = results.section("Sample", "Time to draw a labelled pandas frame.", [(AGRUM, OURS)], "Rows")
    section.targets = [results.target("`sample`", AGRUM, 20)]
    return section
