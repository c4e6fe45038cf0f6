"""Matching sets of images to a bank of true concepts (section 5.2)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery.overlap import overlaps
from hcep_core.concepts.labelled import Labelled
from hcep_core.concepts.tree import ConceptTree

LEAST_AUC = 0.7
RECOVERED_F1 = 0.6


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
    hits = overlaps(labels, present).T
    alarms = overlaps(labels, absent).T
    n_present = present.sum(1)[:, None]
    n_absent = absent.sum(1)[:, None]
    auc = (hits / np.maximum(n_present, 1) + 1 - alarms / np.maximum(n_absent, 1)) / 2
    f1 = 2 * hits / np.maximum(hits + alarms + n_present, 1)
    return Agreement(np.where(n_present * n_absent > 0, auc, 0.5), f1)


def match_by_f1(labels: np.ndarray, truth: np.ndarray, least_f1: float = 0.0) -> dict[int, int]:
    """Bank row to candidate, one to one: among those above the paper's AUC, the best F1."""
    from scipy.optimize import linear_sum_assignment

    auc, f1 = compare(labels, truth)
    merit = np.where((auc > LEAST_AUC) & (f1 > least_f1), f1, 0)
    pairs = zip(*linear_sum_assignment(merit**2, maximize=True), strict=True)
    return {int(row): int(column) for row, column in pairs if merit[row, column] > 0}


def attach_truth(found: Labelled, data: ConceptData) -> Labelled:
    """Give unmatched concepts the bank concept, if any, that their training labels recover. No label changes."""
    tree = found.tree
    concepts = list(tree.concepts)
    taken = {concept.match for concept in concepts}
    training = found.labels[data.train] == 1
    for top in tree.children(-1):
        members = [n for n in tree.subtree(top) if tree.discovered[n] and concepts[n].match is None]
        names = [name for name in data.bank if name.startswith(f"{tree.ids[top]}/") and name not in taken]
        if members and names:
            matches = match_by_f1(training[:, members].T, data.columns(names)[data.train].T, RECOVERED_F1)
            for row, column in matches.items():
                concepts[members[column]] = replace(concepts[members[column]], match=names[row])
    return replace(found, tree=ConceptTree(concepts))
