"""Which networks are compared, and the table of times and ratios that the comparisons share."""

from collections.abc import Collection
from dataclasses import dataclass, field
from statistics import geometric_mean

from benchmarks.isolation import Failure
from benchmarks.report import Section, Target, at_least, duration, times
from benchmarks.timing import Timing

# Roughly from the least work to the most.
NETWORKS = (
    *("cancer", "earthquake", "survey", "asia", "sachs", "child", "alarm", "insurance", "win95pts"),
    *("hepar2", "hailfinder", "pathfinder", "andes", "pigs", "water", "mildew", "munin2", "munin3"),
    *("munin", "munin4", "barley", "diabetes", "link", "munin1"),
)
HELD_OUT = {"hailfinder", "win95pts", "water", "munin3"}
OURS = "worldsum"


def label(network: str) -> str:
    return f"{network} (held out)" if network in HELD_OUT else network


@dataclass
class Comparison:
    seconds: dict[str, dict[str, float | Failure]] = field(default_factory=dict)  # network -> side -> time
    remarks: dict[str, str] = field(default_factory=dict)

    def add(self, network: str, side: str, result: Timing | Failure, per: int = 1) -> None:
        time = result if isinstance(result, Failure) else result.seconds / per
        self.seconds.setdefault(network, {})[side] = time

    def ratios(self, peer: str, ours: str = OURS, among: Collection[str] = NETWORKS) -> dict[str, float]:
        return {
            network: row[peer] / row[ours]
            for network, row in self.seconds.items()
            if network in among and isinstance(row[peer], float) and isinstance(row[ours], float)
        }

    def mean(self, peer: str, ours: str = OURS, among: Collection[str] = NETWORKS) -> float | None:
        ratios = self.ratios(peer, ours, among)
        return geometric_mean(ratios.values()) if ratios else None

    def target(self, job: str, peer: str, goal: float, among: Collection[str] = NETWORKS) -> Target:
        held_out = times(self.mean(peer, among=HELD_OUT.intersection(among))) or "none"
        detail = f" (networks: {len(self.ratios(peer, among=among))}; held out: {held_out})"
        return at_least(f"{job}, against {peer}", self.mean(peer, among=among), goal, detail)

    def section(self, title: str, note: str, pairs: list[tuple[str, str]], remark: str) -> Section:
        """A column for each side, one for each (peer, ours) pair, and one for the remarks."""
        sides = list(dict.fromkeys(side for pair in pairs for side in reversed(pair)))
        section = Section(title, note, ["Network", *sides, *(" / ".join(pair) for pair in pairs), remark])
        for network, row in self.seconds.items():
            measured = [duration(row[side]) for side in sides]
            ratios = [times(self.ratios(*pair).get(network)) for pair in pairs]
            section.rows.append([label(network), *measured, *ratios, self.remarks[network]])
        for name, among in [("**Mean**", NETWORKS), ("**Mean, held out of tuning**", HELD_OUT)]:
            section.rows.append([name, *[""] * len(sides), *(times(self.mean(*p, among)) for p in pairs)])
        return section
