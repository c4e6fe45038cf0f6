"""Two classifiers on the same images: what the second fixes, what it breaks, and whether that is more than chance."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np

from hcep_core.datasets.dataset import TRAIN, VAL
from hcep_core.hierarchy.edits import graft
from hcep_core.hierarchy.matching import match_classes
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.vectors import unit_rows
from hcep_core.pursuit.metrics import SIGNIFICANT, PairedTest, leak_note, mean_scores, paired_test
from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD
from hcep_core.pursuit.solving import Pursuit
from hcep_core.runtime.devices import Backend
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.classifier import read_fit
from hcep_core.store.images import ImageIdentity, ImageSet, match_identities
from hcep_core.store.results import can_open_concepts, scored_images
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.runs import runs_of
from hcep_core.tasks.held_out import embed_test_source, other_test, pursuit_measure
from hcep_core.tasks.leakage import leaked_among

# MERGED The classifiers in a workspace that can be set beside another.
BUILT = "built"
CONCEPTS = "concepts"


@dataclass(frozen=True)
class Run:
    workspace: Workspace
    name: str
    tree: Hierarchy
    """Over the classes that it knows."""
    trained_on: np.ndarray
    """Rows of the workspace."""
    answer: Callable[[np.ndarray], np.ndarray]
    """From embeddings (n, d) to leaves (n,)."""

    def __str__(self) -> str:
        return f"{self.workspace.name}:{self.name}"


def runs_in(workspace: Workspace) -> dict[str, str]:
    """What each is, by its name."""
    runs = {method: method for method in workspace.method_comparison.methods}
    if workspace.stamp("labels")["labels"] and len(workspace.built_labelling.tree.leaves) > 1:
        runs[BUILT] = "exact, before any edit of the labels"
    if can_open_concepts(workspace):
        runs[CONCEPTS] = "the Deep-HiCEM"
    for record in runs_of(workspace):
        runs[f"{CONCEPTS}-{record['run']}"] = f"earlier Deep-HiCEM {record['run']}"
    return runs


def open_run(workspace: Workspace, name: str) -> Run:
    workspace.require_classes("nothing to compare")
    if name not in runs_in(workspace):
        raise HcepError(f"'{workspace.name}' has no run '{name}'. Use one of {', '.join(runs_in(workspace))}.")
    if name == BUILT:
        return _as_built(workspace)
    if name.startswith(CONCEPTS):
        return _concept_model(workspace, name)
    trained_on = np.zeros(0, np.int64) if workspace.labelling.by_names else _training_rows(workspace.images.split)
    return Run(workspace, name, workspace.tree, trained_on, partial(_run_answers, workspace, name))


def _training_rows(split: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.isin(split, (TRAIN, VAL)))


def _run_answers(workspace: Workspace, method: str, x: np.ndarray) -> np.ndarray:
    return workspace.method_comparison.codes(x, method).answers


def _as_built(workspace: Workspace) -> Run:
    built = workspace.built_labelling
    tree = graft(workspace.stored_tree, built.tree.classes, built.tree)
    with workspace.reading("pursuit") as folder:
        pursuit = Pursuit(tree, read_fit(folder), Backend(workspace.device))
    return Run(workspace, BUILT, tree, _training_rows(built.split), lambda x: pursuit.solve(x).answers)


def _concept_model(workspace: Workspace, part: str) -> Run:
    from hcep_core.concepts.interventions import Intervener  # only now, as they load PyTorch
    from hcep_core.store.concepts import read_findings, read_networks

    findings = read_findings(workspace, part)
    network = read_networks(workspace, part)["deep-hicem"]
    leaves = findings.hierarchy.leaves_of(findings.training_labels.classes)

    def answer(x: np.ndarray) -> np.ndarray:
        return leaves[Intervener(network, unit_rows(x)).unaided.labels]

    return Run(
        workspace, part, findings.hierarchy, findings.rows[_training_rows(findings.training_labels.split)], answer
    )


# MERGED The images that two runs can both be tested on, and the classes in which both can be marked.
@dataclass(frozen=True)
class TestedRun:
    """The paired images as one workspace has them."""

    x: np.ndarray
    labels: np.ndarray
    """(n,) texts."""
    leaked: np.ndarray


@dataclass(frozen=True)
class Pairs:
    first: TestedRun
    second: TestedRun
    rows: np.ndarray
    """Among the second's test images."""
    files: list[str]
    warnings: list[str] = field(default_factory=list)


