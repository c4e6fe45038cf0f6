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
    "centred-shapes": drawings.draw_shape,
    "shapes": drawings.draw_turned_shape,
}
Sizes = tuple[int, int, int]
"""How many training, validation and test images to draw."""
_PAPER_SIZES = (10_000, 1000, 2000)


def _with_ancestors(concepts: set[str]) -> set[str]:
    paths = [concept.split("/") for concept in concepts]
    return {"/".join(path[:end]) for path in paths for end in range(1, len(path) + 1)}


def _assemble(labels: Sequence[str], finest: Sequence[set[str]], sizes: Sizes, renderer: str) -> Dataset:
    """``finest`` holds each image's finest concepts, whose ancestors are then present too."""
    draw = RENDERERS[renderer]
    present = [_with_ancestors(concepts) for concepts in finest]
    names = sorted(set().union(*present))
    dataset = labelled(
        labels,
        np.repeat([TRAIN, VAL, TEST], sizes),
        [str(seed) for seed in range(len(labels))],
        read=lambda seed: encode_png(draw(seed)),
        concepts=np.array([[name in found for name in names] for found in present], np.float32),
        concept_names=names,
    )
    return replace(dataset, renderer=renderer)


def kitchens(sizes: Sizes = (2400, 300, 900)) -> Dataset:
    dishes = [kitchen_scenes.dish_of(seed) for seed in range(sum(sizes))]
    finest = [{kitchen_scenes.PRODUCE.get(name, name.capitalize()) for name in dish.ingredients} for dish in dishes]
    return _assemble([dish.path for dish in dishes], finest, sizes, "kitchens")


def shapes(sizes: Sizes = _PAPER_SIZES) -> Dataset:
    kinds = [drawings.shape_of(seed) for seed in range(sum(sizes))]
    labels = [f"{shape}/{fill} {shape}/{fill} {shape} on {ground}" for shape, fill, ground in kinds]
    return _assemble(labels, [_shape_concepts(kind) for kind in kinds], sizes, "centred-shapes")


def _shape_concepts(kind: drawings.ShapeClass) -> set[str]:
    concepts = set()
    for part, colour in (("Shape", kind.fill), ("Background", kind.ground)):
        pair = "red or green" if colour in ("red", "green") else "blue or purple"
        concepts.add(f"{part} is {pair}/{colour}")
    if kind.shape != "circle":
        concepts.add(f"Is a polygon/{kind.shape}")
    return concepts


def _sum_label(total: int) -> str:
    if total < 4:
        return f"Low sums/{total}"
    if total < 9:
        return f"Middle sums/{total}"
    return f"High sums/{total}"


def mnist_add(images: np.ndarray, digits: np.ndarray, sizes: Sizes = _PAPER_SIZES) -> Dataset:
    """Pairs of the digits 0 to 6 from ``images`` (n, 28, 28). No digit's picture is in two splits.

    A bank concept for a value of 0 to 3 is present only where its parent is absent: a negative sub-concept.
    """
    rng = np.random.default_rng(0)
    pool = rng.permutation(np.flatnonzero(digits <= 6))
    pools = np.split(pool, np.cumsum(sizes)[:2] * len(pool) // sum(sizes))
    pairs = np.concatenate([rng.choice(part, (size, 2)) for part, size in zip(pools, sizes, strict=True)])
    values = digits[pairs].astype(int)
    concepts = {}
    for place in (0, 1):
        parent = f"Digit {place + 1} > 3"
        concepts[parent] = values[:, place] > 3
        concepts |= {f"{parent}/Digit {place + 1} is {value}": values[:, place] == value for value in range(7)}
    return labelled(
        [_sum_label(total) for total in values.sum(1)],
        np.repeat([TRAIN, VAL, TEST], sizes),
        [f"{number}.png" for number in range(len(pairs))],
        read=lambda number: encode_png(drawings.stack_digits(*images[pairs[number]])),
        concepts=np.column_stack(list(concepts.values())).astype(np.float32),
        concept_names=list(concepts),
    )
