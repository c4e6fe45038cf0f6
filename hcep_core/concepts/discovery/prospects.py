"""Refusing a discovery that would train for long and could find nothing."""

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery.graph.growing import FEWEST_TO_SPLIT
from hcep_core.concepts.discovery.sides import Splitting
from hcep_core.errors import HcepError

_MOST_CHEAP_CONCEPTS = 100
"""Training grows with the top concepts times the classes. Up to here a model is cheap, and Intervene can use it."""


def check_prospects(data: ConceptData, how: Splitting) -> None:
    sides = how.sides(data.provided)
    n_top = len(data.provided.children(-1))
    if not sides or n_top <= _MOST_CHEAP_CONCEPTS:
        return
    seen = data.seen
    largest = max(int(side.holds(data.labels[side.parent][seen]).sum()) for side in sides)
    if largest < FEWEST_TO_SPLIT:
        raise HcepError(
            f"Too few images to split anything: the largest concept has {largest}, and needs {FEWEST_TO_SPLIT}. "
            f"Training on all {n_top:,} would be slow and find nothing. Add images, or group the classes with "
            "`hcep build --hierarchy induce`. To train all the same, give --no-discovery."
        )
