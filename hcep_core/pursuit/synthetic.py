"""The ideal hierarchy of Appendix C, and the solvers' recovery of its paths (Figure 4)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.vectors import batches, to_unit
from hcep_core.pursuit.dictionary import Codes, Dictionary
from hcep_core.pursuit.metrics import score_codes
from hcep_core.pursuit.solvers.exact import PathSolver
from hcep_core.pursuit.solvers.hierarchical_omp import BeamSolver
from hcep_core.pursuit.solvers.omp import FlatSolver
from hcep_core.runtime.devices import Backend
from hcep_core.runtime.errors import HcepError

_MOST_LEAVES = 5000
_ROOT_LENGTH = 0.8
_SAMPLES_A_LEAF = 5
_BEAM = 8


@dataclass(frozen=True)
class Construction:
    """The defaults are the paper's (Appendix D.1). ``angle`` is in degrees; ``noise`` is a variance."""

    branching: int = 3
    depth: int = 7
    dimension: int = 50
    angle: float = 85.0
    decay: float = 0.4
    noise: float = 1e-5
    orientation: Literal["svd", "random"] = "svd"
    """With ``svd``, a level's simplices all start from the same coordinate axes, as those of an SVD tend to."""
    seed: int = 0

    def __post_init__(self) -> None:
        has_shape = self.branching >= 2 and self.depth >= 1
        in_range = 0 < self.angle < 90 and 0 < self.decay <= 1 and self.noise >= 0
        if not (has_shape and in_range):
            raise HcepError("A tree needs two or more branches, a level, an angle under 90° and a decay of at most 1.")
        if self.dimension < self.depth + self.branching:
            raise HcepError(
                f"Each of {self.depth} levels uses up a dimension and {self.branching} children need room for their "
                f"simplex, so the dimension must be at least {self.depth + self.branching} (Proposition 3.3)."
            )
        if self.branching**self.depth > _MOST_LEAVES:
            raise HcepError(
                f"That is {self.branching**self.depth:,} leaves, over the limit of {_MOST_LEAVES:,}. "
                "Lower the branching or the depth."
            )


class RecoveryPoint(TypedDict):
    """How much of the true path a method's first ``sparsity`` atoms find."""

    method: str
    sparsity: int
    precision: float
    recall: float


class IdealTree(NamedTuple):
    tree: Hierarchy
    root: np.ndarray
    """(d,)."""
    vectors: np.ndarray
    """(nodes, d)."""


def construct(settings: Construction) -> IdealTree:
    """Each node's children form a regular simplex around it, orthogonal to all their ancestors (equation 7)."""
    from scipy.linalg import helmert

    rng = np.random.default_rng(settings.seed)
    branching = settings.branching
    simplex = to_unit(helmert(branching).T)  # unit corners at equal angles; equation 7 leaves the scaling out
    root = _ROOT_LENGTH * to_unit(rng.normal(size=settings.dimension))
    paths = root[None, None]  # (nodes of a level, their ancestors and themselves, d)
    vectors = []
    for level in range(settings.depth):
        if settings.orientation == "random":
            wanted = rng.normal(size=(len(paths), branching - 1, settings.dimension))
        else:
            axes = np.eye(settings.dimension)[level + 1 : level + branching]
            wanted = np.broadcast_to(axes, (len(paths), *axes.shape))
        free = _at_right_angles(wanted, paths)
        angle = np.radians(settings.angle * settings.decay**level)
        lengths = np.linalg.norm(paths[:, -1], axis=1) * np.tan(angle)
        atoms = lengths[:, None, None] * (simplex @ free)
        children = (paths[:, -1:] + atoms).reshape(-1, settings.dimension)
        paths = np.concatenate([paths.repeat(branching, axis=0), children[:, None]], axis=1)
        vectors.append(children)
    leaves = product(map(str, range(branching)), repeat=settings.depth)
    return IdealTree(Hierarchy.from_paths(["/".join(leaf) for leaf in leaves]), root, np.concatenate(vectors))


def _at_right_angles(wanted: np.ndarray, paths: np.ndarray) -> np.ndarray:
    """For each node, ``wanted`` (nodes, k, d) made orthonormal, and orthogonal to its ``paths`` (nodes, j, d).

    This is Gram-Schmidt, which has one answer. An SVD gives any basis of the null space, by the machine's rounding.
    """
    basis, triangle = np.linalg.qr(np.concatenate([paths, wanted], axis=1).mT)
    signs = np.sign(np.diagonal(triangle, axis1=1, axis2=2))
    return (basis.mT * signs[..., None])[:, paths.shape[1] :]


def recover(settings: Construction, limit: int | None = None, device: str = "cpu") -> list[RecoveryPoint]:
    """Each solver's precision and recall at each sparsity, on noisy copies of the leaves less the known root."""
    tree, root, vectors = construct(settings)
    dictionary = Dictionary(tree, vectors - root)
    rng = np.random.default_rng(settings.seed)
    truth = rng.permutation(tree.leaves.repeat(_SAMPLES_A_LEAF))[:limit]
    x = dictionary.prototypes[truth] + rng.normal(0, settings.noise**0.5, (len(truth), len(root)))
    points = []
    for method, solve in _kernels(dictionary, Backend(device)).items():
        found = [(solve(x[rows]), truth[rows]) for rows in batches(len(x), 512)]
        for sparsity in range(1, tree.depth + 1):
            scores = [score_codes(tree, codes.first(sparsity), leaves) for codes, leaves in found]
            precision = float(np.concatenate([part["precision"] for part in scores]).mean())
            recall = float(np.concatenate([part["recall"] for part in scores]).mean())
            points.append(RecoveryPoint(method=method, sparsity=sparsity, precision=precision, recall=recall))
    return points


def _kernels(dictionary: Dictionary, backend: Backend) -> dict[str, Callable[[np.ndarray], Codes]]:
    """The bare kernels, since the registered solvers take unit embeddings and make parents the means of leaves."""
    return {
        "omp": partial(FlatSolver(dictionary, backend, backend.precise).solve, n_atoms=dictionary.tree.depth),
        "hierarchical-omp": partial(BeamSolver(dictionary, backend).solve, beam=_BEAM),
        # The noise is far below single precision's reach under a ridge, so the pull to one is applied in double.
        "exact": PathSolver(dictionary, ridge=9e-4, backend=backend).solve,
    }
