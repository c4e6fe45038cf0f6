"""What a solver is given, and what it must offer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.dictionary import Codes, Dictionary
from hcep_core.pursuit.linear import Linear
from hcep_core.pursuit.parameters import Fit, Training
from hcep_core.runtime.devices import Backend
from hcep_core.runtime.errors import HcepError


class Problem:
    """A tree with its prototypes. ``training`` is there only for solvers that ask for it."""

    def __init__(
        self, tree: Hierarchy, fit: Fit, backend: Backend | None = None, training: Training | None = None
    ) -> None:
        self.tree = tree
        self.fit = fit
        self.backend = backend or Backend()
        self.training = training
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
        """In the backbone's own space."""
        return Dictionary.from_leaves(self.tree, self.means)

    @cached_property
    def whitened(self) -> Dictionary:
        whitening = self.fit.whitening
        if whitening is None:
            return self.dictionary
        if self.fit.shaping is None:
            return Dictionary.from_leaves(self.tree, whitening(self.means))
        return self.fit.shaping.in_order(self._order).dictionary(self.tree, self.means, whitening)

    def require_training(self, what: str = "a trained method") -> Training:
        if self.training is None:
            raise HcepError(f"This workspace has no training images, which {what} needs. Build one from images.")
        return self.training


@dataclass(frozen=True)
class Limits:
    """Bounds on a search. A solver heeds those that mean something to it."""

    beam: int | None = None
    max_steps: int | None = None
    tolerance: float = 0.0


class Solver(ABC):
    """One method of explaining. The class attributes are all that other code may branch on."""

    needs_training: ClassVar[bool] = False
    """It learns from ``problem.training``, so it is slow to prepare and needs a workspace with images."""
    whitens: ClassVar[bool] = False
    """Its atoms are those of ``problem.whitened``."""
    gives_path: ClassVar[bool] = True
    """Its atoms are one path from the top down, and not a scatter over the tree."""
    is_sparse_code: ClassVar[bool] = True
    """It picks atoms one by one, so a limit on their number and the paper's head on its codes make sense."""

    @abstractmethod
    def __init__(self, problem: Problem) -> None:
        """Do all that does not depend on the images to explain."""

    @abstractmethod
    def solve(self, x: np.ndarray, limits: Limits) -> Codes:
        """The codes of unit embeddings (n, d)."""


class TrainedSolver(Solver):
    """One that learns a linear map. Rounding makes that differ a little between machines, so it can be handed one."""

    needs_training = True

    def __init__(self, problem: Problem, weights: Linear | None = None) -> None:
        self.tree = problem.tree
        self.weights = weights or self.train(problem.require_training(), problem.backend.device)

    @abstractmethod
    def train(self, training: Training, device: str) -> Linear: ...
