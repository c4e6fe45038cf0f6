"""Building a workspace: read the source, embed it, split it, fit the classifier, and store it all."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, cast

import numpy as np

from hcep_core.backbones.registry import DEFAULT_BACKBONE, PRESETS, canonical_spec, is_loaded, load_backbone, pinned
from hcep_core.datasets.dataset import TEST, UNSPLIT, Dataset, positions
from hcep_core.datasets.groups import named_groups
from hcep_core.datasets.splits import complete_splits, divided
from hcep_core.hierarchy.edits import graft, keep_classes
from hcep_core.hierarchy.senses import check_class_count
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.fitting import fit_images
from hcep_core.pursuit.parameters import Fit
from hcep_core.pursuit.solving import Pursuit
from hcep_core.runtime.devices import resolve_device, unusable_gpu
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.precision import asked_precision
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.classifier import write_fit
from hcep_core.store.edits import TreeWithSenses
from hcep_core.store.images import Block, ImageSet, write_images, write_splits
from hcep_core.store.labels import built_labelling
from hcep_core.store.manifest import BuildMetadata, ImageSettings
from hcep_core.store.transactions import draft_of, exclusive
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.build.rebuild import PreviousBuild
from hcep_core.tasks.build.sources import Source, find_source, note_one_class
from hcep_core.tasks.embed.datasets import EmbeddedDataset, EmbeddingOptions, embed
from hcep_core.tasks.embed.words import embed_class_names, fit_class_names
from hcep_core.tasks.hierarchy import edit as hierarchies
from hcep_core.tasks.labels.history import refit_if_needed
from hcep_core.tasks.leakage import find_groups


@dataclass(frozen=True)
class BuildOptions:
    """None keeps what the workspace was last built with, or else the default."""

    source: Source = field(default_factory=Source)
    backbone: str | None = None
    hierarchy: str | None = None
    """One of ``hierarchies.SOURCES``, or a file."""
    seed: int = 0
    replace: bool = False
    device: str | None = None
    ray: str | None = None
    precision: str | None = None
    dtype: str = "<f4"
    """Of the stored embeddings."""


class BuildReport(TypedDict):
    name: str
    n_images: int
    n_classes: int
    n_nodes: int
    n_embedded: int
    skipped: Sequence[Mapping[str, Any]]
    warnings: list[str]


def build_workspace(
    source: str | Path,
    name: str,
    *,
    backbone: str | None = None,
    hierarchy: str | Path | None = None,
    copy: str | Path | None = None,
    per_class: int | None = None,
    seed: int | None = None,
    replace: bool = False,
    device: str | None = None,
    ray: str | None = None,
    precision: str | None = None,
    reading: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> BuildReport:
    """Build a workspace, as ``hcep build`` does, and return its report. ``copy`` is the command's ``--from``.

    ``reading`` chooses tables, columns and the encoding, such as ``{"label": "breed"}``.
    Built again, a workspace keeps its seed, backbone, precision, reading and tree unless others are given.
    """
    backbone = backbone and canonical_spec(backbone)
    hierarchy = str(hierarchy) if hierarchy else None
    found = find_source(source, name, copy, reading)
    with exclusive(name):
        previous = PreviousBuild(name, found.origin)
        if previous.workspace and not previous.is_same_source and not replace:
            raise HcepError(
                f"The workspace '{name}' exists, from another source. Choose another name, or --replace it."
            )
        seed = previous.seed if seed is None else seed
        options = BuildOptions(found, backbone, hierarchy, seed, replace, device, ray, precision)
        return build_from_dataset(found.read(per_class, seed, progress), name, options, progress)


def build_from_dataset(dataset: Dataset, name: str, options: BuildOptions, progress: Progress = silent) -> BuildReport:
    """Embed, split, fit and store. Nothing of an existing workspace changes until all has succeeded."""
    previous = PreviousBuild(name, options.source.origin)
    options = _checked(options, dataset, previous)
    dataset, file_tree = options.source.read_hierarchy(options.hierarchy, dataset)

    embedded, with_added, blocks, metadata = _embed(dataset, options, previous, progress)
    with draft_of(name) as draft:
        # The images are written first and read back mapped, so that a large dataset never has to fit in memory.
        folder = draft.add("dataset")
        write_images(folder, with_added, blocks, options.dtype)
        dataset = _split(folder, embedded.dataset, with_added, options, previous, progress)
        images = ImageSet(folder)
        arrangement, fit = _arrange_and_fit(images, dataset.tree, file_tree, metadata, options, previous, progress)
        write_fit(draft.add("pursuit"), fit)

        def finish() -> None:
            previous.write_tree_and_edits(draft, images, dataset.tree, arrangement, metadata["backbone"])
            embedded.write_patches(draft)

        draft.create(metadata, finish)

    built = refit_if_needed(name, options.device, progress)
    warnings = [*dataset.warnings, *(arrangement.warnings if arrangement else ()), *_warnings(embedded, fit, options)]
    return report_of_build(built, embedded, [*warnings, *previous.consequences(built)])


def _checked(options: BuildOptions, dataset: Dataset, previous: PreviousBuild) -> BuildOptions:
    """Refuse wrong options before the slow steps. A public dataset with no tree yet gets its usual one."""
    resolve_device(options.device)
    asked_precision(options.precision)
    if not options.hierarchy and not previous.arrangement_for(dataset.tree):
        options = replace(options, hierarchy=options.source.usual_hierarchy)
    if options.hierarchy in ("induce", "wordnet"):
        check_class_count(len(dataset.tree.leaves))
    return options


class _Embedded(NamedTuple):
    source: EmbeddedDataset
    with_added: Dataset
    """The source's images, followed by those that were added to the previous build."""
    blocks: Iterator[Block]
    """The embeddings and thumbnails of ``with_added``."""
    metadata: BuildMetadata
    """For the manifest."""


