"""What is learnt from data: the prototypes, their shrinkage, and the temperature of the probabilities."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.sampling import shuffled_by_class
from hcep_core.linalg.whitening import Whitening
from hcep_core.pursuit.dictionary import Dictionary
from hcep_core.runtime.errors import HcepError

# MERGED Turning path scores into probabilities, by a temperature fitted on held-out images.
_FEWEST_FOR_SLOPE = 300


@dataclass(frozen=True)
class Temperature:
    """Images that lie far out have larger gaps between all their scores, so it may vary with an image's best score.

    It is ``base`` for a best score of ``typical``. Its logarithm changes by ``slope`` for each unit more, to ``reach``.
    """

    base: float = 1.0
    slope: float = 0.0
    typical: float = 0.0
    reach: float = 0.0

    def at(self, best: Any, xp: Any = np) -> Any:
        return self.base * xp.exp(self.slope * xp.clip(best - self.typical, -self.reach, self.reach))


class Calibration(NamedTuple):
    loss: float
    temperature: Temperature


def deviation(values: np.ndarray, weights: np.ndarray | None) -> np.floating:
    """The weighted standard deviation."""
    mean = np.average(values, weights=weights)
    return np.sqrt(np.average((values - mean) ** 2, weights=weights))


def calibrate(
    scores: np.ndarray, targets: np.ndarray, sloped: bool = False, weights: np.ndarray | None = None
) -> Calibration:
    """The least mean log loss of held-out scores (n, classes), and the temperature that gives it."""
    from scipy.optimize import minimize, minimize_scalar

    best = scores.max(1)
    gaps = (scores - best[:, None]).astype(np.float32)
    wanted = _wanted_gaps(gaps, targets)
    typical = float(np.average(best, weights=weights))
    spread = max(float(deviation(best, weights)), 1e-6)

    def temperature(log_base: float, slope: float = 0.0) -> Temperature:
        return Temperature(float(np.exp(log_base)), float(slope / spread), typical, 2 * spread)

    def loss(*settings: float) -> float:
        sharpness = (1 / temperature(*settings).at(best)).astype(np.float32)
        logits = np.maximum(gaps * sharpness[:, None], -60)  # denormal numbers are slow
        losses = np.log(np.exp(logits).sum(1)) - wanted * sharpness
        return float(np.average(losses, weights=weights))

    flat = minimize_scalar(loss, bounds=(-10, 6), method="bounded", options={"xatol": 0.01})
    if not sloped or len(scores) < _FEWEST_FOR_SLOPE:
        return Calibration(float(flat.fun), temperature(flat.x))
    start = [[flat.x, 0], [flat.x + 0.2, 0], [flat.x, 0.2]]
    options = {"initial_simplex": start, "xatol": 0.01}
    found = minimize(lambda p: loss(*p), start[0], method="Nelder-Mead", bounds=[(-11, 7), (0, 0.7)], options=options)
    return Calibration(float(found.fun), temperature(*found.x))


def _wanted_gaps(gaps: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(n,): the true class's gap from the best score, mixed with a little of its strongest rival's.

    As in Platt scaling, this allows for one unseen mistake, or separable data would drive the temperature to zero.
    """
    rows = np.arange(len(gaps))
    rivals = gaps.copy()
    rivals[rows, targets] = -np.inf
    doubt = 1 / (len(gaps) + 2)
    return (1 - doubt) * gaps[rows, targets] + doubt * rivals.max(1)


# MERGED From whitened class means to the prototypes that `exact` uses, which borrow from each class's group and name.
_PULL = 0.5  # the most that did no harm under a random tree, on Grocery's and CIFAR-100's training images


