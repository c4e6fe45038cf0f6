"""Matching sets of images to each other, and to a bank of true concepts (section 5.2)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hcep_core.concepts.data import ConceptData, ConceptLabels, any_of, nearest_above
from hcep_core.concepts.tree import Concept, ConceptTree

_ROWS_AT_ONCE = 4096
LEAST_AUC = 0.7
RECOVERED_F1 = 0.6
_MOSTLY = 0.5


class Agreement(NamedTuple):
    """Each is (bank, candidates)."""

    auc: np.ndarray
    f1: np.ndarray


def compare(labels: np.ndarray, truth: np.ndarray) -> Agreement:
    """Binary labels (candidates, n) against truths (bank, n) with NaNs.

    A binary label's AUC is the mean of its true positive and true negative rates, so it takes two matrix products.
    """
    present = truth == 1
    absent = truth == 0
    true_positives = _overlaps(labels, present).T
    false_positives = _overlaps(labels, absent).T
    n_present = present.sum(1)[:, None]
    n_absent = absent.sum(1)[:, None]
    auc = (true_positives / np.maximum(n_present, 1) + 1 - false_positives / np.maximum(n_absent, 1)) / 2
    f1 = 2 * true_positives / np.maximum(true_positives + false_positives + n_present, 1)
    return Agreement(np.where(n_present * n_absent > 0, auc, 0.5), f1)


def f1_scores(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(len(first), len(second)), for rows of booleans."""
    return 2 * _overlaps(first, second) / np.maximum(first.sum(1)[:, None] + second.sum(1), 1)


def _overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(len(first), len(second)): how many images each pair of label rows shares."""
    right = second.T.astype(np.float32)
    starts = range(0, max(len(first), 1), _ROWS_AT_ONCE)
    return np.concatenate([first[start : start + _ROWS_AT_ONCE].astype(np.float32) @ right for start in starts])


def match_by_f1(labels: np.ndarray, truth: np.ndarray, least_f1: float = 0.0) -> dict[int, int]:
    """Bank row to candidate, one to one: among those above the paper's AUC, the best F1."""
    auc, f1 = compare(labels, truth)
    return best_pairs(np.where((auc > LEAST_AUC) & (f1 > least_f1), f1, 0) ** 2)


def best_pairs(merit: np.ndarray) -> dict[int, int]:
    """Row to column, one to one, for the greatest total merit. Pairs of no merit are left out."""
    from scipy.optimize import linear_sum_assignment

    pairs = zip(*linear_sum_assignment(merit, maximize=True), strict=True)
    return {int(row): int(column) for row, column in pairs if merit[row, column] > 0}


def attach_truth(found: ConceptLabels, data: ConceptData) -> ConceptLabels:
    """Give unmatched concepts the bank concept, if any, that their training labels recover. No label changes."""
    tree = found.tree
    concepts = list(tree.concepts)
    training = found.labels[data.train] == 1
    for number, concept in enumerate(concepts):
        if concept.merged and concept.match is None:
            concepts[number] = _with_union(concept, training[:, number], tree.ids[tree.path(number)[0]], data)
    searches = {f"{tree.ids[top]}/": tree.subtree(top) for top in tree.children(-1) if not tree.discovered[top]}
    searches[""] = np.flatnonzero(tree.is_part | tree.is_taught).tolist()  # these may be any that no kind has
    for prefix, below in searches.items():
        taken = {name for concept in concepts for name in (concept.match, *concept.also)}
        members = [n for n in below if tree.discovered[n] and concepts[n].match is None and not concepts[n].merged]
        names = [name for name in data.bank if name.startswith(prefix) and name not in taken]
        if members and names:
            matches = match_by_f1(training[:, members].T, data.columns(names)[data.train].T, RECOVERED_F1)
            for row, column in matches.items():
                concepts[members[column]] = replace(concepts[members[column]], match=names[row])
    return replace(found, tree=ConceptTree(concepts))


def _with_union(concept: Concept, members: np.ndarray, top: str, data: ConceptData) -> Concept:
    """A merged concept's truth is all the bank concepts that lie mostly in it. One alone would contradict it."""
    present = {name: data.labels[name][data.train] == 1 for name in data.bank if name.startswith(f"{top}/")}
    inside = [name for name, own in present.items() if own.any() and members[own].mean() > _MOSTLY]
    names = [name for name in inside if nearest_above(name, inside) is None]
    finest = [name for name in inside if not any(other.startswith(f"{name}/") for other in inside)]
    if not inside:
        return concept
    unions = np.array([any_of(data.columns(option))[data.train] for option in (names, finest)])
    scores = compare(members[None], unions).f1[:, 0]
    best = (names, finest)[scores.argmax()]
    return replace(concept, match=best[0], also=tuple(best[1:])) if scores.max() > RECOVERED_F1 else concept
