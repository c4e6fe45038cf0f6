"""Adopting discovered concepts: making classes of them, by giving their images finer labels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple, TypedDict

import numpy as np

from hcep_core.concepts.tree import ConceptTree
from hcep_core.datasets.dataset import STAND_IN_CLASS, TEST
from hcep_core.hierarchy.edits import class_above
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.labels import Action, Change, LabelledBy
from hcep_core.store.results import save_edits
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.labels import concepts_of_images
from hcep_core.tasks.discover.model import at_granularity, load_edits, load_model
from hcep_core.tasks.labels.history import record_step, refit_if_needed

_MOST_WITH_SEVERAL_CONCEPTS = 0.2
_SHARE_THAT_IS_THE_PARENT = 0.95
_FEWEST_IN_SUBCLASS = 5
_MOST_OF_A_CLASS = 0.8


class Adopted(TypedDict):
    n_classes: int
    n_nodes: int
    changed: int
    """The images that got a finer label."""


class _Subclass(NamedTuple):
    """The images of one class that have one concept."""

    label: str
    concept: int


class _Assignment(NamedTuple):
    tree: ConceptTree
    finest: np.ndarray
    """(n,): each image's deepest and then rarest concept among the chosen ones, or -1."""
    is_covered: np.ndarray
    """(n,): whether all that was discovered under the image's label is chosen."""


