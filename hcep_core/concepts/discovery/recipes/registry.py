"""Every recipe by name. A line here offers it in Python, in the command and on the page."""

from hcep_core.concepts.discovery.recipes.base import Recipe
from hcep_core.concepts.discovery.recipes.default import Default
from hcep_core.concepts.discovery.recipes.guided import Guided
from hcep_core.concepts.discovery.recipes.paper import Paper
from hcep_core.concepts.discovery.recipes.parts import WithParts
from hcep_core.runtime.errors import HcepError

RECIPES: dict[str, Recipe] = {
    "default": Default(),
    "parts": WithParts(),
    "guided": Guided(),
    "paper": Paper(),
}


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        raise HcepError(f"Unknown recipe '{name}'. Use one of {', '.join(RECIPES)}.")
    return RECIPES[name]
