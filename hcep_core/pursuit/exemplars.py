"""The images that best show a node."""

import numpy as np

from hcep_core.pursuit.dictionary import Dictionary


def most_typical(dictionary: Dictionary, node: int, x: np.ndarray, leaves: np.ndarray, count: int) -> np.ndarray:
    """Of embeddings (n, d) under a node, with their leaves: those nearest to its children, a child at a time."""
    tree = dictionary.tree
    children = tree.at_level(leaves, tree.depths[node] + 1 if node >= 0 else 1)
    nearness = np.einsum("nd,nd->n", x, dictionary.prototypes[children]) / np.linalg.norm(x, axis=1)
    order = np.lexsort((-nearness, children))
    turns = np.arange(len(order)) - np.searchsorted(children[order], children[order])
    return order[np.argsort(turns, kind="stable")[:count]]
