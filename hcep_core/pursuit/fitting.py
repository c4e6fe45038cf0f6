"""Learning prototypes, and the `exact` solver's settings, from the training data."""

from dataclasses import replace

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.vectors import check_shape, to_unit, unit_rows
from hcep_core.linalg.whitening import MAX_WIDTH, basis_of
from hcep_core.pursuit.cross_validation import (
    FIRST_RIDGE,
    FOLDS,
    HELD_OUT_ROWS,
    ClassStatistics,
    CrossValidation,
    Images,
    assign_folds,
    batches_of,
    hold_out,
    sum_moments,
)
from hcep_core.pursuit.parameters import Fit, Shaping, Temperature, deviation, named_share
from hcep_core.runtime.devices import Backend
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.progress import Progress, silent

_TEXT_RIDGE = 10.0  # of the ridges that tuning tries, the least zero-shot log loss on CIFAR-100's training images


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
    names: np.ndarray | None = None,
) -> Fit:
    """From embeddings (n, d), read once, and their positions in ``tree.classes``. Rows with target -1 are left out.

    ``weights`` (n,) are positive and average one. They count in the means, the scatter and every held-out measure.
    ``names`` (classes, d) are text embeddings, which count for as much as they help on held-out images.
    """
    images = Images(check_shape(embeddings), targets, weights)
    backend = Backend(device)
    counts = _count_classes(tree, targets)
    _check_size(int(counts.sum()), images.width)
    if counts.sum() < images.width:
        images = _in_their_span(images, names)
    folds = assign_folds(images.targets, counts, seed)
    moments = sum_moments(images, folds, len(counts), backend, progress)
    trials = hold_out(images, folds, moments, seed)
    whole = moments.scatter()
    shaping = Shaping(counts, names)
    if not trials:
        return _fit_single_images(tree, whole, shaping, ridge)
    in_span = shaping if names is None or images.basis is None else Shaping(counts, names @ images.basis)
    validation = CrossValidation(tree, trials, in_span, backend, progress)
    settings = validation.tune(ridge)
    nearest = [(trial.held_out.embeddings @ _directions(trial.scatter.means).T).max(1) for trial in trials]
    return Fit(
        classes=tree.classes,
        means=whole.lifted_means(),
        ridge=settings.ridge,
        temperature=validation.judge(settings, sloped=True).temperature,
        familiar=_familiar_cosine(np.concatenate(nearest), validation.weights),
        shrinkage=settings.shrinkage,
        whitening=whole.lifted_whitening(settings.shrinkage),
        shaping=settings.applied_to(shaping),
    )


def fit_classes(
    tree: Hierarchy,
    embeddings: np.ndarray,
    targets: np.ndarray,
    seed: int,
    device: str,
    progress: Progress,
    names: np.ndarray | None = None,
) -> Fit:
    """For any number of them."""
    if len(tree.leaves) == 1:
        return _fit_one_class(tree, embeddings, targets, seed, progress)
    return fit_images(tree, embeddings, targets, None, seed, device, progress, names=names)


def _fit_one_class(
    tree: Hierarchy, embeddings: np.ndarray, targets: np.ndarray, seed: int = 0, progress: Progress = silent
) -> Fit:
    """As ``fit_images``, for a tree of one leaf. With no rival there is nothing to tune, and no need to whiten."""
    embeddings = check_shape(embeddings)
    total = np.zeros(embeddings.shape[1])
    for rows in batches_of(embeddings):
        progress("Fitting prototypes", rows.start, len(embeddings))
        total += unit_rows(embeddings[rows], rows.start)[targets[rows] >= 0].sum(0, dtype=np.float64)
    used = np.flatnonzero(targets >= 0)
    sample = np.sort(np.random.default_rng(seed).permutation(used)[: FOLDS * HELD_OUT_ROWS])
    held_out = unit_rows(embeddings[sample])
    cosines = np.einsum("nd,nd->n", held_out, _directions(total - held_out))  # each with the mean of the others
    return Fit(tree.classes, total[None] / len(used), FIRST_RIDGE, Temperature(), _familiar_cosine(cosines, None))


def _familiar_cosine(nearest: np.ndarray, weights: np.ndarray | None) -> float:
    """A threshold under nearly all of ``nearest`` (n,), the cosines of held-out images with their nearest class."""
    if weights is None:
        least_typical = np.quantile(nearest, 0.01)
    else:
        least_typical = np.quantile(nearest, 0.01, weights=weights, method="inverted_cdf")
    # Few images understate the spread, so the threshold keeps a margin below the least typical of them.
    return float(least_typical - deviation(nearest, weights) / 2 - 0.3 / len(nearest) ** 0.5)


def _directions(means: np.ndarray) -> np.ndarray:
    return (to_unit(means)).astype(np.float32)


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


def _in_their_span(images: Images, names: np.ndarray | None) -> Images:
    """Those that have a target, as coordinates. Lengths and angles stay, so every held-out measure does."""
    parts = []
    for rows in batches_of(images.embeddings):
        parts.append(unit_rows(images.embeddings[rows], rows.start)[images.targets[rows] >= 0])
    x = np.concatenate(parts)
    basis = basis_of(x if names is None else np.concatenate([x, names]))
    return replace(images.take(np.flatnonzero(images.targets >= 0)), embeddings=x @ basis, basis=basis)


def _fit_single_images(tree: Hierarchy, scatter: ClassStatistics, shaping: Shaping, ridge: float | None) -> Fit:
    """With one image a class nothing can be held out, so the gaps between classes set the scale.

    The names count for more, and the answers are surer, the more of the images they fit.
    """
    points = scatter.whitening(1.0)(scatter.means)
    sample = np.arange(0, len(points), len(points) // 500 + 1)
    gaps = (points[sample] ** 2).sum(1)[:, None] + (points**2).sum(1) - 2 * points[sample] @ points.T
    nearest_gaps = np.partition(gaps, 1)[:, 1]  # the second, since each class is nearest to itself
    unit = _directions(scatter.means)
    nearest_cosines = np.partition(unit[sample] @ unit.T, -2)[:, -2]
    named = 0.0 if shaping.names is None else named_share(scatter.lifted_means(), shaping.names)
    return Fit(
        classes=tree.classes,
        means=scatter.lifted_means(),
        ridge=1.0 if ridge is None else ridge,
        temperature=Temperature(max(float(np.median(nearest_gaps)) / (10 + 10 * named), 1e-3)),
        familiar=float(nearest_cosines.min()) - 0.05,
        whitening=scatter.lifted_whitening(1.0),
        shaping=replace(shaping, name_weight=2 * named),
    )
