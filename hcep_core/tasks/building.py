"""From a source to a workspace."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from hcep_core.backbones.registry import DEFAULT_BACKBONE, PRESETS, canonical_spec, is_loaded, load_backbone
from hcep_core.datasets.dataset import TEST, Dataset, positions
from hcep_core.datasets.listings import Allowed
from hcep_core.datasets.named.catalogue import CATALOGUE, read_named
from hcep_core.datasets.readers.sources import read_source
from hcep_core.datasets.splits import complete_splits, take_per_class
from hcep_core.devices import resolve_device
from hcep_core.errors import HcepError, name_some
from hcep_core.hierarchy.edits import keep_classes
from hcep_core.hierarchy.grafting import graft
from hcep_core.hierarchy.senses import check_class_count
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.fit import Fit
from hcep_core.pursuit.fitting import fit_classes
from hcep_core.pursuit.model import Pursuit
from hcep_core.store.access import confinement
from hcep_core.store.drafts import draft_of
from hcep_core.store.fit import write_fit
from hcep_core.store.images import ImageSet, write_images
from hcep_core.store.labelling import built_labelling
from hcep_core.store.locks import exclusive
from hcep_core.store.manifest import (
    MANIFEST,
    Facts,
    NewerFormatError,
    check_name,
    locate,
    read_manifest,
    workspace_names,
)
from hcep_core.store.parts.hierarchy import Arrangement, write_arrangement
from hcep_core.tasks import hierarchies
from hcep_core.tasks.class_names import fit_class_names
from hcep_core.tasks.ingestion import embed
from hcep_core.tasks.rebuilding import inheritance_of
from hcep_core.tasks.refitting import refitted


@dataclass(frozen=True)
class Settings:
    """``hierarchy`` is one of ``hierarchies.SOURCES`` or a file. None keeps a rebuilt workspace's own tree."""

    backbone: str | None = None
    hierarchy: str | None = None
    seed: int = 0
    device: str | None = None
    ray: str | None = None
    source: str = ""
    description: str = ""
    dtype: str = "<f4"
    replace: bool = False


class BuildReport(TypedDict):
    name: str
    n_images: int
    n_classes: int
    n_nodes: int
    n_embedded: int
    skipped: Sequence[Mapping[str, Any]]
    warnings: list[str]


def _is_named(source: str, copy: str | Path | None) -> bool:
    """Whether the source is a dataset's name. A path of the same name wins, unless a copy is given."""
    if copy and source not in CATALOGUE:
        raise HcepError(f"--from goes with a dataset's name: {', '.join(CATALOGUE)}.")
    return source in CATALOGUE and (bool(copy) or not os.path.exists(source))


def load_source(
    source: str,
    copy: str | None,
    per_class: int | None,
    seed: int,
    allowed: Allowed = None,
    progress: Progress = silent,
) -> Dataset:
    """Read a path, or a dataset by name, without embedding anything."""
    if per_class is not None and per_class < 1:
        raise HcepError("The number of images a class must be at least 1.")
    progress("Reading the source", 0, 0)
    if _is_named(source, copy):
        dataset = read_named(source, Path(copy).expanduser() if copy else None, progress)
    else:
        dataset = read_source(Path(source).expanduser(), allowed)
    dataset = _note_one_class(dataset)
    return take_per_class(complete_splits(dataset, seed), per_class, seed) if per_class else dataset


def _note_one_class(dataset: Dataset) -> Dataset:
    """Images of one class can still be split into concepts, so they get a note. One name alone is refused."""
    if len(dataset.tree.leaves) > 1:
        return dataset
    name = dataset.tree.names[0]
    if not len(dataset):
        raise HcepError(f"There is only one class, '{name}', so nothing to tell apart. Give two or more.")
    found = "There is only one class" if dataset.is_labelled else "There are no labels, so the images form one class"
    note = f"{found}, '{name}'. Find the groups in it on the Discover page or with `hcep discover`."
    return dataset if note in dataset.warnings else dataset.warn(note)


def build_workspace(
    source: str | Path,
    name: str,
    *,
    backbone: str | None = None,
    hierarchy: str | Path | None = None,
    copy: str | Path | None = None,
    per_class: int | None = None,
    seed: int = 0,
    replace: bool = False,
    device: str | None = None,
    ray: str | None = None,
    progress: Progress = silent,
) -> BuildReport:
    """Build a workspace, as ``hcep build`` does, and return its report. ``copy`` is the command's ``--from``."""
    source = str(source)
    backbone = backbone and canonical_spec(backbone)
    named = _is_named(source, copy)
    origin = source if named else str(Path(source).expanduser().resolve())
    _check_free(name, origin, replace)
    if named and hierarchy is None and CATALOGUE[source].hierarchy != "folders":
        hierarchy = CATALOGUE[source].hierarchy
    with exclusive(name):
        dataset = load_source(source, str(copy) if copy else None, per_class, seed, confinement(), progress)
        description = CATALOGUE[source].summary if named else f"Built from {Path(origin).name}"
        settings = Settings(
            backbone, str(hierarchy) if hierarchy else None, seed, device, ray, origin, description, replace=replace
        )
        return store_dataset(dataset, name, settings, progress)


def _check_free(name: str, origin: str, replace: bool) -> None:
    if check_name(name) in workspace_names() and (locate(name) / MANIFEST).exists():
        try:
            same = read_manifest(locate(name)).get("source") == origin
        except NewerFormatError:
            raise
        except HcepError:
            same = False
        if not (same or replace):
            raise HcepError(
                f"The workspace '{name}' exists, from another source. Choose another name, or --replace it."
            )


