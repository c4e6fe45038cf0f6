"""Finding a tree of parts in a sample of images' patch vectors, with no labels.

k-means gives the atoms, and merging them by likeness and adjacency gives the candidate parts. Those that are real
are kept as the HiSAE's latents, and its encoder is trained on them.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hcep_core.concepts.parts.model import (
    PartEncoder,
    Parts,
    Scorer,
    assignments,
    maps_of,
    peaks_of,
    ridge_regression,
    thresholds_of,
)
from hcep_core.concepts.tree import Concept, ConceptTree
from hcep_core.linalg.sampling import sample_of
from hcep_core.linalg.vectors import batches, correlations, to_unit
from hcep_core.linalg.whitening import Projection

Units = Callable[[np.ndarray], np.ndarray]
"""From whitened patches (..., m) to activations (..., units)."""
MOST_IMAGES = 400
_MOST_PATCHES = 30_000
_DIMENSIONS = 128
_WHITENING_POWER = 0.2
_ATOMS = 256
_PATCHES_AN_ATOM = 30
_IMAGES_TO_COMPARE = 160
_LEAST_STABILITY = 0.7
_LARGEST_SHARE = 0.35
_MOST_OF_PARENT = 0.6
_SAME_MAPS = 0.95
_RIDGE = 1.0
_TRAINED_SHARE = 0.75
_LEAST_CORRELATION = 0.15
_LEAST_COHERENCE = 0.05
_LUMA = ((0.299,), (0.587,), (0.114,))


@dataclass(frozen=True)
class PatchSample:
    """Some images' patches, whitened a little, and their unit ``embeddings`` (n, d)."""

    projection: Projection
    points: np.ndarray
    """(n, rows, columns, m)."""
    embeddings: np.ndarray
    priority: np.ndarray
    """(patches,): the probability of drawing each. It is highest for those that say what is special in their image."""

    @classmethod
    def of(cls, vectors: np.ndarray, embeddings: np.ndarray) -> Self:
        """From patch vectors (n, rows, columns, d)."""
        from sklearn.decomposition import PCA

        flat = vectors.reshape(-1, vectors.shape[-1])
        with warnings.catch_warnings(action="ignore"):  # plain pictures have no variance
            analysis = PCA(min(_DIMENSIONS, *flat.shape), random_state=0).fit(sample_of(flat, _MOST_PATCHES))
        variances = analysis.explained_variance_
        scales = (variances + 0.02 * variances.mean() + 1e-12) ** -_WHITENING_POWER
        projection = Projection(analysis.mean_, (analysis.components_.T * scales).astype(np.float32))
        points = np.stack([projection(grid) for grid in vectors])

        special = to_unit(embeddings - embeddings.mean(0))
        alignment = np.einsum("nrcd,nd->nrc", vectors, special) - (special @ analysis.mean_)[:, None, None]
        priority = np.maximum(alignment.ravel(), 0).astype(np.float64) ** 2
        priority += priority.mean() + 1e-12
        return cls(projection, points, embeddings, priority / priority.sum())

    @property
    def flat(self) -> np.ndarray:
        return self.points.reshape(-1, self.points.shape[-1])

    @cached_property
    def some(self) -> np.ndarray:
        """The points of a few of the images, which suffice to compare units."""
        return sample_of(self.points, _IMAGES_TO_COMPARE)

    def peaks(self, units: Units) -> np.ndarray:
        """(n, units): the peak of each unit's map in each image."""
        return np.concatenate([peaks_of(maps_of(units(self.points[some]))) for some in batches(len(self.points), 16)])

    def draw(self, seed: int) -> np.ndarray:
        """(·, m): patches to learn from, in random order."""
        count = min(_MOST_PATCHES, len(self.priority))
        return self.flat[np.random.default_rng(seed).choice(len(self.priority), count, p=self.priority)]


