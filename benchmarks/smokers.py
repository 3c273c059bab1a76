"""Friends and smokers at any size, and its marginals by a sampler that shares nothing with worldsum."""

from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np

CANCER, FRIENDS_EACH = 1.5, 5
RULES = """*Friends(person, person)
Smokes(person)
Cancer(person)
{cancer} Smokes(x) => Cancer(x)
{coupling} Friends(x, y) ^ Smokes(x) => Smokes(y)
{coupling} Friends(x, y) ^ Smokes(y) => Smokes(x)
"""


class Smokers(NamedTuple):
    coupling: float
    pairs: np.ndarray
    seen: np.ndarray  # for each person 0, 1, or -1 if unobserved

    @classmethod
    def draw(cls, people: int, coupling: float) -> "Smokers":
        rng = np.random.default_rng(1)
        person = np.repeat(np.arange(people), FRIENDS_EACH)
        friend = (person + rng.integers(1, people, len(person))) % people
        pairs = np.column_stack(np.divmod(np.unique(person * people + friend), people))
        return cls(coupling, pairs, np.where(rng.random(people) < 0.3, rng.integers(2, size=people), -1))

    def write(self, folder: Path) -> tuple[Path, Path]:
        rules, facts = folder / "smokers.mln", folder / "smokers.db"
        rules.write_text(RULES.format(cancer=CANCER, coupling=self.coupling))
        with facts.open("w") as file:
            file.writelines(f"Friends(P{a},P{b})\n" for a, b in zip(*self.pairs.T.tolist()))
            file.writelines(f"{'!' * (1 - s)}Smokes(P{a})\n" for a, s in enumerate(self.seen.tolist()) if s >= 0)
        return rules, facts

    def reference(self, sweeps: int) -> dict[str, float]:
        """From nobody smoking: Cancer, summed out, tilts everyone that way, so that is the heavier of two modes."""
        ends = np.concatenate([self.pairs, self.pairs[:, ::-1]])
        ends = ends[np.argsort(ends[:, 0])]
        starts = np.searchsorted(ends[:, 0], np.arange(len(self.seen) + 1))
        tilt = np.log((1 + np.exp(-CANCER)) / 2)
        smokes = _gibbs(starts, ends[:, 1].copy(), self.seen, self.coupling, tilt, sweeps)
        cancer = smokes / (1 + np.exp(-CANCER)) + (1 - smokes) / 2
        unknown = {f"Smokes(P{a})": smokes[a] for a in np.flatnonzero(self.seen < 0)}
        return unknown | {f"Cancer(P{a})": share for a, share in enumerate(cancer)}


@numba.njit
def _gibbs(starts, friends, seen, coupling, tilt, sweeps):
    np.random.seed(1)
    state, total = np.maximum(seen, 0), np.zeros(len(seen))
    for sweep in range(-sweeps // 10, sweeps):
        for person in range(len(seen)):
            share = float(seen[person])
            if share < 0:
                field = tilt
                for friend in friends[starts[person] : starts[person + 1]]:
                    field += coupling * (2 * state[friend] - 1)
                share = 1 / (1 + np.exp(-field))
                state[person] = np.random.random() < share
            total[person] += share * (sweep >= 0)
    return total / sweeps
