"""Finding labels that were moved on purpose, beside cleanlab."""

from pathlib import Path

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import normalize

from benchmarks.measure import report
from benchmarks.review.sources import Source, listed
from hcep_core import review_workspace

TARGETS = {"grocery": "≥ 0.96", "cifar100": "≥ 0.71"}
SHARE = 0.05


def moved(labels: np.ndarray, seed: int, to_siblings: bool) -> np.ndarray:
    rng = np.random.default_rng(seed)
    classes = np.unique(labels)
    parents = np.array([label.rpartition("/")[0] if to_siblings else "" for label in classes])
    others = {
        label: classes[(parents == parent) & (classes != label)] for label, parent in zip(classes, parents, strict=True)
    }
    movable = [row for row in rng.permutation(len(labels)) if len(others[labels[row]])]
    noisy = labels.copy()
    for row in movable[: round(SHARE * len(labels))]:
        noisy[row] = rng.choice(others[labels[row]])
    return noisy


def by_cleanlab(source: Source, noisy: np.ndarray) -> float:
    """At its best: over three penalties of a logistic regression and two of its scores, chosen with the truth."""
    y = np.unique(noisy, return_inverse=True)[1]
    x = normalize(source.embeddings.astype(np.float32))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    precisions = []
    for strength in (3, 30, 300):
        probabilities = cross_val_predict(
            LogisticRegression(C=strength, max_iter=300), x, y, cv=folds, method="predict_proba"
        )
        for method in ("self_confidence", "normalized_margin"):
            quality = get_label_quality_scores(y, probabilities, method=method)
            precisions.append(average_precision_score(noisy != source.labels, -quality))
    return max(precisions)


def by_review(source: Source, noisy: np.ndarray, home: Path) -> float:
    """An image that it does not list scores 0."""
    scores = np.zeros(len(noisy))
    for suspect in review_workspace(source.build(home, noisy))["suspects"]:
        scores[suspect["row"]] = suspect["score"]
    return average_precision_score(noisy != source.labels, scores)


def main(home: Path, seeds: int) -> None:
    for name, target in TARGETS.items():
        source = Source.named(name)
        for to_siblings, where in ((True, "a sibling"), (False, "any class")):
            trials = [moved(source.labels, seed, to_siblings) for seed in range(seeds if to_siblings else 1)]
            ours = listed([by_review(source, noisy, home) for noisy in trials])
            theirs = listed([by_cleanlab(source, noisy) for noisy in trials])
            what = f"{name}, 5% of labels moved to {where}: average precision"
            report(what, f"{ours}; cleanlab {theirs}", target if to_siblings else "")
        suspects = review_workspace(source.build(home, source.labels))["suspects"]
        n_likely = sum(suspect["score"] >= 0.5 for suspect in suspects)
        report(f"{name} as published: labels listed, and called probably wrong", f"{len(suspects)}, {n_likely}")
