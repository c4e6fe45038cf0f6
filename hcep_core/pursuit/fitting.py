"""Learning prototypes, and choosing the `exact` solver's settings by cross-validation on the training data."""

from collections.abc import Iterable

import numpy as np

from hcep_core.errors import HcepError, name_some
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.arrays import Backend, batches, check_shape, unit_rows
from hcep_core.pursuit.calibration import Temperature, calibrate
from hcep_core.pursuit.dictionary import Dictionary
from hcep_core.pursuit.fit import Fit
from hcep_core.pursuit.solvers.exact import PathSolver
from hcep_core.pursuit.whitening import Scatter

SHRINKAGES = (0.02, 0.05, 0.15, 0.3, 0.5, 0.7, 0.9)
RIDGES = (0.03, 0.1, 0.3, 1.0, 10.0)
_FOLDS = 10
_HELD_OUT_ROWS, _HELD_OUT_CELLS = 600, 800_000
_TEXT_RIDGE = 10.0  # of RIDGES, the least zero-shot log loss on CIFAR-100's training images


def fit_texts(tree: Hierarchy, prompts: np.ndarray, typical_cosine: float, logit_scale: float) -> Fit:
    """From text embeddings (classes, prompts, d). The temperature is the one the backbone was trained with."""
    temperature = Temperature(2 * typical_cosine / logit_scale)
    return Fit(tree.classes, unit_rows(prompts.mean(1)), _TEXT_RIDGE, temperature, typical_cosine / 2, typical_cosine)


def fit_images(
    tree: Hierarchy,
    embeddings: np.ndarray,
    targets: np.ndarray,
    ridge: float | None = None,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = silent,
) -> Fit:
    """From embeddings (n, d), read once, and their positions in ``tree.classes``. Rows with target -1 are left out."""
    embeddings, n_classes, backend = check_shape(embeddings), len(tree.classes), Backend(device)
    if n_classes < 2:
        raise HcepError("There is only one class, so there is nothing to tell apart. Give at least two.")
    counts = np.bincount(targets[targets >= 0], minlength=n_classes)
    if not counts.all():
        absent = name_some(tree.classes[number] for number in np.flatnonzero(counts == 0))
        raise HcepError(f"The class {absent} has no training image. Add one, or remove the class.")
    folds = _assign_folds(targets, counts, seed)
    sums, sizes, grams = _moments(embeddings, targets, folds, n_classes, backend, progress)

    def scatter_of(groups: np.ndarray) -> Scatter:
        total = sums[groups].sum(0)
        means = total / sizes[groups].sum(0)[:, None]
        return Scatter(means, grams[groups].sum(0) - total.T @ means)

    groups, rng = np.arange(_FOLDS + 1), np.random.default_rng(seed)
    limit = min(_HELD_OUT_ROWS, _HELD_OUT_CELLS // n_classes + 1)
    held = {fold: np.sort(rng.permutation(np.flatnonzero(folds == fold))[:limit]) for fold in range(_FOLDS)}
    trials = [(scatter_of(groups != f), unit_rows(embeddings[r]), targets[r]) for f, r in held.items() if len(r)]
    whole = scatter_of(groups >= 0)
    if not trials:
        return _fit_single_images(tree, whole, ridge)

    def judge(shrinkage: float, ridge: float, sloped: bool = False) -> tuple[float, Temperature]:
        progress("Tuning the solver", 0, 0)
        scores = []
        for scatter, x, _ in trials:
            whitening = scatter.whitening(shrinkage)
            dictionary = Dictionary.from_leaves(tree, whitening(scatter.means))
            scores.append(PathSolver(dictionary, ridge, whitening=whitening, backend=backend).leaf_scores(x))
        return calibrate(np.concatenate(scores), np.concatenate([y for _, _, y in trials]), sloped)

    def best(settings: Iterable[tuple[float, float]]) -> tuple[float, float]:
        tried.update({setting: judge(*setting)[0] for setting in settings if setting not in tried})
        return min(tried, key=tried.__getitem__)

    tried: dict[tuple[float, float], float] = {}
    shrinkage, _ = best((shrinkage, 0.3 if ridge is None else ridge) for shrinkage in SHRINKAGES)
    shrinkage, ridge = best((shrinkage, value) for value in (RIDGES if ridge is None else ()))
    nearest = np.concatenate([(x @ _directions(scatter.means).T).max(1) for scatter, x, _ in trials])
    # Few images understate the spread, so the threshold keeps a margin below the least typical of them.
    familiar = float(np.quantile(nearest, 0.01) - nearest.std() / 2 - 0.3 / len(nearest) ** 0.5)
    temperature = judge(shrinkage, ridge, sloped=True)[1]
    return Fit(tree.classes, whole.means, ridge, temperature, familiar, 1.0, shrinkage, whole.whitening(shrinkage))


def _directions(means: np.ndarray) -> np.ndarray:
    return (means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-12)).astype(np.float32)


def _assign_folds(targets: np.ndarray, counts: np.ndarray, seed: int) -> np.ndarray:
    """Stratified folds. A class's only image is in a fold of its own, never held out; -1 marks unused rows."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(targets >= 0))
    rows = rows[np.argsort(targets[rows], kind="stable")]
    folds = np.full(len(targets), -1)
    used = int(np.clip(np.median(counts), 4, _FOLDS))  # more folds than a class has images would add only time
    folds[rows] = np.where(counts[targets[rows]] > 1, np.arange(len(rows)) % used, _FOLDS)
    return folds


def _moments(
    embeddings: np.ndarray, targets: np.ndarray, folds: np.ndarray, n_classes: int, backend: Backend, progress: Progress
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each fold: class sums, class sizes and the Gram matrix of its unit embeddings."""
    width = embeddings.shape[1]
    sums, sizes = np.zeros((_FOLDS + 1, n_classes, width)), np.zeros((_FOLDS + 1, n_classes))
    grams = np.zeros((_FOLDS + 1, width, width))
    for rows in batches(len(targets), 16384):
        progress("Fitting prototypes", rows.start, len(targets))
        used = folds[rows] >= 0
        x, y, fold_of = unit_rows(embeddings[rows], rows.start)[used], targets[rows][used], folds[rows][used]
        for fold in np.unique(fold_of):
            members = np.flatnonzero(fold_of == fold)
            members = members[np.argsort(y[members], kind="stable")]
            part = x[members].astype(np.float64)
            classes, starts, counts = np.unique(y[members], return_index=True, return_counts=True)
            sums[fold, classes] += np.add.reduceat(part, starts)
            sizes[fold, classes] += counts
            on_device = backend.put(part, backend.precise)
            grams[fold] += backend.get(on_device.T @ on_device)
    return sums, sizes, grams


def _fit_single_images(tree: Hierarchy, scatter: Scatter, ridge: float | None) -> Fit:
    """With one image a class nothing can be held out, so the gaps between classes set the scale."""
    whitening = scatter.whitening(1.0)
    points, unit = whitening(scatter.means), _directions(scatter.means)
    sample = np.arange(0, len(points), len(points) // 500 + 1)
    gaps = (points[sample] ** 2).sum(1)[:, None] + (points**2).sum(1) - 2 * points[sample] @ points.T
    temperature = Temperature(max(float(np.median(np.partition(gaps, 1)[:, 1])) / 6, 1e-3))
    familiar = float(np.partition(unit[sample] @ unit.T, -2)[:, -2].min()) - 0.05
    return Fit(tree.classes, scatter.means, 1.0 if ridge is None else ridge, temperature, familiar, whitening=whitening)
