"""BIF, the Bayesian Interchange Format: versions 0.1 and 0.15, and what bnlearn, aGrUM and pgmpy make of them."""

from __future__ import annotations

import re
from bisect import bisect
from itertools import product

from worldsum.formats import properties
from worldsum.formats.blocks import OPEN_STRING, STRING, Block, Text, blocks_in, without_c_comments, words_in
from worldsum.formats.families import Family
from worldsum.formats.network import Network
from worldsum.formats.numerals import listed
from worldsum.formats.plain_bif import read_plain
from worldsum.formats.writing import Style, nodes_of
from worldsum.logic.syntax import Source, quoted
from worldsum.models.bayes import BayesNet
from worldsum.models.model import Model

_HEADER = re.compile(r"(network|variable|probability)\b\s*+", re.IGNORECASE)
_TYPE = re.compile(r"type\s++discrete\s*+\[\s*+([0-9]{1,12})\s*+\]", re.IGNORECASE)
_KEYWORD = re.compile(r"(table|default)\b", re.IGNORECASE)
# A property is free text. One with no semicolon ends at a line that starts a statement. A state may be `property`.
_PROPERTY = re.compile(
    rf"""{OPEN_STRING} | \]\s*+\{{(?:[^"{{}}]++|{STRING})*+
      | (?:^|(?<=[{{;]))[^\S\n]*+property\b (?P<text>(?:[^";\n{{}}]++|{STRING}|\{{[^{{}}\n]*+\}}
        | \n\s*+(?!(?:type|table|default|property)\b|[(}}]))*+)""",
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_PLAIN = re.compile(r"[\w.+-]+")
_RESERVED = ("network", "variable", "probability", "property", "type", "discrete", "default", "table")


def read(source: Source) -> BayesNet:
    if plain := read_plain(source.text):
        return plain
    network, tables = Network(source), []
    text, found = _without_properties(without_c_comments(source))
    offsets = [offset for _, offset in found]
    for block in blocks_in(source, text):
        if not (header := _HEADER.match(block.header)):
            raise source.fault("expected 'network', 'variable' or 'probability', and then '{'", block.offset)
        kind, names = header[1].lower(), block.header[header.end() :]
        its = found and found[bisect(offsets, block.offset) : bisect(offsets, block.end)]
        if kind == "probability":
            tables.append((block, words_in(names.removeprefix("(").removesuffix(")")), its))
        elif kind == "variable":
            _declare(network, block, words_in(names), its)
        elif block.blocks:
            raise source.fault("expected a property or '}'", block.blocks[0].offset)
        else:
            network.causal = any(text == properties.CAUSAL for text, _ in its)
    for block, family, its in tables:
        if not family or block.blocks:
            raise source.fault("expected 'probability ( node | parents ) {', rows of numbers, and '}'", block.offset)
        properties.check_table(network, family[0], its)
        _read_table(source, block, network.family(family[0], family[1:], block.offset))
    return network.build()


def _without_properties(text: str) -> tuple[str, list[Text]]:
    found = []

    def blank(match: re.Match[str]) -> str:
        if match["text"] is None:
            return match[0]
        found.append(Text(properties.bare(match["text"].strip()), match.start("text")))
        return " " * len(match[0])

    return _PROPERTY.sub(blank, text) if "property" in text.lower() else text, found


def _declare(network: Network, block: Block, names: list[str], its_properties: list[Text]) -> None:
    source = network.source
    if len(names) != 1:
        raise source.fault("expected one variable's name; a name with spaces goes in double quotes", block.offset)
    name, typed = names[0], len(block.blocks) == 1 and _TYPE.fullmatch(block.blocks[0].header)
    if not typed or block.blocks[0].blocks or "".join(block.statements).strip():
        if any("continuous" in text.lower() for text in block.statements):
            return network.refuse(name, "continuous", block.offset)
        raise source.fault(f"{name} needs one 'type discrete [n] {{...}};'", block.offset)
    labels = _labels(";".join(block.blocks[0].statements), int(typed[1]))
    if len(labels) != int(typed[1]):
        raise network.fault(
            f"{name} is declared with {typed[1]} states and lists {len(labels)}", block.blocks[0].offset
        )
    network.declare(name, labels, block.offset)
    return properties.read_variable(network, name, its_properties)


def _labels(text: str, count: int) -> list[str]:
    """Where commas divide them, names may hold spaces without quotes."""
    words = words_in(text)
    if len(words) > count == text.count(",") + 1 and '"' not in text and (count > 1 or "(" not in text):
        return [label.strip() for label in text.split(",")]
    return words


def _read_table(source: Source, block: Block, family: Family) -> None:
    rows, whole, width = [], dict[str, Text](), len(family.parents)
    for text, offset in block.texts():
        if text[0] == "(":
            labels, _, numbers = text[1:].rpartition(")")
            rows.append((family.row_number(_labels(labels, width), offset), Text(numbers, offset)))
        elif keyword := _KEYWORD.match(text):
            row = Text(text[keyword.end() :], offset)
            if whole.setdefault(keyword[1].lower(), row) is not row:
                raise source.fault(f"{family.name} has a second '{keyword[1]}'", offset)
        else:
            raise source.fault("expected 'table', 'default', or the parents' states in brackets", offset)
    if "table" not in whole:
        family.set_rows(rows, whole.get("default"))
    elif rows:
        raise source.fault(f"{family.name} has both a whole table and single rows", block.offset)
    else:
        family.set_table(whole["table"], own_state_slowest=True)


def write(model: Model) -> str:
    nodes = nodes_of(model, Style("BIF", spelled=_spelled))
    lines = ["network unnamed {", *[f"  property {properties.CAUSAL};"] * getattr(model, "is_causal", False), "}"]
    for name, node in nodes.items():
        lines += [f"variable {name} {{", f"  type discrete [ {len(node.states)} ] {{ {', '.join(node.states)} }};"]
        lines += [*(f"  property {text};" for text in properties.written(node)), "}"]
    for name, node in nodes.items():
        rows = listed(node.conditional.rows()).strip("[]").replace(",", ", ").split("], [")
        if node.parents:
            keys = map(", ".join, product(*[nodes[parent].states for parent in node.parents]))
            lines.append(f"probability ( {name} | {', '.join(node.parents)} ) {{")
            lines += [f"  ({key}) {row};" for key, row in zip(keys, rows)]
        else:
            lines += [f"probability ( {name} ) {{", f"  table {rows[0]};"]
        lines.append("}")
    return "\n".join(lines) + "\n"


def _spelled(name: str) -> str:
    return name if _PLAIN.fullmatch(name) and name not in _RESERVED else quoted(name)
