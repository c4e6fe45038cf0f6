"""Learning a concept from a few answers: the classifier, what to ask next, and how good it is.

The classifier is Bayesian linear regression to +1 for yes and -1 for no, on the parts' scores, the predicted
classes and the embedding together. It has a closed form, as have its leave-one-out predictions, so that an
answer takes effect at once.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hcep_core.linalg.sampling import sample_of
from hcep_core.linalg.vectors import batches, to_unit

PARTS, CLASSES, EMBEDDING = range(3)
NO_START = -0.3
"""The margin before any answer: most images lack most concepts."""
_SALIENCE_POWER = 0.75
_BLOCK = 8192
_NOISE = 0.3
_INTERCEPT = 0.3
_TRUST = 0.3
_ANCHOR_NOISE = 1.5
"""These four are prior variances."""
_SHARES = np.array([(0.72, 0.2, 0.08), (0.24, 0.2, 0.56)])
"""Of the prior variance, for the parts, the classes and the embedding. The answers decide, from odds of 4 to 1."""
_LOG_ODDS = np.log([4, 1])
_LEAST_VARIANCE = 0.1
"""With less, the classes are left out: nearly all the images are of one, and its probability is noise."""
_ONE_PART = 0.03
_DISTRUST = 4
_SLIP = -0.4
_CANDIDATES_EACH = 8
_NEAR_COPY = 0.9
_FEWEST_DRAWN = 8
_RESAMPLES = 2000
_LEVEL = 0.95


class Features:
    """Each image's part scores (n, parts), weighted by their salience, its ``classes`` (n, ·) and its unit embedding.

    The classes are predicted probabilities. The embeddings (n, d) are not copied, and may be mapped from a file.
    """

    def __init__(self, scores: np.ndarray, salience: np.ndarray, classes: np.ndarray, embeddings: np.ndarray) -> None:
        self._embeddings = embeddings
        blocks = (np.asarray(embeddings[some], np.float32) for some in batches(len(embeddings), _BLOCK))
        self._lengths = np.concatenate([np.linalg.norm(block, axis=1) for block in blocks])
        centre = np.nan_to_num(sample_of(scores, _BLOCK).astype(np.float32)).mean(0)
        parts = to_unit(np.nan_to_num(scores - centre) * salience.astype(np.float32) ** _SALIENCE_POWER)
        self._held = np.hstack([parts, classes], dtype=np.float32)
        self.groups = np.repeat([PARTS, CLASSES, EMBEDDING], [parts.shape[1], classes.shape[1], embeddings.shape[1]])
        """(features,): which of the three each is."""

    def __len__(self) -> int:
        return len(self._lengths)

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([self._held[rows], self._embeddings[rows] / self._lengths[rows, None]])

    def along(self, group: int, weights: np.ndarray) -> np.ndarray:
        """(n,): the product of one group's features with some weights."""
        padded = np.zeros(len(self.groups))
        padded[self.groups == group] = weights
        return self @ padded

    def __matmul__(self, weights: np.ndarray) -> np.ndarray:
        """(n,)."""
        on_held, on_embedding = np.split(weights.astype(np.float32), [self._held.shape[1]])
        blocks = (np.asarray(self._embeddings[some], np.float32) for some in batches(len(self), _BLOCK))
        return self._held @ on_held + np.concatenate([block @ on_embedding for block in blocks]) / self._lengths


@dataclass(frozen=True)
class Classifier:
    """An image has the concept where its margin is positive: trust * start + features @ weights + intercept."""

    weights: np.ndarray
    intercept: float
    trust: float
    """It falls from 1 as the answers contradict the start, such as a phrase that misleads."""
    left_out: np.ndarray
    """(answers,): each answered image's margin without its own answer."""

    @classmethod
    def fit(
        cls,
        features: Features,
        among: np.ndarray,
        rows: np.ndarray,
        yes: np.ndarray,
        start: np.ndarray,
        anchors: np.ndarray,
    ) -> Self:
        """From the answers ``yes`` about some ``rows``, and all the margins ``start`` (n,) before any answer.

        Features are centred and scaled ``among`` some rows that can have the concept. The ``anchors`` are rows whose
        start counts as a weak answer: without them, one no to a tight cluster would be taken as a no to all of it.
        """
        reference = features.of_rows(among)
        centre = reference.mean(0)
        count = len(rows)
        if not count:
            return cls(0 * centre, 0.0, 1.0, np.zeros(0))
        rows = np.concatenate([rows, anchors])
        x = (features.of_rows(rows) - centre).astype(np.float64)
        signs = np.where(yes, 1.0, -1.0)
        residuals = np.pad(signs - start[rows[:count]], (0, len(anchors)))
        prior = _prior_variances(x[:count], residuals[:count], reference.var(0), features.groups)
        hints = start[rows] - NO_START
        kernel = (x * prior) @ x.T + _INTERCEPT + _TRUST * np.outer(hints, hints)

        noise = np.repeat([_NOISE, _ANCHOR_NOISE], [count, len(anchors)])
        inverse = np.linalg.inv(kernel + np.diag(noise))
        left_out = signs - (inverse @ residuals / inverse.diagonal())[:count]
        # An answer that all the others contradict may be a slip, and so counts for less.
        noise[:count] *= 1 + _DISTRUST * np.maximum(-signs * left_out, 0)
        duals = np.linalg.solve(kernel + np.diag(noise), residuals)
        weights = prior * (duals @ x)
        more_trust = float(_TRUST * duals @ hints)
        intercept = _INTERCEPT * duals.sum() - centre @ weights - more_trust * NO_START
        return cls(weights, float(intercept), 1 + more_trust, left_out)

    def margins(self, features: Features, start: np.ndarray) -> np.ndarray:
        """(n,)."""
        return self.trust * start + features @ self.weights + self.intercept

    def slips(self, yes: np.ndarray) -> np.ndarray:
        """The positions of the answers that the others firmly contradict, worst first."""
        agreement = np.where(yes, self.left_out, -self.left_out)
        return np.argsort(agreement)[: np.count_nonzero(agreement < _SLIP)]


