"""Learning prototypes, and choosing the `exact` solver's settings by cross-validation on the training data."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hcep_core.errors import HcepError, name_some
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.arrays import Backend, batches, check_shape, unit_rows
from hcep_core.pursuit.calibration import Calibration, Temperature, calibrate, deviation
from hcep_core.pursuit.dictionary import Dictionary
from hcep_core.pursuit.fit import Fit
from hcep_core.pursuit.solvers.exact import PathSolver
from hcep_core.pursuit.training_set import shuffled_by_class
from hcep_core.pursuit.whitening import Scatter
from hcep_core.spans import MAX_WIDTH, basis_of

SHRINKAGES = (0.02, 0.05, 0.15, 0.3, 0.5, 0.7, 0.9)
RIDGES = (0.03, 0.1, 0.3, 1.0, 10.0)
_FOLDS = 10
_CELLS_AT_ONCE = 1 << 24
_MOST_ROWS_AT_ONCE = 16384
_HELD_OUT_ROWS = 600
_HELD_OUT_CELLS = 800_000
_FIRST_RIDGE = 0.3  # in use while the shrinkage is chosen
_TEXT_RIDGE = 10.0  # of RIDGES, the least zero-shot log loss on CIFAR-100's training images


def fit_texts(tree: Hierarchy, prompts: np.ndarray, typical_cosine: float, logit_scale: float) -> Fit:
    """From text embeddings (classes, prompts, d). The temperature is the one the backbone was trained with."""
    temperature = Temperature(2 * typical_cosine / logit_scale)
    means = unit_rows(prompts.mean(1))
    return Fit(tree.classes, means, _TEXT_RIDGE, temperature, familiar=typical_cosine / 2, prior=typical_cosine)


def fit_images(
    tree: Hierarchy,
    embeddings: np.ndarray,
    targets: np.ndarray,
    ridge: float | None = None,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = silent,
    weights: np.ndarray | None = None,
) -> Fit:
    """From embeddings (n, d), read once, and their positions in ``tree.classes``. Rows with target -1 are left out.

    ``weights`` (n,) are positive and average one. They count in the means, the scatter and every held-out measure.
    """
    images = _Images(check_shape(embeddings), targets, weights)
    backend = Backend(device)
    counts = _count_classes(tree, targets)
    _check_size(int(counts.sum()), images.width)
    if counts.sum() < images.width:
        images = _in_their_span(images)
    folds = _assign_folds(images.targets, counts, seed)
    moments = _sum_moments(images, folds, len(counts), backend, progress)
    trials = _hold_out(images, folds, moments, seed)
    whole = moments.scatter()
    if not trials:
        return _fit_single_images(tree, whole, ridge)
    validation = _CrossValidation(tree, trials, backend, progress)
    shrinkage, ridge = validation.tune(ridge)
    return Fit(
        classes=tree.classes,
        means=whole.lifted_means(),
        ridge=ridge,
        temperature=validation.judge(shrinkage, ridge, sloped=True).temperature,
        familiar=validation.familiar(),
        shrinkage=shrinkage,
        whitening=whole.lifted_whitening(shrinkage),
    )


def fit_classes(
    tree: Hierarchy, embeddings: np.ndarray, targets: np.ndarray, seed: int, device: str, progress: Progress
) -> Fit:
    """For any number of them."""
    if len(tree.leaves) == 1:
        return _fit_one_class(tree, embeddings, targets, seed, progress)
    return fit_images(tree, embeddings, targets, None, seed, device, progress)


def _fit_one_class(
    tree: Hierarchy, embeddings: np.ndarray, targets: np.ndarray, seed: int = 0, progress: Progress = silent
) -> Fit:
    """As ``fit_images``, for a tree of one leaf. With no rival there is nothing to tune, and no need to whiten."""
    embeddings = check_shape(embeddings)
    total = np.zeros(embeddings.shape[1])
    for rows in _batches_of(embeddings):
        progress("Fitting prototypes", rows.start, len(embeddings))
        total += unit_rows(embeddings[rows], rows.start)[targets[rows] >= 0].sum(0, dtype=np.float64)
    used = np.flatnonzero(targets >= 0)
    sample = np.sort(np.random.default_rng(seed).permutation(used)[: _FOLDS * _HELD_OUT_ROWS])
    held_out = unit_rows(embeddings[sample])
    cosines = np.einsum("nd,nd->n", held_out, _directions(total - held_out))  # each with the mean of the others
    return Fit(tree.classes, total[None] / len(used), _FIRST_RIDGE, Temperature(), _familiar_cosine(cosines, None))


@dataclass(frozen=True)
class _Images:
    embeddings: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None
    basis: np.ndarray | None = None
    """(d, k), if the embeddings are coordinates along its axes."""

    @property
    def width(self) -> int:
        return self.embeddings.shape[1]

    def take(self, rows: np.ndarray | slice) -> "_Images":
        weights = None if self.weights is None else self.weights[rows]
        return _Images(self.embeddings[rows], self.targets[rows], weights, self.basis)

    def unit(self, first: int = 0) -> "_Images":
        return replace(self, embeddings=unit_rows(self.embeddings, first))


class _Moments:
    """Weighted sums over each fold's unit embeddings, from which the scatter of any set of folds follows."""

    def __init__(self, n_classes: int, width: int, basis: np.ndarray | None) -> None:
        self.n_classes = n_classes
        self._basis = basis
        self._sums = np.zeros((_FOLDS + 1, n_classes, width))
        self._sizes = np.zeros((_FOLDS + 1, n_classes))
        self._grams = np.zeros((_FOLDS + 1, width, width))

    def add(self, fold: int, images: _Images, backend: Backend) -> None:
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
        folds = [fold for fold in range(_FOLDS + 1) if fold != without]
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
class _Trial:
    """Unit embeddings from one fold, and what the other folds teach."""

    held_out: _Images
    scatter: Scatter


