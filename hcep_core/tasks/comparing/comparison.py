"""Two runs on the same images: what the second fixes, what it breaks, and whether that is more than chance."""

from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np

from hcep_core.errors import HcepError
from hcep_core.leaks import leak_note, mean_scores
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.pairing import SIGNIFICANT, PairedTest, paired_test
from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.agreement import pursuit_measure
from hcep_core.tasks.comparing.pairs import Pairs, in_terms_of, other_pairs, own_pairs
from hcep_core.tasks.comparing.runs import Run, open_run


class Entrant(TypedDict):
    workspace: str
    run: str
    accuracy: float
    accuracy_without_leaks: NotRequired[float | None]


class Change(TypedDict):
    """An image that only one of the two gets right, with the answer of each."""

    row: int
    file: str
    label: str
    first: str
    second: str


class Comparison(PairedTest):
    first: Entrant
    second: Entrant
    n_images: int
    measure: str
    fixed: list[Change]
    broken: list[Change]
    notes: list[str]


def compare_runs(
    first: str, second: str, *, test: str | Path | None = None, device: str | None = None, progress: Progress = silent
) -> Comparison:
    """Set two classifiers side by side, as ``hcep compare`` does. Each is ``WORKSPACE`` or ``WORKSPACE:RUN``."""
    before = _named(first, device)
    after = _named(second, device)
    if test is None:
        return compare_on_own_images(before, after, progress)
    return _compare(before, after, other_pairs(before, after, test, progress), "accuracy", progress)


def compare_on_own_images(first: Run, second: Run, progress: Progress = silent) -> Comparison:
    return _compare(first, second, own_pairs(first, second), pursuit_measure(second.workspace), progress)


def verdict(comparison: PairedTest) -> str:
    if not comparison["n_fixed"] + comparison["n_broken"]:
        return "They are right on exactly the same images."
    p_value = comparison["p_value"]
    evidence = "McNemar's test, " + ("p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}")
    if p_value >= SIGNIFICANT:
        return f"That could be chance ({evidence})."
    return f"The {'second' if comparison['difference'] > 0 else 'first'} is better, beyond chance ({evidence})."


def _named(text: str, device: str | None) -> Run:
    workspace, _, run = text.partition(":")
    return open_run(read_workspace(workspace, device), run or DEFAULT_METHOD)


def _compare(first: Run, second: Run, pairs: Pairs, measure: str, progress: Progress) -> Comparison:
    if not len(pairs.rows):
        raise HcepError(
            f"'{first}' and '{second}' have no test image in common. "
            "Build both from the same source and seed, or test both on other images."
        )
    of_first = in_terms_of({*first.tree.classes, *pairs.first.labels}, second.tree, by_name=False)
    of_second = in_terms_of({*second.tree.classes, *pairs.second.labels}, first.tree, by_name=True)
    first_knows = {of_first[label] for label in first.tree.classes}
    second_knows = {of_second[label] for label in second.tree.classes}
    truth = _translated(pairs.second.labels, of_second)
    kept = np.flatnonzero([label in first_knows and label in second_knows for label in truth])
    if not len(kept):
        raise HcepError(f"'{first}' and '{second}' have no class in common, so they cannot be marked alike.")

    progress("Answering", 0, 0)
    first_says = _translated(_answers(first, pairs.first.x[kept]), of_first)
    second_says = _translated(_answers(second, pairs.second.x[kept]), of_second)
    first_right = first_says == truth[kept]
    second_right = second_says == truth[kept]

    def change(at: int) -> Change:
        pair = kept[at]
        file = pairs.files[pair]
        return Change(
            row=int(pairs.rows[pair]), file=file, label=truth[pair], first=first_says[at], second=second_says[at]
        )

    n_disputed = int((_translated(pairs.first.labels[kept], of_first) != truth[kept]).sum())
    is_coarser = len(first_knows) < len(first.tree.classes) or len(second_knows) < len(second.tree.classes)
    leaked = (pairs.first.leaked | pairs.second.leaked)[kept]
    notes = [*pairs.warnings, *_notes(len(truth) - len(kept), n_disputed, is_coarser)]
    return Comparison(
        first={"workspace": first.workspace.name, "run": first.name} | mean_scores(leaked, accuracy=first_right),
        second={"workspace": second.workspace.name, "run": second.name} | mean_scores(leaked, accuracy=second_right),
        n_images=len(kept),
        measure=measure,
        **paired_test(first_right, second_right),
        fixed=[change(at) for at in np.flatnonzero(second_right & ~first_right).tolist()],
        broken=[change(at) for at in np.flatnonzero(first_right & ~second_right).tolist()],
        notes=[*notes, *_without_leaks(first_right, second_right, leaked, measure)],
    )


def _without_leaks(first_right: np.ndarray, second_right: np.ndarray, leaked: np.ndarray, measure: str) -> list[str]:
    if not leaked.any():
        return []
    note = leak_note(int(leaked.sum()), len(leaked))
    if leaked.all():
        return [note]
    first, second = first_right[~leaked], second_right[~leaked]
    change = f"Without leaks the {measure} goes from {first.mean():.1%} to {second.mean():.1%}."
    return [f"{note} {change} {verdict(paired_test(first, second))}"]


def _answers(run: Run, x: np.ndarray) -> list[str]:
    """Classes, or an empty text where a search stopped above them."""
    classes = dict(zip(run.tree.leaves.tolist(), run.tree.classes, strict=True))
    return [classes.get(leaf, "") for leaf in run.answer(x).tolist()]


def _translated(labels: np.ndarray | list[str], meanings: dict[str, str]) -> np.ndarray:
    return np.array([meanings.get(label, label) for label in labels], object)


def _notes(n_left_out: int, n_disputed: int, is_coarser: bool) -> list[str]:
    notes = []
    if is_coarser:
        notes.append("One has finer classes than the other, so both are marked on the coarser ones.")
    if n_left_out:
        notes.append(f"Images of a class that only one of them knows are left out: {n_left_out:,}.")
    if n_disputed:
        notes.append(f"Both are marked by the second's labels. The first has another label for {n_disputed:,} of them.")
    return notes
