"""Reading and writing XML. No entity expands, and nothing is fetched."""

from __future__ import annotations

import re
from itertools import islice
from xml.etree.ElementTree import Element, ParseError, XMLParser
from xml.parsers.expat import ErrorString

from worldsum.formats.blocks import Text
from worldsum.formats.files import decoded
from worldsum.logic.syntax import AnyError, Source

# Of the prolog, only a proper declaration reaches the parser. Old programs wrote the rest in ways that are not XML.
# UTF-8 needs none, and the parser would misread its other names.
_PROLOG = re.compile(
    rb"""(?:\s*+(?P<declaration><\?xml\s++version(?![^>]*(?i:utf-?8|ascii)).*?\?>)|\xef\xbb\xbf)?
    (?:\s++|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*+(?:\[.*?\]\s*+)?>)*+""",
    re.DOTALL | re.VERBOSE,
)
_ELEMENT = re.compile(rb"<[^!\0]")
_TAG = re.compile(r"<!--.*?-->|<!\[CDATA\[.*?\]\]>|<\?.*?\?>|<(?P<opens>)[^/]", re.DOTALL)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SPECIAL = re.compile('[&<>"\n\r\t]')
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"}
_USE_UTF8 = "save it as UTF-8, and let it declare no other encoding"
DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'


class Markup(Source):
    """A document. In place of an offset it takes an element's `id`, and finds the place only when there is a fault."""

    root: Element
    start: int

    def locate(self, error: AnyError, offset: int) -> AnyError:
        number = next((number for number, element in enumerate(self.root.iter()) if id(element) == offset), 0)
        starts = (tag.start() for tag in _TAG.finditer(self.text, self.start) if tag["opens"] is not None)
        return Source(*self).locate(error, next(islice(starts, number, None)))

    def one(self, parent: Element, tag: str, owner: str = "") -> Element:
        if len(found := parent.findall(tag)) != 1:
            message = f"{owner or f'<{parent.tag}>'} needs one <{tag}>, and has {len(found)}"
            raise self.fault(message, id(parent))
        return found[0]

    def part(self, parent: Element, tag: str, owner: str) -> Text:
        """The text of the one child with this tag."""
        element = self.one(parent, tag, owner)
        return Text(text_of(element), id(element))


def parsed(data: bytearray, name: str) -> Markup:
    """The parser takes the bytes, in the encoding that they declare. The text serves only to show a fault."""
    source, prolog = decoded(data, name, "replace"), _PROLOG.match(data)
    assert prolog
    start = len(decoded(data[: prolog.end()], name, "replace").text)
    if (entity := source.text.find("<!ENTITY", 0, start)) >= 0:
        raise source.fault("this file declares an XML entity, and worldsum expands none", entity)
    if not _ELEMENT.match(data, prolog.end()):  # so the parser never meets a DOCTYPE
        raise _malformed(source, "expected the first element", start)
    markup, parser = Markup(*source), XMLParser()
    try:
        parser.feed(b" ".join((prolog["declaration"] or b"").split()) + b"\n")  # so the first element is on line 2
        parser.feed(memoryview(data)[prolog.end() :])
        markup.root, markup.start = parser.close(), start
    except ParseError as error:
        line, column = error.position
        above = source.text[start:].split("\n")[: line - 2]
        offset = 0 if line == 1 else start + sum(map(len, above)) + len(above) + column
        raise _malformed(source, ErrorString(error.code), min(offset, len(source.text))) from None
    except (LookupError, ValueError):
        raise source.fault(f"cannot read the encoding that this file declares; {_USE_UTF8}", 0) from None
    return markup


def _malformed(source: Source, cause: str | None, offset: int) -> Exception:
    if not source.text[offset : offset + 1].isascii():
        cause = f"{cause}; {_USE_UTF8}"
    return source.fault(f"this is not well-formed XML: {cause}", offset)


def text_of(element: Element) -> str:
    return ("".join(element.itertext()) if len(element) else element.text or "").strip()


def texts_of(parent: Element, tag: str) -> list[str]:
    return [*map(text_of, parent.findall(tag))]


def mended(text: str) -> str:
    """Text that XML can hold, and that a reader's trimming leaves as it is."""
    return _NOT_XML.sub("_", text).strip() or "_"


def escaped(text: str) -> str:
    return _SPECIAL.sub(_entity, text)


def _entity(character: re.Match[str]) -> str:
    return _ENTITIES[character[0]]
