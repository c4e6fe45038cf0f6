"""What a workspace that is built again keeps of the one before: its tree, its added images and its edits."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.joining import join, label_texts
from hcep_core.errors import HcepError
from hcep_core.hierarchy.grafting import class_above
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.progress import Progress
from hcep_core.store.images import Block, ImageSet
from hcep_core.store.label_log import LabelLog, digest_of, digests_of
from hcep_core.store.parts.hierarchy import Arrangement, Earlier, history_of, senses_in
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.ingestion import EmbeddedDataset


@dataclass
class Inheritance:
    arrangement: Arrangement | None = None
    """None if the tree was just the source's."""
    history: Sequence[Earlier] = ()
    images: ImageSet | None = None
    """Only if some were added, and can stay."""
    added_from: list[str] = field(default_factory=list)
    has_damaged_log: bool = False
    lost_added: bool = False
    same_source: bool = False

    def arrangement_for(self, source: Hierarchy) -> Arrangement | None:
        """The user's tree, unless it has nothing to do with the new classes."""
        classes = set(source.classes)
        labels = self.arrangement.tree.classes if self.arrangement else []
        return self.arrangement if self.same_source or any(class_above(label, classes) for label in labels) else None

    def after(self, dataset: Dataset, embedded: EmbeddedDataset, progress: Progress) -> tuple[Dataset, Iterator[Block]]:
        """The source's images, followed by the added ones that it has not gained meanwhile."""
        if self.images is None:
            return dataset, embedded.blocks(progress)
        rows = np.flatnonzero(self.images.batches > 0)
        in_source = {digest_of(vector) for block in embedded.vectors() for vector in block}
        before = set(digests_of(self.images, np.flatnonzero(self.images.batches == 0)))
        gained = in_source - before
        rows = rows[[digest not in gained for digest in digests_of(self.images, rows)]]
        added = self.images.as_dataset(rows)
        whole = join(dataset, added, label_texts(added), added.tree)
        return whole, chain(embedded.blocks(progress), self.images.blocks(rows))

    def warnings(self, built: Workspace) -> list[str]:
        warnings = []
        if self.has_damaged_log:
            warnings.append("The log of label edits was damaged, so the labels are the source's again.")
        if self.lost_added:
            warnings.append("The images that had been added were not kept. Add them again, and their edits return.")
        if count := built.log.n_waiting:
            warnings.append(f"{count:,} edited images are not in the source now. Their edits return if they do.")
        return warnings


def inheritance_of(name: str, source: str, backbone: str | None, width: int | None, replace: bool) -> Inheritance:
    """Each part is read on its own, so that damage to one loses no other."""
    kept = Inheritance()
    try:
        earlier = read_workspace(name)
    except HcepError:
        return kept
    with suppress(HcepError):
        arrangement = Arrangement(earlier.stored_tree, senses_in(earlier))
        kept.history = history_of(earlier)
        kept.arrangement = arrangement if kept.history or _is_own(earlier) else None
    kept.same_source = earlier.manifest.get("source") == source
    kept.has_damaged_log = _has_damaged_log(earlier)

    kept.lost_added = bool(earlier.manifest.get("added_from"))
    try:
        images = earlier.source_images
    except HcepError:
        return kept
    if not images.batches.any():
        return kept
    fits = backbone == earlier.backbone and width in (None, images.embeddings.shape[1])
    if not fits and not replace:
        raise HcepError(
            f"Images were added to '{name}' with another backbone, and would be lost. "
            "Build under another name, or --replace it and add them again."
        )
    kept.lost_added = not fits or not kept.same_source
    if not kept.lost_added:
        kept.images = images
        kept.added_from = earlier.manifest.get("added_from", [])
    return kept


def _is_own(earlier: Workspace) -> bool:
    """Whether a tree that was never edited came from WordNet, induction or a file. If in doubt, it is kept."""
    try:
        return earlier.stored_tree != earlier.built_labelling.tree
    except HcepError:
        return True


def _has_damaged_log(earlier: Workspace) -> bool:
    if "labels" not in earlier.manifest["parts"]:
        return False
    try:
        with earlier.reading("labels") as folder:
            LabelLog.read(folder)
    except HcepError:
        return True
    return False
