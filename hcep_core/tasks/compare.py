"""Two classifiers on the same images: what the second fixes, what it breaks, and whether that is more than chance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD, SOLVERS
from hcep_core.pursuit.solving import Pursuit
from hcep_core.runtime.devices import Backend
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.classifier import read_fit
from hcep_core.store.images import ImageIdentity, match_identities
from hcep_core.store.results import can_open_concepts, other_test_images, scored_images
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.runs import runs_of
from hcep_core.tasks.held_out import HeldOut, class_labels, held_out_rows, held_out_source
from hcep_core.tasks.labels.predictions import OWN_MODEL, OwnAnswers, own_answers

BUILT = "built"
_CONCEPTS = "concepts"


class RunScores(TypedDict):
    workspace: str
    run: str
    accuracy: float
    accuracy_without_leaks: NotRequired[float | None]


class ChangedAnswer(TypedDict):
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
    fixed: list[ChangedAnswer]
    broken: list[ChangedAnswer]
    notes: list[str]


@dataclass(frozen=True)
class _Run:
    """One of a workspace's classifiers: a method, the workspace as it was built, a concept model, or the user's."""

    workspace: Workspace
    name: str
    tree: Hierarchy
    """Over the classes that it knows."""
    unscored: np.ndarray
    """Rows of the workspace: those that it was trained on, or has no answer for."""
    predict: Callable[[HeldOut], np.ndarray]
    """To nodes of its tree (n,)."""

    def __str__(self) -> str:
        return f"{self.workspace.name}:{self.name}"


def compare_runs(
    first: str, second: str, *, test: str | Path | None = None, device: str | None = None, progress: Progress = silent
) -> Comparison:
    """Set two classifiers side by side, as ``hcep compare`` does. Each is ``WORKSPACE`` or ``WORKSPACE:RUN``."""
    before = _open_run(first, device)
    after = _open_run(second, device)
    if test is None:
        before_images, after_images = _shared_test_images(before, after)
    elif OWN_MODEL in (before.name, after.name):
        raise HcepError("Your model's answers are known for the workspace's own images alone. Leave --test out.")
    else:
        before_images, after_images = _source_images(before, after, test, progress)
    if not len(after_images.rows):
        raise HcepError(
            f"'{before}' and '{after}' have no test image in common. "
            "Build both from the same source and seed, or test both on other images."
        )
    progress("Answering", 0, 0)
    return _compare(before, after, before_images, after_images)


def runs_in(workspace: Workspace) -> dict[str, str]:
    """A title for each run, by its name."""
    runs = {method: method for method in workspace.method_comparison.methods}
    if workspace.stamp("labels")["labels"] and len(workspace.built_labelling.tree.leaves) > 1:
        runs[BUILT] = "exact, before any edit of the labels"
    if own_answers(workspace) and other_test_images(workspace) is None:
        runs[OWN_MODEL] = "your own model"
    if can_open_concepts(workspace):
        runs[_CONCEPTS] = "the Deep-HiCEM"
    for run in runs_of(workspace):
        runs[f"{_CONCEPTS}-{run}"] = f"earlier Deep-HiCEM {run}"
    return runs


def quick_runs_in(workspace: Workspace) -> dict[str, str]:
    """Without the methods that would have to be trained first."""
    slow = {method for method, solver in SOLVERS.items() if solver.needs_training}
    return {run: title for run, title in runs_in(workspace).items() if run not in slow}


def own_baseline(runs: dict[str, str]) -> str:
    """The one of a workspace's runs to compare its default with, until the user chooses."""
    return next(run for run in (OWN_MODEL, BUILT, "whitened-mean") if run in runs)


def verdict(test: PairedTest) -> str:
    """A sentence on whether the difference is significant."""
    if not test["n_fixed"] + test["n_broken"]:
        return "They are right on exactly the same images."
    p_value = test["p_value"]
    evidence = "McNemar's test, " + ("p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}")
    if p_value >= SIGNIFICANT:
        return f"That could be chance ({evidence})."
    return f"The {'second' if test['difference'] > 0 else 'first'} is better, beyond chance ({evidence})."


