"""The map of all of a workspace's images: where each lies, its colour, and the names of the regions."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from threading import Lock
from typing import NamedTuple, TypedDict

import numpy as np
from cachetools import LRUCache, cached
from PIL import Image, ImageDraw

from hcep_core.datasets.dataset import SPLITS
from hcep_core.linalg.sampling import sample_of
from hcep_core.linalg.vectors import unit_rows
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.images import blocks_of
from hcep_core.store.results import can_open_concepts, read_map
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.geometry import place_others
from hcep_core.tasks.review.review import Reviewer

_MOST_COLOURS = 250
_MOST_NUMBERS_AS_NAMES = 12
_QUANTILES = 6
_MOST_NAMES = 2000
_SAMPLED = 200
_LASSO_PIXELS = 2048


class Layout(NamedTuple):
    method: str
    places: np.ndarray
    """(n, 2), from -1 to 1."""


class Colouring(NamedTuple):
    names: list[str]
    codes: np.ndarray
    """(n,): each image's position in ``names``, or -1 for none."""
    is_ordered: bool = False


class Region(TypedDict):
    name: str
    x: float
    y: float
    radius: float
    """Within which half of its images lie."""
    has_finer: bool


class Concepts(NamedTuple):
    """Those that whole images have. Parents come before their children."""

    ids: list[str]
    names: list[str]
    parents: list[str | None]
    members: list[np.ndarray]
    """Each one's rows."""


def _made_from(workspace: Workspace, *artifacts: str) -> tuple[object, ...]:
    """Labels are left out, so that a decision moves nothing."""
    return workspace.folder, len(workspace.images), *workspace.stamp("dataset", *artifacts).values()


@cached(LRUCache(3), lambda workspace, progress=silent: _made_from(workspace, "map"), Lock())
def layout_of(workspace: Workspace, progress: Progress = silent) -> Layout:
    """The stored UMAP, with any later images placed on it; or a PCA until there is one."""
    images = workspace.images
    is_stored = workspace.status("map") in ("ready", "stale") and "dataset" not in workspace.changes_under("map")
    rows, places = read_map(workspace) if is_stored else (np.zeros(0, np.int64), np.zeros(0))
    if len(rows):
        method, places = "UMAP", place_others(workspace, rows, places[: len(rows)], progress)
    else:
        sample = unit_rows(images.embeddings[np.sort(sample_of(np.arange(len(images)), 5000))])
        axes = np.linalg.eigh(np.atleast_2d(np.cov(sample.T, ddof=0)))[1][:, [-1, -min(2, sample.shape[1])]]
        blocks = blocks_of(images.embeddings, np.arange(len(images)))
        method, places = "PCA", np.concatenate([unit_rows(block) @ axes for block, _ in blocks])
    places = places - (places.min(0) + places.max(0)) / 2
    return Layout(method, (0.95 * places / max(np.abs(places).max(), 1e-9)).astype(np.float32))


def _concepts_key(workspace: Workspace, progress: Progress = silent) -> tuple[object, ...]:
    from_model = can_open_concepts(workspace)
    return _made_from(workspace, *(("concepts", "edits", "answers") if from_model else ("labels", "hierarchy")))


@cached(LRUCache(3), _concepts_key, Lock())
def concepts_on_map(workspace: Workspace, progress: Progress = silent) -> Concepts:
    """The concept model's, or without one the nodes of the tree."""
    if can_open_concepts(workspace):
        from hcep_core.tasks.discover.labels import concepts_of_images  # imported late, as it loads PyTorch

        with suppress(HcepError):
            tree, present = concepts_of_images(workspace, None, progress)
            kept = {n: own for n, own in enumerate(tree.concepts) if not own.part and not own.attribute}
            ids, names, parents = ([getattr(own, key) for own in kept.values()] for key in ("id", "name", "parent"))
            return Concepts(ids, names, parents, [np.flatnonzero(present[:, number]) for number in kept])
    nodes = workspace.tree
    order = np.argsort(workspace.leaves, kind="stable")
    bounds = np.searchsorted(workspace.leaves[order], np.arange(len(nodes) + 1))
    members = [[order[bounds[node] : bounds[node + 1]]] for node in range(len(nodes))]
    for leaf in nodes.leaves.tolist():
        for node in nodes.path(leaf)[:-1]:
            members[node].append(members[leaf][0])
    above = [nodes.ids[parent] if parent >= 0 else None for parent in nodes.parents.tolist()]
    return Concepts(list(nodes.ids), list(nodes.names), above, list(map(np.concatenate, members)))


