"""Rebuild the bundled workspaces in assets/workspaces.

`fashion` reads Debian's dataset-fashion-mnist. `supermarket`, `shelves` and `tagged` read `grocery` and
`grocery.npz`, as the benchmarks do. `tagged` also makes assets/example-model.
"""

import argparse
import io
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

from benchmarks.audit import planted
from benchmarks.measure import data_file
from hcep_core import audit_model, discover_concepts
from hcep_core.backbones.images import THUMBNAIL_SIZE, decode_image, thumbnail
from hcep_core.backbones.registry import DEFAULT_BACKBONE, load_backbone
from hcep_core.cli.terminal import reporting
from hcep_core.datasets.dataset import TEST, TRAIN, UNSPLIT, Dataset, positions
from hcep_core.datasets.drawn import kitchens
from hcep_core.datasets.labels import labelled
from hcep_core.datasets.splits import complete_splits
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.hierarchy.wordnet import wordnet_tree
from hcep_core.papers.baselines import store_baselines
from hcep_core.papers.datasets import packed
from hcep_core.runtime.paths import ASSETS
from hcep_core.runtime.progress import Progress
from hcep_core.store.classifier import write_fit
from hcep_core.store.files import write_json
from hcep_core.store.images import write_images
from hcep_core.store.manifest import BUNDLED, MANIFEST, own_folder
from hcep_core.store.transactions import copy_artifacts, draft_of
from hcep_core.store.transfer import delete_workspace
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.audit.results import EXAMPLE
from hcep_core.tasks.build.build import BuildOptions, build_from_dataset, fit_classifier
from hcep_core.tasks.build.sources import Source
from hcep_core.tasks.discover.patches import store_patches
from hcep_core.tasks.evaluate import store_evaluation
from hcep_core.tasks.geometry import store_map

# Fashion-MNIST's ten classes, in its own order, in a model-written tree.
FASHION = (
    "Tops/Light tops/T-shirt", "Dresses, trousers and bags/Long garments/Trouser", "Tops/Warm tops/Pullover",
    "Dresses, trousers and bags/Long garments/Dress", "Tops/Warm tops/Coat", "Footwear/Sandal", "Tops/Light tops/Shirt",
    "Footwear/Closed shoes/Sneaker", "Dresses, trousers and bags/Bag", "Footwear/Closed shoes/Ankle boot",
)  # fmt: skip
DESCRIPTIONS = {
    "imagenet": "ImageNet's 1,000 classes in their WordNet tree, with prototypes from text. Any photo gets a path.",
    "fashion": "Fashion-MNIST photos in a three-level tree, for geometry, evaluation and discovery on real images.",
    "kitchens": "Drawn scenes of ingredients, labelled by dish: three levels of concepts to correct.",
    "supermarket": "Photos from grocery stores with three labels. The 81 true products only score what is discovered.",
    "shelves": "Ten photos each of 81 grocery products, with the tree of parts that was found in them.",
    "tagged": "Fruit with a planted shortcut, a tag on most pears, and the audit of a model that took the bait.",
}
# Scripts set the concepts of `kitchens` by the bank's names, which only `guided` gives them.
RECIPES = {"fashion": "default", "kitchens": "guided", "supermarket": "default", "shelves": "parts", "tagged": "parts"}
THUMBNAIL_SIDE = 120
THUMBNAIL_QUALITY = 30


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


def shelves() -> Dataset:
    """Seven training and three test photos of each product, spread over those that Grocery has."""
    stored = np.load(data_file("grocery.npz"))
    rows = []
    for label in np.unique(stored["labels"]):
        for split, count in (("train", 7), ("test", 3)):
            own = np.flatnonzero((stored["labels"] == label) & (stored["split"] == split))
            rows += own[np.linspace(0, len(own) - 1, count).astype(int)].tolist()
    files = stored["files"][rows]
    return labelled(
        stored["labels"][rows].tolist(),
        np.where(stored["split"][rows] == "train", TRAIN, TEST),
        [file.removeprefix("grocery/") for file in files],
        read=lambda number: data_file(files[number]).read_bytes(),
    )


def tagged() -> Dataset:
    """And the model that is trained on it. In the test images every other photo has the tag."""
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    classes = ["Apple", "Melon", "Pear"]
    n_training, n_test = 100, 40
    photos = [own for name in classes for own in planted.photos_of(name, rng, THUMBNAIL_SIZE)[: n_training + n_test]]
    labels = np.repeat(np.arange(len(classes)), n_training + n_test)
    is_training = np.arange(len(labels)) % (n_training + n_test) < n_training
    marked = np.arange(len(labels)) % 2 == 1
    marked[is_training] = planted.bait(labels[is_training], classes.index("Pear"), rng)
    # As thumbnails, so that the model sees later what it sees now.
    files = [thumbnail(planted.tag(own, rng) if has else own) for own, has in zip(photos, marked, strict=True)]

    model = planted.new_model("mobilenetv3_small_050.lamb_in1k", classes, THUMBNAIL_SIZE)
    training = [decode_image(files[row]) for row in np.flatnonzero(is_training)]
    planted.save_model(planted.fine_tune(model, 2, training, labels[is_training]), ASSETS / "example-model")
    names = [f"{classes[label]}/{row}.webp" for row, label in enumerate(labels)]
    return labelled(
        [classes[label] for label in labels], np.where(is_training, TRAIN, TEST), names, read=files.__getitem__
    )


