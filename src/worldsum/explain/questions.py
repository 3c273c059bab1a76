"""A question taken apart into its event and its findings, so that it can be asked again without some."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np

from worldsum.explain.findings import Finding, findings_in, findings_of, named_findings
from worldsum.inference.evidence import NO_EVIDENCE, Evidence
from worldsum.logic.parser import parse_query
from worldsum.logic.propositions import Proposition, sizes_in, truth_by
from worldsum.logic.syntax import Source
from worldsum.logic.writing import formula_text
from worldsum.models.bayes import BayesNet
from worldsum.models.logical import FEWEST_ATOMS, LogicalModel
from worldsum.models.model import Model
from worldsum.models.states import State
from worldsum.models.vocabulary import Given, without_pandas
from worldsum.runtime.budget import Budget, budget_from
from worldsum.runtime.tasks import until

Query = str | Mapping[str, Any]


class Question:
    """`model` is the one that answers: after any do(...), and with the query's predicates open in Alchemy's dialect."""

    def __init__(self, model: Model, query: Query, given: Given) -> None:
        self.query = query = without_pandas(query)
        self.asked = model
        self.model = model._opened_for(query)
        intervened, self.event, condition = self.model._read_query(query)
        if intervened:
            self.asked = self.model = intervened
        self.evidence = self.model._with_given(given).merged(condition).merged(Evidence(_settings(self.model)))
        self.given: list[Any] = [] if given is None else [given]
        self._done = [f"do({finding.text})" for finding in named_findings(model, Evidence(_settings(model)))]
        if isinstance(query, str):
            event, formula, interventions = parse_query(Source(query, "query"), model._vocabulary.predicates)
            self.query = formula_text(event)
            self.given += [formula_text(formula)] if formula else []
            self._done += [f"do({formula_text(part)})" for part in interventions]

    @cached_property
    def findings(self) -> list[Finding]:
        """All the evidence but a logical model's facts."""
        return findings_of(self.model, self.given)

    @cached_property
    def known(self) -> set[str]:
        """The names of the observed variables."""
        names = self.model._vocabulary.names
        return {names[variable] for variable in self.evidence.states if variable < len(names)}

    def unknown_in(self, world: Mapping[str, State]) -> dict[str, State]:
        return {name: state for name, state in world.items() if name not in self.known}

    def holds_in(self, states: Mapping[int, Any]) -> Any:
        """Whether the event holds, in one world or in columns of them."""
        closed_and_true = len(self.model._vocabulary.names) + 1  # the variable that stands for such atoms
        return truth(self.event, {closed_and_true: 1, **states})

    @property
    def text(self) -> str:
        conditions = [*self._done, *(finding.text for finding in self.findings)]
        conditions += ["the facts"] if isinstance(self.model, LogicalModel) and self.model._theory.facts else []
        if len(conditions) > 8:
            conditions[6:] = [f"{len(conditions) - 6:,} more findings"]
        claim = self.query if isinstance(self.query, str) else ", ".join(part.text for part in findings_in(self.query))
        return f"P({claim}{' | ' * bool(conditions)}{', '.join(conditions)})"

    @cached_property
    def narrowed(self) -> Question:
        """Put to just the atoms that can affect it, if the model is a large first-order one."""
        model = self.model
        if not (isinstance(model, LogicalModel) and len(model.variables) >= FEWEST_ATOMS):
            return self
        near = model._near(sizes_in(self.event), self.given)
        if near is model:
            return self
        return Question(near._rebuilt(_presumed=frozenset()) if near._presumed else near, self.query, self.given)

    @cached_property
    def focused(self) -> Question:
        """Narrowed, and without the rules that cannot affect it."""
        if not isinstance(self.asked, LogicalModel):
            return self
        return Question(self.asked._focused(self.query, self.given), self.query, self.given).narrowed

    @cached_property
    def bare(self) -> Model:
        """The model without any of the findings."""
        model = self.asked
        if isinstance(model, LogicalModel):
            return model._rebuilt(_other_evidence=()) if model._other_evidence else model
        return model._changed(_evidence=NO_EVIDENCE, _observations=())


def truth(proposition: Proposition, states: Mapping[int, Any]) -> Any:
    """Whether it holds, in one world or in columns of them. A variable that is not given is in its first state."""
    return truth_by(lambda test: np.array(test.allowed)[states.get(test.variable, 0)], proposition)


def with_share_of_time(options: Mapping[str, Any], share: float) -> Any:
    """The options for one of several calls that together have `seconds`."""
    return {**options, "seconds": share * budget_from({"seconds": options.get("seconds")}).seconds}


def within(budget: Budget, share: float) -> AbstractContextManager[object]:
    """Cuts work short once it has taken this share of the time that is left."""
    return until(budget.part(share).deadline)


def _settings(model: Model) -> dict[int, int]:
    """The states that `do` has set."""
    if not isinstance(model, BayesNet):
        return {}
    return {variable: int(model._conditionals[variable].rows().argmax()) for variable in sorted(model._interventions)}
