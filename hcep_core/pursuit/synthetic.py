"""The ideal hierarchy of Appendix C, and the solvers' recovery of its paths (Figure 4)."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from hcep_core.errors import HcepError
from hcep_core.hierarchy.tree import Hierarchy, Node
from hcep_core.pursuit.arrays import Backend, batches
from hcep_core.pursuit.dictionary import Codes, Dictionary
from hcep_core.pursuit.metrics import score_codes
from hcep_core.pursuit.solvers.exact import PathSolver
from hcep_core.pursuit.solvers.hierarchical_omp import BeamSolver
from hcep_core.pursuit.solvers.omp import FlatSolver

MOST_LEAVES = 5000
_ROOT_LENGTH = 0.8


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
    seed: int = 0

    def __post_init__(self) -> None:
        if (
            self.branching < 2
            or self.depth < 1
            or not (0 < self.angle < 90 and 0 < self.decay <= 1 and self.noise >= 0)
        ):
            raise HcepError("A tree needs two or more branches, a level, an angle under 90° and a decay of at most 1.")
        if self.dimension < self.depth + self.branching:
            raise HcepError(
                f"Each of {self.depth} levels uses up a dimension and {self.branching} children need room for their "
                f"simplex, so the dimension must be at least {self.depth + self.branching} (Proposition 3.3)."
            )
        if self.branching**self.depth > MOST_LEAVES:
            raise HcepError(
                f"That is {self.branching**self.depth:,} leaves, over the limit of {MOST_LEAVES:,}. "
                "Lower the branching or the depth."
            )


def construct(settings: Construction) -> tuple[Hierarchy, np.ndarray, np.ndarray]:
    """The tree, its root's vector (d,) and every other node's (nodes, d)."""
    rng, b = np.random.default_rng(settings.seed), settings.branching
    simplex = np.linalg.svd(np.eye(b) - 1 / b)[0][:, : b - 1]
    simplex /= np.linalg.norm(simplex, axis=1, keepdims=True)  # equation 7 leaves this out
    root = rng.normal(size=settings.dimension)
    root *= _ROOT_LENGTH / np.linalg.norm(root)
    lines, ids, nodes, vectors = root[None, None], [""], [], []
    for level in range(settings.depth):
        free = np.linalg.svd(lines)[2][:, level + 1 :]  # orthogonal to all ancestors
        if settings.orientation == "random":
            free = np.linalg.qr(rng.normal(size=(len(lines), free.shape[1], b - 1)))[0].transpose(0, 2, 1) @ free
        lengths = np.linalg.norm(lines[:, -1], axis=1) * np.tan(np.radians(settings.angle * settings.decay**level))
        children = (lines[:, -1:] + lengths[:, None, None] * (simplex @ free[:, : b - 1])).reshape(-1, len(root))
        lines = np.concatenate([lines.repeat(b, axis=0), children[:, None]], axis=1)
        born = [Node(f"{parent}{n}.", f"{parent}{n}", parent or None) for parent in ids for n in range(1, b + 1)]
        ids = [node.id for node in born]
        nodes += born
        vectors.append(children)
    return Hierarchy(nodes), root, np.concatenate(vectors)


def recover(
    settings: Construction, per_leaf: int = 5, limit: int | None = None, beam: int = 8, device: str = "cpu"
) -> list[dict[str, Any]]:
    """Each solver's precision and recall at each sparsity, on noisy copies of the leaves less the known root."""
    tree, root, vectors = construct(settings)
    rng, backend, dictionary = np.random.default_rng(settings.seed), Backend(device), Dictionary(tree, vectors - root)
    truth = rng.permutation(tree.leaves.repeat(per_leaf))[:limit]
    x = dictionary.prototypes[truth] + rng.normal(0, settings.noise**0.5, (len(truth), len(root)))
    flat, search = FlatSolver(dictionary, backend, backend.precise), BeamSolver(dictionary, backend)
    # The noise is far below single precision's reach under a ridge, so the pull to one is applied in double.
    exact = PathSolver(dictionary, ridge=9e-4, backend=backend)
    totals: dict[tuple[str, int], np.ndarray] = {}
    for rows in batches(len(x), 512):
        found = {"omp": flat.solve(x[rows], tree.depth), "hierarchical-omp": search.solve(x[rows], beam)}
        for method, codes in (found | {"exact": exact.solve(x[rows])}).items():
            for sparsity in range(1, tree.depth + 1):
                first = Codes(codes.nodes[:, :sparsity], codes.coefficients[:, :sparsity], codes.answers)
                scores = score_codes(tree, first, truth[rows])
                sums = np.array([scores["precision"].sum(), scores["recall"].sum()])
                totals[method, sparsity] = totals.get((method, sparsity), 0) + sums
    return [
        {"method": method, "sparsity": sparsity, "precision": float(p / len(x)), "recall": float(r / len(x))}
        for (method, sparsity), (p, r) in totals.items()
    ]
