"""`Model.draw`."""

from __future__ import annotations

from typing import Unpack

from worldsum.errors import Error
from worldsum.formats.files import extension_of, write_text
from worldsum.grounding.limits import limited_by
from worldsum.models.model import Model, Options, Path
from worldsum.models.vocabulary import Given, Names
from worldsum.pictures.dot import to_dot
from worldsum.pictures.graph import Graph
from worldsum.pictures.scene import Scene, scene_of, with_bars
from worldsum.pictures.svg import to_svg
from worldsum.runtime.budget import budget_from, whole_number

_FORMATS = {".svg": "svg", ".dot": "dot", ".gv": "dot"}


class Picture:
    """A model's graph, with each variable's probabilities. A notebook shows it."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    @property
    def svg(self) -> str:
        return to_svg(self._scene)

    @property
    def dot(self) -> str:
        return to_dot(self._scene)

    @property
    def exact(self) -> bool:
        return self._scene.exact

    def save(self, path: Path) -> None:
        """Write a .svg, .dot or .gv file."""
        text = getattr(self, format_of(path))
        with write_text(path) as file:
            file.write(text)

    def __repr__(self) -> str:
        return f"<Picture of {len(self._scene.cards):,} variables{'' if self.exact else ', estimated'}>"

    def _repr_svg_(self) -> str:
        return self.svg


def draw(
    model: Model,
    path: Path | None = None,
    given: Given = None,
    *,
    around: Names | None = None,
    depth: int = 2,
    bars: bool = True,
    **options: Unpack[Options],
) -> Picture:
    """The graph, with bars for each variable's probabilities and the evidence marked.

    With `path`, it is also saved as .svg or .dot. `around` names variables, atoms or predicates: only those are drawn,
    with the nearest of the variables within `depth` links. A large model is always drawn in part.
    `bars=False` gives just the graph, which needs no probabilities.
    """
    if path is not None:
        format_of(path)
    budget_from(options)  # a mistake in them shows even if they are not needed
    depth, evidence = whole_number("depth", depth), model._with_given(given)
    with limited_by(options):
        graph = Graph(model)
    shown = graph.part([] if around is None else graph.find(around), depth, evidence.states)
    scene = scene_of(model, graph, shown, given)
    if bars:
        scene = with_bars(scene, model, given, options)
    elif not evidence.is_empty():
        model.entails("true", given, **options)  # which refuses impossible evidence
    picture = Picture(scene)
    if path is not None:
        picture.save(path)
    return picture


def format_of(path: Path) -> str:
    if extension_of(path) not in _FORMATS:
        raise Error(f"a picture is saved as .svg, .dot or .gv, and '{path}' is none of those")
    return _FORMATS[extension_of(path)]
