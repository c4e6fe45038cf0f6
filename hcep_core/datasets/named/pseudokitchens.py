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


def read_pseudokitchens(root: Path, variants: bool = False) -> Dataset:
    """Groups and ungrouped ingredients are provided. Members, and with ``variants`` their kinds, are the bank."""
    base = find(root, "info.json").parent
    info = json.loads((base / "info.json").read_text(encoding="utf-8"))
    groups, counts = info["ingredient_groups"], info["object_counts"]["ingredient_counts"]
    objects = {name: {f"{name} {n}" for n in range(1, count + 1)} for name, count in counts.items()}
    concepts = {group: set().union(*(objects[member] for member in groups[group])) for group in sorted(groups)}
    concepts |= {name: objects[name] for name in sorted(objects.keys() - set().union(*groups.values()))}
    for group, member in ((name, each) for name in sorted(groups) for each in groups[name]):
        concepts[f"{group}/{member}"] = objects[member]
        if variants and member in _WITH_VARIANTS:
            concepts |= {f"{group}/{member}/{kind}": {kind} for kind in sorted(objects[member])}
    scenes = [(path, n) for n, split in enumerate(SPLITS) for path in sorted((base / split).glob("[0-9]*.png"))]
    recipes = sorted(info["recipes"])
    seen = (_visible(path.with_suffix(".exr")) for path, _ in scenes)
    return from_files(
        base,
        [path.relative_to(base).as_posix() for path, _ in scenes],
        [recipes[json.loads(path.with_suffix(".json").read_bytes())["recipe_idx"]] for path, _ in scenes],
        [split for _, split in scenes],
        concepts=np.array([[bool(things & found) for things in concepts.values()] for found in seen], np.float32),
        concept_names=list(concepts),
    )
