"""From a source to a workspace."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict, cast

import numpy as np

from hcep_core.backbones.registry import DEFAULT_BACKBONE, PRESETS, canonical_spec, is_loaded, load_backbone, pinned
from hcep_core.datasets.dataset import TEST, UNSPLIT, Dataset, positions
from hcep_core.datasets.groups import named_groups
from hcep_core.datasets.reading import Choices
from hcep_core.datasets.splits import complete_splits, divided
from hcep_core.files.text import Decoder
from hcep_core.hierarchy.edits import graft, keep_classes
from hcep_core.hierarchy.senses import check_class_count
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.fitting import fit_classes
from hcep_core.pursuit.parameters import Fit
from hcep_core.pursuit.solving import Pursuit
from hcep_core.runtime.devices import resolve_device, unusable_gpu
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.precision import asked_precision
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.access import confinement
from hcep_core.store.classifier import write_fit
from hcep_core.store.edits import Arrangement
from hcep_core.store.images import ImageSet, write_images, write_splits
from hcep_core.store.labels import built_labelling
from hcep_core.store.manifest import (
    Facts,
    ImageSettings,
    check_name,
)
from hcep_core.store.transactions import draft_of, exclusive
from hcep_core.store.workspace import Workspace, salvage_workspace
from hcep_core.tasks.build.rebuild import PreviousBuild
from hcep_core.tasks.build.sources import (
    choices_for,
    is_named,
    load_source,
    note_one_class,
    origin_of,
    public_datasets,
    tree_from_file,
)
from hcep_core.tasks.embed.datasets import EmbeddedDataset, EmbeddingOptions, embed
from hcep_core.tasks.embed.words import embed_class_names, fit_class_names
from hcep_core.tasks.hierarchy import edit as hierarchies
from hcep_core.tasks.labels.history import refitted
from hcep_core.tasks.leakage import find_groups


@dataclass(frozen=True)
class BuildOptions:
    """``hierarchy`` is one of ``hierarchies.SOURCES`` or a file. None keeps a rebuilt workspace's own tree."""

    backbone: str | None = None
    hierarchy: str | None = None
    seed: int = 0
    device: str | None = None
    ray: str | None = None
    precision: str | None = None
    source: str = ""
    description: str = ""
    dtype: str = "<f4"
    replace: bool = False
    usual_hierarchy: str | None = None
    """For a named dataset that has no tree yet."""
    choices: Choices = field(default_factory=Choices)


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
    source = str(source)
    backbone = backbone and canonical_spec(backbone)
    named = is_named(source, copy)
    origin = origin_of(source, copy)
    _check_free(name, origin, replace)
    with exclusive(name):
        seed = PreviousBuild(name, origin).seed if seed is None else seed
        choices = choices_for(name, origin, reading)
        dataset = load_source(source, str(copy) if copy else None, per_class, seed, confinement(), progress, choices)
        settings = BuildOptions(
            backbone=backbone,
            hierarchy=str(hierarchy) if hierarchy else None,
            seed=seed,
            device=device,
            ray=ray,
            precision=precision,
            source=origin,
            description=public_datasets().CATALOGUE[source].summary if named else f"Built from {Path(origin).name}",
            replace=replace,
            choices=choices,
            usual_hierarchy=public_datasets().CATALOGUE[source].hierarchy if named else None,
        )
        return build_from_dataset(dataset, name, settings, progress)


def _check_free(name: str, origin: str, replace: bool) -> None:
    earlier = salvage_workspace(check_name(name))
    if earlier and earlier.manifest.get("source") != origin and not replace:
        raise HcepError(f"The workspace '{name}' exists, from another source. Choose another name, or --replace it.")


def choose_backbone(dataset: Dataset, asked: str | None) -> str | None:
    if dataset.embeddings is None:
        return asked or DEFAULT_BACKBONE
    named = dataset.backbone
    if asked and named in PRESETS and asked != named:
        raise HcepError(f"The embeddings were made by '{named}', not '{asked}'. Leave --backbone out.")
    return asked or named


