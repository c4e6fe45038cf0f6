"""Rebuild the bundled workspaces in assets/workspaces. `fashion` reads Debian's dataset-fashion-mnist."""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from hcep_core import discover_concepts
from hcep_core.backbones.registry import load_backbone
from hcep_core.cli.terminal import reporting
from hcep_core.datasets.dataset import TEST, TRAIN, Dataset
from hcep_core.datasets.named import generated, packed
from hcep_core.hierarchy.wordnet import wordnet_tree
from hcep_core.store.drafts import copy_parts
from hcep_core.store.files import write_json
from hcep_core.store.manifest import BUNDLED, MANIFEST, own_folder
from hcep_core.store.transfer import delete_workspace
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.building import Settings, store_dataset
from hcep_core.tasks.discovering import store_baselines
from hcep_core.tasks.evaluating import store_evaluation
from hcep_core.tasks.maps import store_map

# Fashion-MNIST's ten classes, in its own order, in a model-written tree.
FASHION = (
    "Tops/Light tops/T-shirt", "Dresses, trousers and bags/Long garments/Trouser", "Tops/Warm tops/Pullover",
    "Dresses, trousers and bags/Long garments/Dress", "Tops/Warm tops/Coat", "Footwear/Sandal", "Tops/Light tops/Shirt",
    "Footwear/Closed shoes/Sneaker", "Dresses, trousers and bags/Bag", "Footwear/Closed shoes/Ankle boot",
)  # fmt: skip
DESCRIPTIONS = {
    "imagenet": "ImageNet's 1,000 classes in their WordNet tree, with prototypes from text. Any photo gets a path.",
    "fashion": "Fashion-MNIST photos in a three-level tree, for geometry, evaluation and discovery on real images.",
    "kitchens": "Drawn scenes of ingredients, labelled by dish: three levels of concepts to discover and correct.",
}


def imagenet() -> Dataset:
    from open_clip import IMAGENET_CLASSNAMES
    from timm.data import ImageNetInfo

    wnids = sorted(ImageNetInfo().label_names())
    tree = wordnet_tree({wnid: wnid for wnid in wnids}, dict(zip(wnids, IMAGENET_CLASSNAMES, strict=True)))
    return Dataset(tree, np.zeros(0, np.int64), np.zeros(0, np.int8), [])


def fashion() -> Dataset:
    images, classes, split = packed.read_idx(Path("/usr/share/datasets/fashion-mnist"))
    sizes = ((TRAIN, 180), (TEST, 60))
    rows = np.concatenate([np.flatnonzero((classes == c) & (split == s))[:n] for s, n in sizes for c in range(10)])
    dataset = packed.from_pixels(images[rows], [FASHION[number] for number in classes[rows]], split[rows])
    return replace(dataset, files=[f"{row}.png" for row in rows])


def make(name: str) -> None:
    """Built among the user's workspaces like any other, then moved."""
    if own_folder(name).exists():
        raise SystemExit(f"You have your own '{name}'. Point HCEP_HOME elsewhere.")
    shutil.rmtree(BUNDLED / name, ignore_errors=True)
    dataset = {"imagenet": imagenet, "fashion": fashion, "kitchens": generated.kitchens}[name]()
    load_backbone()  # so that the manifest records its preprocessing even if every image is cached
    with reporting() as progress:
        store_dataset(dataset, name, Settings(description=DESCRIPTIONS[name], dtype="<f2"), progress)
        store_map(name, progress)
        if len(dataset):
            store_evaluation(name, progress=progress)
            print(discover_concepts(name, bank=name == "kitchens", progress=progress))
            store_baselines(name, progress)
    built = read_workspace(name)
    (BUNDLED / name).mkdir(parents=True)
    copy_parts(built.folder, built.manifest, BUNDLED / name)
    write_json(BUNDLED / name / MANIFEST, built.manifest)
    delete_workspace(name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(DESCRIPTIONS))
    for workspace in parser.parse_args().names:
        make(workspace)
