"""The default recipe: a HiSAE started from the neighbour graph. It reads no label finer than what it splits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery.graph.forest import Forest, Grove
from hcep_core.concepts.discovery.graph.growing import FEWEST_TO_SPLIT, grow, with_random_weights
from hcep_core.concepts.discovery.recipes.base import Recipe, Request, Split
from hcep_core.concepts.discovery.sides import Side, Splitting
from hcep_core.concepts.labelled import Labelled
from hcep_core.concepts.networks.plans import HEEDFUL, LIGHT, WARY, Plan
from hcep_core.concepts.tree import ConceptTree

_MOST_STEPS = 1200


def _bounded(plan: Plan) -> Plan:
    return replace(plan, schedule=replace(plan.schedule, most_steps=_MOST_STEPS))


class Default(Recipe):
    summary = "Finds finer concepts from the images alone"
    reads_finer_labels = False
    has_granularity = True
    plan = _bounded(WARY)
    cem_plan = _bounded(LIGHT)

    def split(self, request: Request) -> Split:
        data = request.data
        sides = {side: _embeddings_of(side, data) for side in request.how.sides(data.provided)}
        large = {side: x for side, x in sides.items() if len(x) >= FEWEST_TO_SPLIT}
        groves = grow(large, request.run)

        small = {side: len(x) for side, x in sides.items() if side not in large}
        notes = [f"{side.too_few(count, FEWEST_TO_SPLIT)} Copies count once." for side, count in small.items()]
        split_sides = {grove.side for grove in groves}
        for side in (side for side in large if side not in split_sides):
            notes.append(f"No structure was found in {side}: its images group no better than noise. It is left whole.")
        forest = _sized(Forest(data.provided, groves), request.how)
        if request.how.max_concepts is not None:
            whole = [grove.side for grove in forest.groves if grove.count_at(request.how.granularity) == 1]
            notes += [f"The limit on concepts leaves {side} whole." for side in whole]
        return Split(labels_to_train_on(forest, forest.concepts(request.how.granularity), data), notes, forest)

    def untrained(self, request: Request, split: Split) -> Labelled:
        data = request.data
        groves = split.forest.groves if split.forest else []
        blank = [with_random_weights(grove, _embeddings_of(grove.side, data), request.run.seed) for grove in groves]
        forest = _sized(Forest(data.provided, blank), request.how)
        return labels_to_train_on(forest, forest.concepts(request.how.granularity), data)

    def plan_for(self, found: Labelled, use_bank: bool) -> Plan:
        return self.plan if found.tree.discovered.any() else _bounded(HEEDFUL)


def labels_to_train_on(forest: Forest, tree: ConceptTree, data: ConceptData) -> Labelled:
    given = data.truth(forest.provided)
    given[data.test] = np.nan
    return forest.assign(data.x, given).labelled(tree)


def _embeddings_of(side: Side, data: ConceptData) -> np.ndarray:
    """In the dataset's order, as which rows are for validation may have been drawn by class.

    Copies count once: they are each other's neighbours, which would pass for structure.
    """
    rows = np.sort(data.seen)
    x = data.x[rows[side.holds(data.labels[side.parent][rows])]]
    distinct = {embedding.tobytes(): number for number, embedding in enumerate(x)}
    return x[list(distinct.values())]


def _sized(forest: Forest, how: Splitting) -> Forest:
    """Move each parent's cut to the nearest of the sizes asked for, and coarsen all until few enough are left."""
    if how.sizes:
        forest = replace(forest, groves=[_at_nearest_size(grove, how.sizes) for grove in forest.groves])
    if how.max_concepts is None or forest.concepts(how.granularity).discovered.sum() <= how.max_concepts:
        return forest
    groves = list(forest.groves)
    counts = np.array([grove.count_at(how.granularity) for grove in groves])
    while counts[counts > 1].sum() > how.max_concepts:
        largest = counts.argmax()
        groves[largest] = replace(groves[largest], n_pieces=groves[largest].n_pieces - 1)
        counts[largest] = groves[largest].count_at(how.granularity)
    return replace(forest, groves=groves, grouped=False)


def _at_nearest_size(grove: Grove, sizes: Sequence[int]) -> Grove:
    return replace(grove, n_pieces=min(sizes, key=lambda size: abs(np.log(size / grove.n_pieces))))
