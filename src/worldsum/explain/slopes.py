"""The slope of an answer along each entry of a factor graph, from the reverse pass."""

from __future__ import annotations

import math
from copy import copy

import numpy as np

from worldsum.explain.questions import Question
from worldsum.inference.evidence import Evidence, evidence_from
from worldsum.inference.exact.gradients import ReversePass
from worldsum.inference.reasoner import Reasoner
from worldsum.logic.propositions import Proposition, negation
from worldsum.models.numeric import Probability
from worldsum.runtime.arrays import Floats
from worldsum.runtime.budget import Budget

ROUNDING = 1e-14  # a share of a number that is only the noise of floats


def log_gradient(reasoner: Reasoner, evidence: Evidence, budget: Budget, by_logs: bool = False) -> tuple[float, Floats]:
    """The log of the total weight, and its derivative by each entry of the reasoner's graph, or by the entry's log."""
    engine, findings, _ = reasoner.problem(evidence)
    graph = copy(engine.graph)
    graph.log_constant = 0.0  # it would only cost digits in a ratio
    reverse = ReversePass(graph, findings, budget, drop_barren=True)
    log_totals, entries = (reverse.counts if by_logs else reverse.gradient)(graph)
    return log_totals.item(), entries[: reasoner.graph.cells]


def answer_gradient(
    question: Question, reasoner: Reasoner, answer: Probability, budget: Budget, by_logs: bool = False
) -> Floats:
    """The answer is a ratio of two totals. Of the event and its negation the rarer is used: it keeps more digits."""
    budget = budget._replace(seconds=budget.seconds / 2, method="exact")

    def of_total(*events: Proposition) -> tuple[float, Floats]:
        return log_gradient(reasoner, question.evidence.merged(evidence_from(events)), budget, by_logs)

    log_whole, whole = of_total()
    sign, rarer = (1, question.event) if answer <= 0.5 else (-1, negation(question.event))
    log_part, part = of_total(rarer)
    if log_part == -math.inf:  # an impossible event has no log, and then its negation gives the slope
        sign, (log_part, part) = -sign, of_total(negation(rarer))
    gaps = part - whole
    return sign * math.exp(log_part - log_whole) * np.where(np.abs(gaps) > ROUNDING * whole, gaps, 0.0)
