"""Adding images to a workspace."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from hcep_core.datasets.attributes import values_of
from hcep_core.datasets.dataset import Dataset, join, label_texts
from hcep_core.datasets.readers.registry import read_source_or_image
from hcep_core.datasets.reading import Choices
from hcep_core.datasets.splits import split_added
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.access import confinement
from hcep_core.store.images import ImageSet, write_images, write_splits
from hcep_core.store.transactions import draft_of, editing, exclusive
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.build.build import BuildReport, report_of_build
from hcep_core.tasks.build.sources import choices_for
from hcep_core.tasks.embed.datasets import EmbeddedDataset, embed_for
from hcep_core.tasks.labels.history import refit_if_needed
from hcep_core.tasks.labels.lookup import ClassLookup
from hcep_core.tasks.leakage import find_groups


def add_images(
    workspace: str,
    source: str | Path,
    *,
    reading: Mapping[str, Any] | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> BuildReport:
    """Add a source's images, labelled or not, as ``hcep add`` does. Those that are there already are skipped."""
    path = Path(source).expanduser()
    origin = str(path.resolve())
    with exclusive(workspace):
        opened = read_workspace(workspace, device)
        progress("Reading the source", 0, 0)
        choices = choices_for(workspace, origin, reading)
        dataset = read_source_or_image(path, confinement(), choices)
        if not len(dataset):
            raise HcepError(f"'{path.name}' holds class names but no images. To sort images by names, use `hcep sort`.")
        _labels_of(dataset, opened)  # so that wrong ones are refused before the slow step
        embedded = embed_for(opened, dataset, path.name, progress)
        known = _known_already(embedded, opened.source_images)
        if len(known) < len(embedded.dataset):
            embedded = embedded.skip(known)
            warnings = [*embedded.dataset.warnings, *_append(opened, embedded, origin, choices, progress)]
        else:
            warnings = [f"Every image of '{path.name}' is in the workspace already, so nothing was added."]
        if known and dataset.is_labelled:
            warnings.append("Images that were there already keep their labels. To change those, use `hcep relabel`.")
        return report_of_build(refit_if_needed(workspace, device, progress), embedded, warnings)


def _labels_of(dataset: Dataset, workspace: Workspace) -> list[str]:
    """Each image's label as the workspace spells it. One that matches none of its classes is a new class."""
    lookup = ClassLookup(workspace)
    given = label_texts(dataset)
    spelled = {label: lookup.label_for(label) for label in set(given) - {""}}
    if workspace.labelling.by_names:
        spelled = {text: lookup.existing(label.rpartition("/")[2]) or label for text, label in spelled.items()}
        if unknown := set(spelled.values()) - set(workspace.tree.classes):
            raise HcepError(
                f"'{workspace.name}' has no class {name_some(sorted(unknown))}, and knows its classes by name alone. "
                "Give the images without labels, or build a workspace from them."
            )
    return [spelled.get(label, "") for label in given]


def _known_already(embedded: EmbeddedDataset, images: ImageSet) -> dict[int, str]:
    """The reason to skip, by position, for each image with the name and content of a stored one."""
    stored = {(image.file, image.digest) for image in images.identities()}
    pairs = zip(embedded.dataset.files, embedded.digests(images.dtype).tolist(), strict=True)
    return {number: "it is in the workspace already" for number, pair in enumerate(pairs) if pair in stored}


def _append(
    workspace: Workspace, embedded: EmbeddedDataset, origin: str, choices: Choices, progress: Progress
) -> list[str]:
    """Store the images after the present ones, which keep their rows, so that nothing goes stale. Returns warnings."""
    images = workspace.source_images
    added = embedded.dataset
    labels = _labels_of(added, workspace)
    old_labels = {"", *workspace.labelling.texts, *workspace.labelling.given}
    has_new_class = np.array([label not in old_labels for label in labels])
    batch = int(images.batches.max(initial=0)) + 1
    rows = np.arange(len(images))
    whole = join(images.as_dataset(rows), replace(added, batches=np.full(len(added), batch)), labels, added.tree)
    origins = workspace.manifest.get("added_from", [])

    with draft_of(workspace.name) as draft:
        folder = draft.add("dataset")
        write_images(folder, whole, chain(images.blocks(rows), embedded.blocks(progress)), images.dtype)
        groups = find_groups([ImageSet(folder)], workspace.device, progress).numbers
        split = split_added(whole, len(images), has_new_class, workspace.seed, groups)
        write_splits(folder, replace(whole, split=split), groups)
        draft.keep_identity("dataset", workspace.stamp("dataset")["dataset"])
        draft.metadata["n_images"] = len(whole)
        draft.metadata["added_from"] = [*origins, *[""] * (batch - 1 - len(origins)), origin]
        draft.metadata["readings"] = {origin: choices, **workspace.manifest.get("readings", {})}
        draft.metadata["image_settings"] = asdict(embedded.preprocessing)
        with editing(workspace.name):
            log = read_workspace(workspace.name, workspace.device).log
            if log.n_waiting:  # some of these images may have been edited before a rebuild lost them
                log.moved_to(ImageSet(folder), by_name=False).write(draft.add("labels"))
            draft.commit(workspace.manifest)

    warnings = []
    if new := sorted(set(labels) - {"", *workspace.tree.classes, *workspace.labelling.given}):
        warnings.append(f"New classes: {name_some(new)}.")
    if unused := [name for name in added.concept_names if name not in whole.concept_names]:
        warnings.append(f"The workspace has no concept column {name_some(unused)}, so it was not used.")
    for name, values in whole.attributes.items():
        if new := values_of(added.facts.get(name, ()), but=values):
            warnings.append(f"The concept '{name}' has no value {name_some(new)}, so that is taken as unknown.")
    return warnings
