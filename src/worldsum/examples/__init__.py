"""The models that come with worldsum."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from worldsum.errors import unknown

if TYPE_CHECKING:
    from worldsum.models.model import Model

DESCRIPTIONS = {
    "sprinkler": "Bayesian network: is the ground wet from the rain or from the sprinkler?",
    "lightshow": "Markov logic: four soft rules on where to hold a party",
    "smokers": "Markov logic: friends smoke alike, and smoking leads to cancer",
    "stalls": "Markov network: four market stalls that would rather not sell what their neighbours do",
    "islanders": "Knowledge base: three islanders, each of whom always lies or never does",
}


def example(name: str) -> Model:
    """A model that comes with worldsum: sprinkler, lightshow, smokers, stalls or islanders."""
    if not isinstance(name, str) or name not in DESCRIPTIONS:
        raise unknown("example", name, DESCRIPTIONS)
    if name in ("sprinkler", "stalls"):
        from worldsum.examples import networks

        return networks.sprinkler() if name == "sprinkler" else networks.stalls()
    from worldsum.formats import load

    return load(os.path.join(os.path.dirname(__file__), name + (".kb" if name == "islanders" else ".mln")))