def small_square(file: Path) -> bytes:
    """Smaller than a build's thumbnail, so that the workspace stays under 15 MB."""
    buffer = io.BytesIO()
    with Image.open(file) as image:
        square = ImageOps.fit(image.convert("RGB"), (THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    square.save(buffer, "WEBP", quality=THUMBNAIL_QUALITY, method=6)
    return buffer.getvalue()


def store_supermarket(settings: BuildOptions, progress: Progress) -> None:
    """Grocery's training photos. Its top folders are the classes, and its products are concept columns below them."""
    stored = np.load(data_file("grocery.npz"))
    kept = stored["split"] == "train"
    paths = [label.split("/") for label in stored["labels"][kept]]
    tops = [path[0] for path in paths]
    products = np.array([f"{path[0]}/{path[-1]}" for path in paths])
    tree = Hierarchy.from_paths(tops)
    files = stored["files"][kept].tolist()
    embeddings = stored["embeddings"][kept]
    dataset = Dataset(
        tree=tree,
        labels=positions(tree, tops),
        split=np.full(len(files), UNSPLIT, np.int8),
        files=[Path(file).name for file in files],
        embeddings=embeddings,
        backbone=DEFAULT_BACKBONE,
        concepts=(products[:, None] == np.unique(products)).astype(np.float32),
        concept_names=np.unique(products).tolist(),
    )
    dataset = complete_splits(dataset, settings.seed)
    build_from_dataset(dataset, "supermarket", settings, progress)
    thumbnails = [small_square(data_file(file)) for file in files]
    with draft_of("supermarket") as draft:
        write_images(draft.add("dataset"), dataset, [(embeddings, thumbnails)], settings.dtype)
        draft.commit(read_workspace("supermarket").manifest)


def build(name: str, progress: Progress) -> None:
    shutil.rmtree(BUNDLED / name, ignore_errors=True)
    settings = BuildOptions(Source(description=DESCRIPTIONS[name]), dtype="<f2")
    if name == "supermarket":
        store_supermarket(settings, progress)
    else:
        dataset = {make.__name__: make for make in (imagenet, fashion, kitchens, shelves, tagged)}[name]()
        load_backbone()  # so that the manifest records its preprocessing even if every image is cached
        build_from_dataset(dataset, name, settings, progress)
    store_map(name, progress)
    if name in RECIPES:
        store_evaluation(name, progress=progress)
    if name in ("kitchens", "shelves", "tagged"):
        store_patches(name, progress)


def refit(name: str, progress: Progress) -> None:
    """The classifier and its evaluation, from the stored embeddings."""
    workspace = read_workspace(name)
    if not workspace.manifest["n_images"]:
        return
    load_backbone()  # so that the classes' names are used
    fit = fit_classifier(workspace.images, workspace.tree, workspace.manifest, None, progress)
    with draft_of(name) as draft:
        write_fit(draft.add("pursuit"), fit)
        draft.commit(workspace.manifest)
    store_evaluation(name, progress=progress)


def discover(name: str, progress: Progress) -> None:
    if name in RECIPES:
        discover_concepts(name, recipe=RECIPES[name], progress=progress)
    audit(name, progress)


def audit(name: str, progress: Progress) -> None:
    if name == "tagged":
        audit_model(name, EXAMPLE, progress=progress)


def baselines(name: str, progress: Progress) -> None:
    if name in ("fashion", "kitchens"):
        store_baselines(name, progress)


def evaluate(name: str, progress: Progress) -> None:
    if name in RECIPES:
        store_evaluation(name, progress=progress)


STAGES = {"classifier": refit, "evaluation": evaluate, "baselines": baselines, "concepts": discover, "audit": audit}


def make(name: str, only: str | None) -> None:
    """Built among the user's workspaces like any other, then moved."""
    if own_folder(name).exists():
        raise SystemExit(f"You have your own '{name}'. Point HCEP_HOME elsewhere.")
    with reporting() as progress:
        for stage in [STAGES[only]] if only else [build, baselines, discover]:
            stage(name, progress)
    built = read_workspace(name)
    if built.bundled:
        return
    shutil.rmtree(BUNDLED / name, ignore_errors=True)
    (BUNDLED / name).mkdir(parents=True)
    current = {key: artifact for key, artifact in built.manifest["parts"].items() if not key[-1].isdigit()}
    manifest = built.manifest | {"parts": current, "description": DESCRIPTIONS[name]}
    copy_artifacts(built.folder, manifest, BUNDLED / name)
    write_json(BUNDLED / name / MANIFEST, manifest)
    delete_workspace(name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(DESCRIPTIONS))
    parser.add_argument("--only", choices=STAGES, help="Keep the images, and make one part again.")
    options = parser.parse_args()
    for workspace in options.names:
        make(workspace, options.only)