def fit_parts(sample: PatchSample, seed: int, most: int | None = None) -> Parts | None:
    """At most so many parts, with numbers for names and no image's scores yet. None if none is stable."""
    atoms, holds = candidates(sample, seed)
    activations = _shares(sample.some, atoms, holds)
    stability = correlations(activations, _shares(sample.some, *candidates(sample, seed + 1))).max(1)
    is_small = activations.mean((0, 1, 2)) <= _LARGEST_SHARE
    is_real = (stability >= _LEAST_STABILITY) & is_small & ~_is_artefact(activations)
    kept = _distinct(holds, activations, stability, is_real)
    if not len(kept):
        return None

    encoder = _train(sample, atoms, holds[kept])
    peaks = sample.peaks(encoder)
    salience = _salience(sample, encoder, peaks)
    tree, order = _ranked_tree(encoder.parents, salience, most)
    return Parts(
        tree=tree,
        projection=sample.projection,
        encoder=replace(encoder, holds=encoder.holds[order], parents=tree.parents, weights=encoder.weights[order]),
        thresholds=thresholds_of(peaks[:, order]),
        scorer=Scorer.fit(peaks[:, order]),
        stability=stability[kept][order],
        salience=salience[order],
        scores=np.zeros((0, len(tree)), np.float16),
    )


def show_things(pictures: np.ndarray) -> bool:
    """Whether pictures (n, rows, columns, 3), shrunk to a pixel a patch, hold anything but noise and plain colour.

    Neighbouring pixels must vary together, beyond what their picture and their position give them. The patch vectors
    cannot tell, as a backbone sees shapes in noise, and they come back under any seed. Only luma counts, as
    compression smears colour between neighbours.
    """
    residuals = (pictures - pictures.mean(0)) @ _LUMA
    residuals -= residuals.mean((1, 2), keepdims=True)
    return bool(_coherence(residuals).max() > _LEAST_CORRELATION and residuals.var() > 1)