def _prior_variances(x: np.ndarray, residuals: np.ndarray, variances: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(features,): of each weight. It is shared among the groups in the way that better fits the answers.

    A little more goes to the single parts that best explain the rest, since a small thing may be one part and no more.
    """
    totals = np.bincount(groups, variances, minlength=3)
    shares = _SHARES * (totals > [0, _LEAST_VARIANCE, 0])
    priors = (shares / np.maximum(shares.sum(1, keepdims=True) * totals, 1e-12))[:, groups]

    def covariance(prior: np.ndarray) -> np.ndarray:
        return (x * prior) @ x.T + _INTERCEPT + _NOISE * np.eye(len(x))

    misfits = [
        residuals @ np.linalg.solve(own, residuals) + np.linalg.slogdet(own)[1] for own in map(covariance, priors)
    ]
    prior = _softmax(_LOG_ODDS - np.array(misfits) / 2) @ priors

    is_part = groups == PARTS
    if not is_part.any():
        return prior
    part_variances = np.maximum(variances[is_part], 1e-12)
    parts = x[:, is_part] / np.sqrt(part_variances)
    solved = np.linalg.solve(covariance(prior), parts)
    sizes = (parts * solved).sum(0)
    gains = np.maximum(residuals @ solved, 0) ** 2 / (1 / _ONE_PART + sizes) - np.log1p(_ONE_PART * sizes)
    prior[is_part] += _ONE_PART * _softmax(gains / 2) / part_variances
    return prior


def _softmax(values: np.ndarray) -> np.ndarray:
    weights = np.exp(values - values.max())
    return weights / weights.sum()


def start_from(scores: np.ndarray, example: int | None = None) -> np.ndarray:
    """Margins (n,) before any answer, from a rough score such as the cosine with a phrase.

    They are positive for about the top 5%, or else reach 1 at the score of the ``example``, a row that has it.
    """
    usual = np.median(scores)
    clear = 4 * scores.std() if example is None else scores[example] - usual
    return (1.6 * (scores - usual) / max(clear, 1e-9) - 0.6).clip(-1, 1)


def least_sure(features: Features, margins: np.ndarray, rows: np.ndarray, count: int, has_yes: bool) -> list[int]:
    """Of some rows, those nearest the boundary, or before any yes the likeliest. Near-copies come last."""
    doubts = np.abs(margins[rows]) if has_yes else -margins[rows]
    candidates = rows[np.argsort(doubts, kind="stable")[: _CANDIDATES_EACH * count]]
    if not len(candidates):
        return []
    x = features.of_rows(candidates)
    x = to_unit(x - x.mean(0))
    is_repeat = np.tril(x @ x.T > _NEAR_COPY, -1).any(1)
    return candidates[np.argsort(is_repeat, kind="stable")][:count].tolist()


def draw_at_random(margins: np.ndarray, rows: np.ndarray, count: int, seed: int) -> dict[int, float]:
    """Some of the rows, each with the weight that undoes its chance of being drawn.

    Half of the draws go to the rows that seem to have the concept, or a rare one would hardly be met.
    """
    if not len(rows):
        return {}
    seems_present = margins[rows] > 0
    odds = (1 + seems_present / seems_present.mean()) / 2 if seems_present.any() else np.ones(len(rows))
    drawn = np.random.default_rng(seed).choice(len(rows), min(count, len(rows)), False, odds / odds.sum())
    return dict(zip(rows[drawn].tolist(), (1 / odds[drawn]).tolist(), strict=True))


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float]


def precision_and_recall(
    predicted: np.ndarray, yes: np.ndarray, weights: np.ndarray
) -> tuple[Estimate | None, Estimate | None]:
    """From the answers about images that were drawn at random, with their ``weights``. None where they are too few.

    Intervals are 95%, by a Bayesian bootstrap. Each kind of outcome also gets half an answer, as in Jeffreys' prior.
    """
    outcomes = np.array([predicted & yes, predicted & ~yes, ~predicted & yes])
    if len(yes) < _FEWEST_DRAWN or not predicted.any() or not yes.any():
        return None, None
    rng = np.random.default_rng(0)
    unseen = np.array([weights[predicted].mean(), weights[predicted].mean(), weights.max()])
    totals = outcomes @ weights
    resampled = (outcomes * weights) @ rng.exponential(size=(len(yes), _RESAMPLES))
    resampled += unseen[:, None] * rng.gamma(0.5, size=(3, _RESAMPLES))

    def against(errors: int) -> Estimate:
        value = float(totals[0] / (totals[0] + totals[errors]))
        low, high = np.quantile(resampled[0] / (resampled[0] + resampled[errors]), [0.5 - _LEVEL / 2, 0.5 + _LEVEL / 2])
        return Estimate(value, (min(float(low), value), max(float(high), value)))

    return against(1), against(2)
