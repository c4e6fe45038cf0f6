"""Matching candidates to a bank of true concepts (section 5.2)."""

import numpy as np

from hcep_core.concepts.discovery.candidates import Candidates, overlaps

LEAST_AUC = 0.7


def compare(labels: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ROC-AUC and F1 (bank, candidates) of binary labels (candidates, n) against truths (bank, n) with NaNs.

    A binary label's AUC is the mean of its true positive and true negative rates, so it takes two matrix products.
    """
    present, absent = truth == 1, truth == 0
    hits, alarms = overlaps(labels, present).T, overlaps(labels, absent).T
    n_present, n_absent = present.sum(1)[:, None], absent.sum(1)[:, None]
    auc = (hits / np.maximum(n_present, 1) + 1 - alarms / np.maximum(n_absent, 1)) / 2
    return np.where(n_present * n_absent > 0, auc, 0.5), 2 * hits / np.maximum(hits + alarms + n_present, 1)


def match_by_f1(labels: np.ndarray, truth: np.ndarray, least_f1: float = 0.0) -> dict[int, int]:
    """Bank row to candidate, one to one: among those above the paper's AUC, the best F1."""
    from scipy.optimize import linear_sum_assignment

    auc, f1 = compare(labels, truth)
    merit = np.where((auc > LEAST_AUC) & (f1 > least_f1), f1, 0)
    pairs = zip(*linear_sum_assignment(merit**2, maximize=True), strict=True)
    return {int(row): int(column) for row, column in pairs if merit[row, column] > 0}


def match_as_published(candidates: Candidates, names: list[str], truth: np.ndarray) -> dict[int, int]:
    """Each sub-concept takes the top latent of best AUC, averaged with its best children's for its own variants."""
    auc, tops = compare(candidates.labels, truth)[0], np.flatnonzero(candidates.parents < 0)
    matches = {}
    for row in (row for row, name in enumerate(names) if name.count("/") == 1 and len(tops)):
        variants = [other for other, name in enumerate(names) if name.startswith(names[row] + "/")]
        best_children = np.full((len(candidates), len(variants)), 0.5)
        np.maximum.at(best_children, candidates.parents[len(tops) :], auc[variants, len(tops) :].T)
        merit = np.where(auc[row, tops] > LEAST_AUC, auc[row, tops] + best_children[tops].sum(1), 0)
        if merit.max() > 0:
            matches[row] = int(merit.argmax())
            children = np.flatnonzero(candidates.parents == matches[row])
            for variant in (v for v in variants if len(children) and auc[v, children].max() > LEAST_AUC):
                matches[variant] = int(children[auc[variant, children].argmax()])
    return matches
