"""Making classes of discovered concepts."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from hcep_core.concepts.tree import ConceptTree
from hcep_core.datasets.dataset import STAND_IN_CLASS, TEST
from hcep_core.hierarchy.edits import class_above
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.concepts import save_edits
from hcep_core.store.labels import Action, Change, LabelledBy
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.labels import labelled_blocks
from hcep_core.tasks.discover.model import at_granularity, load_edits, load_model
from hcep_core.tasks.labels.history import record, refitted

_MOST_IN_SCENES = 0.2
_IS_THE_PARENT = 0.95
_FEWEST_IN_PART = 5
_MOST_OF_A_CLASS = 0.8


class Adopted(TypedDict):
    n_classes: int
    n_nodes: int
    changed: int
    """The images that got a finer label."""


class _Part(NamedTuple):
    """The images of one class that have one concept."""

    label: str
    concept: int


class _Found(NamedTuple):
    """The arrays are (n,)."""

    tree: ConceptTree
    finest: np.ndarray
    """Each image's deepest and then rarest concept among the chosen ones, or -1."""
    is_covered: np.ndarray
    """Whether all that was discovered under the image's label is chosen."""


def adopt_concepts(
    workspace: str,
    concepts: Sequence[str] = (),
    *,
    granularity: int | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> Adopted:
    """Make classes of discovered concepts, by default all, as ``hcep adopt`` does.

    A provided concept stands for all that was discovered under it. The new labels are marked as the machine's.
    """
    opened = read_workspace(workspace, device)
    edits = at_granularity(load_model(opened), load_edits(opened), granularity)
    found = _finest_concepts(opened, [concepts] if isinstance(concepts, str) else concepts, granularity, progress)
    changes = _finer_labels(opened, found)
    n_concepts = len({change.value for change in changes} - set(_classes_split(opened)))
    if edits != load_edits(opened):  # so that the page and the table go on showing the cut that the classes are from
        save_edits(opened, edits)
    record(opened, f"Added {n_concepts:,} discovered {'class' if n_concepts == 1 else 'classes'} to the tree", changes)
    grown = refitted(workspace, device, progress)
    return Adopted(n_classes=len(grown.tree.leaves), n_nodes=len(grown.tree), changed=len(changes))


def _provided_above(tree: ConceptTree, concept: int) -> int:
    return max(number for number in tree.path(concept) if not tree.discovered[number])


def _chosen(tree: ConceptTree, texts: Sequence[str]) -> list[int]:
    """Those found in a concept's absence are no kinds of it, so they are taken only by name."""
    named = [tree.find(text) for text in texts]
    chosen = {number for number in named if tree.discovered[number]}
    for top in [number for number in named if number not in chosen] if named else [-1]:
        below = [number for number in tree.subtree(top) if tree.discovered[number]]
        chosen.update(number for number in below if tree.positive[tree.path(number)].all())
    if not chosen:
        raise HcepError("No concept was discovered there, so there is nothing to add to the tree.")
    return sorted(chosen)


def _finest_concepts(workspace: Workspace, texts: Sequence[str], granularity: int | None, progress: Progress) -> _Found:
    blocks = []
    covered = []
    for block in labelled_blocks(workspace, granularity, progress):
        tree = block.found.tree
        chosen = np.array(_chosen(tree, texts))
        blocks.append(block.found.labels[:, chosen] == 1)
        wholes = (
            [number for number in map(tree.find, texts) if not tree.discovered[number]] if texts else tree.children(-1)
        )
        covered.append((block.found.labels[:, wholes] == 1).any(1))
    present = np.concatenate(blocks)

    tops = np.array([tree.path(concept)[0] for concept in chosen])
    n_tops = np.sum([present[:, tops == top].any(1) for top in np.unique(tops)], axis=0)
    if np.count_nonzero(n_tops > 1) > _MOST_IN_SCENES * np.count_nonzero(n_tops):
        raise HcepError(
            "These images show several of those concepts at once, and an image has only one class. "
            f"Add the concepts of one label, such as '{tree.names[tops[0]]}'."
        )
    order = np.lexsort((present.sum(0), -tree.depths[chosen]))
    finest = np.where(present.any(1), chosen[order][present[:, order].argmax(1)], -1)
    return _Found(tree, finest, np.concatenate(covered))


def _classes_split(workspace: Workspace) -> list[str | None]:
    """Each image's class among those that the concepts were found in. Empty if there were none; None if it has none."""
    first = set(load_model(workspace).findings.first_classes)
    now = workspace.labelling
    if first == {STAND_IN_CLASS} and STAND_IN_CLASS not in now.given:
        return [None if dropped else "" for dropped in now.dropped]
    above = {label: class_above(label, first) for label in set(now.texts)}
    return [above[label] for label in now.texts]


def _finer_labels(workspace: Workspace, found: _Found) -> list[Change]:
    """A concept never overrules a label: it only divides the images of a class. A whole cut replaces an earlier one."""
    tree, finest, is_covered = found
    now = workspace.labelling
    classes = _classes_split(workspace)
    parts = {
        row: _Part(label, concept)
        for row, (label, concept) in enumerate(zip(classes, finest.tolist(), strict=True))
        if label is not None and concept >= 0
    }
    is_seen = workspace.source_images.split != TEST
    class_sizes = Counter(label for label, seen in zip(classes, is_seen, strict=True) if seen)
    worthwhile = _worthwhile(Counter(part for row, part in parts.items() if is_seen[row]), class_sizes, tree)
    if not worthwhile:
        earlier = " If earlier ones have divided them, undo that first." if (now.by == LabelledBy.MACHINE).any() else ""
        raise HcepError(f"None of those concepts divides one of your classes, so the tree would gain nothing.{earlier}")

    labels = {}
    for part in worthwhile:
        names = [tree.names[number] for number in tree.path(part.concept) if tree.discovered[number]]
        labels[part] = "/".join(filter(None, [part.label, *names]))
    changes = []
    for row, whole in enumerate(classes):
        label = labels.get(parts[row], whole) if row in parts else whole
        if label is None or label == now.texts[row]:
            continue
        is_replaced = is_covered[row] and now.by[row] == LabelledBy.MACHINE
        refines = not now.given[row] or label.startswith(f"{now.given[row]}/")
        has_it = label == whole or now.texts[row].startswith(f"{label}/")
        if is_replaced or (refines and not has_it):
            changes.append(Change(row, Action.GUESS, label))
    return changes


def _worthwhile(sizes: Counter[_Part], class_sizes: Counter[str | None], tree: ConceptTree) -> list[_Part]:
    """Where a class is the very label that was split, every part is. Where that label holds several, few parts are."""
    by_parent: Counter[int] = Counter()
    by_class: Counter[tuple[str, int]] = Counter()
    for part, size in sizes.items():
        parent = _provided_above(tree, part.concept)
        by_parent[parent] += size
        by_class[part.label, parent] += size

    kept = []
    for part, size in sizes.items():
        parent = _provided_above(tree, part.concept)
        is_the_parent = by_class[part.label, parent] >= _IS_THE_PARENT * by_parent[parent]
        is_a_share = size <= _MOST_OF_A_CLASS * class_sizes[part.label]
        if size < class_sizes[part.label] and (is_the_parent or (size >= _FEWEST_IN_PART and is_a_share)):
            kept.append(part)
    return kept
