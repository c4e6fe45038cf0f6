"""The default recipe: a HiSAE started from the neighbour graph. It reads no label finer than the parents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hcep_core.concepts.data import ConceptData, Labelled
from hcep_core.concepts.discovery.clustering.fit import FEWEST_TO_SPLIT, grow, with_random_weights
from hcep_core.concepts.discovery.clustering.projection import projection_onto
from hcep_core.concepts.discovery.clustering.result import Clusterings, ParentClustering, RegionLatents
from hcep_core.concepts.discovery.options import ParentSubset, Splitting
from hcep_core.concepts.discovery.recipes.base import Recipe, Request, Split
from hcep_core.concepts.discovery.regions import View, twin_of, view_of, without_clutter
from hcep_core.concepts.networks.training import CLEAN_LABELS, LIGHT, NOISY_LABELS, Plan
from hcep_core.concepts.tree import ConceptTree
from hcep_core.runtime.training import Run

# MERGED What the default recipe grows each side from: its whole images, or its regions.
# Regions of one kind fall into tight knots by pose, which a graph of few neighbours would keep apart.
_REACH_AMONG_REGIONS = 1 / 25


@dataclass(frozen=True)
class Sample:
    request: Request
    view: View
    chosen: np.ndarray
    """Among the view's rows."""

    @classmethod
    def of(cls, subset: ParentSubset, request: Request) -> "Sample":
        """In the dataset's order, as which rows are for validation may have been drawn by class.

        Copies count once: they are each other's neighbours, which would pass for structure.
        """
        view = view_of(subset, request.data, request.regions)
        distinct = {view.x[number].tobytes(): number for number in np.flatnonzero(view.seen_in(subset, request.data))}
        chosen = np.array(list(distinct.values()), np.int64)
        if request.regions and view.is_region:
            elsewhere = request.regions.elsewhere(subset, request.data)
            chosen = chosen[without_clutter(view.x[chosen], elsewhere, request.run.seed)]
        return cls(request, view, chosen)

    @property
    def x(self) -> np.ndarray:
        return self.view.x[self.chosen]

    def for_embeddings(self, clustering: ParentClustering) -> ParentClustering:
        """One grown from regions keeps what it saw, and learns to estimate a region from the whole embedding."""
        data = self.request.data
        regions = self.request.regions
        view = self.view
        if regions is None or not view.is_region:
            return clustering
        latents = np.full(len(data.x), -1, np.int32)
        latents[view.rows] = clustering.latents(view.x)
        points = regions.of(clustering.subset)[self.chosen].astype(np.float16)
        region_latents = RegionLatents(latents, view.rows[self.chosen], points, regions.book.axes, regions.book.centre)
        own = view.seen_in(clustering.subset, data)
        estimate = projection_onto(data.x[view.rows[own]], clustering.projection(view.x[own]))
        return replace(clustering, projection=estimate, region_latents=region_latents)


def grow_from(samples: Mapping[ParentSubset, Sample], run: Run) -> list[ParentClustering]:
    """Regions and whole images are grown apart, as they lie in different spaces."""
    regions = {subset: sample.x for subset, sample in samples.items() if sample.view.is_region}
    whole = {subset: sample.x for subset, sample in samples.items() if not sample.view.is_region}
    return [*grow(regions, run, _REACH_AMONG_REGIONS), *grow(whole, run)]


# MERGED The default recipe: a HiSAE started from the neighbour graph. It reads no label finer than what it splits.
_MOST_STEPS = 1200


def _bounded(plan: Plan) -> Plan:
    return replace(plan, schedule=replace(plan.schedule, most_steps=_MOST_STEPS))