def choose_backbone(dataset: Dataset, asked: str | None) -> str | None:
    if dataset.embeddings is None:
        return asked or DEFAULT_BACKBONE
    named = dataset.backbone
    if asked and named in PRESETS and asked != named:
        raise HcepError(f"The embeddings were made by '{named}', not '{asked}'. Leave --backbone out.")
    return asked or named


def store_dataset(dataset: Dataset, name: str, settings: Settings, progress: Progress = silent) -> BuildReport:
    """Embed, split, fit and save. Nothing of an existing workspace changes until all has succeeded."""
    resolve_device(settings.device)  # a wrong device is refused before the slow steps
    backbone = choose_backbone(dataset, settings.backbone)
    if settings.hierarchy in ("induce", "wordnet"):
        check_class_count(len(dataset.tree.leaves))
    given = _tree_from_file(settings.hierarchy, dataset.tree)
    from_images = dataset.embeddings is None
    width = None if dataset.embeddings is None else dataset.embeddings.shape[1]
    earlier = inheritance_of(name, settings.source, backbone, width, settings.replace)

    embedded = embed(dataset, backbone, settings.device, settings.ray, progress)
    dataset = complete_splits(_note_one_class(embedded.dataset), settings.seed)
    dataset = dataset.warn(*embedded.leaks(dataset))
    facts = _facts_of(dataset, backbone, from_images, settings, progress)
    kept = earlier.arrangement_for(dataset.tree)
    history = list(earlier.history) if kept else []
    whole, blocks = earlier.after(dataset, embedded, progress)
    facts["n_images"] = len(whole)

    found = Arrangement(dataset.tree)
    has_several = len(dataset.tree.leaves) > 1
    if not has_several and settings.hierarchy not in (None, "folders"):
        found = Arrangement(dataset.tree, warnings=("One class cannot be arranged, so the hierarchy was not used.",))
    elif given:
        found = Arrangement(keep_classes(given, set(dataset.tree.classes)))
    elif kept and not settings.hierarchy:
        found = kept

    # The images are written first and read back mapped, so that a large dataset never has to fit in memory.
    with draft_of(name) as draft:
        folder = draft.add("dataset")
        write_images(folder, whole, blocks, settings.dtype)
        images = ImageSet(folder)
        fit = _fit(images, graft(found.tree, dataset.tree.classes, dataset.tree), backbone, settings, progress)
        if has_several and settings.hierarchy in hierarchies.SOURCES[1:]:
            text_backbone = backbone if facts["has_text"] else None
            means = Pursuit(dataset.tree, fit).means
            found = hierarchies.arrange(str(settings.hierarchy), dataset.tree, means, text_backbone, progress)
            if len(dataset):  # text prototypes do not depend on the tree
                fit = _fit(images, found.tree, backbone, settings, progress)
        if kept and found is not kept:
            history.append(kept.to_record())
        write_arrangement(draft, found, history)
        write_fit(draft.add("pursuit"), fit)
        draft.added_from = earlier.added_from
        if earlier.has_damaged_log:
            draft.drop("labels")
        draft.create(facts)

    built = refitted(name, settings.device, progress)
    return BuildReport(
        name=name,
        n_images=facts["n_images"],
        n_classes=len(built.tree.leaves),
        n_nodes=len(built.tree),
        n_embedded=embedded.n_embedded,
        skipped=dataset.skipped,
        warnings=list(
            dict.fromkeys([*dataset.warnings, *found.warnings, *_identical_classes(fit), *earlier.warnings(built)])
        ),
    )


def _tree_from_file(source: str | None, classes: Hierarchy) -> Hierarchy | None:
    if not source or source in hierarchies.SOURCES or len(classes.leaves) < 2:
        return None
    return hierarchies.from_file(Path(source).expanduser(), classes)


def _fit(images: ImageSet, tree: Hierarchy, backbone: str | None, settings: Settings, progress: Progress) -> Fit:
    device = resolve_device(settings.device)
    if images.from_names:
        return fit_class_names(images.tree, backbone or DEFAULT_BACKBONE, device, progress)
    built = built_labelling(images)
    targets = np.append(positions(tree, built.tree.classes), -1)[built.labels]
    return fit_classes(
        tree, images.embeddings, np.where(built.split == TEST, -1, targets), settings.seed, device, progress
    )


def _facts_of(
    dataset: Dataset, backbone: str | None, from_images: bool, settings: Settings, progress: Progress
) -> Facts:
    facts = Facts(
        backbone=backbone,
        backbone_trusted=from_images or bool(settings.backbone),
        has_text=backbone in PRESETS and PRESETS[backbone].has_text,
        preprocessing=None,
        n_images=len(dataset),
        n_classes=len(dataset.tree.leaves),
        seed=settings.seed,
        source=settings.source,
        description=settings.description,
    )
    # A preset is loaded only if it had work to do, and its name alone fixes its preprocessing.
    if backbone and from_images and (backbone not in PRESETS or is_loaded(backbone)):
        model = load_backbone(backbone, settings.device, progress)
        facts["has_text"] = model.has_text
        facts["preprocessing"] = model.preprocessing
    return facts


def _identical_classes(fit: Fit) -> list[str]:
    _, groups, sizes = np.unique(fit.means.round(5), axis=0, return_inverse=True, return_counts=True)
    same = [label for label, group in zip(fit.classes, groups, strict=True) if sizes[group] > 1]
    return [f"The classes {name_some(same)} have identical embeddings and cannot be told apart."] if same else []
