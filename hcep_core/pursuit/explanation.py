"""Codes as named steps that a person can read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hcep_core.pursuit.arrays import batches, check_shape, unit_rows
from hcep_core.pursuit.dictionary import Codes
from hcep_core.pursuit.model import Pursuit

SURE = 0.75


@dataclass(frozen=True)
class Step:
    """One node of a path."""

    id: str
    name: str
    coefficient: float
    probability: float
    """That the image belongs under this node."""
    energy: float
    """The share of the embedding's energy that this step explains beyond the steps before it."""


@dataclass(frozen=True)
class Alternative:
    """A runner-up path, by its leaf."""

    leaf: str
    label: str
    probability: float
    shared_steps: int
    """How many steps it has in common with the winner before they part."""


@dataclass(frozen=True)
class Explanation:
    """Why an image is what it is. Probabilities come from `exact`, whichever method chose the steps."""

    label: str
    leaf: str
    confidence: float
    steps: tuple[Step, ...]
    sure_steps: int
    """How many steps from the top have a probability of 0.75 or more."""
    unfamiliar: bool
    """The image resembles nothing in the tree, so the path means little."""
    alternatives: tuple[Alternative, ...]


def explain(
    pursuit: Pursuit, embeddings: np.ndarray, codes: Codes, whitened: bool = True, n_alternatives: int = 4
) -> Iterator[Explanation]:
    """Describe the codes of embeddings (n, d). ``whitened`` says which space the codes were found in."""
    tree, embeddings = pursuit.tree, check_shape(embeddings, pursuit.width)
    for rows in batches(len(embeddings), 256):
        x = unit_rows(embeddings[rows], rows.start)
        at_leaves, resemblance = pursuit.leaf_probabilities(x), pursuit.resemblance(x)
        at_nodes = np.minimum(tree.sum_up(at_leaves.T).T, 1)
        for row, number in enumerate(range(rows.start, rows.stop)):
            used, answer, chances = codes.nodes[number] >= 0, int(codes.answers[number]), at_nodes[row]
            nodes, path = codes.nodes[number, used].tolist(), tree.path(answer)
            numbers = zip(
                nodes, codes.coefficients[number, used], pursuit.energies(x[row], nodes, whitened), strict=True
            )
            ranked = tree.leaves[np.argsort(-at_leaves[row], kind="stable")[: n_alternatives + 1]].tolist()
            yield Explanation(
                label=tree.names[answer] if path else "",
                leaf=tree.ids[answer] if path else "",
                confidence=float(chances[answer]) if path else 0.0,
                steps=tuple(
                    Step(tree.ids[n], tree.names[n], float(z), float(chances[n]), float(e)) for n, z, e in numbers
                ),
                sure_steps=int((chances[path] >= SURE).sum()),
                unfamiliar=bool(resemblance[row] < pursuit.fit.familiar),
                alternatives=tuple(
                    Alternative(tree.ids[n], tree.names[n], float(chances[n]), len({*tree.path(n)} & {*path}))
                    for n in ranked
                    if n != answer
                )[:n_alternatives],
            )
