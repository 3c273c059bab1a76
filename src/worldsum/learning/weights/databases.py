"""Training data for Markov logic as databases: which atoms are true, false, unknown, and to be predicted."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from worldsum.errors import Error, ImpossibleEvidence, TooLarge, listing, unknown
from worldsum.formats import is_evidence_file
from worldsum.formats.db import count_databases
from worldsum.formats.files import extension_of, note, read_text
from worldsum.formats.rows import TABLE_EXTENSIONS
from worldsum.grounding.facts import FALSE, UNKNOWN, Facts, Table
from worldsum.grounding.ledger import too_many_atoms
from worldsum.grounding.numbering import Numbering
from worldsum.grounding.theory import Theory
from worldsum.learning.weights.examples import Example
from worldsum.learning.weights.rules import RuleWeights
from worldsum.learning.weights.sites import sites_of
from worldsum.logic.syntax import atom_text
from worldsum.models.logical import MarkovLogic
from worldsum.runtime.budget import Budget, format_bytes

_ATOM_BYTES = 280
_FEW_ATOMS = 50


class Database(NamedTuple):
    name: str
    theory: Theory


def is_database(model: MarkovLogic, data: Any) -> bool:
    """Rather than a table whose rows are worlds."""
    found = _is_database(model, data)
    if not (found or model.variables):
        example = next((name for name, types in model.predicates.items() if types), "Friends")
        raise Error(
            f"the data must be a .db file, a folder of tables, or a mapping such as {{'{example}': table}} that says "
            "which predicate each table is about; a table of worlds would need the model to list its constants"
        )
    return found


def _is_database(model: MarkovLogic, data: Any) -> bool:
    if isinstance(data, str | os.PathLike):
        return extension_of(data) not in TABLE_EXTENSIONS
    if isinstance(data, list | tuple):
        return any(_is_database(model, part) for part in data)
    return isinstance(data, Mapping) and any(model.predicates.get(name) or _is_table(data[name]) for name in data)


def _is_table(value: Any) -> bool:
    is_file = isinstance(value, str | os.PathLike) and extension_of(value) in TABLE_EXTENSIONS
    return is_file or hasattr(value, "columns") or (isinstance(value, list) and np.ndim(value[:1]) == 2)


def read_databases(model: MarkovLogic, data: Any) -> list[Database]:
    """Each has the model's own facts too."""
    databases = []
    for number, part in enumerate(data if isinstance(data, list | tuple) else [data], 1):
        is_path = isinstance(part, str | os.PathLike) and (is_evidence_file(part) or os.path.isdir(part))
        name = os.fspath(part) if is_path else f"database {number}"
        if isinstance(part, str) and not is_path and "(" not in part and any(model.predicates.values()):
            raise Error(f"{part} is not a .db file, a table, or a folder with a table for each predicate")
        if is_path and not os.path.isdir(part) and (count := count_databases(read_text(part))) > 1:
            observed = {f"database {n} of {name}": model.observe(part, database=n) for n in range(1, count + 1)}
        else:
            observed = {name: model.observe(part)}
        for name, its_model in observed.items():
            if its_model._other_evidence or any(table.chances is not None for table in its_model._theory.facts.tables):
                raise Error(f"{name} has a formula or a likelihood; to learn from, an atom is true, false or unknown")
            databases.append(Database(name, its_model._theory))
    _check_not_pieces(databases)
    return databases


def _check_not_pieces(databases: list[Database]) -> None:
    """Facts in one file and labels in another would be learned from as two worlds, each nearly empty."""
    groups: dict[frozenset[str], str] = {}  # predicates that occur together, and a database that has some of them
    for name, theory in databases:
        if listed := theory.facts.relations:
            met = [group for group in groups if group & listed]
            groups[listed.union(*met)] = [*map(groups.pop, met), name][0]
    if len(groups) > 1:
        raise Error(
            f"each item is an independent database, yet {listing(list(groups.values()))} share no predicate; if they "
            "are pieces of one, give a folder that holds them, or in Python an inner list: [[facts, labels]]"
        )


def examples_of(
    model: MarkovLogic,
    databases: Sequence[Database],
    targets: list[str] | None,
    close: list[str],
    reopen: list[str],
    weights: RuleWeights,
    budget: Budget,
) -> tuple[list[Example], tuple[str, ...], tuple[str, ...]]:
    """One for each database, and the predicates that are closed in them, and hidden."""
    tables = [table for database in databases for table in database.theory.facts.tables]
    listed, closed = {table.predicate for table in tables}, _closed(model, tables, close, reopen)
    targets, hidden = _targets(model, listed, targets), set(model.predicates).difference(listed, closed)
    theories = [(name, theory._replace(closed=closed)) for name, theory in databases]
    examples = [_example(name, theory, targets, hidden, weights, budget) for name, theory in theories]
    used = {name for rule in model._theory.rules for name in rule.predicates if model.predicates[name]}
    if absent := sorted(used.intersection(closed).difference(listed, close, model.closed)):
        note(
            f"the data has no atom of {listing(absent)}, so all are false; say so with `closed`, or hide them with "
            "`open`"
        )
    _note_base_rates(
        examples, [name for name in targets if name in used and name not in model._theory.exclusive], model
    )
    return examples, closed, tuple(sorted(hidden))


