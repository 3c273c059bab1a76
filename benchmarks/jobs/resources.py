"""worldsum alone: how it uses cores, memory and memory bandwidth."""

import timeit

import numpy as np

from benchmarks.cases import rows_to_predict
from benchmarks.isolation import Failure, least_of_three
from benchmarks.report import Section, at_least, at_most, duration, figure, megabytes, times
from benchmarks.run import Run


def threads(run: Run) -> Section:
    section = Section(
        "Threads", "Mean time a call, over about three seconds.", ["Work", "One thread", "Two threads", "Speed-up"]
    )
    # The evidence files of these models are empty.
    wide = run.among(["Grids_15", "linkage_14", "ObjectDetection_13"])
    calls = {f"{name}, all marginals": ("ask", run.uai(name)[0], "marginals") for name in wide}
    for network in run.networks(["andes"]):
        calls["andes, predict 20,000 rows"] = ("predict", network.path, *rows_to_predict(network, 20_000))
    for name, call in calls.items():
        results = [run.worldsum(*call, 10 * run.box, {"threads": count}) for count in (1, 2)]
        one, two = (result if isinstance(result, Failure) else result.seconds for result in results)
        ratio = None if isinstance(one, Failure) or isinstance(two, Failure) else one / two
        section.rows.append([name, duration(one), duration(two), times(ratio)])
        section.targets.append(at_least(f"Two threads against one, {name}", ratio, 1.6))
    return section


def scaling(run: Run) -> Section:
    note = "The quickest of three calls, each in a new process. Memory is the peak above what it held before the call."
    section = Section("Scaling", note, ["Work", "Size", "Time", "Memory"])
    calls = {"nodes in a chain": {length: ("chain_footprint", length) for length in (10_000, 100_000)}}
    for alarm in run.networks(["alarm"]):
        calls["rows to predict on alarm"] = {
            rows: ("rows_footprint", alarm.path, *rows_to_predict(alarm, rows)) for rows in (10**5, 10**6)
        }
    for name, by_size in calls.items():
        small, large = results = [least_of_three(run.worldsum, *call) for call in by_size.values()]
        for size, result in zip(by_size, results):
            cells = [result] if isinstance(result, Failure) else [duration(result[0]), megabytes(result[1])]
            section.rows.append([name, f"{size:,}", *cells])
        failed = any(isinstance(result, Failure) for result in results)
        for index, measure in enumerate(["time", "memory"]):
            ratio = None if failed or not small[index] else large[index] / small[index]
            section.targets.append(at_most(f"Ten times the {name}, {measure}", ratio, 12))
    return section


def _bandwidth() -> float:
    """Bytes read and written a second, copying an array much larger than any cache."""
    source, copy = np.ones((2, 2**26))
    return 2 * source.nbytes / min(timeit.repeat(lambda: np.copyto(copy, source), number=1, repeat=5))


def cells(run: Run) -> Section:
    bandwidth = _bandwidth()
    note = (
        "All marginals on one thread, over the multiplications of the plan. NumPy copies memory here at "
        f"{bandwidth / 1e9:.1f} GB/s, reads and writes together: {8e9 / bandwidth:.2f} ns for 8 bytes."
    )
    section = Section("Time a cell", note, ["Network", "Multiplications", "Time", "ns a cell"])
    for network in run.networks(["water", "mildew", "barley", "diabetes", "munin4"]):
        result = run.worldsum("cells", network.path, run.box)
        if isinstance(result, Failure):
            section.rows.append([network.name, result])
        else:
            count, seconds = result
            section.rows.append([network.name, figure(count), duration(seconds), figure(1e9 * seconds / count)])
    return section
