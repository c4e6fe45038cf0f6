"""The default recipe: a HiSAE started from the neighbour graph. It reads no label finer than what it splits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery.graph.forest import Forest, Grove
from hcep_core.concepts.discovery.graph.growing import FEWEST_TO_SPLIT, with_random_weights
from hcep_core.concepts.discovery.recipes.base import Recipe, Request, Split
from hcep_core.concepts.discovery.recipes.samples import Sample, grow_from
from hcep_core.concepts.discovery.regions import twin_of, view_of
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
    splits_regions = True
    plan = _bounded(WARY)
    cem_plan = _bounded(LIGHT)

    def split(self, request: Request) -> Split:
        data = request.data
        twins = _twins(request)
        sides = {side: Sample.of(side, request) for side in request.how.sides(data.provided) if side not in twins}
        large = {side: sample for side, sample in sides.items() if len(sample.chosen) >= FEWEST_TO_SPLIT}
        grown = grow_from(large, request.run)
        groves = [large[grove.side].for_embeddings(grove) for grove in grown]

        small = {side: len(sample.chosen) for side, sample in sides.items() if side not in large}
        notes = [f"{side.too_few(count, FEWEST_TO_SPLIT)} Copies count once." for side, count in small.items()]
        for side, twin in twins.items():
            notes.append(f"{side} always goes with '{twin}', so it has no region of its own. It is left whole.")
        if twins:
            notes.append("To split those by whole images, choose that under 'Split by', or give --no-regions.")
        split_sides = {grove.side for grove in groves}
        for side in (side for side in large if side not in split_sides):
            notes.append(f"No structure was found in {side}: its images group no better than noise. It is left whole.")
        forest = _sized(Forest(data.provided, groves), request.how)
        if request.how.max_concepts is not None:
            whole = [grove.side for grove in forest.groves if grove.count_at(request.how.granularity) == 1]
            notes += [f"The limit on concepts leaves {side} whole." for side in whole]
        found = labels_to_train_on(forest, forest.concepts(request.how.granularity), data)
        return Split(found, notes, forest, grown)

    def untrained(self, request: Request, split: Split) -> Labelled:
        data = request.data
        blank = []
        for grove in split.grown:
            sample = Sample.of(grove.side, request)
            blank.append(sample.for_embeddings(with_random_weights(grove, sample.x, request.run.seed)))
        forest = _sized(Forest(data.provided, blank), request.how)
        return labels_to_train_on(forest, forest.concepts(request.how.granularity), data)

    def plan_for(self, found: Labelled, use_bank: bool) -> Plan:
        return self.plan if found.tree.discovered.any() else _bounded(HEEDFUL)


def labels_to_train_on(forest: Forest, tree: ConceptTree, data: ConceptData) -> Labelled:
    given = data.truth(forest.provided)
    given[data.test] = np.nan
    return forest.assign(data.x, given, np.arange(len(given))).labelled(tree)


def _twins(request: Request) -> dict[Side, str]:
    sides = request.how.sides(request.data.provided) if request.regions else []
    located = [side for side in sides if view_of(side, request.data, request.regions).is_region]
    return {side: twin for side in located if (twin := twin_of(side, request.data))}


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
