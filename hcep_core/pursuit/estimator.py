"""Hierarchical pursuit as a scikit-learn estimator."""

import hashlib
from collections import defaultdict
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from hcep_core.hierarchy.edits import keep_classes
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.vectors import check_shape, within_range
from hcep_core.pursuit.dictionary import Codes
from hcep_core.pursuit.explanation import Explanation, explain
from hcep_core.pursuit.fitting import fit_images
from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD, SOLVERS, check_method, untrained_methods
from hcep_core.pursuit.solving import Pursuit
from hcep_core.runtime.devices import Backend, resolve_device
from hcep_core.runtime.errors import HcepError, name_some

_NO_EXPLANATION = Explanation("", "", confidence=0.0, steps=(), sure_steps=0, unfamiliar=True, alternatives=())


class HierarchicalPursuit(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Explains an embedding as one path down a hierarchy.

    A row of zeros has no direction. Among floats that means that an encoder failed, and is an error. Integers can
    round to it, so there ``fit`` leaves it out, and it gets an empty code and equal probabilities.

    Args:
        hierarchy: The tree. By default it is read from labels such as ``animal/bear``. Leaves that ``fit`` sees no
            example of are dropped. Integer labels that are not its classes are places among its sorted classes.
        method: ``exact``, ``hierarchical-omp``, ``omp``, ``hierarchical-nn``, ``nearest`` or ``whitened-mean``.
        ridge: `exact`'s pull of coefficients towards one. By default cross-validation chooses it.
        beam: The beam of ``hierarchical-omp``. By default 8, 16 or 32, by the number of classes.
        max_steps: The most atoms that either orthogonal matching pursuit may take. By default the tree's depth.
        tolerance: The residual length at which ``hierarchical-omp`` stops early.
        device: ``cpu``, ``cuda`` or ``mps``. By default the best present.
        random_state: Seeds the folds.

    Attributes:
        classes_: The labels, sorted.
        hierarchy_: The tree that was fitted. ``transform`` has a column for each of its nodes.
        ridge_: The ridge in use.
    """

    def __init__(
        self,
        hierarchy: Hierarchy | None = None,
        *,
        method: str = DEFAULT_METHOD,
        ridge: float | None = None,
        beam: int | None = None,
        max_steps: int | None = None,
        tolerance: float = 0.0,
        device: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.hierarchy = hierarchy
        self.method = method
        self.ridge = ridge
        self.beam = beam
        self.max_steps = max_steps
        self.tolerance = tolerance
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from embeddings (n, d), their labels (n,) and their weights (n,).

        Only the ratios of weights matter. A weight of two is the same as a repeated row, and of zero as no row.
        """
        check_method(self.method, untrained_methods())
        if self.ridge is not None and not self.ridge >= 0:
            raise HcepError("The ridge must be zero or more.")
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        labels, numbers = np.unique(y, return_inverse=True)
        rows, weights = _merge_repeats(check_shape(X), numbers, _checked_weights(X, sample_weight))
        present, positions = np.unique(numbers[rows], return_inverse=True)
        if len(present) < 2:
            raise HcepError("There is only one class, so there is nothing to tell apart. Give at least two.")
        self.classes_ = labels[present]

        given = self.hierarchy or Hierarchy.from_paths(self.classes_.astype(str))
        classes = _classes_named_by(given, self.classes_)
        tree = keep_classes(given, set(classes))
        self.hierarchy_ = tree
        self._columns = np.searchsorted(tree.leaves, tree.leaves_of(classes))

        if not np.array_equal(rows, np.arange(len(X))):  # spares most fits a copy
            X = X[rows]
        device = resolve_device(self.device)
        targets = self._columns[positions]
        fit = fit_images(tree, X, targets, self.random_state, device, weights=weights, ridge=self.ridge)
        self._pursuit = Pursuit(tree, fit, Backend(device))
        self.ridge_ = fit.ridge
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Labels (n,). A search that stopped above the leaves takes the likeliest leaf below its last node."""
        X, blank = self._checked(X)
        tree = self.hierarchy_
        answers = self._solve(X).answers
        stopped_early = (answers < 0) | (tree.n_children[answers] > 0)
        for row in np.flatnonzero(stopped_early):
            probabilities = self._pursuit.leaf_probabilities(X[row : row + 1])[0]
            below = tree.subtree(answers[row])[tree.leaves]
            answers[row] = tree.leaves[np.where(below, probabilities, -1).argmax()]
        labels_by_leaf = self.classes_[np.argsort(self._columns)]
        labels = labels_by_leaf[np.searchsorted(tree.leaves, answers)]
        labels[blank] = self.classes_[0]  # the argmax of equal probabilities
        return labels

    def predict_proba(self, X: Any) -> np.ndarray:
        """(n, classes): `exact`'s calibrated probabilities, in the order of ``classes_``."""
        X, blank = self._checked(X)
        probabilities = self._pursuit.leaf_probabilities(X)[:, self._columns]
        probabilities[blank] = 1 / len(self.classes_)
        return probabilities

    def transform(self, X: Any) -> np.ndarray:
        """(n, nodes): the sparse codes, in single precision."""
        X, blank = self._checked(X)
        codes = self._solve(X).dense(len(self.hierarchy_))
        codes[blank] = 0
        return codes

    def explain(self, X: Any, n_alternatives: int = 4) -> list[Explanation]:
        """For each embedding, its named steps and the runner-up paths."""
        X, blank = self._checked(X)
        codes = self._solve(X)
        explanations = list(explain(self._pursuit, X, codes, SOLVERS[self.method].whitens, n_alternatives))
        for row in np.flatnonzero(blank):
            explanations[row] = _NO_EXPLANATION
        return explanations

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """(nodes,): the id of the node behind each column of ``transform``."""
        check_is_fitted(self)
        _check_feature_names_in(self, input_features, generate_names=False)
        return np.array(self.hierarchy_.ids, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]  # embeddings are rounded to it on the way in
        return tags

    def _checked(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The embeddings, and which were blank. Solvers refuse those, so they are filled with ones."""
        check_is_fitted(self)
        X = check_shape(validate_data(self, X, reset=False))
        blank = _blank_rows(X)
        if blank.any():
            X = np.where(blank[:, None], 1, X)
        return X, blank

    def _solve(self, X: np.ndarray) -> Codes:
        return self._pursuit.solve(X, self.method, self.beam, self.max_steps, self.tolerance)


def estimator_around(pursuit: Pursuit) -> HierarchicalPursuit:
    """An estimator that is fitted already."""
    tree = pursuit.tree
    estimator = HierarchicalPursuit(tree)
    estimator.classes_ = np.array(sorted(tree.classes))
    estimator.hierarchy_ = tree
    estimator.ridge_ = pursuit.fit.ridge
    estimator.n_features_in_ = pursuit.width
    estimator._columns = np.searchsorted(tree.leaves, tree.leaves_of(estimator.classes_))
    estimator._pursuit = pursuit
    return estimator


def _blank_rows(X: np.ndarray) -> np.ndarray:
    """(n,) booleans: the rows of zeros, if X holds integers."""
    if X.dtype.kind == "f":
        return np.zeros(len(X), bool)
    return np.count_nonzero(X, axis=1) == 0


def _checked_weights(X: np.ndarray, sample_weight: Any) -> np.ndarray:
    """(n,): the weights, with zero for blank rows. None means equal weights, and so does a single number."""
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, np.float64)
    if weights.shape not in ((), (len(X),)):
        raise HcepError(f"sample_weight has shape {weights.shape}. Give one weight for each of the {len(X)} rows.")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise HcepError("sample_weight holds a negative number, NaN or infinity. Give weights of zero or more.")
    weights = np.where(_blank_rows(X), 0, weights)
    if not weights.any():
        raise HcepError("Every sample weight or embedding is all zero, so there is nothing to learn from.")
    # Refused here, while rows still have the user's numbering.
    refused = np.flatnonzero(~X.any(1) & (weights > 0))
    if len(refused):
        raise HcepError(f"Embedding {refused[0]} is all zero. Remove it.")
    return weights


def _merge_repeats(X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """One row for each distinct embedding and target of any weight, and the total weight of its copies.

    The weights average one, and are None where all are equal. Copies must share a fold, as the one weighted row would.
    Folds are dealt by position, so rows of unequal weight are put in an order that depends only on their content.
    """
    first_rows: dict[tuple[int, bytes], int] = {}
    totals: dict[tuple[int, bytes], float] = defaultdict(float)
    X = within_range(X)
    for row in np.flatnonzero(weights).tolist():
        digest = hashlib.sha256(X[row].astype(np.float32).tobytes()).digest()
        content = (int(targets[row]), digest)
        first_rows.setdefault(content, row)
        totals[content] += weights[row]
    if len(set(totals.values())) == 1:
        return np.array(list(first_rows.values())), None
    contents = sorted(totals)
    merged = np.array([totals[content] for content in contents])
    return np.array([first_rows[content] for content in contents]), merged / merged.mean()


def _classes_named_by(tree: Hierarchy, labels: np.ndarray) -> list[str]:
    """The class of the tree that each of some distinct labels stands for.

    Labels that are all classes stand for themselves. Other integers are places in the sorted classes, which is how
    ``cross_val_predict`` and the ensembles hand labels on.
    """
    names: list[str] = labels.astype(str).tolist()
    last = len(tree.classes) - 1
    could_be_places = labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() <= last
    if set(names) <= set(tree.classes) or not could_be_places:
        tree.leaves_of(names)  # refuses those that it lacks
        return names
    classes = _sorted_classes(tree)
    # Only the last place proves that the labels were numbered over all of the tree's classes, and not just some.
    if labels.max() < last:
        raise HcepError(
            f"The hierarchy has no class {name_some(name for name in names if name not in classes)}, and as places "
            f"among its {len(classes)} sorted classes these labels are ambiguous, since they stop at {labels.max()}. "
            "Give a hierarchy with only the data's classes, such as Hierarchy.from_paths(y), and keep an image of "
            f"the last, '{classes[-1]}', in every training fold."
        )
    return [classes[place] for place in labels]


def _sorted_classes(tree: Hierarchy) -> list[str]:
    """In the order of the labels that they came from, which may have been text or numbers."""
    as_text = sorted(tree.classes)
    try:
        as_numbers = sorted(as_text, key=float)
    except ValueError:
        return as_text
    # In a tree with no groups, one leaf is as good as another.
    if as_numbers != as_text and tree.depth > 1:
        raise HcepError(
            "The labels look like places among the hierarchy's sorted classes, which is ambiguous: those classes sort "
            "one way as numbers and another as text. Number the classes from 0, or give them names."
        )
    return as_numbers
