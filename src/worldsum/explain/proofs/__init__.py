"""Minimal sets of rules, tables and findings: that prove a claim, or that cannot all hold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from os.path import basename

import numpy as np

from worldsum.errors import ImpossibleEvidence, TooLarge
from worldsum.explain.findings import Finding, findings_of
from worldsum.explain.proofs.instances import logical_premises
from worldsum.explain.proofs.premises import ZEROS_A_SECOND, Premise, Premises, stated
from worldsum.explain.questions import Query, Question
from worldsum.explain.sections import shown
from worldsum.explain.tables import Tables
from worldsum.logic.parser import parse_query
from worldsum.logic.syntax import Source
from worldsum.logic.writing import formula_text
from worldsum.models.bayes import BayesNet
from worldsum.models.logical import LogicalModel
from worldsum.models.markov import MarkovNet
from worldsum.models.model import Model
from worldsum.runtime.collector import not_collecting

_ERROR_SECONDS = 1.0  # for each step of the search, so that an error stays quick
_MOST_IN_AN_ERROR, _MOST_CASES = 16, 4


def proof_of(question: Question, holds: bool, seconds: float) -> tuple[Premise, ...] | None:
    """That the query holds, or that it fails."""
    if holds:
        return _minimal_set(question.model, question.findings, question.query, seconds)
    return _minimal_set(question.model, [*question.findings, Finding("", question.query)], None, seconds)


@not_collecting()
def _minimal_set(
    model: Model, findings: list[Finding], denied: Query | None, seconds: float
) -> tuple[Premise, ...] | None:
    """Premises that leave no world, or with `denied`, none in which that fails. None if none is found in time."""
    with suppress(TooLarge):
        if isinstance(model, LogicalModel):
            return logical_premises(model, findings, denied, seconds).conflict(seconds)
        if isinstance(model, BayesNet | MarkovNet):
            return _network_premises(model, findings, denied, seconds).conflict(seconds)
    return None


def with_conflict(model: Model, message: str, given: object = None, query: object = None) -> ImpossibleEvidence:
    """The error for impossible evidence, which is `given` and any condition in `query`."""
    message, condition = shown(message), None
    if isinstance(query, str):
        condition = parse_query(Source(query, "query"), model._vocabulary.predicates).condition
    findings = findings_of(model, [given, condition and formula_text(condition)])
    conflict = _minimal_set(model, findings, None, _ERROR_SECONDS) or ()
    lines = [f"  {kind}: {shown(text)}" for kind, text in premise_rows(conflict[:_MOST_IN_AN_ERROR])]
    lines += [f"  and {len(conflict) - _MOST_IN_AN_ERROR:,} more"] * (len(conflict) > _MOST_IN_AN_ERROR)
    heading = "These cannot all hold:" if len(conflict) > 1 else "This cannot hold:"
    error = ImpossibleEvidence("\n".join([f"{message}. {heading}", *lines]) if conflict else message)
    error.conflict = conflict
    return error


def premise_rows(premises: Sequence[Premise]) -> Iterator[tuple[str, str]]:
    """The zeros of a table stand in its place, and the groundings of a rule follow it."""
    for kind, text, place, cases in premises:
        is_table, listed = kind == "table", list(cases[:_MOST_CASES])
        if not (is_table and cases):
            yield kind, f"{text}  ({basename(place)})" if place else text
        if len(cases) > _MOST_CASES:
            listed.append(f"{len(cases) - _MOST_CASES:,} more {f'zeros of {text}' if is_table else 'groundings'}")
        yield from ((kind if is_table else "  as", case) for case in listed)


def _network_premises(model: Model, findings: list[Finding], denied: Query | None, seconds: float) -> Premises:
    graph, words, tables = model._reasoner.graph, model._vocabulary, Tables(model)
    if np.count_nonzero(graph.zeros) > ZEROS_A_SECOND * seconds:
        raise TooLarge("the tables have too many zeros to search")
    premises = Premises(graph)
    owners = np.arange(len(graph)) - 1
    if isinstance(model, BayesNet):  # the links of a noisy node come just before its own factor
        named = (graph.children >= 0) & (graph.children < len(words.names))
        owners = np.minimum.accumulate(np.where(named, graph.children, len(words.names))[::-1])[::-1]
    for factor in np.flatnonzero(graph.has_zeros).tolist():
        table = owners.item(factor)
        noisy = isinstance(model, BayesNet) and model._conditionals[table].has_noise
        premises.own(Premise("table", tables.name(table)), factor, None if noisy else partial(_zero, tables, table))
    for premise, proposition in stated(words, findings, denied):
        premises.add(premise, proposition)
    return premises


def _zero(tables: Tables, table: int, cell: int) -> str:
    return f"{tables.entry_name(table, cell)} = 0"
