"""Learning a ``Fit`` from labelled embeddings, or from the text embeddings of the classes' names.

Each class has one prototype, since several gained nothing on validation images.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.sampling import sample_of, shuffled_by_class
from hcep_core.linalg.vectors import batches, check_shape, membership, to_unit, unit_rows
from hcep_core.linalg.whitening import MAX_WIDTH, Scatter, Whitening, basis_of
from hcep_core.pursuit.cross_validation import (
    DEFAULT_RIDGE,
    CrossValidation,
    Fold,
    Tuning,
    scaled_whitening,
    weighted_deviation,
)
from hcep_core.pursuit.parameters import Fit, Shaping, Temperature, centred_names
from hcep_core.runtime.devices import Backend
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.progress import Progress, silent

_TEXT_RIDGE = 10.0  # of the ridges that tuning tries, the least zero-shot log loss on CIFAR-100's training images
_FOLDS = 10
_HELD_OUT_ROWS = 600
_HELD_OUT_CELLS = 800_000
"""The most rows, and rows times classes, that one fold scores, so that tuning stays quick."""
_ROWS_AT_ONCE = 16384
_CELLS_AT_ONCE = 1 << 24


def fit_texts(tree: Hierarchy, prompts: np.ndarray, typical_cosine: float, logit_scale: float) -> Fit:
    """From text embeddings (classes, prompts, d). The temperature is the one the backbone was trained with."""
    temperature = Temperature(2 * typical_cosine / logit_scale)
    means = unit_rows(prompts.mean(1))
    return Fit(tree.classes, means, _TEXT_RIDGE, temperature, familiar=typical_cosine / 2, prior=typical_cosine)


def fit_images(
    tree: Hierarchy,
    embeddings: np.ndarray,
    targets: np.ndarray,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = silent,
    names: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    ridge: float | None = None,
    tuning: Tuning | None = None,
) -> Fit:
    """From embeddings (n, d), read once, and their positions in ``tree.classes``. Rows with target -1 are left out.

    ``names`` (classes, d) are text embeddings, which count for as much as they help on held-out images.
    ``weights`` (n,) are positive and average one. They count in the means, the scatter and every held-out measure.
    Without a ``ridge``, cross-validation chooses it. An earlier ``tuning`` takes the place of cross-validation.
    """
    images = _Images(check_shape(embeddings), targets, np.ones(len(targets)) if weights is None else weights)
    counts = _count_classes(tree, targets)
    if len(counts) == 1:
        return _fit_one_class(tree, images, seed, progress)
    _check_size(int(counts.sum()), images.width)
    if counts.sum() < images.width:
        images = _in_their_span(images, names)

    backend = Backend(device)
    fold_of = _assign_folds(images.targets, counts, seed)
    moments = _Moments(images, fold_of, len(counts), backend, progress)
    shaping = Shaping(counts, names)
    if counts.max() == 1:
        return _fit_single_images(tree, moments, shaping, ridge)

    if tuning is None:
        folds, held_out = _hold_out(images, fold_of, moments, seed)
        in_span = shaping if names is None or images.basis is None else Shaping(counts, names @ images.basis)
        validation = CrossValidation(
            tree, folds, images.targets[held_out], images.weights[held_out], in_span, backend, progress
        )
        tuning = _tune(validation, ridge, is_weighted=weights is not None)
    settings = tuning.settings
    means, whitening = moments.means_and_whitening(settings.shrinkage)
    return Fit(
        classes=tree.classes,
        means=means,
        ridge=settings.ridge,
        temperature=tuning.temperature,
        familiar=tuning.familiar,
        shrinkage=settings.shrinkage,
        whitening=whitening,
        shaping=settings.applied_to(shaping),
    )


@dataclass(frozen=True)
class _Images:
    embeddings: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    basis: np.ndarray | None = None
    """(d, k), if the embeddings are coordinates along its axes."""

    @property
    def width(self) -> int:
        return self.embeddings.shape[1]

    def unit_batches(self, progress: Progress = silent) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows that have a target, and their unit embeddings, a batch at a time."""
        count = len(self.targets)
        for batch in batches(count, min(_ROWS_AT_ONCE, _CELLS_AT_ONCE // self.width + 1)):
            progress("Fitting prototypes", batch.start, count)
            used = np.flatnonzero(self.targets[batch] >= 0)
            yield batch.start + used, unit_rows(self.embeddings[batch], batch.start)[used]


def _count_classes(tree: Hierarchy, targets: np.ndarray) -> np.ndarray:
    """(classes,): the number of images of each, none of which may be zero."""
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


def _in_their_span(images: _Images, names: np.ndarray | None) -> _Images:
    """The images that have a target, as coordinates. Lengths and angles stay, so every held-out measure does."""
    x = np.concatenate([unit for _, unit in images.unit_batches()])
    basis = basis_of(x if names is None else np.concatenate([x, names]))
    used = images.targets >= 0
    return _Images(x @ basis, images.targets[used], images.weights[used], basis)


def _assign_folds(targets: np.ndarray, counts: np.ndarray, seed: int) -> np.ndarray:
    """(n,): stratified folds. A class's only image is in an extra fold, never held out; -1 marks unused rows."""
    rows, _ = shuffled_by_class(targets, seed)
    fold_of = np.full(len(targets), -1)
    n_folds = int(np.clip(np.median(counts), 4, _FOLDS))  # more folds than a class has images would add only time
    fold_of[rows] = np.where(counts[targets[rows]] > 1, np.arange(len(rows)) % n_folds, _FOLDS)
    return fold_of


class _Moments:
    """Weighted sums over each fold's unit embeddings, from which the means and scatter of any set of folds follow."""

    def __init__(
        self, images: _Images, fold_of: np.ndarray, n_classes: int, backend: Backend, progress: Progress
    ) -> None:
        self.n_classes = n_classes
        self._basis = images.basis
        self._sizes = np.zeros((_FOLDS + 1, n_classes))
        self._sums = np.zeros((_FOLDS + 1, n_classes, images.width))
        self._grams = np.zeros((_FOLDS + 1, images.width, images.width))
        for rows, x in images.unit_batches(progress):
            for fold in np.unique(fold_of[rows]):
                inside = fold_of[rows] == fold
                own = x[inside].astype(np.float64)
                weights = images.weights[rows[inside]]
                classes, positions = np.unique(images.targets[rows[inside]], return_inverse=True)
                members = membership(positions, len(classes), weights)
                self._sizes[fold, classes] += members.sum(1)
                self._sums[fold, classes] += members @ own
                own *= np.sqrt(weights)[:, None]
                on_device = backend.put(own, backend.precise)
                self._grams[fold] += backend.get(on_device.T @ on_device)

    def means_and_scatter(self, without: int | None = None) -> tuple[np.ndarray, Scatter]:
        """The class means (classes, k) and the scatter about them, of all the folds or of all but one."""
        chosen = (np.arange(_FOLDS + 1) != without).astype(float)
        sums = np.tensordot(chosen, self._sums, 1)
        means = sums / (chosen @ self._sizes)[:, None]
        return means, Scatter(np.tensordot(chosen, self._grams, 1) - sums.T @ means, self._basis, noise=1e-4)

    def means_and_whitening(self, shrinkage: float) -> tuple[np.ndarray, Whitening]:
        """The class means (classes, d) and the whitening of all the folds, in the embeddings' own space."""
        means, scatter = self.means_and_scatter()
        if self._basis is not None:
            means = means @ self._basis.T
        return means, scaled_whitening(means, scatter.whitening(shrinkage, np.float64))


def _hold_out(images: _Images, fold_of: np.ndarray, moments: _Moments, seed: int) -> tuple[list[Fold], np.ndarray]:
    """A sample of each fold that has images, and the rows of all the samples in turn."""
    rng = np.random.default_rng(seed)
    limit = min(_HELD_OUT_ROWS, _HELD_OUT_CELLS // moments.n_classes + 1)
    samples = [np.sort(sample_of(np.flatnonzero(fold_of == fold), limit, rng)) for fold in range(_FOLDS)]
    folds = [
        Fold(unit_rows(images.embeddings[rows]), *moments.means_and_scatter(without=fold))
        for fold, rows in enumerate(samples)
        if len(rows)
    ]
    return folds, np.concatenate(samples)


def _tune(validation: CrossValidation, ridge: float | None, is_weighted: bool) -> Tuning:
    settings = validation.tune(ridge)
    cosines = np.concatenate([(fold.held_out @ to_unit(fold.means).T).max(1) for fold in validation.folds])
    familiar = _familiar_cosine(cosines, validation.weights if is_weighted else None)
    return Tuning(settings, validation.score(settings, sloped=True).temperature, familiar)


def _familiar_cosine(cosines: np.ndarray, weights: np.ndarray | None) -> float:
    """A threshold under nearly all the cosines (n,) of held-out images with their nearest class."""
    least_typical = np.quantile(cosines, 0.01, weights=weights, method="linear" if weights is None else "inverted_cdf")
    # Few images understate the spread, so the threshold keeps a margin below the least typical of them.
    return float(least_typical - weighted_deviation(cosines, weights) / 2 - 0.3 / len(cosines) ** 0.5)


def _fit_one_class(tree: Hierarchy, images: _Images, seed: int, progress: Progress) -> Fit:
    """With no second class there is nothing to tune, and no need to whiten."""
    total = np.zeros(images.width)
    for _, x in images.unit_batches(progress):
        total += x.sum(0, dtype=np.float64)
    used = np.flatnonzero(images.targets >= 0)
    held_out = unit_rows(images.embeddings[np.sort(sample_of(used, _FOLDS * _HELD_OUT_ROWS, seed))])
    cosines = np.einsum("nd,nd->n", held_out, to_unit(total - held_out))  # each with the mean of the others
    return Fit(tree.classes, total[None] / len(used), DEFAULT_RIDGE, Temperature(), _familiar_cosine(cosines, None))


def _fit_single_images(tree: Hierarchy, moments: _Moments, shaping: Shaping, ridge: float | None) -> Fit:
    """With one image a class nothing can be held out, so the gaps between classes set the scale.

    The names count for more, and the answers are surer, the more of the images they fit.
    """
    means, whitening = moments.means_and_whitening(shrinkage=1.0)
    points = whitening(means)
    sample = np.arange(0, len(points), len(points) // 500 + 1)
    gaps = (points[sample] ** 2).sum(1)[:, None] + (points**2).sum(1) - 2 * points[sample] @ points.T
    nearest_gaps = np.partition(gaps, 1)[:, 1]  # the second, since each class is nearest to itself
    nearest_cosines = np.partition(means[sample] @ means.T, -2)[:, -2]
    named = 0.0 if shaping.names is None else _share_nearest_own_name(means, shaping.names)
    return Fit(
        classes=tree.classes,
        means=means,
        ridge=1.0 if ridge is None else ridge,
        temperature=Temperature(max(float(np.median(nearest_gaps)) / (10 + 10 * named), 1e-3)),
        familiar=float(nearest_cosines.min()) - 0.05,
        whitening=whitening,
        shaping=replace(shaping, name_weight=2 * named),
    )


def _share_nearest_own_name(means: np.ndarray, names: np.ndarray) -> float:
    """The share of classes that are nearer to their own name than to any other, beyond chance."""
    nearest = ((means - means.mean(0)) @ centred_names(names).T).argmax(1)
    return max(float((nearest == np.arange(len(means))).mean()) - 1 / len(means), 0.0)
