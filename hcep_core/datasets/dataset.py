"""What every reader returns, and joining one dataset to another."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict

import numpy as np

from hcep_core.datasets.reading import Reading
from hcep_core.files.text import path_parts
from hcep_core.hierarchy.edits import graft, keep_classes
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.runtime.errors import HcepError, name_some

TRAIN = 0
VAL = 1
TEST = 2
UNSPLIT = -1
STAND_IN_CLASS = "Images"
SPLITS = ("train", "val", "test")

OWN_FACT = "hcep:"
"""Starts the names of the facts that the readers add, which are not shown as columns."""
SHAPES = "hcep:shapes"
"""The boxes and masks of an image's objects, as ``read_shapes`` takes them."""
BOX = "hcep:box"
"""For a crop: its photo's name in the source, and its box there, as JSON."""
PROBABILITIES = "hcep:probabilities"
"""Those that the user's own model gave its likeliest classes, as JSON."""
TAGS = "hcep:tags"
"""All the classes that an image shows, between bars. They become concepts."""


class SkippedFile(TypedDict):
    file: str
    reason: str


@dataclass(frozen=True)
class Dataset:
    """Labelled images, as bytes to read or as ready embeddings. Without images it is class names alone."""

    tree: Hierarchy
    labels: np.ndarray
    """(n,): each image's position in ``tree.classes``, or -1 if it has no label."""
    split: np.ndarray
    """(n,): TRAIN, VAL, TEST or UNSPLIT."""
    files: Sequence[str]
    read: Callable[[int], bytes] | None = None
    embeddings: np.ndarray | None = None
    rows: np.ndarray | None = None
    """Each image's number for ``read`` and ``embeddings``, once some images have been left out."""
    backbone: str | None = None
    concepts: np.ndarray | None = None
    """(n, k): 0, 1, or NaN for unknown."""
    concept_names: Sequence[str] = ()
    attributes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The facts that are concepts too, with the values of each."""
    renderer: str | None = None
    """Names what redraws the images from the seeds in ``files``, so that no thumbnails need storing."""
    warnings: tuple[str, ...] = ()
    skipped: list[SkippedFile] = field(default_factory=list)
    is_labelled: bool = True
    """False if the source gave no labels, so that the one class is a stand-in."""
    predictions: Sequence[str] | None = None
    """The answers of the user's own model, empty where it gave none."""
    batches: np.ndarray | None = None
    """(n,): 0 for the source's images, and from 1 for each batch that was added to a workspace."""
    from_names: bool = False
    """The classes were typed before there were images."""
    facts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The source's other columns."""
    group: str | None = None
    """The fact whose values a made split never divides."""
    guesses_groups: bool = True
    """Whether clips and bursts are looked for too."""
    made_splits: tuple[int, ...] = ()
    """Those that the source did not give."""
    contents: np.ndarray | None = None
    """(n,): a hash of each image's file, or 0 where that is not known."""
    class_numbers: Mapping[str, str] = field(default_factory=dict)
    """The class that the source means by each number, for predictions that are indices."""
    reading: Reading = field(default_factory=Reading)
    origin: Any = None
    """Where in the source each label lies, for the writers."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def numbers(self) -> np.ndarray:
        return np.arange(len(self)) if self.rows is None else self.rows

    def warn(self, *warnings: str) -> "Dataset":
        return replace(self, warnings=(*self.warnings, *warnings))

    def with_reading(self, **changes: Any) -> "Dataset":
        return replace(self, reading=replace(self.reading, **changes))

    def keep(self, kept: np.ndarray) -> "Dataset":
        """Only the images marked in ``kept`` (n,), and the classes that still have some."""
        if kept.all():
            return self
        if not kept.any():
            first = f" The first is '{self.skipped[0]['file']}': {self.skipped[0]['reason']}." if self.skipped else ""
            raise HcepError(f"None of the images can be used.{first}")
        classes = {self.tree.classes[label] for label in np.unique(self.labels[kept]) if label >= 0}
        tree = keep_classes(self.tree, classes) if classes else Hierarchy.from_paths([STAND_IN_CLASS])
        labels = np.append(positions(tree, self.tree.classes), -1)[self.labels[kept]]
        rows = np.flatnonzero(kept).tolist()
        gone = sorted(set(self.tree.classes) - set(tree.classes))
        lost = [f"The class {name_some(gone)} has no usable image and is left out."] if gone else []
        return replace(
            self.warn(*lost),
            tree=tree,
            labels=labels if classes else np.zeros_like(labels),
            is_labelled=self.is_labelled and bool(classes),
            split=self.split[kept],
            files=[self.files[n] for n in rows],
            predictions=None if self.predictions is None else [self.predictions[n] for n in rows],
            facts={name: [values[n] for n in rows] for name, values in self.facts.items()},
            rows=self.numbers[kept],
            contents=None if self.contents is None else self.contents[kept],
            concepts=None if self.concepts is None else self.concepts[kept],
        )

    def skip(self, reasons: dict[int, str]) -> "Dataset":
        """Leave out some images, and say why."""
        kept = np.ones(len(self), bool)
        kept[list(reasons)] = False
        listed = [SkippedFile(file=self.files[row], reason=reason) for row, reason in sorted(reasons.items())]
        return replace(self, skipped=[*self.skipped, *listed]).keep(kept)


def positions(tree: Hierarchy, labels: Sequence[str]) -> np.ndarray:
    """Where each label is in ``tree.classes``, or -1."""
    known = {label: number for number, label in enumerate(tree.classes)}
    return np.array([known.get(label, -1) for label in labels], np.int64)


def check_concepts(values: np.ndarray, names: Sequence[str], n_images: int) -> tuple[np.ndarray, list[str]]:
    """Concept labels as float32, and their names cleaned."""
    names = ["/".join(path_parts(str(name))) for name in names]
    if values.shape != (n_images, len(names)) or values.dtype.kind not in "fiub":
        raise HcepError(
            f"'concepts' must be {n_images} rows of {len(names)} numbers, one for each of 'concept_names', "
            f"but it is {values.dtype} {values.shape}."
        )
    if wrong := sorted({name for name in names if not name or names.count(name) > 1}):
        raise HcepError(f"The concept name {name_some(wrong)} is blank or repeated. Give each its own.")
    values = values.astype(np.float32)
    valid = (values == 0) | (values == 1) | np.isnan(values)
    if not valid.all():
        first = np.flatnonzero(~valid.all(0))[0]
        raise HcepError(f"The concept '{names[first]}' has values other than 0, 1 and NaN.")
    return values, names


def label_texts(dataset: Dataset) -> list[str]:
    """Each image's label, or an empty text."""
    if not dataset.is_labelled:
        return [""] * len(dataset)
    return np.array([*dataset.tree.classes, ""], object)[dataset.labels].tolist()


