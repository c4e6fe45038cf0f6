"""The default recipe: a HiSAE started from the neighbour graph. It reads no label finer than what it splits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery.graph.forest import Forest, Grove
from hcep_core.concepts.discovery.graph.growing import FEWEST_TO_SPLIT, grow, with_random_weights
from hcep_core.concepts.discovery.graph.space import projection_onto
from hcep_core.concepts.discovery.recipes.base import Recipe, Request, Split
from hcep_core.concepts.discovery.regions import view_of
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
        sides = {side: _vectors_of(side, request) for side in request.how.sides(data.provided)}
        large = {side: x for side, x in sides.items() if len(x) >= FEWEST_TO_SPLIT}
        grown = _grown(large, request)
        groves = [_for_embeddings(grove, request) for grove in grown]

        small = {side: len(x) for side, x in sides.items() if side not in large}
        notes = [f"{side.too_few(count, FEWEST_TO_SPLIT)} Copies count once." for side, count in small.items()]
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
        groves = split.grown
        blank = [with_random_weights(grove, _vectors_of(grove.side, request), request.run.seed) for grove in groves]
        blank = [_for_embeddings(grove, request) for grove in blank]
        forest = _sized(Forest(data.provided, blank), request.how)
        return labels_to_train_on(forest, forest.concepts(request.how.granularity), data)

    def plan_for(self, found: Labelled, use_bank: bool) -> Plan:
        return self.plan if found.tree.discovered.any() else _bounded(HEEDFUL)


def labels_to_train_on(forest: Forest, tree: ConceptTree, data: ConceptData) -> Labelled:
    given = data.truth(forest.provided)
    given[data.test] = np.nan
    return forest.assign(data.x, given, np.arange(len(given))).labelled(tree)


def _vectors_of(side: Side, request: Request) -> np.ndarray:
    """In the dataset's order, as which rows are for validation may have been drawn by class.

    Copies count once: they are each other's neighbours, which would pass for structure.
    """
    view = view_of(side, request.data, request.regions)
    x = view.x[view.seen_in(side, request.data)]
    distinct = {vector.tobytes(): number for number, vector in enumerate(x)}
    return x[list(distinct.values())]


def _grown(sides: Mapping[Side, np.ndarray], request: Request) -> list[Grove]:
    if request.regions is None:
        return grow(sides, request.run)
    present = {side: x for side, x in sides.items() if side.positive}
    absent = {side: x for side, x in sides.items() if not side.positive}
    return [*grow(present, request.run), *grow(absent, request.run)]


def _for_embeddings(grove: Grove, request: Request) -> Grove:
    """One grown from regions keeps what it saw in each, and learns to estimate a region from the whole embedding."""
    data = request.data
    view = view_of(grove.side, data, request.regions)
    if not view.is_region:
        return grove
    by_region = np.full(len(data.x), -1, np.int32)
    by_region[view.rows] = grove.latents(view.x)
    own = view.seen_in(grove.side, data)
    estimate = projection_onto(data.x[view.rows[own]], grove.projection(view.x[own]))
    return replace(grove, projection=estimate, by_region=by_region)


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
