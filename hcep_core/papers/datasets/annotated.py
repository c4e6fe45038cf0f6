"""The second paper's datasets with concept annotations: CUB-200-2011, Animals with Attributes 2 and PseudoKitchens."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hcep_core.backbones.images import read_image_file
from hcep_core.datasets.dataset import SPLITS, TEST, TRAIN, UNSPLIT, Dataset
from hcep_core.datasets.labels import labelled
from hcep_core.datasets.listings import has_image_suffix, list_folder
from hcep_core.papers.datasets.downloads import columns, find, search
from hcep_core.runtime.errors import HcepError

_LIGHT = ("white", "yellow", "blue", "buff", "iridescent", "green", "pink", "orange", "red")
_AWA_GROUPS = {
    "patterned": range(8, 11),
    "distal limb": range(18, 23),
    "teeth": range(26, 30),
    "weapons": range(30, 33),
}
_AWA_COLUMNS = (*range(33), 43, 44, 45)
_WITH_VARIANTS = ("Apple", "Potato", "Pepper")


def _annotated(
    root: Path, files: list[str], labels: list[str], split: list[int], concepts: dict[str, np.ndarray]
) -> Dataset:
    """``files`` are relative to ``root``, and each concept has booleans (n,)."""
    return labelled(
        labels,
        split,
        files,
        read=lambda number: read_image_file(root / files[number]),
        concepts=np.column_stack(list(concepts.values())).astype(np.float32),
        concept_names=list(concepts),
    )


def read_cub(root: Path) -> Dataset:
    base = find(root, "image_class_labels.txt").parent
    paths = _bird_paths(base)
    class_of = dict(columns(base / "image_class_labels.txt"))
    is_training = dict(columns(base / "train_test_split.txt"))
    images = columns(base / "images.txt")
    targets = np.array([int(class_of[image]) - 1 for image, _ in images])
    files = [file for _, file in images]
    labels = [paths[target] for target in targets]
    split = [TRAIN if is_training[image] == "1" else TEST for image, _ in images]
    return _annotated(base / "images", files, labels, split, _colour_concepts(base, targets))


def _bird_paths(base: Path) -> list[str]:
    """Each class's label. Birds that share their last word form a group."""
    names = [name.partition(".")[2].replace("_", " ") for _, name in columns(base / "classes.txt")]
    families = [name.split()[-1].capitalize() for name in names]
    sizes = Counter(families)
    return [f"{family}s/{name}" if sizes[family] > 1 else name for name, family in zip(names, families, strict=True)]


def _colour_concepts(base: Path, targets: np.ndarray) -> dict[str, np.ndarray]:
    """Light and dark for each part of a bird, above its colours. A colour is true of a class at 50% or more."""
    shares = np.loadtxt(base / "attributes" / "class_attribute_labels_continuous.txt", ndmin=2)
    beside = base.parent / "attributes.txt"
    attributes = columns(beside if beside.exists() else find(base, "attributes.txt"))
    members: dict[str, dict[str, np.ndarray]] = {}
    for number, attribute in attributes:
        group, _, colour = attribute.partition("::")
        if not group.endswith("_color"):
            continue
        part = group.removeprefix("has_").removesuffix("_color").replace("_", " ")
        light = members.setdefault(f"light {part}", {})
        dark = members.setdefault(f"dark {part}", {})
        shade = light if colour in _LIGHT else dark
        shade[f"{colour} {part}"] = shares[targets, int(number) - 1] >= 50
    return _with_parents({parent: found for parent, found in members.items() if found})


