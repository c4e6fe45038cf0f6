"""What a workspace that is built again keeps of the one before: its settings, splits, tree, added images and edits."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np

from hcep_core.backbones.base import split_revision
from hcep_core.backbones.images import STANDARD, ImageError, Preprocessing
from hcep_core.backbones.registry import is_known_to_stretch
from hcep_core.datasets.dataset import UNSPLIT, Dataset, join, label_texts
from hcep_core.hierarchy.edits import class_above
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.review.duplicates import is_same_picture
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.progress import Progress
from hcep_core.store.edits import Arrangement, Earlier, read_senses, read_tree_history, write_arrangement
from hcep_core.store.images import Block, ImageSet, match_identities, mentions, read_splits
from hcep_core.store.manifest import own_folder
from hcep_core.store.results import keep_digests
from hcep_core.store.transactions import Draft, unreadable_folder
from hcep_core.store.workspace import Workspace, salvage_workspace
from hcep_core.tasks.build.sources import Originals
from hcep_core.tasks.embed.datasets import EmbeddedDataset, EmbeddingOptions, embed
from hcep_core.tasks.leakage import miniature_of


class PreviousBuild:
    """Each part is read on its own, so that damage to one loses no other."""

    def __init__(self, name: str, source: str) -> None:
        self._name = name
        self._earlier = salvage_workspace(name)
        self._is_same_source = bool(self._earlier and source and self._earlier.manifest.get("source") == source)
        self._keeps_added = False
        self._embedded_otherwise = False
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

    @property
    def preprocessing(self) -> Preprocessing:
        """The intensity windows stay, so that only new images are embedded."""
        stored = self._earlier.manifest.get("image_settings") if self._earlier and self._is_same_source else None
        return Preprocessing(self._earlier.preprocessing.windows) if self._earlier and stored else STANDARD

    def _is_same_set(self, dataset: Dataset) -> bool:
        """Whether a source has most of the earlier one's files, as a new upload or a moved folder does."""
        if self._is_same_source or self._images is None:
            return self._is_same_source
        names = {tuple(file.split("/")[-2:]) for file in dataset.files}
        before = self._images.files(np.flatnonzero(self._images.batches == 0))
        return 2 * sum(tuple(file.split("/")[-2:]) in names for file in before) > len(before)

    def _reread_added(self, progress: Progress) -> Dataset | None:
        """The added images with their files, if those are all there."""
        if self._earlier is None or self._images is None or not self._images.has_thumbnails:
            return None
        originals = Originals(self._earlier, progress)
        rows = np.flatnonzero(self._images.batches > 0)
        try:
            for row in rows.tolist():
                originals.fetch(row)
        except ImageError:
            return None
        return replace(self._images.as_dataset(rows), rows=rows, read=lambda row: originals.fetch(row).data)

    def check_added_can_stay(self, dataset: Dataset, backbone: str | None, replaces: bool, progress: Progress) -> None:
        if not self._earlier or not self._had_added:
            return
        width = None if dataset.embeddings is None else dataset.embeddings.shape[1]
        fits = self._images is not None and width in (None, self._images.embeddings.shape[1])
        fits = fits and backbone == self._earlier.backbone
        fits = fits or (dataset.embeddings is None and self._reread_added(progress) is not None)
        self._keeps_added = fits and self._is_same_set(dataset)
        if self._images is not None and not fits and not replaces:
            raise HcepError(
                f"Images were added to '{self._name}' with another backbone, and their files are not there to embed "
                "again, so they would be lost. Build under another name, or --replace it and add them again."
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
        for image, row in match_identities(known, present, self._is_same_source).items():
            splits[row] = known[image]
        return splits

    def with_added(
        self, embedded: EmbeddedDataset, how: EmbeddingOptions, dtype: str, progress: Progress
    ) -> tuple[Dataset, Iterator[Block]]:
        """The source's images, followed by the added ones that it has not gained meanwhile."""
        images = self._images
        self._embedded_otherwise = images is not None and self._is_embedded_otherwise(embedded)
        if images is None or not self._keeps_added:
            return embedded.dataset, embedded.blocks(progress)
        own = images.batches == 0
        contents = np.zeros(0, np.uint64) if embedded.dataset.contents is None else embedded.dataset.contents
        is_gained = np.isin(images.digests, np.setdiff1d(embedded.digests(dtype), images.digests[own]))
        is_gained |= np.isin(images.contents, np.setdiff1d(contents, images.contents[own]))
        rows = np.flatnonzero(~own & ~is_gained)
        added = images.as_dataset(rows)
        blocks = images.blocks(rows)
        if len(rows) and self._embedded_otherwise:
            if reread := self._reread_added(progress):
                how = replace(
                    how, preprocessing=embedded.preprocessing, precision=embedded.precision, may_move_windows=False
                )
                again = embed(replace(added, rows=rows, read=reread.read), embedded.backbone, how, progress)
                added = replace(again.dataset, batches=images.batches[again.dataset.numbers])
                blocks = again.blocks(progress)
            else:
                self.warnings.append("The files of the added images are gone, so those keep their earlier embeddings.")
        return join(embedded.dataset, added, label_texts(added), added.tree), chain(embedded.blocks(progress), blocks)

    def _is_embedded_otherwise(self, embedded: EmbeddedDataset) -> bool:
        if self._earlier is None or embedded.backbone is None:
            return False
        before = self._earlier.preprocessing
        was_cropped = before.crop and not is_known_to_stretch(embedded.backbone)
        is_other_backbone = split_revision(embedded.backbone)[0] != self._earlier.backbone
        return is_other_backbone or was_cropped or before.windows != embedded.preprocessing.windows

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
        draft.facts["added_from"] = latest.manifest.get("added_from", []) if latest and self._keeps_added else []
        if latest:
            manifest = latest.manifest
            read = [*manifest.get("also_read", []), manifest.get("source", ""), *manifest.get("added_from", [])]
            draft.facts["also_read"] = list(dict.fromkeys(filter(None, read)))
        if latest:
            self._hand_over_log(draft, latest, images)
            if self._images is not None and self._images.fingerprint != images.fingerprint:
                keep_digests(latest, draft, self._images.digests)
            if latest.backbone == backbone and not self._embedded_otherwise:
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
        log = log.set_aside(self._replaced_files(images)).moved_to(images, self._is_same_source)
        log.write(draft.add("labels"))
        if log.n_waiting:
            self.warnings.append(f"Edited images that are not in the source now: {log.n_waiting:,}. Their edits wait.")

    def _replaced_files(self, images: ImageSet) -> set[str]:
        """Those that show another picture now. One that was only saved again or resized does not."""
        before = self._images
        if before is None:
            return set()
        rows_before = {image.file: image.row for image in before.mentions()}
        replaced = set()
        for file, digest, row in images.mentions():
            old = rows_before.get(file)
            if old is None or before.digests[old] == digest or 0 < before.contents[old] == images.contents[row]:
                continue
            if not before.contents[old] and self._embedded_otherwise:  # its thumbnail may differ for that reason
                continue
            first = miniature_of(before.thumbnail(old))
            second = miniature_of(images.thumbnail(row))
            if first is not None and second is not None and not is_same_picture(first, second):
                replaced.add(file)
        return replaced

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
        return read_tree_history(workspace)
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
        return Arrangement(tree, read_senses(workspace))
    return Arrangement(tree)
