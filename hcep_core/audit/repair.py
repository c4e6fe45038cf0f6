"""New weights for a model's last layer, under which it ignores some concepts.

A layer is (outputs, d + 1), with its bias last. A group is the pictures of one class that have the same concepts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

_PENALTIES = (0.1, 0.01)
"""Strongest first, so that it wins a tie."""
_FEWEST_IN_GROUP = 5
_SHRINKAGE = 0.1


@dataclass(frozen=True)
class Examples:
    features: np.ndarray
    """(n, d)."""
    y: np.ndarray
    """(n,): classes, from 0."""
    concepts: np.ndarray
    """(n, concepts) booleans."""
    is_edited: np.ndarray
    """(n,) booleans."""

    def __add__(self, other: "Examples") -> "Examples":
        return Examples(*map(np.concatenate, zip(self.arrays, other.arrays, strict=True)))

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        return Examples(*(array[rows] for array in self.arrays))

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.features, self.y, self.concepts, self.is_edited

    @cached_property
    def groups(self) -> np.ndarray:
        """(n,): numbers from 0."""
        return np.unique(np.column_stack([self.y, self.concepts]), axis=0, return_inverse=True)[1].ravel()

    @cached_property
    def weights(self) -> np.ndarray:
        """(n,), of sum 1, and the same in each group. A group's real pictures count for as much as its edited ones.

        Fewer than five count for less, as they may be wrong labels.
        """
        cells = 2 * self.groups + self.is_edited
        weights = 1 / np.maximum(np.bincount(cells), _FEWEST_IN_GROUP)[cells]
        weights /= np.maximum(np.bincount(self.groups, weights), 1)[self.groups]
        return weights / weights.sum()

    def logits(self, layer: np.ndarray) -> np.ndarray:
        return self.features @ layer[:, :-1].T + layer[:, -1]

    def answers(self, layer: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """(n,). ``classes`` (outputs,) gives each output's class, or -1."""
        return classes[self.logits(layer).argmax(1)]

    def accuracies(self, layer: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """(groups,)."""
        return np.bincount(self.groups, self.answers(layer, classes) == self.y) / np.bincount(self.groups)

    def worst_group(self, layer: np.ndarray, classes: np.ndarray) -> float:
        """The lowest accuracy among the groups of five pictures or more, if there are any."""
        sizes = np.bincount(self.groups)
        return float(self.accuracies(layer, classes)[sizes >= min(_FEWEST_IN_GROUP, sizes.max())].min())


class Repair(NamedTuple):
    method: str
    layer: np.ndarray


def repairs(training: Examples, layer: np.ndarray, classes: np.ndarray) -> Iterator[Repair]:
    for penalty in _PENALTIES:
        yield Repair("last-layer retraining", retrained(training, layer, classes, penalty))
    yield Repair("LEACE", erased(training, layer))


def validation_score(validation: Examples, layer: np.ndarray, classes: np.ndarray) -> float:
    """The worst group's accuracy alone would be too noisy to choose by, so the mean over the groups is added."""
    is_right = validation.answers(layer, classes) == validation.y
    return validation.worst_group(layer, classes) + float(is_right @ validation.weights)


def retrained(training: Examples, layer: np.ndarray, classes: np.ndarray, penalty: float) -> np.ndarray:
    """Deep feature reweighting (DFR; Kirichenko et al., 2023): logistic regression with the groups weighted alike.

    The outputs of a class keep their differences, and all those that are fitted keep their mean. So any other outputs
    go on competing with them as before.
    """
    x = training.features
    centre = training.weights @ x
    scale = np.sqrt(training.weights @ (x - centre) ** 2)
    scale += _SHRINKAGE * scale.mean() + 1e-9
    regression = LogisticRegression(C=1 / penalty, max_iter=300).fit((x - centre) / scale, training.y, training.weights)
    weights = regression.coef_ / scale
    rows = np.column_stack([weights, regression.intercept_ - weights @ centre])
    rows = np.vstack([-rows, rows]) / 2 if len(rows) == 1 else rows

    new = layer.copy()
    is_fitted = np.isin(classes, regression.classes_)
    for number, row in zip(regression.classes_, rows, strict=True):
        own = classes == number
        new[own] += row - layer[own].mean(0) + layer[is_fitted].mean(0)
    return new


def erased(training: Examples, layer: np.ndarray) -> np.ndarray:
    """The layer after least-squares concept erasure (LEACE; Belrose et al., 2023), with the groups weighted alike.

    With m the features' mean, S their covariance and C their covariance with the concepts, x becomes
    x - C (C' S⁻¹ C)⁺ C' S⁻¹ (x - m). That is linear, so it folds into the layer.
    """
    weights = training.weights
    centre = weights @ training.features
    x = training.features - centre
    covariance = (x.T * weights) @ x
    covariance += (_SHRINKAGE * covariance.diagonal().mean() + 1e-9) * np.eye(len(covariance))
    cross = (x.T * weights) @ (training.concepts - weights @ training.concepts)
    reader = np.linalg.solve(covariance, cross)
    removed = layer[:, :-1] @ cross @ np.linalg.pinv(cross.T @ reader) @ reader.T
    return np.column_stack([layer[:, :-1] - removed, layer[:, -1] + removed @ centre])
