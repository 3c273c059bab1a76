"""Evidence as a list of findings, each in words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

from worldsum.inference.evidence import Evidence
from worldsum.logic.parser import parse_formula
from worldsum.logic.propositions import Proposition, Test, conjunction, state_test
from worldsum.logic.syntax import Compound, Source, conjuncts, spelled
from worldsum.logic.tokens import name_text
from worldsum.logic.writing import formula_text, proposition_text
from worldsum.models.likelihood import Likelihood
from worldsum.models.logical import LogicalModel
from worldsum.models.model import Model
from worldsum.models.observing import read_fact
from worldsum.models.vocabulary import Vocabulary, evidence_source, without_pandas


class Finding(NamedTuple):
    """One piece of evidence, in words and as `given` takes it. One with no words is assumed, and never listed."""

    text: str
    given: str | Mapping[str, Any]

    @property
    def is_likelihood(self) -> bool:
        return not isinstance(self.given, str) and any(isinstance(its, Likelihood) for its in self.given.values())

    def required(self, words: Vocabulary) -> Proposition:
        """What holds in every world that it leaves."""
        states, weights, constraints = words.evidence(self.given)
        seen = [
            (variable, [at == state for at in range(len(words.states[variable]))]) for variable, state in states.items()
        ]
        tests = [state_test(variable, map(bool, allowed)) for variable, allowed in [*seen, *weights]]
        return conjunction([*tests, *constraints])


def findings_of(model: Model, given: Any) -> list[Finding]:
    """A likelihood counts as often as it is given, and anything else once."""
    findings = enumerate([*_built_in(model), *findings_in(given)])
    return list({place if finding.is_likelihood else finding.text: finding for place, finding in findings}.values())


def together(findings: Iterable[Finding]) -> Any:
    """As `given` takes them, in few pieces, since merging many would take quadratic time."""
    mapping: dict[str, Any] = {}
    others: list[Any] = []
    formulas = []
    for _, given in findings:
        if isinstance(given, str):
            formulas.append(given)
        elif mapping.keys().isdisjoint(given):
            mapping.update(given)
        else:
            others.append(given)
    return [mapping, *others, ", ".join(formulas)]


def findings_in(given: Any) -> Iterator[Finding]:
    given = without_pandas(given)
    if isinstance(given, Mapping):
        for name, value in given.items():
            several = isinstance(value, set | frozenset | list)
            states = f" in {{{', '.join(sorted(map(str, value)))}}}" if several else f"={value}"
            yield Finding(f"{name}{states}", {name: value})
    elif isinstance(given, list | tuple) and not isinstance(given, Source):
        for part in given:
            yield from findings_in(part)
    elif source := evidence_source(given):
        for formula in conjuncts(parse_formula(source)):
            yield Finding(text := formula_text(formula, isinstance(formula, Compound)), text)


def _built_in(model: Model) -> Iterator[Finding]:
    if not isinstance(model, LogicalModel):
        yield from named_findings(model, model._evidence)
        return
    for finding in findings_in(model._other_evidence):
        if isinstance(finding.given, str):
            source = Source(finding.given, "evidence")
            if read_fact(parse_formula(source), source, model._theory)[0]:
                continue
        yield finding


def named_findings(model: Model, evidence: Evidence) -> Iterator[Finding]:
    words = model._vocabulary
    yield from findings_in(
        {words.names[place]: words.states[place].labels[at] for place, at in evidence.states.items()}
    )
    for variable, weights in evidence.weights:
        by_state = dict(zip(words.states[variable].labels, weights))
        certain = set(weights) <= {0.0, 1.0}
        allowed = [state for state, weight in by_state.items() if weight]
        yield from findings_in({words.names[variable]: allowed if certain else Likelihood(by_state)})
    for constraint in evidence.constraints:
        text = proposition_text(constraint, partial(_test_text, words), True)
        yield Finding("observations that contradict each other" if constraint is False else text, text)


def _test_text(words: Vocabulary, test: Test) -> str:
    name = name_text(words.names[test.variable])
    states = list(map(spelled, compress(words.states[test.variable].texts, test.allowed)))
    return f"{name}={states[0]}" if len(states) == 1 else f"{name} in {{{', '.join(states)}}}"
