"""The one grammar of queries, evidence and rules."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from itertools import pairwise
from typing import NamedTuple

from worldsum.errors import ParseError
from worldsum.logic.syntax import Atom, Compound, Formula, Name, Source
from worldsum.logic.tokens import NO_ARITHMETIC, QUOTING_HINT, Token, tokenize

MOST_NESTING = 200

_BINDING = {",": 1, "iff": 2, "implies": 3, "or": 4, "and": 5}
_TIGHTEST = 6
_INFIX_WORDS = {"and": "and", "or": "or", "AND": "and", "OR": "or", "v": "or"}
_PREFIX_WORDS = {"not": "not", "exists": "exists", "exist": "exists", "forall": "forall"}
_NAMES = ("name", "quoted")
_ORDERS = ("<", "<=", ">", ">=")
_NOT_SUPPORTED = {
    ":-": "Datalog rules (:-) are not supported; write `body => head.`",
    ":=": "scoping rules (:=) are not supported",
    "?": 'a variable such as ?x needs dialect="pracmln" (--dialect pracmln)',
    "+": f"+ marks a variable, as in P(+x); grounding hints are not supported, and {NO_ARITHMETIC}",
    "*": NO_ARITHMETIC,
}


class Query(NamedTuple):
    """`P(event | conditions, do(interventions))`, or an event alone."""

    event: Formula
    condition: Formula | None = None
    interventions: tuple[Formula, ...] = ()


def parse_formula(source: Source) -> Formula:
    parser = Parser(source)
    formula = parser.formula()
    parser.expect("end", "an operator or the end")
    return formula


def parse_query(source: Source, predicates: Container[str] = ()) -> Query:
    """A formula, or the paper form. `predicates` may give `P` and `do` a meaning of their own."""
    parser = Parser(source)
    query = parser.paper_form(predicates) if parser.at_paper_form(predicates) else Query(parser.formula())
    parser.expect("end", "an operator or the end")
    return query


class Parser:
    """Precedence climbing over a list of tokens. With `rules`, a line is a statement."""

    def __init__(self, source: Source, rules: bool = False, dialect: str | None = None) -> None:
        self.source = source
        self._rules = rules
        self._tokens = tokenize(source, lines=rules)
        self._dialect = dialect
        # pracmln has two grammars. The one with ?x reads every other name as a constant; in the other, v binds tighter.
        self._marks_variables = dialect == "pracmln" and any(
            mark.kind == "?" and name.kind == "name" for mark, name in pairwise(self._tokens)
        )
        swapped = dialect == "pracmln" and not self._marks_variables
        self._binding = _BINDING | {"or": _BINDING["and"], "and": _BINDING["or"]} if swapped else _BINDING
        self._position = 0
        self._depth = 0
        self._bracketed: dict[int, Formula] = {}
        self._interventions: list[Formula] | None = None

    def peek(self, ahead: int = 0) -> Token:
        index = self._position + ahead
        return self._tokens[index if index < len(self._tokens) else -1]

    def take(self) -> Token:
        token = self.peek()
        self._position += 1
        return token

    def end_of_last_token(self) -> int:
        return self._tokens[self._position - 1].end

    def accept(self, kind: str) -> bool:
        found = self.peek().kind == kind
        self._position += found
        return found

    def expect(self, kind: str, wanted: str = "") -> None:
        if not self.accept(kind):
            raise self.unexpected(wanted or f"'{kind}'")

    def unexpected(self, wanted: str) -> ParseError:
        token = self.peek()
        if token.kind == "|":
            message = "a single '|' could mean 'or' or 'given': write 'A or B', or 'P(A | B)'"
            message += "; predicate templates such as a|b(x) are not supported" * self._rules
        elif self._rules and token.kind in _NOT_SUPPORTED:
            message = _NOT_SUPPORTED[token.kind]
        elif self._rules and token.kind == "name" and token.text[0] in "+-":
            message = f"expected {wanted}, found '{token.text}': {NO_ARITHMETIC}"
        elif token.kind in (*_ORDERS, "?", "+", "@", "directive") and not self._rules:
            message = f"unexpected {token.text!r}; {QUOTING_HINT}"
        else:
            found = {"end": "the end", "\n": "the end of the line"}.get(token.kind, f"'{token.text}'")
            message = f"expected {wanted}, found {found}"
        return self.source.fault(message, token.offset)

    def skip_lines(self) -> None:
        while self.accept("\n"):
            pass

    def name(self, wanted: str = "a name") -> Name:
        if self._marks_variables and self.accept("?"):
            name = self.name(wanted)
            return Name(f"?{name.text}", False, name.offset - 1)
        if self.peek().kind not in _NAMES:
            raise self.unexpected(wanted)
        token = self.take()
        return Name(token.text, token.kind == "quoted" or self._marks_variables, token.offset)

    def names(self, wanted: str, read: Callable[[str], Name] | None = None) -> tuple[Name, ...]:
        names = [(read or self.name)(wanted)]
        while self.accept(","):
            names.append((read or self.name)(wanted))
        return tuple(names)

    def term(self, wanted: str) -> Name:
        name = self.name(wanted)
        return name._replace(arguments=self._arguments()) if self.peek().kind == "(" else name

    def _arguments(self) -> tuple[Name, ...]:
        if not self.accept("(") or self.accept(")"):
            return ()
        self._depth += 2  # a term takes more of Python's stack than a bracket does
        if self._depth > MOST_NESTING + 2:
            raise self._too_deep()
        arguments = self.names("an argument", self._marked_term if self._rules else self.term)
        self.expect(")", "',' or ')'")
        self._depth -= 2
        return arguments

    def _marked_term(self, wanted: str) -> Name:
        if self.accept("+"):
            return self.name(wanted)._replace(mark="+")
        name = self.term(wanted)
        while self.peek().text == "!" and self.peek(1)[::2] == ("name", self.end_of_last_token() + 1):
            name = name._replace(text=name.text + self.take().text + self.take().text)  # pracmln allows `ja!_`
        if self._dialect == "tuffy" and self.accept("name"):  # `person who` names the argument
            name = name._replace(mark=" ")  # any mark is refused outside a declaration
        return name._replace(mark=self.take().text) if self.peek().text in ("!", "?") else name

    def formula(self, loosest: int = 1) -> Formula:
        self._depth += 1
        if self._depth > MOST_NESTING:
            raise self._too_deep()
        left = self._operand()
        while (operator := self._infix()) and self._binding[operator] >= loosest:
            first = self.peek()
            parts = [left]
            while self._infix() == operator:
                if operator == "implies" and len(parts) == 2 and self._dialect == "alchemy":
                    parts = [self._compound(operator, parts)]
                elif operator == "implies" and len(parts) == 2:
                    message = "'a -> b -> c' is read both ways: write '(a -> b) -> c' or 'a -> (b -> c)'"
                    raise self.source.fault(message, self.peek().offset)
                self.take()
                self.skip_lines()
                parts.append(self.formula(self._binding[operator] + 1))
            left = self._list(parts, first) if operator == "," else self._compound(operator, parts)
        self._depth -= 1
        return left

    def at_paper_form(self, predicates: Container[str]) -> bool:
        if self.peek()[:2] != ("name", "P") or self.peek(1).kind != "(":
            return False
        return "P" not in predicates or any(token.kind == "|" for token in self._tokens)

    def at_function(self) -> bool:
        """Whether a function's declaration starts here: `person motherOf(person)`."""
        named = all(self.peek(ahead).kind in _NAMES for ahead in (0, 1)) and self.peek(1).text not in _INFIX_WORDS
        return named and self.peek(2).kind == "(" and not self._prefix()

    def paper_form(self, predicates: Container[str]) -> Query:
        self._position += 2
        event = self.formula()
        conditions: list[Formula] = []
        interventions: list[Formula] = []
        if self.accept("|"):
            self._interventions = None if "do" in predicates else []
            condition = self.formula()
            marked = {id(part) for part in self._interventions or ()}
            listed = isinstance(condition, Compound) and condition.operator == "and" and id(condition) not in marked
            for part in condition.parts if isinstance(condition, Compound) and listed else [condition]:
                (interventions if id(part) in marked else conditions).append(part)
            if len(interventions) < len(marked):
                raise self.source.fault("do(...) must stand by itself among the conditions", self.peek().offset)
        self.expect(")")
        return Query(event, self._compound("and", conditions) if conditions else None, tuple(interventions))

    def _infix(self) -> str | None:
        kind, text, _, _ = self.peek()
        return _INFIX_WORDS.get(text) if kind == "name" else kind if kind in _BINDING else None

    def _prefix(self) -> str | None:
        """A word is an operator only before an operand, so a variable may be called `Not` or `Exists`."""
        kind, text, _, _ = self.peek()
        if kind != "name":
            return kind if kind in ("not", "exists", "forall") else None
        operator = _PREFIX_WORDS.get(text.lower())
        if operator is None:
            return None
        following = self.peek(1)
        if following.kind == "?":
            return operator
        if following.kind == "name":
            return None if following.text in ("and", "or", "in") else operator
        return operator if operator == "not" and following.kind in ("quoted", "(", "not", "exists", "forall") else None

    def _operand(self) -> Formula:
        operator = self._prefix()
        if operator == "not":
            self.take()
            return self._compound("not", [self.formula(_TIGHTEST)])
        if operator:
            self.take()
            variables = self.names("a variable")
            if self.accept(":") or self.accept("."):
                self.skip_lines()
            return self._compound(operator, [self.formula(_TIGHTEST if self._dialect == "pracmln" else 1)], variables)
        if self._rules and self.accept("*"):
            return self._compound("*", [self._atom()])
        intervention = self._interventions is not None and self.peek()[:2] == ("name", "do")
        intervention = intervention and self.peek(1).kind == "("
        self._position += intervention
        if not self.accept("("):
            return self._atom()
        inside = self.formula()
        self.expect(")", "an operator or ')'")
        self._bracketed[id(inside)] = inside
        if intervention and self._interventions is not None:
            inside = self._compound("and", [inside])
            self._interventions.append(inside)
        return inside

    def _atom(self) -> Formula:
        if self.peek()[:2] in (("name", "and"), ("name", "or")):
            raise self.unexpected("a formula")
        name = self.name("a formula")
        arguments = self._arguments()
        kind, text, _, _ = self.peek()
        if kind in _ORDERS:
            self.take()
            return Atom(name, arguments, (self.term("a number or a variable"),), kind)
        if kind in ("=", "!="):
            self.take()
            values: tuple[Name, ...] = (self.term("a state"),)
        elif kind == "name" and (text == "in" or (text == "not" and self.peek(1).text == "in")):
            self._position += 1 + (text == "not")
            self.expect("{")
            values = self.names("a state")
            self.expect("}", "',' or '}'")
        else:
            return Atom(name, arguments)
        test = Atom(name, arguments, values)
        return self._compound("not", [test]) if kind == "!=" or text == "not" else test

    def _list(self, parts: list[Formula], comma: Token) -> Formula:
        """`a, b`. In a rule, commas left of an arrow join its premises."""
        arrows = [index for index, part in enumerate(parts) if self._is_bare(part, "implies")]
        last = parts[-1]
        if self._rules and arrows == [len(parts) - 1] and isinstance(last, Compound):
            premise, conclusion = last.parts
            return self._compound("implies", [self._compound("and", [*parts[:-1], premise]), conclusion])
        if self._rules and not arrows and (self._dialect == "tuffy" or self._is_bare(parts[0], "or")):
            message = "a condition after a clause, as in Tuffy, is not supported; put it among the premises of =>"
            raise self.source.fault(message, comma.offset)
        if any(arrows) or (self._rules and (arrows or any(self._is_bare(part, "iff") for part in parts))):
            message = "a comma beside an arrow is read both ways: add brackets, as in '(a, b) -> c' or 'a, (b -> c)'"
            raise self.source.fault(message, comma.offset)
        return self._compound("and", parts)

    def _is_bare(self, formula: Formula, operator: str) -> bool:
        return isinstance(formula, Compound) and formula.operator == operator and id(formula) not in self._bracketed

    def _compound(self, operator: str, parts: Sequence[Formula], variables: tuple[Name, ...] = ()) -> Compound:
        height = 1 + max(part.height if isinstance(part, Compound) else 0 for part in parts)
        if height > MOST_NESTING:
            raise self._too_deep()
        return Compound(operator, tuple(parts), height, variables)

    def _too_deep(self) -> ParseError:
        return self.source.fault(f"formulas may nest at most {MOST_NESTING} deep", self.peek().offset)
