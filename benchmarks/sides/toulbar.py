"""pytoulbar2, for best worlds."""

import gzip
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pytoulbar2

from benchmarks.competition import Model


def best(model: Model, seconds: float, neighbourhoods: bool) -> list[int]:
    """By variable neighbourhood search, as won at 20 seconds in 2022, or by its default branch and bound."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.uai"
        path.write_bytes(gzip.decompress(model.path.read_bytes()))
        shutil.copy(str(model.evidence), f"{path}.evid")  # it looks for this by itself
        problem = pytoulbar2.CFN(vns=-4 if neighbourhoods else None)
        problem.Read(str(path))
        return problem.Solve(timeLimit=round(seconds))[0]
