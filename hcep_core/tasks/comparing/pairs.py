"""The images that two runs can both be tested on, and the classes in which both can be marked."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hcep_core.hierarchy.matching import match_classes
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.progress import Progress
from hcep_core.store.images import ImageSet
from hcep_core.store.parts.evaluation import scored_images
from hcep_core.store.recognising import Mention, recognise
from hcep_core.tasks.comparing.runs import Run
from hcep_core.tasks.held_out import embed_test_source, other_test
from hcep_core.tasks.leakage import leaked_among


@dataclass(frozen=True)
class Side:
    """The paired images as one workspace has them."""

    x: np.ndarray
    labels: np.ndarray
    """(n,) texts."""
    leaked: np.ndarray


@dataclass(frozen=True)
class Pairs:
    first: Side
    second: Side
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
        places = recognise(_mentions(first_images, first_rows), _mentions(second_images, second_rows), by_name=True)
        matched = sorted((row, image.row) for image, row in places.items())
        second_rows, first_rows = np.array(matched, np.int64).reshape(-1, 2).T
    sides = _side(first, first_images, first_rows), _side(second, second_images, second_rows)
    return Pairs(*sides, second_rows, second_images.files(second_rows))


def _held_out(run: Run) -> tuple[ImageSet, np.ndarray]:
    images, rows = scored_images(run.workspace)
    return images, np.setdiff1d(rows, run.trained_on) if images is run.workspace.images else rows


def _mentions(images: ImageSet, rows: np.ndarray) -> list[Mention]:
    return list(map(Mention, images.files(rows), images.digests[rows].tolist(), rows.tolist()))


def _side(run: Run, images: ImageSet, rows: np.ndarray) -> Side:
    labels = np.array(images.tree.classes, object)[images.labels[rows]]
    return Side(images.embeddings[rows], labels, leaked_among(run.workspace, rows, images))


def other_pairs(first: Run, second: Run, source: str | Path, progress: Progress) -> Pairs:
    """The images of a source, which each workspace embeds with its own backbone."""
    both = [embed_test_source(run.workspace, source, progress) for run in (first, second)]
    rows, *positions = np.intersect1d(both[0].dataset.numbers, both[1].dataset.numbers, return_indices=True)
    sides = []
    for run, embedded, chosen in zip((first, second), both, positions, strict=True):
        labels = np.array(embedded.dataset.tree.classes, object)[embedded.dataset.labels[chosen]]
        test = other_test(run.workspace, embedded)
        sides.append(Side(test.x[chosen], labels, test.leaked[chosen]))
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