def _closed(model: MarkovLogic, tables: list[Table], close: list[str], reopen: list[str]) -> tuple[str, ...]:
    """Data that lists only what is true means that the rest is false. Data that lists false atoms too does not."""
    theory = model._theory
    partial = {table.predicate for table in tables if table.truth == FALSE and theory.dialect is None}
    partial |= {name for name, exclusion in theory.exclusive.items() if exclusion.exactly} | model._chosen
    presumed = set(theory.predicates).difference(partial, reopen)
    return theory.with_closed([*close, *presumed], reopen).closed


def _targets(model: MarkovLogic, listed: set[str], targets: list[str] | None) -> list[str]:
    theory = model._theory
    for name in targets or ():
        if name not in theory.predicates:
            raise (
                Error(f"in a database a target is a whole predicate, and not {name}")
                if "(" in name
                else unknown("predicate", name, theory.predicates)
            )
        if name not in listed and theory.predicates[name]:
            raise Error(f"the data has no atom of the target '{name}', so there is nothing to learn from")
    if not listed:
        raise Error("the data has no facts, so there is nothing to learn from")
    declared = set(theory.closed) - model._presumed
    varying = [name for name in theory.predicates if name not in declared]
    return targets or varying or [name for name in theory.predicates if name not in theory.functions]


def _example(
    name: str, theory: Theory, targets: Collection[str], hidden: Collection[str], weights: RuleWeights, budget: Budget
) -> Example:
    """The rules are ground with the targets unknown, so that their other states can be weighed."""
    whole = Numbering(theory)
    for predicate in (predicate for predicate, listed in whole.listed.items() if listed.clash):
        reason = "two true atoms where its declaration allows one, or " * (predicate in theory.exclusive)
        raise ImpossibleEvidence(f"{name} gives {predicate} {reason}an atom that is both true and false")
    evidence = Facts(tuple(table for table in theory.facts.tables if table.predicate not in targets))
    numbering = Numbering(theory._replace(facts=evidence).with_closed((), targets))
    if not budget.holds(size := _ATOM_BYTES * numbering.count):
        limit = (
            f"learning needs about {format_bytes(size)} of memory, and {format_bytes(budget.total_bytes())} is allowed"
        )
        raise too_many_atoms(numbering, f"{limit} (without `targets`, all open predicates are predicted)")
    states = np.empty((numbering.count, 1), np.int32)
    predicted, is_hidden = np.zeros((2, numbering.count), bool)
    for predicate, span in numbering.spans.items():
        variables = np.arange(span.start, span.stop)
        truths = whole.truths_of(predicate, numbering.keys(predicate, variables))
        states[variables, 0] = np.where(truths == UNKNOWN, -1, truths)
        predicted[variables], is_hidden[variables] = predicate in targets, predicate in hidden
    try:
        features = weights.features(numbering, budget)
    except TooLarge as error:
        raise TooLarge(
            f"{error}\nIn learning, every atom of a target is unknown. Where a rule uses a target as a premise, put "
            "a second, closed predicate there, and give it the same table"
        ) from None
    sizes, sites = np.full(numbering.count, 2), sites_of(numbering.count, numbering)
    return Example(lambda _: name, sizes, sites, features, states, np.ones(1), predicted, is_hidden, numbering)


def _note_base_rates(examples: list[Example], targets: list[str], model: MarkovLogic) -> None:
    """An atom that no rule reaches has the chance 1/2, which would put the least likely links at the top."""
    tallies = {name: np.zeros(2, np.int64) for name in targets}
    for example in examples:
        assert example.numbering
        states = example.states[:, 0].copy()
        for features in example.features:
            states[features.scopes] = -1
        for name, tally in tallies.items():
            span = example.numbering.spans[name]
            tally += np.bincount(states[span.start : span.stop] + 1, minlength=3)[1:]
    for name, (false, true) in tallies.items():
        if max(false, true) > 3 * min(false, true) + _FEW_ATOMS:
            atom = atom_text(name, tuple(f"x{place + 1}" for place in range(len(model.predicates[name]))))
            note(
                f"no rule bears on {false + true:,} atoms of {name}, so each gets the probability 0.5, though {true:,} "
                f"of them are true; add the rule `{atom}` for their base rate"
            )
