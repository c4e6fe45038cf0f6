"""What a solver is given, and what it must offer.

To add one, subclass ``Solver`` in a file beside this, as ``nearest.py`` does, and give it a line in ``registry.py``.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.sampling import shuffled_by_class
from hcep_core.pursuit.dictionary import Codes, Dictionary
from hcep_core.pursuit.linear import Linear
from hcep_core.pursuit.parameters import Fit
from hcep_core.runtime.devices import Backend
from hcep_core.runtime.errors import HcepError


class Problem:
    """A tree, the ``means`` (classes, d) of its classes in the tree's order, and the dictionaries that they give."""

    def __init__(self, tree: Hierarchy, fit: Fit, backend: Backend | None = None) -> None:
        self.tree = tree
        self.fit = fit
        self.backend = backend or Backend()
        position = {label: number for number, label in enumerate(fit.classes)}
        self._order = [position[label] for label in tree.classes]
        self.means = fit.means[self._order].astype(np.float64)
        self.width = self.means.shape[1]

    @property
    def default_beam(self) -> int:
        """The paper's widths, by the size of the dataset: Imagenette, CIFAR-100, ImageNet."""
        if len(self.tree.leaves) < 100:
            return 8
        return 16 if len(self.tree.leaves) < 500 else 32

    @cached_property
    def dictionary(self) -> Dictionary:
        """The dictionary of plain class means, in the backbone's own space."""
        return Dictionary.from_leaves(self.tree, self.means)

    @cached_property
    def whitened_dictionary(self) -> Dictionary:
        """The default method's: whitened, with prototypes shrunk towards their parents and their classes' names.

        A solver that uses it sets ``whitens``, and applies ``fit.whitening`` to the embeddings.
        """
        whitening = self.fit.whitening
        if whitening is None:
            return self.dictionary
        if self.fit.shaping is None:
            return Dictionary.from_leaves(self.tree, whitening(self.means))
        return self.fit.shaping.in_order(self._order).dictionary(self.tree, self.means, whitening)


@dataclass(frozen=True)
class Limits:
    """Bounds on a search. A solver ignores those that do not apply to it."""

    beam: int | None = None
    max_steps: int | None = None
    tolerance: float = 0.0


class Solver(ABC):
    """One method of finding codes. The class attributes are all that other code may branch on."""

    needs_training: ClassVar[bool] = False
    """It is a ``TrainedSolver``, so it is slow to prepare and needs a workspace with images."""
    whitens: ClassVar[bool] = False
    """Its atoms are those of ``problem.whitened_dictionary``."""
    gives_path: ClassVar[bool] = True
    """Its atoms are one path from the top down, and not spread over the tree."""
    is_sparse_code: ClassVar[bool] = True
    """It picks atoms one by one, so a limit on their number and the paper's head on its codes make sense."""
    has_beam: ClassVar[bool] = False
    """Its result depends on ``limits.beam``."""

    @abstractmethod
    def __init__(self, problem: Problem) -> None:
        """Do all that does not depend on the images to explain."""

    @abstractmethod
    def solve(self, x: np.ndarray, limits: Limits) -> Codes:
        """The codes of unit embeddings (n, d). Plain NumPy will do; ``problem.backend`` runs it on a GPU."""


@dataclass(frozen=True)
class TrainingSet:
    """Embeddings (n, d), their positions in ``tree.classes`` or -1 where not for training, and the validation rows."""

    embeddings: np.ndarray
    targets: np.ndarray
    validation: np.ndarray

    @property
    def most_shots(self) -> int:
        """The size of the largest class."""
        return int(np.bincount(self.targets[self.targets >= 0]).max())

    def few(self, shots: int, seed: int = 0) -> "TrainingSet":
        """At most ``shots`` rows a class, of which every fourth is for validation."""
        if shots < 1:
            raise HcepError("The number of images a class must be at least 1.")
        rows, ranks = shuffled_by_class(self.targets, seed)
        kept = ranks < shots
        return TrainingSet(self.embeddings[rows[kept]], self.targets[rows[kept]], ranks[kept] % 4 == 1)


class TrainedSolver(Solver):
    """A solver that learns a linear map. The map differs a little between machines, so an evaluation stores it."""

    needs_training = True

    def __init__(self, problem: Problem, weights: Linear) -> None:
        self.tree = problem.tree
        self.weights = weights

    @staticmethod
    @abstractmethod
    def train(problem: Problem, training: TrainingSet) -> Linear:
        """The map, from unit embeddings that all have a target."""