def kmeans(patches: np.ndarray, count: int, seed: int) -> np.ndarray:
    """(at most count, m): the unit centres of patches that are in random order. Few patches get few centres."""
    from sklearn.cluster import KMeans, kmeans_plusplus

    count = min(count, max(2, len(patches) // _PATCHES_AN_ATOM))
    start, _ = kmeans_plusplus(patches[: _PATCHES_AN_ATOM * count], count, random_state=seed, n_local_trials=1)
    with warnings.catch_warnings(action="ignore"):  # plain pictures have few distinct patches
        return to_unit(KMeans(count, init=start, max_iter=10).fit(patches).cluster_centers_)


def candidates(sample: PatchSample, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Atoms (atoms, m), and which of them each node of their merge tree holds (nodes, atoms), the root left out.

    An atom is described by its direction and by which atoms lie on the next patch, and merged by average linkage.
    """
    from scipy.cluster.hierarchy import linkage

    atoms = kmeans(sample.draw(seed), _ATOMS, seed)
    adjacency = np.zeros((len(atoms), len(atoms)), np.float32)
    for some in batches(len(sample.points), 16):
        shares = assignments(sample.points[some], atoms)
        for first, second in ((shares[:, 1:], shares[:, :-1]), (shares[:, :, 1:], shares[:, :, :-1])):
            adjacency += first.reshape(-1, len(atoms)).T @ second.reshape(-1, len(atoms))
    descriptions = np.hstack([to_unit(np.sqrt(adjacency + adjacency.T)), atoms])
    holds = list(np.eye(len(atoms), dtype=np.float32))
    for first, second, *_ in linkage(descriptions, "average", "cosine")[:-1].astype(int):
        holds.append(holds[first] + holds[second])
    return atoms, np.array(holds)


def _shares(points: np.ndarray, atoms: np.ndarray, holds: np.ndarray) -> np.ndarray:
    """(..., nodes): each node's share of the softmax of some points (..., m)."""
    return (assignments(points, atoms).reshape(-1, len(atoms)) @ holds.T).reshape(*points.shape[:-1], -1)


def _is_artefact(activations: np.ndarray) -> np.ndarray:
    """(nodes,), from activations (n, rows, columns, nodes): which are a position, a border or a register token.

    Position explains most of a small node of the first kind, and nearly all of a border. It explains much of a road
    too, or of a centred object, but those are large and vary; and of a stamp in a corner, but many images lack that
    altogether. Register tokens lie alone, anywhere.
    """
    variances = np.maximum(activations.var((0, 1, 2)), 1e-12)
    by_position = activations.mean(0)
    explained = by_position.var((0, 1)) / variances
    is_position = explained > np.where(by_position.mean((0, 1)) < 0.05, 0.5, 0.9)
    amounts = activations.mean((1, 2))
    is_position &= np.quantile(amounts, 0.25, axis=0) > 0.1 * np.quantile(amounts, 0.75, axis=0)

    residuals = activations - by_position
    residuals -= residuals.mean((1, 2), keepdims=True)
    return is_position | (_coherence(residuals) < _LEAST_COHERENCE)


def _coherence(residuals: np.ndarray) -> np.ndarray:
    """(channels,): the correlation between neighbours, in grids (n, rows, columns, channels) of mean zero."""
    down = (residuals[:, 1:] * residuals[:, :-1]).mean((0, 1, 2))
    across = (residuals[:, :, 1:] * residuals[:, :, :-1]).mean((0, 1, 2))
    return (down + across) / 2 / np.maximum(residuals.var((0, 1, 2)), 1e-9)


def _distinct(holds: np.ndarray, activations: np.ndarray, stability: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Of the ``allowed`` nodes that cover nearly the same patches, the most stable. The largest come first.

    Such are a node and most of it, and also two halves of one tight cluster, which share every patch between them.
    """
    shares = activations.mean((0, 1, 2))
    are_close = np.minimum.outer(shares, shares) > _MOST_OF_PARENT * np.maximum.outer(shares, shares)
    are_alike = (are_close & (holds @ holds.T > 0)) | (correlations(activations, activations) > _SAME_MAPS)
    kept: list[int] = []
    for node in np.argsort(-stability):
        if allowed[node] and not are_alike[node, kept].any():
            kept.append(node)
    return np.array(sorted(kept, key=lambda node: -holds[node].sum()), np.int64)


def _train(sample: PatchSample, atoms: np.ndarray, holds: np.ndarray) -> PartEncoder:
    """Give each latent the linear encoder that best predicts its share of the softmax, by ridge regression.

    Each is then scaled to be a little less active than that share is, on the latent's own patches.
    """
    above = np.tril(holds @ holds.T > 0, -1)
    parents = np.where(above, np.arange(len(holds)), -1).max(1)

    patches = sample_of(sample.flat, 2 * _MOST_PATCHES)
    targets = _shares(patches, atoms, holds)
    weights = ridge_regression(patches, targets, _RIDGE).T
    scales = (
        _TRAINED_SHARE
        * np.einsum("nu,nu->u", targets, targets)
        / np.maximum((weights * (targets.T @ patches)).sum(1), 1e-9)
    )
    return PartEncoder(atoms, holds, parents, weights * scales[:, None])


def _salience(sample: PatchSample, encoder: PartEncoder, peaks: np.ndarray) -> np.ndarray:
    """(parts,): the share of the embeddings' variance that its peaks explain, times its patches' priority squared.

    The first alone would favour the background too, which varies with whatever it surrounds.
    """
    variances = sample.embeddings.var(0)
    explained = correlations(peaks, sample.embeddings) ** 2 @ variances / max(variances.sum(), 1e-12)
    some = sample_of(np.arange(len(sample.priority)), _MOST_PATCHES)
    activations = encoder(sample.flat[some])
    priority = len(sample.priority) * sample.priority[some] @ activations / np.maximum(activations.sum(0), 1e-9)
    return explained * priority**2


def _ranked_tree(parents: np.ndarray, salience: np.ndarray, most: int | None) -> tuple[ConceptTree, np.ndarray]:
    """The ``most`` leading parts as concepts, and each one's position among those given.

    A part ranks with the most salient one in its branch, and so never below its children.
    """
    best = salience.copy()
    for part in reversed(np.flatnonzero(parents >= 0)):
        best[parents[part]] = max(best[parents[part]], best[part])
    ranked = np.argsort(-best, kind="stable")[:most].tolist()
    ids = {part: f"/part-{number}" for number, part in enumerate(ranked, 1)}  # no provided concept starts with a slash
    tree = ConceptTree(Concept(ids[p], f"Part {n}", ids.get(parents[p]), part=True) for n, p in enumerate(ranked, 1))
    positions = {id: part for part, id in ids.items()}
    return tree, np.array([positions[id] for id in tree.ids])
