"""Codes as named steps that a person can read, and which of those steps decided something."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

import numpy as np

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.vectors import batches, check_shape, to_unit, unit_rows
from hcep_core.pursuit.dictionary import Codes
from hcep_core.pursuit.solving import Pursuit

SURE = 0.75
_REAL_RIVAL = 0.02
_FEWEST_SHOWN = 3
_MOST_SHOWN = 4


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

    def _repr_html_(self) -> str:
        """A table of the steps, for notebooks."""
        caption = f"{escape(self.label)} ({self.confidence:.0%})" if self.leaf else "No answer"
        if self.unfamiliar:
            caption += ". The image resembles nothing in the tree."
        header = "<tr><th>Step</th><th>Probability</th><th>Coefficient</th><th>Energy</th></tr>"
        rows = "".join(
            f"<tr><td>{escape(step.name)}</td><td>{step.probability:.0%}</td>"
            f"<td>{step.coefficient:.2f}</td><td>{step.energy:.0%}</td></tr>"
            for step in self.steps
        )
        return f"<table><caption>{caption}</caption><thead>{header}</thead><tbody>{rows}</tbody></table>"


def explain(
    pursuit: Pursuit, embeddings: np.ndarray, codes: Codes, whitened: bool = True, n_alternatives: int = 4
) -> Iterator[Explanation]:
    """Describe the codes of embeddings (n, d). ``whitened`` says which space the codes were found in."""
    tree = pursuit.tree
    embeddings = check_shape(embeddings, pursuit.width)
    class_directions = to_unit(pursuit.means)
    for rows in batches(len(embeddings), 256):
        x = unit_rows(embeddings[rows], rows.start)
        nearest_cosines = (x @ class_directions.T).max(1)
        at_leaves = pursuit.leaf_probabilities(x)
        at_nodes = np.minimum(tree.sum_up(at_leaves.T).T, 1)
        for row, number in enumerate(range(rows.start, rows.stop)):
            answer = int(codes.answers[number])
            path = tree.path(answer)
            probabilities = at_nodes[row]
            used = codes.nodes[number] >= 0
            nodes = codes.nodes[number, used].tolist()
            coefficients = codes.coefficients[number, used].tolist()
            energies = _energies(pursuit, x[row], nodes, whitened).tolist()
            yield Explanation(
                label=tree.names[answer] if path else "",
                leaf=tree.ids[answer] if path else "",
                confidence=float(probabilities[answer]) if path else 0.0,
                steps=tuple(
                    Step(tree.ids[node], tree.names[node], coefficient, float(probabilities[node]), energy)
                    for node, coefficient, energy in zip(nodes, coefficients, energies, strict=True)
                ),
                sure_steps=int((probabilities[path] >= SURE).sum()),
                unfamiliar=bool(nearest_cosines[row] < pursuit.fit.familiar),
                alternatives=_alternatives(tree, answer, at_leaves[row], n_alternatives),
            )


def _energies(pursuit: Pursuit, x: np.ndarray, nodes: list[int], whitened: bool) -> np.ndarray:
    """For a unit embedding (d,): the share of its energy that each node's atom explains beyond those before it."""
    if whitened and pursuit.fit.whitening:
        x = pursuit.fit.whitening(x)
    dictionary = pursuit.whitened_dictionary if whitened else pursuit.dictionary
    basis, triangle = np.linalg.qr(dictionary.atoms[nodes].T)
    independent = np.abs(triangle.diagonal()) > 1e-9
    shares = np.where(independent, (x @ basis) ** 2, 0) / max(float(x @ x), 1e-12)
    return np.pad(shares, (0, len(nodes) - len(shares)))


def _alternatives(tree: Hierarchy, answer: int, at_leaves: np.ndarray, count: int) -> tuple[Alternative, ...]:
    """The likeliest leaves other than the answer, from their probabilities (leaves,)."""
    on_path = set(tree.path(answer))
    alternatives = []
    for position in np.argsort(-at_leaves, kind="stable")[: count + 1]:
        leaf = int(tree.leaves[position])
        if leaf != answer:
            shared_steps = len(on_path.intersection(tree.path(leaf)))
            alternatives.append(Alternative(tree.ids[leaf], tree.names[leaf], float(at_leaves[position]), shared_steps))
    return tuple(alternatives[:count])


class Fork(NamedTuple):
    """A node of a path and a sibling that it was preferred to, with the probability of each."""

    node: int
    rival: int
    probability: float
    rival_probability: float

    @property
    def rival_share(self) -> float:
        return self.rival_probability / max(self.probability + self.rival_probability, 1e-300)

    @property
    def is_real(self) -> bool:
        """Whether the rival was likely enough to mention."""
        return self.rival_share >= _REAL_RIVAL


def _fork(node: int, rival: int, probabilities: np.ndarray) -> Fork:
    return Fork(node, rival, float(probabilities[node]), float(probabilities[rival]))


def forks_along(tree: Hierarchy, path: Sequence[int], probabilities: np.ndarray) -> list[Fork]:
    """Each step against its likeliest sibling, closest first. ``probabilities`` is (nodes,)."""
    forks = []
    for node in path:
        if rivals := [sibling for sibling in tree.children(tree.parents[node]) if sibling != node]:
            forks.append(_fork(node, max(rivals, key=lambda rival: probabilities[rival]), probabilities))
    return sorted(forks, key=lambda fork: -fork.rival_share)


def steps_worth_showing(tree: Hierarchy, path: Sequence[int], probabilities: np.ndarray) -> set[int]:
    """The answer and the closest steps that had a real rival. The deepest of the rest make up the number."""
    close = [fork.node for fork in forks_along(tree, path, probabilities) if fork.is_real]
    chosen = list(dict.fromkeys([*path[-1:], *close]))[:_MOST_SHOWN]
    others = [node for node in reversed(path) if node not in chosen]
    return {*chosen, *others[: max(_FEWEST_SHOWN - len(chosen), 0)]}


def fork_between(tree: Hierarchy, answer: int, other: int, probabilities: np.ndarray) -> Fork:
    """The first step at which the paths to two different leaves differ."""
    pairs = zip(tree.path(answer), tree.path(other), strict=False)
    return next(_fork(node, rival, probabilities) for node, rival in pairs if node != rival)