def join(first: Dataset, second: Dataset, labels: Sequence[str], known: Hierarchy) -> Dataset:
    """One dataset after the other, without the images themselves.

    The second's images get these ``labels``. New classes go where the ``known`` tree has them.
    """
    texts = [*label_texts(first), *labels]
    classes = {*texts, *(first.tree.classes if first.is_labelled else ())} - {""}
    tree = graft(first.tree, classes, known) if classes else first.tree
    parts = (first, second)
    has_predictions = any(part.predictions is not None for part in parts)
    fact_names = {**first.facts, **second.facts}

    def end_to_end(of_first: Sequence[str] | None, of_second: Sequence[str] | None) -> list[str]:
        return [*(of_first or [""] * len(first)), *(of_second or [""] * len(second))]

    return replace(
        first,
        tree=tree,
        labels=positions(tree, texts) if classes else np.zeros(len(texts), np.int64),
        is_labelled=bool(classes),
        split=np.concatenate([first.split, second.split]).astype(np.int8),
        files=[*first.files, *second.files],
        predictions=end_to_end(first.predictions, second.predictions) if has_predictions else None,
        batches=np.concatenate([np.zeros(len(part)) if part.batches is None else part.batches for part in parts]),
        concepts=None if first.concepts is None else np.concatenate([first.concepts, _concepts(second, first)]),
        contents=np.concatenate([np.zeros(len(p), np.uint64) if p.contents is None else p.contents for p in parts]),
        from_names=first.from_names or not len(first),
        facts={name: end_to_end(first.facts.get(name), second.facts.get(name)) for name in fact_names},
        read=None,
        embeddings=None,
        rows=None,
    )


def _concepts(dataset: Dataset, like: Dataset) -> np.ndarray:
    """Its concepts in the order of the other's, with NaN for those that it lacks."""
    values = np.full((len(dataset), len(like.concept_names)), np.nan, np.float32)
    for column, name in enumerate(like.concept_names):
        if dataset.concepts is not None and name in dataset.concept_names:
            values[:, column] = dataset.concepts[:, dataset.concept_names.index(name)]
    return values