def build_from_dataset(dataset: Dataset, name: str, settings: BuildOptions, progress: Progress = silent) -> BuildReport:
    """Embed, split, fit and save. Nothing of an existing workspace changes until all has succeeded."""
    resolve_device(settings.device)  # a wrong device is refused before the slow steps
    earlier = PreviousBuild(name, settings.source)
    asked_precision(settings.precision)
    is_chosen = bool(settings.backbone)
    settings = _as_before(settings, earlier, dataset)
    backbone = choose_backbone(dataset, settings.backbone)
    if settings.hierarchy in ("induce", "wordnet"):
        check_class_count(len(dataset.tree.leaves))
    decoder = Decoder(settings.choices.get("encoding"))
    given = tree_from_file(settings.hierarchy, dataset.tree, decoder)
    dataset = dataset.warn(*decoder.warnings)
    earlier.check_added_can_stay(dataset, backbone, settings.replace, progress)
    from_images = dataset.embeddings is None

    before = earlier.embedded_by(backbone)
    revision = _revision(backbone, None if is_chosen else before, from_images, settings, progress)
    model = backbone and pinned(backbone, revision)
    how = EmbeddingOptions(
        name,
        settings.device,
        settings.ray,
        settings.precision,
        before.precision if before else None,
        earlier.preprocessing,
        may_move_windows=True,
    )
    embedded = embed(dataset, model, how, progress)
    embedded = replace(embedded, dataset=note_one_class(embedded.dataset))
    whole, blocks = earlier.with_added(embedded, how, settings.dtype, progress)
    facts = _facts_of(whole, backbone, revision, from_images, settings, progress)
    facts["precision"] = embedded.precision
    facts["image_settings"] = cast(ImageSettings, asdict(embedded.preprocessing))
    facts["readings"] = {**earlier.readings_of_added, settings.source: settings.choices}

    # The images are written first and read back mapped, so that a large dataset never has to fit in memory.
    with draft_of(name) as draft:
        folder = draft.add("dataset")
        write_images(folder, whole, blocks, settings.dtype)
        dataset = _split(folder, whole, embedded, earlier, settings, progress)
        images = ImageSet(folder)
        if identity := earlier.identity_of(images):
            draft.keep_identity("dataset", identity)
        start = earlier.arrangement_for(dataset.tree) or Arrangement(dataset.tree)
        chosen, fit = _arrange_and_fit(images, dataset.tree, start, given, facts, settings, progress)
        write_fit(draft.add("pursuit"), fit)

        def finish() -> None:
            earlier.hand_over(draft, images, dataset.tree, chosen, backbone)
            images.unmap()

        draft.create(facts, finish)

    built = refitted(name, settings.device, progress)
    warnings = [*dataset.warnings, *(chosen.warnings if chosen else ()), *_identical_classes(fit)]
    if len(dataset.tree.leaves) < 2 and settings.hierarchy not in (None, "folders"):
        warnings.append("One class cannot be arranged, so the hierarchy was not used.")
    if embedded.n_embedded and not (settings.device or settings.ray) and (advice := unusable_gpu()):
        warnings.append(f"The images were embedded on the CPU. {advice.problem} See `hcep doctor`.")
    return BuildReport(
        name=name,
        n_images=facts["n_images"],
        n_classes=len(built.tree.leaves),
        n_nodes=len(built.tree),
        n_embedded=embedded.n_embedded,
        skipped=dataset.skipped,
        warnings=list(dict.fromkeys([*warnings, *earlier.consequences(built)])),
    )


def _split(
    folder: Path,
    whole: Dataset,
    embedded: EmbeddedDataset,
    earlier: PreviousBuild,
    settings: BuildOptions,
    progress: Progress,
) -> Dataset:
    """The source's images, with the splits that they lack made and stored. Added images, which follow, keep theirs."""
    dataset = embedded.dataset
    groups = find_groups([ImageSet(folder)], progress)
    own = replace(groups, numbers=groups.numbers[: len(dataset)])
    before = earlier.splits_for(embedded, settings.dtype, settings.seed)
    if before is not None and dataset.group and settings.choices.get("group") and TEST not in dataset.split:
        is_old = before != UNSPLIT
        if len(divided(named_groups(replace(dataset, guesses_groups=False)).numbers[is_old], before[is_old])):
            dataset = dataset.warn(
                f"The earlier splits divided the groups in '{dataset.group}', so they were made anew."
            )
            before = None
    dataset = complete_splits(dataset, settings.seed, before, own)
    split = np.concatenate([dataset.split, whole.split[len(dataset) :]]).astype(np.int8)
    write_splits(folder, replace(whole, split=split, warnings=dataset.warnings), groups.numbers)
    return dataset


