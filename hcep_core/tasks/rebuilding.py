"""What a workspace that is built again keeps of the one before: its settings, splits, tree, added images and edits."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain

import numpy as np

from hcep_core.datasets.dataset import UNSPLIT, Dataset
from hcep_core.datasets.joining import join, label_texts
from hcep_core.errors import HcepError, name_some
from hcep_core.hierarchy.grafting import class_above
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.progress import Progress
from hcep_core.store.drafts import Draft, unreadable_folder
from hcep_core.store.images import Block, ImageSet, read_splits
from hcep_core.store.manifest import own_folder
from hcep_core.store.parts.hierarchy import Arrangement, Earlier, history_of, senses_in, write_arrangement
from hcep_core.store.parts.runs import keep_digests
from hcep_core.store.recognising import mentions, recognise
from hcep_core.store.workspace import Workspace, salvage_workspace
from hcep_core.tasks.ingestion import EmbeddedDataset


class Inheritance:
    """Each part is read on its own, so that damage to one loses no other."""

    def __init__(self, name: str, source: str) -> None:
        self._name = name
        self._earlier = salvage_workspace(name)
        self._is_same_source = bool(self._earlier and source and self._earlier.manifest.get("source") == source)
        self._keeps_added = False
        self.warnings: list[str] = []
        if self._earlier is None and own_folder(name).exists():
            self.warnings.append(f"The old '{name}' had no readable manifest. Its files are in {unreadable_folder()}.")

    @property
    def seed(self) -> int:
        return self._earlier.manifest.get("seed", 0) if self._earlier else 0

    def backbone_for(self, dataset: Dataset) -> str | None:
        """The one that the user chose before, unless the source names its own."""
        earlier = self._earlier
        if earlier and self._is_same_source and earlier.manifest.get("backbone_trusted") and not dataset.backbone:
            return earlier.backbone
        return None

    def embedded_by(self, backbone: str | None) -> Workspace | None:
        """The workspace before, if it has this backbone, whose revision and precision then stay."""
        return self._earlier if self._earlier and self._earlier.backbone == backbone else None

    @cached_property
    def _images(self) -> ImageSet | None:
        with suppress(HcepError):
            return self._earlier.source_images if self._earlier else None
        return None

    @property
    def _had_added(self) -> bool:
        if self._images is not None:
            return bool(self._images.batches.any())
        return bool(self._earlier and self._earlier.manifest.get("added_from"))

    @property
    def readings_of_added(self) -> dict[str, Mapping[str, object]]:
        if not self._earlier or not self._keeps_added:
            return {}
        manifest = self._earlier.manifest
        return {source: own for source, own in manifest.get("readings", {}).items() if source != manifest["source"]}

    def check_added_can_stay(self, dataset: Dataset, backbone: str | None, replace: bool) -> None:
        if not self._earlier or not self._had_added:
            return
        width = None if dataset.embeddings is None else dataset.embeddings.shape[1]
        fits = self._images is not None and width in (None, self._images.embeddings.shape[1])
        fits = fits and backbone == self._earlier.backbone
        self._keeps_added = fits and self._is_same_source
        if self._images is not None and not fits and not replace:
            raise HcepError(
                f"Images were added to '{self._name}' with another backbone, and would be lost. "
                "Build under another name, or --replace it and add them again."
            )
        if not self._keeps_added:
            sources = [source for source in self._earlier.manifest.get("added_from", []) if source]
            came = f", from {name_some(sources)}," if sources else ""
            self.warnings.append(f"The images that were added{came} are gone. Add them again, and their edits return.")

    def splits_for(self, embedded: EmbeddedDataset, dtype: str, seed: int) -> np.ndarray | None:
        """(n,): the split that each image was in, or ``UNSPLIT``. Another seed asks for others."""
        if not self._earlier or seed != self.seed or not len(embedded.dataset):
            return None
        known = read_splits(self._earlier.folder_of("dataset"), self._images)
        splits = np.full(len(embedded.dataset), UNSPLIT, np.int8)
        present = mentions(embedded.dataset.files, embedded.digests(dtype))
        for image, row in recognise(known, present, self._is_same_source).items():
            splits[row] = known[image]
        return splits

    def with_added(
        self, dataset: Dataset, embedded: EmbeddedDataset, dtype: str, progress: Progress
    ) -> tuple[Dataset, Iterator[Block]]:
        """The source's images, followed by the added ones that it has not gained meanwhile."""
        images = self._images
        if images is None or not self._keeps_added:
            return dataset, embedded.blocks(progress)
        gained = np.setdiff1d(embedded.digests(dtype), images.digests[images.batches == 0])
        rows = np.flatnonzero((images.batches > 0) & ~np.isin(images.digests, gained))
        added = images.as_dataset(rows)
        return join(dataset, added, label_texts(added), added.tree), chain(
            embedded.blocks(progress), images.blocks(rows)
        )

    def identity_of(self, images: ImageSet) -> str | None:
        """What the dataset goes by. If its content is as before, so is this, and nothing goes stale."""
        if self._earlier and self._images is not None and self._images.fingerprint == images.fingerprint:
            return self._earlier.stamp("dataset")["dataset"]
        # Adding images keeps an identity, so without them the content would pass for more than it is.
        return None if self._had_added and not self._keeps_added else images.fingerprint

    def arrangement_for(self, source: Hierarchy, earlier: Workspace | None = None) -> Arrangement | None:
        """The user's own tree, unless it has nothing to do with the new classes."""
        earlier = earlier or self._earlier
        arrangement = _own_arrangement(earlier) if earlier else None
        classes = set(source.classes)
        labels = arrangement.tree.classes if arrangement else []
        return arrangement if self._is_same_source or any(class_above(label, classes) for label in labels) else None

    def hand_over(
        self, draft: Draft, images: ImageSet, source: Hierarchy, chosen: Arrangement | None, backbone: str | None
    ) -> None:
        """Write the tree and the log. Call it under the store's lock, so that an edit made during the build counts."""
        latest = salvage_workspace(self._name)
        kept = self.arrangement_for(source, latest)
        history = _history(latest) if latest and kept else []
        if kept and chosen and chosen.tree != kept.tree:
            history.append(kept.to_record())
            self.warnings.append("The tree has been replaced. Undo on the Hierarchy page brings the old one back.")
        elif latest and not kept and latest.broken_file("hierarchy"):
            self.warnings.append("The stored tree was damaged, so it has been made anew.")
        elif latest and not kept and _own_arrangement(latest):
            self.warnings.append("The old tree had none of these classes, and is gone.")
        write_arrangement(draft, chosen or kept or Arrangement(source), history)
        draft.added_from = latest.manifest.get("added_from", []) if latest and self._keeps_added else []
        if latest:
            self._hand_over_log(draft, latest, images)
            if self._images is not None and self._images.fingerprint != images.fingerprint:
                keep_digests(latest, draft, self._images.digests)
            if latest.backbone == backbone:
                draft.restamp("test", "test-aside")

    def _hand_over_log(self, draft: Draft, latest: Workspace, images: ImageSet) -> None:
        if "labels" not in latest.manifest["parts"]:
            return
        try:
            log = latest.log
        except HcepError:
            draft.drop("labels")
            self.warnings.append("The log of label edits was damaged, so the labels are the source's again.")
            return
        log = log.moved_to(images, self._is_same_source)
        log.write(draft.add("labels"))
        if log.n_waiting:
            self.warnings.append(f"Edited images that are not in the source now: {log.n_waiting:,}. Their edits wait.")

    def consequences(self, built: Workspace) -> list[str]:
        """What the user would otherwise find out later."""
        said = []
        if self._earlier and self.arrangement_for(built.built_labelling.tree):
            with suppress(HcepError):
                if new := set(built.tree.classes) - set(self._earlier.tree.classes):
                    said.append(f"New in your tree: {name_some(sorted(new))}.")
                if gone := set(self._earlier.tree.classes) - set(built.tree.classes):
                    said.append(f"Gone from your tree, as from the source: {name_some(sorted(gone))}.")
        if self._earlier and "concepts" in built.manifest["parts"] and "dataset" in built.changes_under("concepts"):
            remedy = "Your edits follow if you discover again."
            if self._earlier.backbone != built.backbone:
                remedy = "It comes back, with your edits, if you build with the old backbone before you discover."
            said.append(f"The images have changed, so the concept model is stale. {remedy}")
        return [*self.warnings, *said]


def _history(workspace: Workspace) -> list[Earlier]:
    with suppress(HcepError):
        return history_of(workspace)
    return []


def _own_arrangement(workspace: Workspace) -> Arrangement | None:
    """None if the tree is just the source's. If in doubt, it is kept."""
    try:
        tree = workspace.stored_tree
    except HcepError:
        return None
    with suppress(HcepError):
        if not _history(workspace) and tree == workspace.built_labelling.tree:
            return None
    with suppress(HcepError):
        return Arrangement(tree, senses_in(workspace))
    return Arrangement(tree)
