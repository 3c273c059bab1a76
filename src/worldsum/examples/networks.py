"""The examples that are tables."""

from worldsum.models.bayes import BayesNet
from worldsum.models.markov import MarkovNet, Potential
from worldsum.models.nodes import CPT


def sprinkler() -> BayesNet:
    wet = {(True, True): 0.99, (True, False): 0.9, (False, True): 0.9, (False, False): 0.0}
    return BayesNet(
        [
            CPT("Cloudy", 0.4),
            CPT("Sprinkler", {True: 0.1, False: 0.5}, parents=["Cloudy"]),
            CPT("Rain", {True: 0.8, False: 0.2}, parents=["Cloudy"]),
            CPT("Wet", wet, parents=["Sprinkler", "Rain"]),
        ]
    )


def stalls() -> MarkovNet:
    ring = ["North", "East", "South", "West"]
    unlike = [[1, 4, 4], [4, 1, 4], [4, 4, 1]]
    return MarkovNet(
        [
            *(Potential([stall, neighbour], unlike) for stall, neighbour in zip(ring, ring[1:] + ring[:1])),
            Potential(["North"], [5, 1, 1]),  # the north stall is beside the bakery
            Potential(["East"], [2, 3, 0]),  # the east one has no ice for fish
        ],
        states=dict.fromkeys(ring, ("bread", "fruit", "fish")),
    )