def _as_before(settings: BuildOptions, earlier: PreviousBuild, dataset: Dataset) -> BuildOptions:
    """What was not asked for stays as it was."""
    usual = None if earlier.arrangement_for(dataset.tree) else settings.usual_hierarchy
    backbone = settings.backbone or earlier.backbone_for(dataset)
    backbone = backbone and canonical_spec(backbone)
    return replace(settings, backbone=backbone, hierarchy=settings.hierarchy or usual)


def _arrange_and_fit(
    images: ImageSet,
    source: Hierarchy,
    start: Arrangement,
    given: Hierarchy | None,
    facts: Facts,
    settings: BuildOptions,
    progress: Progress,
) -> tuple[Arrangement | None, Fit]:
    """The tree that the settings ask for, if they ask for one, and the fit on it, or else on ``start``."""
    chosen = None
    if given:
        chosen = Arrangement(keep_classes(given, set(source.classes)))
    elif settings.hierarchy and len(source.leaves) > 1:
        chosen = Arrangement(source)
    backbone = facts["backbone"] and pinned(facts["backbone"], facts.get("revision"))
    fit = fit_stored(images, graft((chosen or start).tree, source.classes, source), facts, settings, progress)
    if chosen and settings.hierarchy in hierarchies.SOURCES[1:]:
        text_backbone = backbone if facts["has_text"] else None
        chosen = hierarchies.arrange(
            str(settings.hierarchy), source, Pursuit(source, fit).means, text_backbone, settings.device, progress
        )
        if not images.from_names:  # text prototypes do not depend on the tree
            fit = fit_stored(images, chosen.tree, facts, settings, progress)
    return chosen, fit


def fit_stored(images: ImageSet, tree: Hierarchy, facts: Facts, settings: BuildOptions, progress: Progress) -> Fit:
    device = resolve_device(settings.device)
    backbone = facts["backbone"] and pinned(facts["backbone"], facts.get("revision"))
    if images.from_names:
        return fit_class_names(images.tree, backbone or DEFAULT_BACKBONE, device, progress)
    built = built_labelling(images)
    targets = np.append(positions(tree, built.tree.classes), -1)[built.labels]
    targets = np.where(built.split == TEST, -1, targets)
    names = None
    if backbone and facts["has_text"]:
        names = embed_class_names(tree, backbone, images.embeddings.shape[1], device, progress)
    return fit_classes(tree, images.embeddings, targets, settings.seed, device, progress, names)


def _revision(
    backbone: str | None, before: Workspace | None, from_images: bool, settings: BuildOptions, progress: Progress
) -> str | None:
    """The one recorded ``before``, or else the one that the backbone's name loads now."""
    if before and before.manifest.get("revision"):
        return before.manifest["revision"]
    if backbone is None or not from_images:
        return None
    if backbone in PRESETS and PRESETS[backbone].revision:
        return PRESETS[backbone].revision
    return load_backbone(backbone, settings.device, progress).revision


def _facts_of(
    dataset: Dataset,
    backbone: str | None,
    revision: str | None,
    from_images: bool,
    settings: BuildOptions,
    progress: Progress,
) -> Facts:
    facts = Facts(
        backbone=backbone,
        revision=revision,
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
        model = load_backbone(pinned(backbone, revision), settings.device, progress)
        facts["has_text"] = model.has_text
        facts["preprocessing"] = model.preprocessing
    return facts


def _identical_classes(fit: Fit) -> list[str]:
    _, groups, sizes = np.unique(fit.means.round(5), axis=0, return_inverse=True, return_counts=True)
    same = [label for label, group in zip(fit.classes, groups, strict=True) if sizes[group] > 1]
    return [f"The classes {name_some(same)} have identical embeddings and cannot be told apart."] if same else []
