"""The scikit-learn face of hierarchical pursuit."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hcep_core.devices import resolve_device
from hcep_core.errors import HcepError
from hcep_core.hierarchy.edits import keep_classes
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.arrays import Backend, check_shape
from hcep_core.pursuit.dictionary import Codes
from hcep_core.pursuit.explanation import Explanation, explain
from hcep_core.pursuit.fitting import fit_images
from hcep_core.pursuit.model import Pursuit
from hcep_core.pursuit.solvers.registry import SOLVERS, check_method, untrained_methods


class HierarchicalPursuit(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Explains an embedding as one path down a hierarchy.

    Args:
        hierarchy: The tree. By default it is read from labels such as ``animal/bear``. Leaves that ``fit`` sees no
            example of are dropped.
        method: ``exact``, ``hierarchical-omp``, ``omp``, ``hierarchical-nn`` or ``nearest``.
        ridge: `exact`'s pull of coefficients towards one. By default cross-validation chooses it.
        beam: The beam of ``hierarchical-omp``. By default 8, 16 or 32, by the number of classes.
        max_steps: The most atoms that either OMP may take. By default the tree's depth.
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
        method: str = "exact",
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

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from embeddings (n, d) and their labels (n,)."""
        check_method(self.method, untrained_methods())
        if self.ridge is not None and not self.ridge >= 0:
            raise HcepError("The ridge must be zero or more.")
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        self.classes_, inverse = np.unique(y, return_inverse=True)
        labels = self.classes_.astype(str)
        tree = self.hierarchy or Hierarchy.from_paths(labels)
        tree.leaves_of(labels)
        self.hierarchy_ = tree = keep_classes(tree, set(labels.tolist()))
        self._columns = np.searchsorted(tree.leaves, tree.leaves_of(labels))
        device = resolve_device(self.device)
        self._fit = fit_images(tree, X, self._columns[inverse], self.ridge, self.random_state, device)
        self._pursuit, self.ridge_ = Pursuit(tree, self._fit, Backend(device)), self._fit.ridge
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Labels (n,). A search that stopped above the leaves takes the likeliest leaf below its last node."""
        X = self._checked(X)
        answers, tree = self._solve(X).answers, self.hierarchy_
        for row in np.flatnonzero((answers < 0) | (tree.n_children[answers] > 0)):
            chances = self._pursuit.leaf_probabilities(X[row : row + 1])[0]
            answers[row] = tree.leaves[np.where(tree.subtree(answers[row])[tree.leaves], chances, -1).argmax()]
        return self.classes_[np.argsort(self._columns)[np.searchsorted(tree.leaves, answers)]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """(n, classes): `exact`'s calibrated probabilities, in the order of ``classes_``."""
        X = self._checked(X)
        return self._pursuit.leaf_probabilities(X)[:, self._columns]

    def transform(self, X: Any) -> np.ndarray:
        """(n, nodes): the sparse codes."""
        return self._solve(self._checked(X)).dense(len(self.hierarchy_))

    def explain(self, X: Any, n_alternatives: int = 4) -> list[Explanation]:
        """For each embedding, its named steps and the runner-up paths."""
        X = self._checked(X)
        return list(explain(self._pursuit, X, self._solve(X), SOLVERS[self.method].whitens, n_alternatives))

    def _checked(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return check_shape(validate_data(self, X, reset=False))

    def _solve(self, X: np.ndarray) -> Codes:
        return self._pursuit.solve(X, self.method, self.beam, self.max_steps, self.tolerance)
