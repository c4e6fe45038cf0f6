"""Finding the hidden class that a model was made to fail on. The workspace has only the top labels."""

from pathlib import Path

import numpy as np

from benchmarks.measure import report
from benchmarks.review.sources import Source
from hcep_core import review_workspace
from hcep_core.files.writing import write_table

TRIALS_A_SEED = 7


def failing(labels: np.ndarray, rates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    classes, y = np.unique(labels, return_inverse=True)
    wrong = rng.random(len(y)) < rates
    return classes[np.where(wrong, (y + rng.integers(1, len(classes), len(y))) % len(classes), y)]


def groups_found(workspace: str, answers: np.ndarray, home: Path) -> list[list[int]]:
    write_table(
        home / "answers.csv", [{"row": row, "prediction": answer} for row, answer in enumerate(answers.tolist())]
    )
    return [group["rows"] for group in review_workspace(workspace, predictions=home / "answers.csv")["weak_groups"]]


def main(home: Path, seeds: int) -> None:
    for name in ("grocery", "cifar100"):
        source = Source.named(name)
        tops = source.tops
        workspace = source.build(home, tops)
        rng = np.random.default_rng(0)

        scores = []
        for hidden in rng.permutation(np.unique(source.labels))[: TRIALS_A_SEED * seeds]:
            members = source.labels == hidden
            groups = groups_found(workspace, failing(tops, np.where(members, 0.6, 0.05), rng), home)
            first = groups[0] if groups else []
            scores.append(2 * members[first].sum() / (members.sum() + len(first)))
        n_met = sum(score >= 0.7 for score in scores)
        measured = f"median {np.median(scores):.2f}, worst {min(scores):.2f}; met for {n_met} of {len(scores)} classes"
        report(f"{name}: F1 of the first weak group with the hidden class", measured, "≥ 0.7")

        uniform = [failing(tops, np.full(len(tops), rate), rng) for rate in (0.05, 0.1, 0.2) * seeds]
        n_alarms = sum(bool(groups_found(workspace, answers, home)) for answers in uniform)
        report(f"{name}: reviews with a group where errors are uniform", f"{n_alarms} of {len(uniform)}", "none")
