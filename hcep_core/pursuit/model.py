"""A fit and a tree together: every solver behind one call."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from hcep_core.errors import HcepError
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.arrays import Backend, batches, check_shape, unit_rows
from hcep_core.pursuit.beam import BeamSolver
from hcep_core.pursuit.dictionary import Codes, Dictionary
from hcep_core.pursuit.exact import PathSolver
from hcep_core.pursuit.fitting import Fit
from hcep_core.pursuit.flat import FlatSolver
from hcep_core.pursuit.neighbours import NeighbourSolver

SOLVERS = ("exact", "hierarchical-omp", "omp", "hierarchical-nn", "nearest")
METHODS = (*SOLVERS, "cbm", "linear-probe")


def check_method(method: str, known: tuple[str, ...] = METHODS) -> str:
    if method not in known:
        raise HcepError(f"Unknown method '{method}'. Use one of {', '.join(known)}.")
    return method


class Pursuit:
    """Solvers are prepared when first used. Only `exact` whitens; the others work in the backbone's own space."""

    def __init__(self, tree: Hierarchy, fit: Fit, backend: Backend | None = None) -> None:
        self.tree, self.fit, self.backend = tree, fit, backend or Backend()
        position = {label: number for number, label in enumerate(fit.classes)}
        self.means = fit.means[[position[label] for label in tree.classes]].astype(np.float64)
        self.width = self.means.shape[1]
        # The paper's widths, by the size of the dataset: Imagenette, CIFAR-100, ImageNet.
        self.default_beam = 8 if len(tree.leaves) < 100 else 16 if len(tree.leaves) < 500 else 32

    @cached_property
    def dictionary(self) -> Dictionary:
        return Dictionary.from_leaves(self.tree, self.means)

    @cached_property
    def _whitened(self) -> Dictionary:
        whitening = self.fit.whitening
        return Dictionary.from_leaves(self.tree, whitening(self.means)) if whitening else self.dictionary

    @cached_property
    def exact(self) -> PathSolver:
        fit = self.fit
        return PathSolver(self._whitened, fit.ridge, fit.prior, fit.temperature, fit.whitening, self.backend)

    @cached_property
    def beam(self) -> BeamSolver:
        return BeamSolver(self.dictionary, self.backend)

    @cached_property
    def flat(self) -> FlatSolver:
        return FlatSolver(self.dictionary, self.backend)

    @cached_property
    def neighbours(self) -> NeighbourSolver:
        return NeighbourSolver(self.dictionary, self.backend)

    def solve(
        self,
        embeddings: np.ndarray,
        method: str = "exact",
        beam: int | None = None,
        max_steps: int | None = None,
        tolerance: float = 0.0,
    ) -> Codes:
        """Codes of embeddings (n, d), a batch at a time. ``max_steps`` limits the two kinds of OMP."""
        width = self.default_beam if beam is None else beam
        solvers: dict[str, Callable[[np.ndarray], Codes]] = {
            "exact": lambda x: self.exact.solve(x),
            "hierarchical-omp": lambda x: self.beam.solve(x, width, tolerance, max_steps),
            "omp": lambda x: self.flat.solve(x, self.tree.depth if max_steps is None else max_steps),
            "hierarchical-nn": lambda x: self.neighbours.descend(x),
            "nearest": lambda x: self.neighbours.nearest(x),
        }
        solver, embeddings = solvers[check_method(method, SOLVERS)], check_shape(embeddings, self.width)
        whole: dict[str, np.ndarray] = {}
        for rows in self._batches(embeddings):
            for name, part in vars(solver(unit_rows(embeddings[rows], rows.start))).items():
                if part is not None:
                    if name not in whole:
                        whole[name] = np.empty((len(embeddings), *part.shape[1:]), part.dtype)
                    whole[name][rows] = part
        return Codes(**whole) if whole else Codes.along(self.tree, np.zeros(0, np.int64))

    def leaf_probabilities(self, embeddings: np.ndarray) -> np.ndarray:
        """(n, leaves): the softmax of `exact`'s path scores."""
        embeddings = check_shape(embeddings, self.width)
        probabilities = np.empty((len(embeddings), len(self.tree.leaves)))
        for rows in self._batches(embeddings):
            scores = self.exact.leaf_scores(unit_rows(embeddings[rows], rows.start)).astype(np.float64)
            best = scores.max(1, keepdims=True)
            weights = np.exp((scores - best) / self.fit.temperature.at(best))
            probabilities[rows] = weights / weights.sum(1, keepdims=True)
        return probabilities

    def energies(self, x: np.ndarray, nodes: list[int], whiten: bool) -> np.ndarray:
        """For a unit embedding (d,): the share of its energy that each atom explains beyond those before it."""
        if whiten and self.fit.whitening:
            x = self.fit.whitening(x)
        basis, triangle = np.linalg.qr((self._whitened if whiten else self.dictionary).atoms[nodes].T)
        shares = (x @ basis) ** 2 * (np.abs(triangle.diagonal()) > 1e-9) / max(float(x @ x), 1e-12)
        return np.pad(shares, (0, len(nodes) - len(shares)))

    def resemblance(self, x: np.ndarray) -> np.ndarray:
        """For unit embeddings (n, d): the cosine with the nearest class."""
        return (x @ self.means.T / np.maximum(np.linalg.norm(self.means, axis=1), 1e-12)).max(1)

    def _batches(self, embeddings: np.ndarray) -> list[slice]:
        return list(batches(len(embeddings), self.backend.batch_size(max(len(self.tree), self.width))))
