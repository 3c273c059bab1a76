"""Loading a file, by worldsum and by pyAgrum."""

from pathlib import Path
from time import process_time

LEAST_ROUNDS = 3


def seconds(library: str, path: Path, box: float) -> float:
    """The least processor time of several loads."""
    load = getattr(__import__(library), "load" if library == "worldsum" else "loadBN")
    times: list[float] = []
    while len(times) < LEAST_ROUNDS or sum(times) < box:
        start = process_time()
        model = load(str(path))
        times.append(process_time() - start)
        del model  # or the next load would pay for freeing it
    return min(times)


def first_seconds(path: Path, tiny: Path) -> float:
    """The processor time of a process's first load of this size. Only a small file could reuse pages in a second."""
    import worldsum as ws

    ws.load(tiny)  # for the imports
    start = process_time()
    model = ws.load(path)
    seconds = process_time() - start
    del model  # only now, so that freeing it is not timed
    return seconds
