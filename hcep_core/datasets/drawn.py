"""The datasets that are drawn rather than read: kitchens, SHAPES and MNIST-ADD.

A workspace of the first two stores seeds, and draws the pictures again to show them, so a renderer must never change.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from hcep_core.backbones.images import encode_png
from hcep_core.datasets import kitchens as kitchen_scenes
from hcep_core.datasets.dataset import TEST, TRAIN, VAL, Dataset
from hcep_core.datasets.labels import labelled

SHAPES = ("square", "circle", "triangle", "hexagon")
COLOURS = ("red", "green", "blue", "purple")
_N_SIDES = {"square": 4, "triangle": 3, "hexagon": 6}
_SIZE = 256
_RADIUS = 100
_PAPER_SIZES = (10_000, 1000, 2000)
Sizes = tuple[int, int, int]
"""How many training, validation and test images to draw."""


class ShapeClass(NamedTuple):
    shape: str
    fill: str
    ground: str


SHAPE_CLASSES = [ShapeClass(shape, fill, ground) for shape in SHAPES for fill, ground in permutations(COLOURS, 2)]


def kitchens(sizes: Sizes = (2400, 300, 900)) -> Dataset:
    dishes = [kitchen_scenes.dish_of(seed) for seed in range(sum(sizes))]
    finest = [{kitchen_scenes.PRODUCE.get(name, name.capitalize()) for name in dish.ingredients} for dish in dishes]
    return _from_seeds([dish.path for dish in dishes], finest, sizes, "kitchens")


def shapes(sizes: Sizes = _PAPER_SIZES) -> Dataset:
    kinds = [shape_of(seed) for seed in range(sum(sizes))]
    labels = [f"{shape}/{fill} {shape}/{fill} {shape} on {ground}" for shape, fill, ground in kinds]
    return _from_seeds(labels, [_shape_concepts(kind) for kind in kinds], sizes, "centred-shapes")


def _shape_concepts(kind: ShapeClass) -> set[str]:
    concepts = set()
    for part, colour in (("Shape", kind.fill), ("Background", kind.ground)):
        pair = "red or green" if colour in ("red", "green") else "blue or purple"
        concepts.add(f"{part} is {pair}/{colour}")
    if kind.shape != "circle":
        concepts.add(f"Is a polygon/{kind.shape}")
    return concepts


def _from_seeds(labels: Sequence[str], finest: Sequence[set[str]], sizes: Sizes, renderer: str) -> Dataset:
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


def _with_ancestors(concepts: set[str]) -> set[str]:
    paths = [concept.split("/") for concept in concepts]
    return {"/".join(path[:end]) for path in paths for end in range(1, len(path) + 1)}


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
        read=lambda number: encode_png(_stack_digits(*images[pairs[number]])),
        concepts=np.column_stack(list(concepts.values())).astype(np.float32),
        concept_names=list(concepts),
    )


def _sum_label(total: int) -> str:
    if total < 4:
        return f"Low sums/{total}"
    if total < 9:
        return f"Middle sums/{total}"
    return f"High sums/{total}"


def _stack_digits(upper: np.ndarray, lower: np.ndarray) -> Image.Image:
    """Two 28 x 28 digits, one above the other, on a square so that no backbone crops or stretches them."""
    return Image.fromarray(np.pad(np.vstack([upper, lower]), ((0, 0), (14, 14))).astype(np.uint8))


def shape_of(seed: int) -> ShapeClass:
    return SHAPE_CLASSES[seed % len(SHAPE_CLASSES)]


def draw_shape(seed: int) -> Image.Image:
    """A centred, upright shape of radius 100, under 500 to 1,000 black polygons of one radius and one kind."""
    rng = np.random.default_rng(seed)
    shape, fill, ground = shape_of(seed)
    image = Image.new("RGB", (_SIZE, _SIZE), ground)
    pen = ImageDraw.Draw(image)
    centre = (_SIZE / 2, _SIZE / 2)
    if shape == "circle":
        pen.circle(centre, _RADIUS, fill=fill)
    else:
        pen.regular_polygon((*centre, _RADIUS), _N_SIDES[shape], fill=fill)
    radius = int(rng.integers(5, 11))
    sides = int(rng.integers(3, 7))
    for x, y, turn in rng.random((rng.integers(500, 1001), 3)).tolist():
        pen.regular_polygon((x * _SIZE, y * _SIZE, radius), sides, rotation=360 * turn, fill="black")
    return image


def draw_turned_shape(seed: int) -> Image.Image:
    """The renderer of some stored workspaces: a shape that is off centre, turned, and under mixed clutter."""
    rng = np.random.default_rng(seed)
    shape, fill, ground = shape_of(seed)
    image = Image.new("RGB", (_SIZE, _SIZE), ground)
    pen = ImageDraw.Draw(image)
    x, y = rng.uniform(_RADIUS, _SIZE - _RADIUS, 2).tolist()
    if shape == "circle":
        pen.circle((x, y), _RADIUS, fill=fill)
    else:
        pen.regular_polygon((x, y, _RADIUS), _N_SIDES[shape], rotation=rng.uniform(0, 360), fill=fill)
    n_polygons = rng.integers(500, 1001)
    for x, y, radius, sides, turn in rng.random((n_polygons, 5)).tolist():
        circle = (x * _SIZE, y * _SIZE, 5 + 5 * radius)
        pen.regular_polygon(circle, 3 + int(4 * sides), rotation=360 * turn, fill="black")
    return image


RENDERERS: dict[str, Callable[[int], Image.Image]] = {
    "kitchens": kitchen_scenes.draw_scene,
    "centred-shapes": draw_shape,
    "shapes": draw_turned_shape,
}