@cached(LRUCache(3), lambda workspace: (_made_from(workspace, "map"), _concepts_key(workspace)), Lock())
def regions_of(workspace: Workspace) -> list[Region]:
    """The largest first. A name stands where its images are densest, as their middle may be empty."""
    places, concepts = layout_of(workspace).places, concepts_on_map(workspace)
    by_size = sorted(range(len(concepts.ids)), key=lambda number: -len(concepts.members[number]))
    regions = []
    for number in by_size[:_MOST_NAMES]:
        if len(rows := concepts.members[number]):
            own = places[rows[:: len(rows) // _SAMPLED + 1]]
            distances = np.linalg.norm(own[:, None] - own, axis=2)
            densest = np.quantile(distances, 0.3, axis=1).argmin()
            x, y = own[densest].tolist()
            has_finer = concepts.ids[number] in concepts.parents
            radius = float(np.median(distances[densest]))
            regions.append(Region(name=concepts.names[number], x=x, y=y, radius=radius, has_finer=has_finer))
    return regions


def colour_options(workspace: Workspace) -> dict[str, str]:
    """What ``colouring`` takes, each with its title."""
    concepts = concepts_on_map(workspace)
    options = {"label": "Label", "concept": "Finest concept", "split": "Split", "error": "Errors"}
    options |= {f"column:{name}": f"Column: {name}" for name in workspace.images.column_names()}
    return options | {
        f"concept:{id}": f"Concept: {name}" for id, name in zip(concepts.ids, concepts.names, strict=True)
    }


def colouring(reviewer: Reviewer, workspace: Workspace, option: str) -> Colouring:
    images = workspace.images
    kind, _, name = option.partition(":")
    codes = np.full(len(images), -1)
    if kind == "label":
        return _commonest(list(workspace.tree.names), workspace.leaves)
    if kind == "split":
        return Colouring(list(SPLITS), images.split)
    if kind == "error":
        codes[reviewer.errors.rows] = reviewer.errors.wrong
        whose = "your model" if reviewer.answers == "prediction" else "cross-validation"
        return Colouring([f"right, by {whose}", "wrong"], codes)
    if kind == "column":
        return _by_cells(images.fact(name))
    concepts = concepts_on_map(workspace)
    if name:
        codes[concepts.members[concepts.ids.index(name)]] = 0
        return Colouring(["has it"], codes)
    for number, rows in enumerate(concepts.members):
        codes[rows] = number
    return _commonest(concepts.names, codes)


def _commonest(names: Sequence[str], codes: np.ndarray) -> Colouring:
    """With the commonest first. Past the number of colours, the rest have none."""
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    order = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_COLOURS)]
    ranks = np.full(len(names) + 1, -1)
    ranks[order] = np.arange(len(order))
    return Colouring([names[number] for number in order], ranks[codes])


def _by_cells(cells: np.ndarray) -> Colouring:
    """Numbers of many values go by their quantiles."""
    import pandas

    codes, values = pandas.factorize(pandas.Series(cells).mask(cells == ""))
    numbers = pandas.to_numeric(values, errors="coerce").astype(float)
    if len(values) <= _MOST_NUMBERS_AS_NAMES or not np.isfinite(numbers).all():
        return _commonest(list(values), codes)
    edges = np.unique(np.quantile(numbers[codes[codes >= 0]], np.linspace(0, 1, _QUANTILES + 1)))
    names = [f"{low:.3g} to {high:.3g}" for low, high in pairwise(edges)]
    return Colouring(names, np.append(np.searchsorted(edges[1:-1], numbers), -1)[codes], is_ordered=True)


def rows_inside(workspace: Workspace, polygon: Sequence[Sequence[float]]) -> np.ndarray:
    """Those of the images in a lasso that are not dropped."""
    corners = np.array(polygon, float).reshape(-1, 2)
    if len(corners) < 3 or not np.ptp(corners, axis=0).all():
        return np.zeros(0, np.int64)
    start, scale = corners.min(0), (_LASSO_PIXELS - 1) / np.ptp(corners, axis=0)
    mask = Image.new("1", (_LASSO_PIXELS, _LASSO_PIXELS))
    ImageDraw.Draw(mask).polygon(((corners - start) * scale).ravel().tolist(), 1)
    pixels = np.round((layout_of(workspace).places - start) * scale)
    rows = np.flatnonzero(((pixels >= 0) & (pixels < _LASSO_PIXELS)).all(1) & ~workspace.labelling.dropped)
    x, y = pixels[rows].astype(int).T
    return rows[np.asarray(mask)[y, x]]
