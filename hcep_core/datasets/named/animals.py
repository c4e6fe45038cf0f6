"""CUB-200-2011 and Animals with Attributes 2, with the concepts that Hill et al. use."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from hcep_core.datasets.dataset import TEST, TRAIN, UNSPLIT, Dataset
from hcep_core.datasets.listings import has_image_suffix, list_folder
from hcep_core.datasets.named.layouts import columns, find, from_files, search

_LIGHT = ("white", "yellow", "blue", "buff", "iridescent", "green", "pink", "orange", "red")
_AWA_GROUPS = {
    "patterned": range(8, 11),
    "distal limb": range(18, 23),
    "teeth": range(26, 30),
    "weapons": range(30, 33),
}
_AWA_COLUMNS = (*range(33), 43, 44, 45)


def _with_parents(members: dict[str, dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Each provided concept is the OR of its members, which form the bank."""
    concepts = {parent: np.any([*found.values()], axis=0) for parent, found in members.items()}
    return concepts | {f"{parent}/{name}": v for parent, found in members.items() for name, v in found.items()}


def read_cub(root: Path) -> Dataset:
    """Light and dark for each colour group, true of a class at 50% or more. Birds are grouped by their last word."""
    base = find(root, "image_class_labels.txt").parent
    names = [name.partition(".")[2].replace("_", " ") for _, name in columns(base / "classes.txt")]
    families = Counter(name.split()[-1].capitalize() for name in names)
    paths = [f"{kind}s/{n}" if families[kind := n.split()[-1].capitalize()] > 1 else n for n in names]
    classes, training = dict(columns(base / "image_class_labels.txt")), dict(columns(base / "train_test_split.txt"))
    images = columns(base / "images.txt")
    targets = np.array([int(classes[image]) - 1 for image, _ in images])
    shares = np.loadtxt(base / "attributes" / "class_attribute_labels_continuous.txt", ndmin=2)
    beside = base.parent / "attributes.txt"
    members: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for number, attribute in columns(beside if beside.exists() else find(base, "attributes.txt")):
        group, _, colour = attribute.partition("::")
        if group.endswith("_color"):
            part = group.removeprefix("has_").removesuffix("_color").replace("_", " ")
            light, dark = members[f"light {part}"], members[f"dark {part}"]
            (light if colour in _LIGHT else dark)[f"{colour} {part}"] = shares[targets, int(number) - 1] >= 50
    concepts = _with_parents({parent: found for parent, found in members.items() if found})
    return from_files(
        base / "images",
        [file for _, file in images],
        [paths[target] for target in targets],
        [TRAIN if training[image] == "1" else TEST for image, _ in images],
        concepts=np.column_stack([*concepts.values()]).astype(np.float32),
        concept_names=list(concepts),
    )


def read_awa2(root: Path) -> Dataset:
    """Four grouped concepts and 21 plain ones. The classes are flat; the catalogue asks WordNet for their tree."""
    base = find(root, "predicate-matrix-binary.txt").parent
    classes = {name: number for number, (_, name) in enumerate(columns(base / "classes.txt"))}
    predicates = [name for _, name in columns(base / "predicates.txt")]
    pictures = search(base, "JPEGImages") or find(root, "JPEGImages")
    files = [name for name in list_folder(pictures).names if has_image_suffix(name) and name.split("/")[0] in classes]
    folders = [name.split("/")[0] for name in files]
    truth = np.loadtxt(base / "predicate-matrix-binary.txt", ndmin=2)[[classes[folder] for folder in folders]] > 0
    concepts = _with_parents({name: {predicates[c]: truth[:, c] for c in span} for name, span in _AWA_GROUPS.items()})
    concepts |= {predicates[c]: truth[:, c] for c in _AWA_COLUMNS if not any(c in s for s in _AWA_GROUPS.values())}
    return from_files(
        pictures,
        files,
        [folder.replace("+", " ") for folder in folders],
        [UNSPLIT] * len(files),
        concepts=np.column_stack([*concepts.values()]).astype(np.float32),
        concept_names=list(concepts),
    )