class _CrossValidation:
    def __init__(self, tree: Hierarchy, trials: list[_Trial], backend: Backend, progress: Progress) -> None:
        self._tree = tree
        self._trials = trials
        self._backend = backend
        self._progress = progress
        self._targets = np.concatenate([trial.held_out.targets for trial in trials])
        weights = [trial.held_out.weights for trial in trials if trial.held_out.weights is not None]
        self._weights = np.concatenate(weights) if weights else None

    def judge(self, shrinkage: float, ridge: float, sloped: bool = False) -> Calibration:
        """The held-out log loss under these settings, at the temperature that suits them."""
        self._progress("Tuning the solver", 0, 0)
        scores = []
        for trial in self._trials:
            whitening = trial.scatter.whitening(shrinkage)
            dictionary = Dictionary.from_leaves(self._tree, whitening(trial.scatter.means))
            solver = PathSolver(dictionary, ridge, whitening=whitening, backend=self._backend)
            scores.append(solver.leaf_scores(trial.held_out.embeddings))
        return calibrate(np.concatenate(scores), self._targets, sloped, self._weights)

    def tune(self, ridge: float | None) -> tuple[float, float]:
        """The shrinkage of least loss, and then, unless one is given, the ridge."""
        first_ridge = _FIRST_RIDGE if ridge is None else ridge
        by_shrinkage = {value: self.judge(value, first_ridge).loss for value in SHRINKAGES}
        shrinkage = min(by_shrinkage, key=by_shrinkage.__getitem__)
        if ridge is not None:
            return shrinkage, ridge
        by_ridge = {first_ridge: by_shrinkage[shrinkage]}
        for value in RIDGES:
            if value != first_ridge:
                by_ridge[value] = self.judge(shrinkage, value).loss
        return shrinkage, min(by_ridge, key=by_ridge.__getitem__)

    def familiar(self) -> float:
        """A cosine with the nearest class that nearly every held-out image exceeds."""
        nearest = np.concatenate(
            [(trial.held_out.embeddings @ _directions(trial.scatter.means).T).max(1) for trial in self._trials]
        )
        return _familiar_cosine(nearest, self._weights)


def _familiar_cosine(nearest: np.ndarray, weights: np.ndarray | None) -> float:
    """A threshold under nearly all of ``nearest`` (n,), the cosines of held-out images with their nearest class."""
    if weights is None:
        least_typical = np.quantile(nearest, 0.01)
    else:
        least_typical = np.quantile(nearest, 0.01, weights=weights, method="inverted_cdf")
    # Few images understate the spread, so the threshold keeps a margin below the least typical of them.
    return float(least_typical - deviation(nearest, weights) / 2 - 0.3 / len(nearest) ** 0.5)


def _directions(means: np.ndarray) -> np.ndarray:
    return (means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-12)).astype(np.float32)