def _embed(dataset: Dataset, options: BuildOptions, previous: PreviousBuild, progress: Progress) -> _Embedded:
    """With the same backbone as before, its revision and precision stay too, so only new images are embedded."""
    from_images = dataset.embeddings is None
    chosen = options.backbone or previous.chosen_backbone(dataset)
    backbone = _backbone_for(dataset, chosen)
    previous.decide_on_added_images(dataset, backbone, options.replace, progress)

    before = previous.workspace if previous.workspace and previous.workspace.backbone == backbone else None
    revision = before.manifest.get("revision") if before and not options.backbone else None
    if backbone and from_images and not revision:
        preset = PRESETS.get(backbone)
        revision = (preset and preset.revision) or load_backbone(backbone, options.device, progress).revision
    model = backbone and pinned(backbone, revision)
    how = EmbeddingOptions(
        previous.name,
        options.device,
        options.ray,
        options.precision,
        earlier_precision=before.precision if before else None,
        preprocessing=previous.preprocessing,
        may_move_windows=True,
        keeps_patches=True,
    )
    embedded = embed(dataset, model, how, progress)
    embedded = replace(embedded, dataset=note_one_class(embedded.dataset))
    with_added, blocks = previous.with_added_images(embedded, how, options.dtype, progress)

    metadata = BuildMetadata(
        backbone=backbone,
        revision=revision,
        backbone_trusted=from_images or bool(chosen),
        has_text=backbone in PRESETS and PRESETS[backbone].has_text,
        preprocessing=None,
        precision=embedded.precision,
        image_settings=cast(ImageSettings, asdict(embedded.preprocessing)),
        n_images=len(with_added),
        n_classes=len(with_added.tree.leaves),
        seed=options.seed,
        source=options.source.origin,
        description=options.source.description,
        readings={**previous.readings_of_added, options.source.origin: options.source.choices},
    )
    # A preset is loaded only if it had work to do, and its name alone fixes its preprocessing.
    if model and from_images and (backbone not in PRESETS or is_loaded(str(backbone))):
        loaded = load_backbone(model, options.device, progress)
        metadata["has_text"] = loaded.has_text
        metadata["preprocessing"] = loaded.preprocessing
    return _Embedded(embedded, with_added, blocks, metadata)


def _backbone_for(dataset: Dataset, chosen: str | None) -> str | None:
    """The chosen one; else the default for images, and for ready embeddings whichever their file names."""
    chosen = chosen and canonical_spec(chosen)
    if dataset.embeddings is None:
        return chosen or DEFAULT_BACKBONE
    if chosen and dataset.backbone in PRESETS and chosen != dataset.backbone:
        raise HcepError(f"The embeddings were made by '{dataset.backbone}', not '{chosen}'. Leave --backbone out.")
    return chosen or dataset.backbone