def adopt_concepts(
    workspace: str,
    concepts: Sequence[str] = (),
    *,
    granularity: int | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> Adopted:
    """Make classes of discovered concepts, by default all the kinds, as ``hcep adopt`` does.

    A provided concept stands for all that was discovered under it. The new labels are machine labels.
    """
    opened = read_workspace(workspace, device)
    edits = at_granularity(load_model(opened), load_edits(opened), granularity)
    classes = _classes_at_discovery(opened)

    assignment = _assign_concepts(opened, [concepts] if isinstance(concepts, str) else concepts, granularity, progress)
    changes = _changes(opened, classes, _finer_labels(opened, classes, assignment), assignment.is_covered)

    if edits != load_edits(opened):  # so that the page and the table go on showing the cut that the classes are from
        save_edits(opened, edits)
    count = len({change.value for change in changes} - set(classes))
    record_step(opened, f"Added {count:,} discovered {'class' if count == 1 else 'classes'} to the tree", changes)
    grown = refit_if_needed(workspace, device, progress)
    return Adopted(n_classes=len(grown.tree.leaves), n_nodes=len(grown.tree), changed=len(changes))


def _classes_at_discovery(workspace: Workspace) -> list[str | None]:
    """Each image's class among those that the concepts were found in. Empty if there were none; None if it has none."""
    first = set(load_model(workspace).findings.first_classes)
    now = workspace.labelling
    if first == {STAND_IN_CLASS} and STAND_IN_CLASS not in now.given:
        return [None if dropped else "" for dropped in now.dropped]
    above = {label: class_above(label, first) for label in set(now.texts)}
    return [above[label] for label in now.texts]


def _assign_concepts(
    workspace: Workspace, paths: Sequence[str], granularity: int | None, progress: Progress
) -> _Assignment:
    """Give each image one of the chosen concepts. That is refused if many show concepts of several labels."""
    tree, has = concepts_of_images(workspace, granularity, progress)
    named = [tree.find(path) for path in paths] or tree.tops
    chosen = _chosen_concepts(tree, named)
    present = has[:, chosen]

    tops = np.array([tree.path(concept)[0] for concept in chosen])
    n_tops = np.sum([present[:, tops == top].any(1) for top in np.unique(tops)], axis=0)
    if np.count_nonzero(n_tops > 1) > _MOST_WITH_SEVERAL_CONCEPTS * np.count_nonzero(n_tops):
        raise HcepError(
            "These images show several of those concepts at once, and an image has only one class. "
            f"Add the concepts of one label, such as '{tree.names[tops[0]]}'."
        )
    order = np.lexsort((present.sum(0), -tree.depths[chosen]))
    finest = np.where(present.any(1), chosen[order][present[:, order].argmax(1)], -1)
    provided = [concept for concept in named if not tree.discovered[concept]]
    return _Assignment(tree, finest, np.any(has[:, provided], axis=1))


def _chosen_concepts(tree: ConceptTree, named: Sequence[int]) -> np.ndarray:
    """The named discovered concepts, and those under the named provided ones.

    Those found in a concept's absence are no kinds of it, so they are taken only by name.
    """
    chosen = {concept for concept in named if tree.discovered[concept]}
    for top in set(named) - chosen:
        below = [concept for concept in tree.subtree(top) if tree.concepts[concept].origin == "kind"]
        chosen.update(concept for concept in below if tree.positive[tree.path(concept)].all())
    if not chosen:
        raise HcepError("No concept was discovered there, so there is nothing to add to the tree.")
    return np.array(sorted(chosen))


def _finer_labels(workspace: Workspace, classes: list[str | None], assignment: _Assignment) -> list[str | None]:
    """Each image's class, followed by the path of its concept where that makes a useful subclass."""
    tree = assignment.tree
    subclasses = [
        _Subclass(label, concept) if label is not None and concept >= 0 else None
        for label, concept in zip(classes, assignment.finest.tolist(), strict=True)
    ]
    is_training = workspace.source_images.split != TEST
    sizes = Counter(filter(None, compress(subclasses, is_training)))
    labels: dict[_Subclass | None, str] = {}
    for subclass in _useful_subclasses(sizes, Counter(compress(classes, is_training)), tree):
        names = [tree.names[concept] for concept in tree.path(subclass.concept) if tree.discovered[concept]]
        labels[subclass] = "/".join(filter(None, [subclass.label, *names]))
    if not labels:
        has_adopted = (workspace.labelling.by == LabelledBy.MACHINE).any()
        remedy = " If earlier ones have divided them, undo that first." if has_adopted else ""
        raise HcepError(f"None of those concepts divides one of your classes, so the tree would gain nothing.{remedy}")
    return [labels.get(subclass, label) for subclass, label in zip(subclasses, classes, strict=True)]


def _useful_subclasses(
    sizes: Counter[_Subclass], class_sizes: Counter[str | None], tree: ConceptTree
) -> Iterator[_Subclass]:
    """Those that divide their class. Under a provided concept that spans several classes, they must be sizeable too."""
    parents = {each: max((n for n in tree.path(each.concept) if not tree.discovered[n]), default=-1) for each in sizes}
    by_parent: Counter[int] = Counter()
    by_class_and_parent: Counter[tuple[str, int]] = Counter()
    for subclass, parent in parents.items():
        by_parent[parent] += sizes[subclass]
        by_class_and_parent[subclass.label, parent] += sizes[subclass]

    for subclass, parent in parents.items():
        class_size = class_sizes[subclass.label]
        is_the_parent = by_class_and_parent[subclass.label, parent] >= _SHARE_THAT_IS_THE_PARENT * by_parent[parent]
        is_sizeable = _FEWEST_IN_SUBCLASS <= sizes[subclass] <= _MOST_OF_A_CLASS * class_size
        if sizes[subclass] < class_size and (is_the_parent or is_sizeable):
            yield subclass


def _changes(
    workspace: Workspace, classes: list[str | None], finer: list[str | None], is_covered: np.ndarray
) -> list[Change]:
    """A concept never overrules a label: it only refines one. A whole cut replaces an earlier one."""
    now = workspace.labelling
    changes = []
    for row, label in enumerate(finer):
        if label is None or label == now.texts[row]:
            continue
        is_replaced = is_covered[row] and now.by[row] == LabelledBy.MACHINE
        refines = not now.given[row] or label.startswith(f"{now.given[row]}/")
        is_implied = label == classes[row] or now.texts[row].startswith(f"{label}/")
        if is_replaced or (refines and not is_implied):
            changes.append(Change(row, Action.GUESS, label))
    return changes