def _count_classes(tree: Hierarchy, targets: np.ndarray) -> np.ndarray:
    """(classes,): the number of images of each, none of which may be zero."""
    if len(tree.classes) < 2:
        raise HcepError("There is only one class, so there is nothing to tell apart. Give at least two.")
    counts = np.bincount(targets[targets >= 0], minlength=len(tree.classes))
    if not counts.all():
        absent = name_some(tree.classes[number] for number in np.flatnonzero(counts == 0))
        raise HcepError(f"The class {absent} has no training image. Add one, or remove the class.")
    return counts


def _check_size(n_rows: int, width: int) -> None:
    if min(n_rows, width) > MAX_WIDTH:
        raise HcepError(
            f"The embeddings have {width:,} numbers a row, and the limit for so many rows is {MAX_WIDTH:,}. "
            "Reduce them, with PCA for example."
        )


def _batches_of(embeddings: np.ndarray) -> Iterator[slice]:
    size = min(_MOST_ROWS_AT_ONCE, _CELLS_AT_ONCE // embeddings.shape[1] + 1)
    return batches(len(embeddings), size)


def _in_their_span(images: _Images) -> _Images:
    """Those that have a target, as coordinates (n, n). Lengths and angles stay, so every held-out measure does."""
    parts = []
    for rows in _batches_of(images.embeddings):
        parts.append(unit_rows(images.embeddings[rows], rows.start)[images.targets[rows] >= 0])
    x = np.concatenate(parts)
    basis = basis_of(x)
    return replace(images.take(np.flatnonzero(images.targets >= 0)), embeddings=x @ basis, basis=basis)


def _assign_folds(targets: np.ndarray, counts: np.ndarray, seed: int) -> np.ndarray:
    """Stratified folds. A class's only image is in a fold of its own, never held out; -1 marks unused rows."""
    rows, _ = shuffled_by_class(targets, seed)
    folds = np.full(len(targets), -1)
    used = int(np.clip(np.median(counts), 4, _FOLDS))  # more folds than a class has images would add only time
    folds[rows] = np.where(counts[targets[rows]] > 1, np.arange(len(rows)) % used, _FOLDS)
    return folds


def _sum_moments(images: _Images, folds: np.ndarray, n_classes: int, backend: Backend, progress: Progress) -> _Moments:
    moments = _Moments(n_classes, images.width, images.basis)
    for rows in _batches_of(images.embeddings):
        progress("Fitting prototypes", rows.start, len(folds))
        batch = images.take(rows).unit(rows.start)
        fold_of = folds[rows]
        for fold in np.unique(fold_of[fold_of >= 0]):
            members = np.flatnonzero(fold_of == fold)
            members = members[np.argsort(batch.targets[members], kind="stable")]
            moments.add(fold, batch.take(members), backend)
    return moments


def _hold_out(images: _Images, folds: np.ndarray, moments: _Moments, seed: int) -> list[_Trial]:
    """A trial for each fold that has images, on few enough of them that tuning stays quick."""
    rng = np.random.default_rng(seed)
    limit = min(_HELD_OUT_ROWS, _HELD_OUT_CELLS // moments.n_classes + 1)
    trials = []
    for fold in range(_FOLDS):
        rows = np.sort(rng.permutation(np.flatnonzero(folds == fold))[:limit])
        if len(rows):
            trials.append(_Trial(images.take(rows).unit(), moments.scatter(without=fold)))
    return trials


def _fit_single_images(tree: Hierarchy, scatter: Scatter, ridge: float | None) -> Fit:
    """With one image a class nothing can be held out, so the gaps between classes set the scale."""
    points = scatter.whitening(1.0)(scatter.means)
    sample = np.arange(0, len(points), len(points) // 500 + 1)
    gaps = (points[sample] ** 2).sum(1)[:, None] + (points**2).sum(1) - 2 * points[sample] @ points.T
    nearest_gaps = np.partition(gaps, 1)[:, 1]  # the second, since each class is nearest to itself
    unit = _directions(scatter.means)
    nearest_cosines = np.partition(unit[sample] @ unit.T, -2)[:, -2]
    return Fit(
        classes=tree.classes,
        means=scatter.lifted_means(),
        ridge=1.0 if ridge is None else ridge,
        temperature=Temperature(max(float(np.median(nearest_gaps)) / 6, 1e-3)),
        familiar=float(nearest_cosines.min()) - 0.05,
        whitening=scatter.lifted_whitening(1.0),
    )
