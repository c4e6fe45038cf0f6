"""The parts recipe: the default one, which then always goes on to the patches. See ``concepts.parts``."""

from hcep_core.concepts.discovery.recipes.default import Default


class WithParts(Default):
    summary = "Also finds a tree of the parts that lie in the images"
    finds_parts = True