def _with_parents(members: dict[str, dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Each provided concept is the OR of its members, which form the bank."""
    concepts = {parent: np.any(list(found.values()), axis=0) for parent, found in members.items()}
    for parent, found in members.items():
        for name, present in found.items():
            concepts[f"{parent}/{name}"] = present
    return concepts


def read_awa2(root: Path) -> Dataset:
    """The classes are flat; the catalogue asks WordNet for their tree."""
    base = find(root, "predicate-matrix-binary.txt").parent
    classes = {name: number for number, (_, name) in enumerate(columns(base / "classes.txt"))}
    predicates = [name for _, name in columns(base / "predicates.txt")]
    pictures = search(base, "JPEGImages") or find(root, "JPEGImages")
    files = [name for name in list_folder(pictures).names if has_image_suffix(name) and name.split("/")[0] in classes]
    folders = [name.split("/")[0] for name in files]
    by_class = np.loadtxt(base / "predicate-matrix-binary.txt", ndmin=2) > 0
    concepts = _awa_concepts(predicates, by_class[[classes[folder] for folder in folders]])
    labels = [folder.replace("+", " ") for folder in folders]
    return _annotated(pictures, files, labels, [UNSPLIT] * len(files), concepts)


def _awa_concepts(predicates: list[str], truth: np.ndarray) -> dict[str, np.ndarray]:
    """Four grouped concepts and 21 plain ones, from ``truth`` (images, predicates)."""

    def named(chosen: Iterable[int]) -> dict[str, np.ndarray]:
        return {predicates[column]: truth[:, column] for column in chosen}

    grouped = {column for group in _AWA_GROUPS.values() for column in group}
    concepts = _with_parents({name: named(group) for name, group in _AWA_GROUPS.items()})
    return concepts | named(column for column in _AWA_COLUMNS if column not in grouped)


def read_pseudokitchens(root: Path, variants: bool = False) -> Dataset:
    """Groups and ungrouped ingredients are provided. Members, and with ``variants`` their kinds, are the bank.

    A concept is present if it is visible, which only the OpenEXR object masks tell.
    """
    base = find(root, "info.json").parent
    info = json.loads((base / "info.json").read_text(encoding="utf-8"))
    concepts = _concept_objects(info["ingredient_groups"], info["object_counts"]["ingredient_counts"], variants)
    recipes = sorted(info["recipes"])
    split_of = {path: split for split, name in enumerate(SPLITS) for path in sorted((base / name).glob("[0-9]*.png"))}
    files = [path.relative_to(base).as_posix() for path in split_of]
    labels = [recipes[json.loads(path.with_suffix(".json").read_bytes())["recipe_idx"]] for path in split_of]
    visible = [_visible(path.with_suffix(".exr")) for path in split_of]
    present = {name: np.array([not things.isdisjoint(own) for own in visible]) for name, things in concepts.items()}
    return _annotated(base, files, labels, list(split_of.values()), present)


def _concept_objects(groups: dict[str, list[str]], counts: dict[str, int], variants: bool) -> dict[str, set[str]]:
    """The objects that show each concept, from each group's members and each ingredient's number of objects."""
    objects = {name: {f"{name} {n}" for n in range(1, count + 1)} for name, count in counts.items()}
    concepts = {}
    for group in sorted(groups):
        concepts[group] = {thing for member in groups[group] for thing in objects[member]}
    grouped = {member for members in groups.values() for member in members}
    for name in sorted(objects.keys() - grouped):
        concepts[name] = objects[name]
    for group in sorted(groups):
        for member in groups[group]:
            concepts[f"{group}/{member}"] = objects[member]
            if variants and member in _WITH_VARIANTS:
                concepts |= {f"{group}/{member}/{kind}": {kind} for kind in sorted(objects[member])}
    return concepts


def _visible(path: Path) -> set[str]:
    """The objects whose Cryptomatte ids, which are float32 bit patterns, appear in some pixel."""
    try:
        import OpenEXR
    except ImportError as error:
        raise HcepError("PseudoKitchens needs OpenEXR. Install it: pip install 'hcep-explorer[exr]'.") from error
    with OpenEXR.File(str(path), separate_channels=True) as file:
        manifest = json.loads(file.header()["cryptomatte/f42029d/manifest"])
        channels = [file.channels()[f"CryptoAsset00.{colour}"].pixels.astype(np.float32) for colour in "rb"]
    ids = set(np.unique(np.stack(channels).view(np.uint32)).tolist())
    return {name for name, id in manifest.items() if int(id, 16) in ids}