def _open_run(text: str, device: str | None) -> _Run:
    workspace_name, _, name = text.partition(":")
    name = name or DEFAULT_METHOD
    workspace = read_workspace(workspace_name, device)
    workspace.require_classes("nothing to compare")
    if name not in runs_in(workspace):
        raise HcepError(f"'{workspace.name}' has no run '{name}'. Use one of {', '.join(runs_in(workspace))}.")
    if name == OWN_MODEL and (own := own_answers(workspace)):
        return _own_model(workspace, own)
    if name == BUILT:
        return _as_built(workspace)
    if name.startswith(_CONCEPTS):
        return _concept_model(workspace, name)
    trained_on = np.zeros(0, np.int64) if workspace.labelling.by_names else _training_rows(workspace.images.split)
    codes = workspace.method_comparison.codes
    return _Run(workspace, name, workspace.tree, trained_on, lambda test: codes(test.x, name).answers)


def _training_rows(split: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.isin(split, (TRAIN, VAL)))


def _as_built(workspace: Workspace) -> _Run:
    built = workspace.built_labelling
    tree = graft(workspace.stored_tree, built.tree.classes, built.tree)
    with workspace.reading("pursuit") as folder:
        pursuit = Pursuit(tree, read_fit(folder), Backend(workspace.device))
    return _Run(workspace, BUILT, tree, _training_rows(built.split), lambda test: pursuit.solve(test.x).answers)


def _own_model(workspace: Workspace, own: OwnAnswers) -> _Run:
    """Where it answers with a group, such as a class that has since been split, that group is one of its classes."""
    tree = workspace.tree
    answers = own.nodes
    if groups := {node for node in np.unique(answers).tolist() if node >= 0 and tree.n_children[node]}:
        tops = [next((step for step in tree.path(node) if step in groups), node) for node in range(len(tree))]
        labels = [tree.nodes[top].label or tree.ids[top].rstrip("/") for top in tops]
        tree = Hierarchy.from_paths({labels[leaf] for leaf in tree.leaves})
        leaves = dict(zip(tree.classes, tree.leaves.tolist(), strict=True))
        answers = np.array([*(leaves.get(label, -1) for label in labels), -1])[answers]
    return _Run(workspace, OWN_MODEL, tree, np.flatnonzero(own.texts == ""), lambda test: answers[test.rows])


def _concept_model(workspace: Workspace, part: str) -> _Run:
    from hcep_core.concepts.interventions import Intervener  # imported here, as they load PyTorch
    from hcep_core.store.concepts import read_findings, read_networks

    findings = read_findings(workspace, part)
    network = read_networks(workspace, part)["deep-hicem"]
    leaves = findings.hierarchy.leaves_of(findings.training_labels.classes)
    trained_on = findings.rows[_training_rows(findings.training_labels.split)]

    def predict(test: HeldOut) -> np.ndarray:
        return leaves[Intervener(network, unit_rows(test.x)).unaided.labels]

    return _Run(workspace, part, findings.hierarchy, trained_on, predict)


def _shared_test_images(first: _Run, second: _Run) -> tuple[HeldOut, HeldOut]:
    """The test images that both have and neither trained on, in one order, as each workspace holds them."""
    first_rows = _unseen_rows(first)
    second_rows = _unseen_rows(second)
    if first.workspace.folder == second.workspace.folder:
        first_rows = second_rows = np.intersect1d(first_rows, second_rows)
    else:  # under different backbones, an image is known by its file's name
        matches = match_identities(_identities(first, first_rows), _identities(second, second_rows), by_name=True)
        pairs = sorted((row, image.row) for image, row in matches.items())
        second_rows, first_rows = np.array(pairs, np.int64).reshape(-1, 2).T
    return held_out_rows(first.workspace, first_rows), held_out_rows(second.workspace, second_rows)


def _unseen_rows(run: _Run) -> np.ndarray:
    images, rows = scored_images(run.workspace)
    return np.setdiff1d(rows, run.unscored) if images is run.workspace.images else rows


def _identities(run: _Run, rows: np.ndarray) -> list[ImageIdentity]:
    images, _ = scored_images(run.workspace)
    return list(map(ImageIdentity, images.files(rows), images.digests[rows].tolist(), rows.tolist()))


