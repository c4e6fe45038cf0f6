"""What the default recipe grows each side from: its whole images, or its regions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hcep_core.concepts.discovery.clutter import without_clutter
from hcep_core.concepts.discovery.graph.forest import Grove, Sightings
from hcep_core.concepts.discovery.graph.growing import grow
from hcep_core.concepts.discovery.graph.space import projection_onto
from hcep_core.concepts.discovery.recipes.base import Request
from hcep_core.concepts.discovery.regions import View, view_of
from hcep_core.concepts.discovery.sides import Side
from hcep_core.concepts.loop import Run

# Regions of one kind fall into tight knots by pose, which a graph of few neighbours would keep apart.
_REACH_AMONG_REGIONS = 1 / 25


@dataclass(frozen=True)
class Sample:
    request: Request
    view: View
    chosen: np.ndarray
    """Among the view's rows."""

    @classmethod
    def of(cls, side: Side, request: Request) -> "Sample":
        """In the dataset's order, as which rows are for validation may have been drawn by class.

        Copies count once: they are each other's neighbours, which would pass for structure.
        """
        view = view_of(side, request.data, request.regions)
        distinct = {view.x[number].tobytes(): number for number in np.flatnonzero(view.seen_in(side, request.data))}
        chosen = np.array(list(distinct.values()), np.int64)
        if request.regions and view.is_region:
            elsewhere = request.regions.elsewhere(side, request.data)
            chosen = chosen[without_clutter(view.x[chosen], elsewhere, request.run.seed)]
        return cls(request, view, chosen)

    @property
    def x(self) -> np.ndarray:
        return self.view.x[self.chosen]

    def for_embeddings(self, grove: Grove) -> Grove:
        """One grown from regions keeps what it saw, and learns to estimate a region from the whole embedding."""
        data = self.request.data
        regions = self.request.regions
        view = self.view
        if regions is None or not view.is_region:
            return grove
        latents = np.full(len(data.x), -1, np.int32)
        latents[view.rows] = grove.latents(view.x)
        points = regions.of(grove.side)[self.chosen].astype(np.float16)
        sightings = Sightings(latents, view.rows[self.chosen], points, regions.book.axes, regions.book.centre)
        own = view.seen_in(grove.side, data)
        estimate = projection_onto(data.x[view.rows[own]], grove.projection(view.x[own]))
        return replace(grove, projection=estimate, sightings=sightings)


def grow_from(samples: Mapping[Side, Sample], run: Run) -> list[Grove]:
    """Regions and whole images are grown apart, as they lie in different spaces."""
    regions = {side: sample.x for side, sample in samples.items() if sample.view.is_region}
    whole = {side: sample.x for side, sample in samples.items() if not sample.view.is_region}
    return [*grow(regions, run, _REACH_AMONG_REGIONS), *grow(whole, run)]