class Default(Recipe):
    summary = "Finds finer concepts from the images alone"
    reads_finer_labels = False
    has_granularity = True
    splits_regions = True
    plan = _bounded(NOISY_LABELS)
    cem_plan = _bounded(LIGHT)

    def split(self, request: Request) -> Split:
        data = request.data
        twins = _twins(request)
        subsets = {
            subset: Sample.of(subset, request) for subset in request.how.subsets(data.provided) if subset not in twins
        }
        large = {subset: sample for subset, sample in subsets.items() if len(sample.chosen) >= FEWEST_TO_SPLIT}
        grown = grow_from(large, request.run)
        per_subset = [large[clustering.subset].for_embeddings(clustering) for clustering in grown]

        small = {subset: len(sample.chosen) for subset, sample in subsets.items() if subset not in large}
        notes = [f"{subset.too_few(count, FEWEST_TO_SPLIT)} Copies count once." for subset, count in small.items()]
        for subset, twin in twins.items():
            notes.append(f"{subset} always goes with '{twin}', so it has no region of its own. It is left whole.")
        if twins:
            notes.append("To split those by whole images, choose that under 'Split by', or give --no-regions.")
        split_subsets = {clustering.subset for clustering in per_subset}
        for subset in (subset for subset in large if subset not in split_subsets):
            notes.append(
                f"No structure was found in {subset}: its images group no better than noise. It is left whole."
            )
        clusterings = _sized(Clusterings(data.provided, per_subset), request.how)
        if request.how.max_concepts is not None:
            whole = [
                clustering.subset
                for clustering in clusterings.per_subset
                if clustering.count_at(request.how.granularity) == 1
            ]
            notes += [f"The limit on concepts leaves {subset} whole." for subset in whole]
        found = labels_to_train_on(clusterings, clusterings.concepts(request.how.granularity), data)
        return Split(found, notes, clusterings, grown)

    def untrained(self, request: Request, split: Split) -> Labelled:
        data = request.data
        blank = []
        for clustering in split.grown:
            sample = Sample.of(clustering.subset, request)
            blank.append(sample.for_embeddings(with_random_weights(clustering, sample.x, request.run.seed)))
        clusterings = _sized(Clusterings(data.provided, blank), request.how)
        return labels_to_train_on(clusterings, clusterings.concepts(request.how.granularity), data)

    def plan_for(self, found: Labelled, use_bank: bool) -> Plan:
        return self.plan if found.tree.discovered.any() else _bounded(CLEAN_LABELS)


def labels_to_train_on(clusterings: Clusterings, tree: ConceptTree, data: ConceptData) -> Labelled:
    given = data.truth(clusterings.provided)
    given[data.test] = np.nan
    return clusterings.assign(data.x, given, np.arange(len(given))).labelled(tree)


def _twins(request: Request) -> dict[ParentSubset, str]:
    subsets = request.how.subsets(request.data.provided) if request.regions else []
    located = [subset for subset in subsets if view_of(subset, request.data, request.regions).is_region]
    return {subset: twin for subset in located if (twin := twin_of(subset, request.data))}


def _sized(clusterings: Clusterings, how: Splitting) -> Clusterings:
    """Move each parent's cut to the nearest of the sizes asked for, and coarsen all until few enough are left."""
    if how.sizes:
        clusterings = replace(
            clusterings, per_subset=[_at_nearest_size(clustering, how.sizes) for clustering in clusterings.per_subset]
        )
    if how.max_concepts is None or clusterings.concepts(how.granularity).discovered.sum() <= how.max_concepts:
        return clusterings
    per_subset = list(clusterings.per_subset)
    counts = np.array([clustering.count_at(how.granularity) for clustering in per_subset])
    while counts[counts > 1].sum() > how.max_concepts:
        largest = counts.argmax()
        per_subset[largest] = replace(per_subset[largest], n_pieces=per_subset[largest].n_pieces - 1)
        counts[largest] = per_subset[largest].count_at(how.granularity)
    return replace(clusterings, per_subset=per_subset, grouped=False)


def _at_nearest_size(clustering: ParentClustering, sizes: Sequence[int]) -> ParentClustering:
    return replace(clustering, n_pieces=min(sizes, key=lambda size: abs(np.log(size / clustering.n_pieces))))