def own_pairs(first: Run, second: Run) -> Pairs:
    """The test images of both. Under different backbones an image is known by its file's name."""
    first_images, first_rows = _held_out(first)
    second_images, second_rows = _held_out(second)
    if first.workspace.folder == second.workspace.folder:
        first_rows = second_rows = np.intersect1d(first_rows, second_rows)
    else:
        places = match_identities(
            _mentions(first_images, first_rows), _mentions(second_images, second_rows), by_name=True
        )
        matched = sorted((row, image.row) for image, row in places.items())
        second_rows, first_rows = np.array(matched, np.int64).reshape(-1, 2).T
    sides = _side(first, first_images, first_rows), _side(second, second_images, second_rows)
    return Pairs(*sides, second_rows, second_images.files(second_rows))


def _held_out(run: Run) -> tuple[ImageSet, np.ndarray]:
    images, rows = scored_images(run.workspace)
    return images, np.setdiff1d(rows, run.trained_on) if images is run.workspace.images else rows


def _mentions(images: ImageSet, rows: np.ndarray) -> list[ImageIdentity]:
    return list(map(ImageIdentity, images.files(rows), images.digests[rows].tolist(), rows.tolist()))


def _side(run: Run, images: ImageSet, rows: np.ndarray) -> TestedRun:
    labels = np.array(images.tree.classes, object)[images.labels[rows]]
    return TestedRun(images.embeddings[rows], labels, leaked_among(run.workspace, rows, images))


def other_pairs(first: Run, second: Run, source: str | Path, progress: Progress) -> Pairs:
    """The images of a source, which each workspace embeds with its own backbone."""
    both = [embed_test_source(run.workspace, source, progress) for run in (first, second)]
    rows, *positions = np.intersect1d(both[0].dataset.numbers, both[1].dataset.numbers, return_indices=True)
    sides = []
    for run, embedded, chosen in zip((first, second), both, positions, strict=True):
        labels = np.array(embedded.dataset.tree.classes, object)[embedded.dataset.labels[chosen]]
        test = other_test(run.workspace, embedded)
        sides.append(TestedRun(test.x[chosen], labels, test.leaked[chosen]))
    files = [both[1].dataset.files[position] for position in positions[1]]
    warnings = [warning for embedded in both for warning in embedded.dataset.warnings]
    return Pairs(sides[0], sides[1], rows, files, list(dict.fromkeys(warnings)))


def in_terms_of(labels: set[str], tree: Hierarchy, by_name: bool) -> dict[str, str]:
    """Each label as the tree's class that it is or lies under, or else as itself. ``by_name`` also looks elsewhere."""
    classes = dict(zip(tree.leaves.tolist(), tree.classes, strict=True))
    known = set(tree.classes)
    meanings = {}
    for label, namesakes in match_classes(labels, tree).items():
        steps = label.split("/")
        above = [path for end in range(len(steps), 0, -1) if (path := "/".join(steps[:end])) in known]
        elsewhere = [classes[namesakes[0]]] if by_name and len(namesakes) == 1 else []
        meanings[label] = [*above, *elsewhere, label][0]
    return meanings


# MERGED Two runs on the same images: what the second fixes, what it breaks, and whether that is more than chance.
class RunScores(TypedDict):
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
    first: RunScores
    second: RunScores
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