@dataclass(frozen=True)
class Shaping:
    """With u a class's direction and n its images, its prototype points along u + parent / 2n + weight * name / √n."""

    counts: np.ndarray
    """(classes,): n."""
    names: np.ndarray | None = None
    """(classes, d): text embeddings of their names, with a row of zeros where there is none."""
    name_weight: float = 0.0
    even: bool = True
    """All prototypes have length one. Otherwise each keeps its mean's, which noise makes longer for small classes."""

    def in_order(self, order: list[int]) -> "Shaping":
        names = None if self.names is None else self.names[order]
        return Shaping(self.counts[order], names, self.name_weight, self.even)

    def dictionary(self, tree: Hierarchy, means: np.ndarray, whitening: Whitening) -> Dictionary:
        """From the leaves' means (classes, d), in the tree's order."""
        points = whitening(means)
        directions = _unit(points)
        counts = self.counts[:, None]
        blend = directions + _PULL / counts * _parents(tree, directions)
        if self.names is not None and self.name_weight:
            blend += self.name_weight / np.sqrt(counts) * _unit(_centred(self.names) @ whitening.matrix)
        lengths = 1.0 if self.even else np.linalg.norm(points, axis=1, keepdims=True)
        return Dictionary.from_leaves(tree, lengths * _unit(blend))


def named_share(means: np.ndarray, names: np.ndarray) -> float:
    """The share of classes that are nearer to their own name than to any other, beyond chance."""
    nearest = ((means - means.mean(0)) @ _centred(names).T).argmax(1)
    return max(float((nearest == np.arange(len(means))).mean()) - 1 / len(means), 0.0)


def _parents(tree: Hierarchy, directions: np.ndarray) -> np.ndarray:
    """(classes, d): each leaf's parent's prototype, or zero at the top."""
    parents = tree.parents[tree.leaves]
    return np.where(parents[:, None] >= 0, Dictionary.from_leaves(tree, directions).prototypes[parents], 0)


def _centred(names: np.ndarray) -> np.ndarray:
    """Less what all text shares, which no image has. Rows of zeros stay so."""
    is_named = names.any(1, keepdims=True)
    return np.where(is_named, names - names.sum(0) / max(is_named.sum(), 1), 0)


def _unit(rows: np.ndarray) -> np.ndarray:
    """A row that is only rounding error has no direction, and becomes zero."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 1e-6, lengths, np.inf)


# MERGED Labelled embeddings to train on.
@dataclass(frozen=True)
class Training:
    """Embeddings (n, d), their positions in ``tree.classes`` or -1 where not for training, and the validation rows."""

    embeddings: np.ndarray
    targets: np.ndarray
    validation: np.ndarray

    def few(self, shots: int, seed: int = 0) -> "Training":
        """At most ``shots`` rows a class, of which every fourth is for validation."""
        if shots < 1:
            raise HcepError("The number of images a class must be at least 1.")
        rows, ranks = shuffled_by_class(self.targets, seed)
        kept = ranks < shots
        return Training(self.embeddings[rows[kept]], self.targets[rows[kept]], ranks[kept] % 4 == 1)


# MERGED What is learnt from data.
@dataclass(frozen=True)
class Fit:
    """All that is learnt from data. It names classes and no groups, so it serves any tree over the same classes."""

    classes: list[str]
    means: np.ndarray
    """(classes, d): means of unit embeddings, or unit text embeddings."""
    ridge: float
    temperature: Temperature
    familiar: float
    """An image whose cosine with every class is below this resembles nothing in the tree."""
    prior: float = 1.0
    shrinkage: float = 1.0
    whitening: Whitening | None = None
    shaping: Shaping | None = None
    """None for text prototypes, and in what release 1.0.0 fitted."""

    def names_of(self, classes: list[str]) -> np.ndarray | None:
        """(classes, d): the text embeddings that it has, with zeros for a class that is new to it."""
        if self.shaping is None or self.shaping.names is None:
            return None
        known = dict(zip(self.classes, self.shaping.names, strict=True))
        return np.stack([known.get(label, np.zeros(self.means.shape[1], np.float32)) for label in classes])
