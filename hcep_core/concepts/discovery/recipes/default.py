"""The default recipe: for each parent, a HiSAE started from the neighbour graph. It reads no finer label."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from hcep_core.concepts.data import ConceptData, ConceptLabels
from hcep_core.concepts.discovery.clustering.fit import FEWEST_TO_SPLIT, fit_clusterings, with_random_weights
from hcep_core.concepts.discovery.clustering.result import Clusterings, ParentClustering
from hcep_core.concepts.discovery.options import DiscoveryOptions, ParentSubset
from hcep_core.concepts.discovery.recipes.base import DiscoveryResult, Recipe
from hcep_core.concepts.discovery.regions import View, for_embeddings, twin_of, view_of, without_clutter
from hcep_core.concepts.networks.training import CLEAN_LABELS, FOR_CEM, NOISY_LABELS, Plan
from hcep_core.runtime.training import Run

_MOST_STEPS = 1200
# Regions of one kind fall into tight groups by pose, which a graph of few neighbours would keep apart.
_REACH_AMONG_REGIONS = 1 / 25


def _bounded(plan: Plan) -> Plan:
    return replace(plan, schedule=replace(plan.schedule, most_steps=_MOST_STEPS))


class Default(Recipe):
    summary = "Finds finer concepts from the images alone"
    reads_finer_labels = False
    has_granularity = True
    splits_regions = True
    finds_parts: ClassVar[bool | None] = None
    plan = _bounded(NOISY_LABELS)
    cem_plan = _bounded(FOR_CEM)

    def find(self, data: ConceptData, options: DiscoveryOptions, run: Run) -> DiscoveryResult:
        views = {subset: view_of(subset, data) for subset in options.subsets(data.provided)}
        twins = {subset: twin for subset, view in views.items() if view.regions and (twin := twin_of(subset, data))}
        chosen = {subset: _sample(subset, views[subset], data, run.seed) for subset in views if subset not in twins}
        samples = {subset: views[subset].x[own] for subset, own in chosen.items() if len(own) >= FEWEST_TO_SPLIT}

        # Regions and whole images lie in different spaces, so they share no whitening.
        regions = {subset: x for subset, x in samples.items() if views[subset].regions}
        whole = {subset: x for subset, x in samples.items() if subset not in regions}
        fitted = [*fit_clusterings(regions, run, _REACH_AMONG_REGIONS), *fit_clusterings(whole, run)]

        def cut(per_subset: list[ParentClustering]) -> tuple[Clusterings, ConceptLabels]:
            usable = [for_embeddings(own, views[own.subset], chosen[own.subset], data) for own in per_subset]
            clusterings = _sized(Clusterings(data.provided, usable), options)
            return clusterings, clusterings.label_for_training(clusterings.concepts(options.granularity), data)

        def untrained() -> ConceptLabels:
            blank = [with_random_weights(own, views[own.subset].x[chosen[own.subset]], run.seed) for own in fitted]
            return cut(blank)[1]

        clusterings, found = cut(fitted)
        return DiscoveryResult(found, _notes(chosen, twins, clusterings, options), clusterings, untrained=untrained)

    def plan_for(self, found: ConceptLabels, use_bank: bool) -> Plan:
        return self.plan if found.tree.discovered.any() else _bounded(CLEAN_LABELS)


def _sample(subset: ParentSubset, view: View, data: ConceptData, seed: int) -> np.ndarray:
    """The rows of a view to cluster. They keep the dataset's order, as validation rows may have been drawn by class.

    Copies count once: they are each other's neighbours, which would pass for structure.
    """
    distinct = {view.x[number].tobytes(): number for number in np.flatnonzero(view.is_seen)}
    chosen = np.array(list(distinct.values()), np.int64)
    if not view.regions:
        return chosen
    elsewhere = view.regions.windows[data.labels[subset.parent][view.regions.sampled] == 0]
    return chosen[without_clutter(view.x[chosen], elsewhere, seed)]


def _sized(clusterings: Clusterings, options: DiscoveryOptions) -> Clusterings:
    """Move each parent's cut to the nearest of the sizes asked for, and coarsen all until few enough are left."""
    granularity = options.granularity
    limit = options.max_concepts
    per_subset = []
    for clustering in clusterings.per_subset:
        sizes = sorted(options.sizes) or [clustering.n_pieces]
        nearest = np.abs(np.log(np.divide(sizes, clustering.n_pieces))).argmin()
        per_subset.append(replace(clustering, n_pieces=sizes[nearest]))
    resized = replace(clusterings, per_subset=per_subset)
    if limit is None or resized.concepts(granularity).discovered.sum() <= limit:
        return resized
    counts = np.array([clustering.count_at(granularity) for clustering in per_subset])
    while counts[counts > 1].sum() > limit:
        largest = counts.argmax()
        per_subset[largest] = replace(per_subset[largest], n_pieces=per_subset[largest].n_pieces - 1)
        counts[largest] = per_subset[largest].count_at(granularity)
    return replace(clusterings, per_subset=per_subset, grouped=False)


def _notes(
    chosen: dict[ParentSubset, np.ndarray],
    twins: dict[ParentSubset, str],
    clusterings: Clusterings,
    options: DiscoveryOptions,
) -> list[str]:
    """For each subset that was not split, the reason."""
    small = {subset: len(rows) for subset, rows in chosen.items() if len(rows) < FEWEST_TO_SPLIT}
    counts = {clustering.subset: clustering.count_at(options.granularity) for clustering in clusterings.per_subset}
    notes = [f"{subset.too_few(count, FEWEST_TO_SPLIT)} Copies count once." for subset, count in small.items()]
    for subset, twin in twins.items():
        notes.append(f"{subset} always goes with '{twin}', so it has no region of its own. It is left whole.")
    if twins:
        notes.append("To split those by whole images, choose that under 'Split by', or give --no-regions.")
    for subset in chosen:
        if subset not in small and subset not in counts:
            notes.append(
                f"No structure was found in {subset}: its images group no better than noise. It is left whole."
            )
    if options.max_concepts is not None:
        notes += [f"The limit on concepts leaves {subset} whole." for subset, count in counts.items() if count == 1]
    return notes
