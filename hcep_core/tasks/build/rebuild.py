"""What a workspace keeps when it is built again: its settings, splits, tree, added images and label edits."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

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
from hcep_core.store.edits import TreeRecord, TreeWithSenses, read_senses, read_tree_history, write_arrangement
from hcep_core.store.images import Block, ImageSet, match_identities, read_splits
from hcep_core.store.manifest import own_folder
from hcep_core.store.migrations import keep_digests
from hcep_core.store.transactions import Draft, unreadable_folder
from hcep_core.store.workspace import Workspace, salvage_workspace
from hcep_core.tasks.build.sources import Originals
from hcep_core.tasks.embed.datasets import EmbeddedDataset, EmbeddingOptions, embed
from hcep_core.tasks.leakage import miniature_of


class PreviousBuild:
    """The workspace that a build replaces, if any. Each part is read on its own, so damage to one loses no other.

    The public methods are in the order in which a build calls them.
    """

    def __init__(self, name: str, origin: str) -> None:
        self.name = name
        self.workspace = salvage_workspace(name)
        self._manifest: Mapping[str, Any] = self.workspace.manifest if self.workspace else {}
        self.is_same_source = bool(origin) and self._manifest.get("source") == origin
        self.seed: int = self._manifest.get("seed", 0)
        self._keeps_added = False
        self._embeds_differently = False
        self._warnings: list[str] = []
        if self.workspace is None and own_folder(name).exists():
            self._warnings.append(f"The old '{name}' had no readable manifest. Its files are in {unreadable_folder()}.")

    @cached_property
    def _images(self) -> ImageSet | None:
        with suppress(HcepError):
            return self.workspace.source_images if self.workspace else None
        return None

    @property
    def _has_added(self) -> bool:
        return bool(self._manifest.get("added_from") if self._images is None else self._images.batches.any())

    def arrangement_for(self, source_tree: Hierarchy, workspace: Workspace | None = None) -> TreeWithSenses | None:
        """The user's own tree, unless it has nothing to do with the new classes."""
        arrangement = _own_arrangement(workspace or self.workspace)
        classes = set(source_tree.classes)
        labels = arrangement.tree.classes if arrangement else []
        return arrangement if self.is_same_source or any(class_above(label, classes) for label in labels) else None

    def chosen_backbone(self, dataset: Dataset) -> str | None:
        """The one that the user chose for this source, unless the source names its own."""
        is_kept = self.is_same_source and self._manifest.get("backbone_trusted") and not dataset.backbone
        return self._manifest["backbone"] if is_kept else None

    @property
    def preprocessing(self) -> Preprocessing:
        """The intensity windows stay, so that only new images are embedded."""
        if self.workspace and self.is_same_source and self._manifest.get("image_settings"):
            return Preprocessing(self.workspace.preprocessing.windows)
        return STANDARD

    def decide_on_added_images(
        self, dataset: Dataset, backbone: str | None, replaces: bool, progress: Progress
    ) -> None:
        """They stay if the source is much the same, and their embeddings still fit or can be made again."""
        if not self._has_added:
            return
        if dataset.embeddings is None:
            can_stay = self._has_embeddings_by(backbone) or self._reader_of_added(progress) is not None
        else:
            can_stay = self._has_embeddings_by(backbone, dataset.embeddings.shape[1])
        if self._images is not None and not can_stay and not replaces:
            raise HcepError(
                f"Images were added to '{self.name}' with another backbone, and their files are not there to embed "
                "again, so they would be lost. Build under another name, or --replace it and add them again."
            )
        self._keeps_added = can_stay and (self.is_same_source or self._shares_most_files(dataset))
        if not self._keeps_added:
            origins = [origin for origin in self._manifest.get("added_from", []) if origin]
            came = f", from {name_some(origins)}," if origins else ""
            self._warnings.append(f"The images that were added{came} are gone. Add them again, and their edits return.")

    def _has_embeddings_by(self, backbone: str | None, width: int | None = None) -> bool:
        if self._images is None or backbone != self._manifest["backbone"]:
            return False
        return width in (None, self._images.embeddings.shape[1])

    def _shares_most_files(self, dataset: Dataset) -> bool:
        """Whether most of the old source's files are in the dataset, as after a new upload or a move."""
        names = {tuple(file.split("/")[-2:]) for file in dataset.files}
        before = [] if self._images is None else self._images.files(np.flatnonzero(self._images.batches == 0))
        return 2 * sum(tuple(file.split("/")[-2:]) in names for file in before) > len(before)

    def _reader_of_added(self, progress: Progress) -> Callable[[int], bytes] | None:
        """Gives an added image's file by its row. None unless all those files are there."""
        if self.workspace is None or self._images is None or not self._images.stores_thumbnails:
            return None
        originals = Originals(self.workspace, progress)
        try:
            for row in np.flatnonzero(self._images.batches).tolist():
                originals.fetch(row)
        except ImageError:
            return None
        return lambda row: originals.fetch(row).data

    def with_added_images(
        self, embedded: EmbeddedDataset, how: EmbeddingOptions, dtype: str, progress: Progress
    ) -> tuple[Dataset, Iterator[Block]]:
        """The source's images followed by the added ones that it has not gained meanwhile, and their blocks."""
        images = self._images
        self._embeds_differently = images is not None and self._differs_from(embedded)
        if images is None or not self._keeps_added:
            return embedded.dataset, embedded.blocks(progress)

        is_added = images.batches > 0
        is_gained = np.isin(images.digests, np.setdiff1d(embedded.digests(dtype), images.digests[~is_added]))
        if embedded.dataset.contents is not None:
            is_gained |= np.isin(images.contents, np.setdiff1d(embedded.dataset.contents, images.contents[~is_added]))
        rows = np.flatnonzero(is_added & ~is_gained)
        added = images.as_dataset(rows)
        blocks = images.blocks(rows)

        if len(rows) and self._embeds_differently:
            if read := self._reader_of_added(progress):
                how = replace(
                    how, preprocessing=embedded.preprocessing, precision=embedded.precision, may_move_windows=False
                )
                again = embed(replace(added, rows=rows, read=read), embedded.backbone, how, progress)
                added = replace(again.dataset, batches=images.batches[again.dataset.numbers])
                blocks = again.blocks(progress)
            else:
                self._warnings.append("The files of the added images are gone, so those keep their earlier embeddings.")
        return join(embedded.dataset, added, label_texts(added), added.tree), chain(embedded.blocks(progress), blocks)

    def _differs_from(self, embedded: EmbeddedDataset) -> bool:
        """Whether one file would get another embedding in the new build."""
        if self.workspace is None or embedded.backbone is None:
            return False
        before = self.workspace.preprocessing
        was_cropped = before.crop and not is_known_to_stretch(embedded.backbone)
        is_other_backbone = split_revision(embedded.backbone)[0] != self.workspace.backbone
        return is_other_backbone or was_cropped or before.windows != embedded.preprocessing.windows

    @property
    def readings_of_added(self) -> dict[str, Mapping[str, object]]:
        """The choices with which the added images were read, by their sources."""
        readings = self._manifest.get("readings", {}) if self._keeps_added else {}
        return {origin: choices for origin, choices in readings.items() if origin != self._manifest["source"]}

    def splits_of(self, images: ImageSet, count: int, seed: int) -> np.ndarray | None:
        """(count,): the split that each of the first images was in, or ``UNSPLIT``. None if the seed is another."""
        if not self.workspace or seed != self.seed or not count:
            return None
        known = read_splits(self.workspace.folder_of("dataset"), self._images)
        splits = np.full(count, UNSPLIT, np.int8)
        for image, row in match_identities(known, images.identities()[:count], self.is_same_source).items():
            splits[row] = known[image]
        return splits

    def write_tree_and_edits(
        self, draft: Draft, images: ImageSet, source_tree: Hierarchy, asked: TreeWithSenses | None, backbone: str | None
    ) -> None:
        """Complete the draft, and close its images. Call it under the store's lock, so that no edit is missed."""
        latest = salvage_workspace(self.name)
        self._write_tree(draft, latest, source_tree, asked)

        # The dataset's identity decides what goes stale. Adding images keeps it, so after their loss it must be new.
        if latest and self._images is not None and self._images.fingerprint == images.fingerprint:
            draft.keep_identity("dataset", latest.stamp("dataset")["dataset"])
        else:
            if self._keeps_added or not self._has_added:
                draft.keep_identity("dataset", images.fingerprint)
            if latest and self._images is not None:
                keep_digests(latest, draft, self._images.digests)

        added_from = self._manifest.get("added_from", [])
        draft.metadata["added_from"] = added_from if self._keeps_added else []
        if latest:
            origins = [*latest.manifest.get("also_read", []), latest.manifest.get("source", ""), *added_from]
            draft.metadata["also_read"] = list(dict.fromkeys(filter(None, origins)))
            draft.metadata["model"] = latest.manifest.get("model")
            self._write_label_log(draft, latest, images)
            if latest.backbone == backbone and not self._embeds_differently:
                draft.restamped = {"test", "test-aside"}
        images.unmap()

    def _write_tree(
        self, draft: Draft, latest: Workspace | None, source_tree: Hierarchy, asked: TreeWithSenses | None
    ) -> None:
        kept = self.arrangement_for(source_tree, latest)
        history = _history(latest) if latest and kept else []
        if kept and asked and asked.tree != kept.tree:
            history.append(kept.to_record())
            self._warnings.append("The tree has been replaced. Undo on the Hierarchy page brings the old one back.")
        elif latest and not kept and latest.broken_file("hierarchy"):
            self._warnings.append("The stored tree was damaged, so it has been made anew.")
        elif not kept and _own_arrangement(latest):
            self._warnings.append("The old tree had none of these classes, and is gone.")
        write_arrangement(draft, asked or kept or TreeWithSenses(source_tree), history)

    def _write_label_log(self, draft: Draft, latest: Workspace, images: ImageSet) -> None:
        if "labels" not in latest.manifest["parts"]:
            return
        try:
            log = latest.log
        except HcepError:
            draft.drop("labels")
            self._warnings.append("The log of label edits was damaged, so the labels are the source's again.")
            return
        log = log.detached_from(set(self._replaced_files(images))).moved_to(images, self.is_same_source)
        log.write(draft.add("labels"))
        if log.n_waiting:
            self._warnings.append(f"Edited images that are not in the source now: {log.n_waiting:,}. Their edits wait.")

    def _replaced_files(self, images: ImageSet) -> Iterator[str]:
        """The files that show another picture than before. One that was only saved again or resized does not."""
        before = self._images
        if before is None:
            return
        rows_before = {image.file: image.row for image in before.identities()}
        for file, digest, row in images.identities():
            old = rows_before.get(file)
            if old is None or before.digests[old] == digest or 0 < before.contents[old] == images.contents[row]:
                continue
            if not before.contents[old] and self._embeds_differently:  # its thumbnail may differ for that reason
                continue
            first = miniature_of(before.thumbnail(old))
            second = miniature_of(images.thumbnail(row))
            if first is not None and second is not None and not is_same_picture(first, second):
                yield file

    def consequences(self, built: Workspace) -> Iterator[str]:
        """Warnings of what the new build has changed or lost."""
        yield from self._warnings
        if self.workspace is None:
            return
        if self.arrangement_for(built.built_labelling.tree):
            with suppress(HcepError):
                if new := set(built.tree.classes) - set(self.workspace.tree.classes):
                    yield f"New in your tree: {name_some(sorted(new))}."
                if gone := set(self.workspace.tree.classes) - set(built.tree.classes):
                    yield f"Gone from your tree, as from the source: {name_some(sorted(gone))}."
        if "concepts" in built.manifest["parts"] and "dataset" in built.changes_under("concepts"):
            remedy = "Your edits follow if you discover again."
            if self.workspace.backbone != built.backbone:
                remedy = "It comes back, with your edits, if you build with the old backbone before you discover."
            yield f"The images have changed, so the concept model is stale. {remedy}"


def _history(workspace: Workspace) -> list[TreeRecord]:
    with suppress(HcepError):
        return read_tree_history(workspace)
    return []


def _own_arrangement(workspace: Workspace | None) -> TreeWithSenses | None:
    """The stored tree, unless it is unreadable or just the source's. If in doubt, it is kept."""
    if workspace is None:
        return None
    try:
        tree = workspace.stored_tree
    except HcepError:
        return None
    with suppress(HcepError):
        if not _history(workspace) and tree == workspace.built_labelling.tree:
            return None
    with suppress(HcepError):
        return TreeWithSenses(tree, read_senses(workspace))
    return TreeWithSenses(tree)