def _split(
    folder: Path,
    dataset: Dataset,
    with_added: Dataset,
    options: BuildOptions,
    previous: PreviousBuild,
    progress: Progress,
) -> Dataset:
    """Make and store the splits that the source lacks, never dividing copies or groups. Known images keep theirs."""
    images = ImageSet(folder)
    groups = find_groups([images], resolve_device(options.device), progress)
    before = previous.splits_of(images, len(dataset), options.seed)
    if before is not None and options.source.choices.get("group") and _divides_group_column(dataset, before):
        dataset = dataset.warn(f"The earlier splits divided the groups in '{dataset.group}', so they were made anew.")
        before = None
    dataset = complete_splits(dataset, options.seed, before, replace(groups, numbers=groups.numbers[: len(dataset)]))
    split = np.concatenate([dataset.split, with_added.split[len(dataset) :]]).astype(np.int8)
    write_splits(folder, replace(with_added, split=split, warnings=dataset.warnings), groups.numbers)
    return dataset


def _divides_group_column(dataset: Dataset, split: np.ndarray) -> bool:
    """Whether a split (n,) of our own making has one value of the group column in two splits."""
    if not dataset.group or TEST in dataset.split:
        return False
    groups = named_groups(replace(dataset, guesses_groups=False)).numbers
    return len(divided(groups[split != UNSPLIT], split[split != UNSPLIT])) > 0


def _arrange_and_fit(
    images: ImageSet,
    source_tree: Hierarchy,
    file_tree: Hierarchy | None,
    metadata: BuildMetadata,
    options: BuildOptions,
    previous: PreviousBuild,
    progress: Progress,
) -> tuple[TreeWithSenses | None, Fit]:
    """The new tree if the options ask for one, and the classifier fitted on the tree that the workspace will have."""
    asked = None
    if file_tree:
        asked = TreeWithSenses(keep_classes(file_tree, set(source_tree.classes)))
    elif options.hierarchy and len(source_tree.leaves) > 1:
        asked = TreeWithSenses(source_tree)
    start = asked or previous.arrangement_for(source_tree) or TreeWithSenses(source_tree)
    fit = fit_classifier(
        images, graft(start.tree, source_tree.classes, source_tree), metadata, options.device, progress
    )

    if asked and not file_tree and options.hierarchy != "folders":  # such a tree is made from the prototypes
        prototypes = Pursuit(source_tree, fit).means
        text_backbone = _model_of(metadata) if metadata["has_text"] else None
        method = str(options.hierarchy)
        asked = hierarchies.arrange(method, source_tree, prototypes, text_backbone, options.device, progress)
        if not images.from_names:  # text prototypes do not depend on the tree
            fit = fit_classifier(images, asked.tree, metadata, options.device, progress)
    return asked, fit


def fit_classifier(
    images: ImageSet, tree: Hierarchy, metadata: BuildMetadata, device: str | None, progress: Progress
) -> Fit:
    """Fit on the source's own labels outside the test set, or on the classes' names if there were only those."""
    device = resolve_device(device)
    model = _model_of(metadata)
    if images.from_names:
        return fit_class_names(images.tree, model or DEFAULT_BACKBONE, device, progress)
    built = built_labelling(images)
    targets = np.append(positions(tree, built.tree.classes), -1)[built.labels]
    targets[built.split == TEST] = -1
    names = None
    if model and metadata["has_text"]:
        names = embed_class_names(tree, model, images.embeddings.shape[1], device, progress)
    return fit_images(tree, images.embeddings, targets, metadata["seed"], device, progress, names)


def _model_of(metadata: BuildMetadata) -> str | None:
    """The name that loads the recorded revision of the backbone."""
    return metadata["backbone"] and pinned(metadata["backbone"], metadata.get("revision"))


def _warnings(embedded: EmbeddedDataset, fit: Fit, options: BuildOptions) -> Iterator[str]:
    _, groups, sizes = np.unique(fit.means.round(5), axis=0, return_inverse=True, return_counts=True)
    if same := [label for label, group in zip(fit.classes, groups, strict=True) if sizes[group] > 1]:
        yield f"The classes {name_some(same)} have identical embeddings and cannot be told apart."
    if len(embedded.dataset.tree.leaves) < 2 and options.hierarchy not in (None, "folders"):
        yield "One class cannot be arranged, so the hierarchy was not used."
    if embedded.n_embedded and not (options.device or options.ray) and (advice := unusable_gpu()):
        yield f"The images were embedded on the CPU. {advice.problem} See `hcep doctor`."


def report_of_build(workspace: Workspace, embedded: EmbeddedDataset, warnings: Sequence[str]) -> BuildReport:
    return BuildReport(
        name=workspace.name,
        n_images=len(workspace.images),
        n_classes=len(workspace.tree.leaves),
        n_nodes=len(workspace.tree),
        n_embedded=embedded.n_embedded,
        skipped=embedded.dataset.skipped,
        warnings=list(dict.fromkeys(warnings)),
    )