def _source_images(first: _Run, second: _Run, source: str | Path, progress: Progress) -> tuple[HeldOut, HeldOut]:
    """The images of a source that both can use, each embedded by its workspace's own backbone."""
    first_images = held_out_source(first.workspace, source, progress)
    second_images = held_out_source(second.workspace, source, progress)
    _, in_first, in_second = np.intersect1d(first_images.rows, second_images.rows, return_indices=True)
    return first_images.take(in_first), second_images.take(in_second)


def _compare(first: _Run, second: _Run, first_images: HeldOut, images: HeldOut) -> Comparison:
    """Both are scored by the labels of the second's ``images``, in the coarser of the two runs' classes."""
    from_first = partial(_in_classes_of, second.tree, by_name=False)
    from_second = partial(_in_classes_of, first.tree, by_name=True)
    first_classes = set(from_first(first.tree.classes))
    second_classes = set(from_second(second.tree.classes))
    truth = from_second(class_labels(second.workspace.tree, images.truth))
    kept = np.flatnonzero([label in first_classes and label in second_classes for label in truth])
    if not len(kept):
        raise HcepError(f"'{first}' and '{second}' have no class in common, so they cannot be scored alike.")

    notes = list(dict.fromkeys([*first_images.warnings, *images.warnings]))
    if len(first_classes) < len(first.tree.classes) or len(second_classes) < len(second.tree.classes):
        notes.append("One has finer classes than the other, so both are scored on the coarser ones.")
    if len(kept) < len(truth):
        notes.append(f"Images of a class that only one of them knows are left out: {len(truth) - len(kept):,}.")
    first_images = first_images.take(kept)
    images = images.take(kept)
    truth = truth[kept]
    first_truth = from_second(from_first(class_labels(first.workspace.tree, first_images.truth)).tolist())
    if n_disputed := np.count_nonzero(first_truth != truth):
        notes.append(f"Both are scored by the second's labels. The first has another label for {n_disputed:,} of them.")

    first_answers = from_first(class_labels(first.tree, first.predict(first_images)))
    second_answers = from_second(class_labels(second.tree, second.predict(images)))
    first_right = first_answers == truth
    second_right = second_answers == truth
    leaked = first_images.leaked | images.leaked
    if leaked.any():
        notes.append(_without_leaks(first_right, second_right, leaked, images.measure))

    def changes(is_changed: np.ndarray) -> list[ChangedAnswer]:
        return [
            ChangedAnswer(
                row=int(images.rows[n]),
                file=images.files[n],
                label=truth[n],
                first=first_answers[n],
                second=second_answers[n],
            )
            for n in np.flatnonzero(is_changed).tolist()
        ]

    return Comparison(
        first={"workspace": first.workspace.name, "run": first.name} | mean_scores(leaked, accuracy=first_right),
        second={"workspace": second.workspace.name, "run": second.name} | mean_scores(leaked, accuracy=second_right),
        n_images=len(kept),
        measure=images.measure,
        **paired_test(first_right, second_right),
        fixed=changes(second_right & ~first_right),
        broken=changes(first_right & ~second_right),
        notes=notes,
    )


def _in_classes_of(tree: Hierarchy, labels: Sequence[str], by_name: bool) -> np.ndarray:
    """Each label as the tree's class that it is or lies under, or else as itself.

    With ``by_name``, the tree's one class of the same name counts too, wherever it is filed.
    """
    classes = dict(zip(tree.leaves.tolist(), tree.classes, strict=True))
    known = set(tree.classes)
    meanings = {}
    for label, namesakes in match_classes(set(filter(None, labels)), tree).items():
        steps = label.split("/")
        above = [path for end in range(len(steps), 0, -1) if (path := "/".join(steps[:end])) in known]
        if above:
            meanings[label] = above[0]
        elif by_name and len(namesakes) == 1:
            meanings[label] = classes[namesakes[0]]
    return np.array([meanings.get(label, label) for label in labels], object)


def _without_leaks(first_right: np.ndarray, second_right: np.ndarray, leaked: np.ndarray, measure: str) -> str:
    note = leak_note(int(leaked.sum()), len(leaked))
    if leaked.all():
        return note
    first = first_right[~leaked]
    second = second_right[~leaked]
    change = f"Without leaks the {measure} goes from {first.mean():.1%} to {second.mean():.1%}."
    return f"{note} {change} {verdict(paired_test(first, second))}"
