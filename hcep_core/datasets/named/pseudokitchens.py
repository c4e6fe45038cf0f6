"""PseudoKitchens and PseudoKitchens-2. A concept means visible, which only the OpenEXR object masks tell."""

import json
from pathlib import Path

import numpy as np

from hcep_core.datasets.dataset import SPLITS, Dataset
from hcep_core.datasets.named.layouts import find, from_files
from hcep_core.errors import HcepError

_WITH_VARIANTS = ("Apple", "Potato", "Pepper")


def _visible(path: Path) -> set[str]:
    """The objects whose Cryptomatte ids, which are float32 bit patterns, appear in some pixel."""
    try:
        import OpenEXR
    except ImportError as error:
        raise HcepError("PseudoKitchens needs OpenEXR. Install it: pip install 'hcep-explorer[exr]'.") from error
    with OpenEXR.File(str(path), separate_channels=True) as file:
        manifest = json.loads(file.header()["cryptomatte/f42029d/manifest"])
        planes = [file.channels()[f"CryptoAsset00.{plane}"].pixels.astype(np.float32) for plane in "rb"]
    ids = set(np.unique(np.stack(planes).view(np.uint32)).tolist())
    return {name for name, id in manifest.items() if int(id, 16) in ids}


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


def read_pseudokitchens(root: Path, variants: bool = False) -> Dataset:
    """Groups and ungrouped ingredients are provided. Members, and with ``variants`` their kinds, are the bank."""
    base = find(root, "info.json").parent
    info = json.loads((base / "info.json").read_text(encoding="utf-8"))
    concepts = _concept_objects(info["ingredient_groups"], info["object_counts"]["ingredient_counts"], variants)
    recipes = sorted(info["recipes"])
    split_of = {path: split for split, name in enumerate(SPLITS) for path in sorted((base / name).glob("[0-9]*.png"))}
    labels = []
    present = []
    for path in split_of:
        scene = json.loads(path.with_suffix(".json").read_bytes())
        labels.append(recipes[scene["recipe_idx"]])
        visible = _visible(path.with_suffix(".exr"))
        present.append([not things.isdisjoint(visible) for things in concepts.values()])
    files = [path.relative_to(base).as_posix() for path in split_of]
    return from_files(base, files, labels, list(split_of.values()), np.array(present), list(concepts))
