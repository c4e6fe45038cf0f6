"""Folds of labelled embeddings: what each holds out, and what the others teach."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hcep_core.progress import Progress
from hcep_core.pursuit.arrays import Backend, batches, unit_rows
from hcep_core.pursuit.training_set import shuffled_by_class
from hcep_core.pursuit.whitening import Scatter

FOLDS = 10
HELD_OUT_ROWS = 600
_HELD_OUT_CELLS = 800_000
_CELLS_AT_ONCE = 1 << 24
_MOST_ROWS_AT_ONCE = 16384


@dataclass(frozen=True)
class Images:
    embeddings: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None
    basis: np.ndarray | None = None
    """(d, k), if the embeddings are coordinates along its axes."""

    @property
    def width(self) -> int:
        return self.embeddings.shape[1]

    def take(self, rows: np.ndarray | slice) -> "Images":
        weights = None if self.weights is None else self.weights[rows]
        return Images(self.embeddings[rows], self.targets[rows], weights, self.basis)

    def unit(self, first: int = 0) -> "Images":
        return replace(self, embeddings=unit_rows(self.embeddings, first))


class Moments:
    """Weighted sums over each fold's unit embeddings, from which the scatter of any set of folds follows."""

    def __init__(self, n_classes: int, width: int, basis: np.ndarray | None) -> None:
        self.n_classes = n_classes
        self._basis = basis
        self._sums = np.zeros((FOLDS + 1, n_classes, width))
        self._sizes = np.zeros((FOLDS + 1, n_classes))
        self._grams = np.zeros((FOLDS + 1, width, width))

    def add(self, fold: int, images: Images, backend: Backend) -> None:
        """The images must be in order of class."""
        x = images.embeddings.astype(np.float64)
        classes, starts, counts = np.unique(images.targets, return_index=True, return_counts=True)
        if images.weights is None:
            self._sums[fold, classes] += np.add.reduceat(x, starts)
            self._sizes[fold, classes] += counts
        else:
            self._sums[fold, classes] += np.add.reduceat(x * images.weights[:, None], starts)
            self._sizes[fold, classes] += np.add.reduceat(images.weights, starts)
            x *= np.sqrt(images.weights)[:, None]
        on_device = backend.put(x, backend.precise)
        self._grams[fold] += backend.get(on_device.T @ on_device)

    def scatter(self, without: int | None = None) -> Scatter:
        """Of all the folds, or all but one."""
        folds = [fold for fold in range(FOLDS + 1) if fold != without]
        total = _sum_of(self._sums, folds)
        means = total / self._sizes[folds].sum(0)[:, None]
        return Scatter(means, _sum_of(self._grams, folds) - total.T @ means, self._basis)


def _sum_of(arrays: np.ndarray, chosen: list[int]) -> np.ndarray:
    """Of ``arrays[chosen]``, without the copy that indexing would make."""
    total = np.zeros_like(arrays[0])
    for number in chosen:
        total += arrays[number]
    return total


@dataclass(frozen=True)
class Trial:
    """Unit embeddings from one fold, and what the other folds teach."""

    held_out: Images
    scatter: Scatter


def batches_of(embeddings: np.ndarray) -> Iterator[slice]:
    size = min(_MOST_ROWS_AT_ONCE, _CELLS_AT_ONCE // embeddings.shape[1] + 1)
    return batches(len(embeddings), size)


def assign_folds(targets: np.ndarray, counts: np.ndarray, seed: int) -> np.ndarray:
    """Stratified folds. A class's only image is in a fold of its own, never held out; -1 marks unused rows."""
    rows, _ = shuffled_by_class(targets, seed)
    folds = np.full(len(targets), -1)
    used = int(np.clip(np.median(counts), 4, FOLDS))  # more folds than a class has images would add only time
    folds[rows] = np.where(counts[targets[rows]] > 1, np.arange(len(rows)) % used, FOLDS)
    return folds


def sum_moments(images: Images, folds: np.ndarray, n_classes: int, backend: Backend, progress: Progress) -> Moments:
    moments = Moments(n_classes, images.width, images.basis)
    for rows in batches_of(images.embeddings):
        progress("Fitting prototypes", rows.start, len(folds))
        batch = images.take(rows).unit(rows.start)
        fold_of = folds[rows]
        for fold in np.unique(fold_of[fold_of >= 0]):
            members = np.flatnonzero(fold_of == fold)
            members = members[np.argsort(batch.targets[members], kind="stable")]
            moments.add(fold, batch.take(members), backend)
    return moments


def hold_out(images: Images, folds: np.ndarray, moments: Moments, seed: int) -> list[Trial]:
    """A trial for each fold that has images, on few enough of them that tuning stays quick."""
    rng = np.random.default_rng(seed)
    limit = min(HELD_OUT_ROWS, _HELD_OUT_CELLS // moments.n_classes + 1)
    trials = []
    for fold in range(FOLDS):
        rows = np.sort(rng.permutation(np.flatnonzero(folds == fold))[:limit])
        if len(rows):
            trials.append(Trial(images.take(rows).unit(), moments.scatter(without=fold)))
    return trials
