"""Datasets that are drawn rather than read: `kitchens`, MNIST-ADD and SHAPES."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from hcep_core.backbones.images import encode_png
from hcep_core.datasets.dataset import TEST, TRAIN, VAL, Dataset
from hcep_core.datasets.labels import labelled
from hcep_core.datasets.named import drawings, kitchen_scenes

RENDERERS: dict[str, Callable[[int], Image.Image]] = {
    "kitchens": kitchen_scenes.draw_scene,
    "shapes": drawings.draw_shape,
}
Sizes = tuple[int, int, int]


def _assemble(
    labels: Sequence[str], present: Sequence[set[str]], sizes: Sizes, draw: Callable[[int], Image.Image]
) -> Dataset:
    """``present`` holds each image's finest concepts, whose ancestors are then present too."""
    closed = [{"/".join(c.split("/")[: n + 1]) for c in cs for n in range(c.count("/") + 1)} for cs in present]
    names = sorted(set().union(*closed))
    return labelled(
        labels,
        np.repeat([TRAIN, VAL, TEST], sizes),
        [str(seed) for seed in range(len(labels))],
        read=lambda seed: encode_png(draw(seed)),
        concepts=np.array([[name in found for name in names] for found in closed], np.float32),
        concept_names=names,
    )


def kitchens(sizes: Sizes = (2400, 300, 900)) -> Dataset:
    dishes = [kitchen_scenes.dish_of(seed) for seed in range(sum(sizes))]
    present = [{kitchen_scenes.PRODUCE.get(name, name.capitalize()) for name in things} for _, things in dishes]
    return replace(_assemble([path for path, _ in dishes], present, sizes, RENDERERS["kitchens"]), renderer="kitchens")


def shapes(sizes: Sizes = (4000, 300, 700)) -> Dataset:
    def colour(part: str, name: str) -> str:
        return f"{part} is {'red or green' if name in ('red', 'green') else 'blue or purple'}/{name}"

    kinds = [drawings.shape_of(seed) for seed in range(sum(sizes))]
    labels = [f"{shape}/{fill} {shape}/{fill} {shape} on {ground}" for shape, fill, ground in kinds]
    present = [
        {colour("Shape", fill), colour("Background", ground), *[f"Is a polygon/{shape}"] * (shape != "circle")}
        for shape, fill, ground in kinds
    ]
    return replace(_assemble(labels, present, sizes, RENDERERS["shapes"]), renderer="shapes")


def mnist_add(images: np.ndarray, digits: np.ndarray, sizes: Sizes = (4000, 300, 700)) -> Dataset:
    """Pairs of the digits 0 to 6 from ``images`` (n, 28, 28). No digit's picture is in two splits.

    A bank concept for a value of 0 to 3 is present only where its parent is absent: a negative sub-concept.
    """
    rng = np.random.default_rng(0)
    pool = rng.permutation(np.flatnonzero(digits <= 6))
    pools = np.split(pool, np.cumsum(sizes)[:2] * len(pool) // sum(sizes))
    pairs = np.concatenate([rng.choice(part, (size, 2)) for part, size in zip(pools, sizes, strict=True)])
    values, concepts = digits[pairs].astype(int), {}
    for place in (0, 1):
        parent = f"Digit {place + 1} > 3"
        concepts[parent] = values[:, place] > 3
        concepts |= {f"{parent}/Digit {place + 1} is {value}": values[:, place] == value for value in range(7)}
    return labelled(
        [f"{'Low' if total < 4 else 'Middle' if total < 9 else 'High'} sums/{total}" for total in values.sum(1)],
        np.repeat([TRAIN, VAL, TEST], sizes),
        [f"{number}.png" for number in range(len(pairs))],
        read=lambda number: encode_png(drawings.stack_digits(*images[pairs[number]])),
        concepts=np.column_stack([*concepts.values()]).astype(np.float32),
        concept_names=list(concepts),
    )
