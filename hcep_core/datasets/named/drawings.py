"""The pictures of MNIST-ADD and SHAPES, each a pure function of its arguments."""

from itertools import permutations
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

SHAPES = ("square", "circle", "triangle", "hexagon")
COLOURS = ("red", "green", "blue", "purple")
_SIDES = {"square": 4, "triangle": 3, "hexagon": 6}
_SIZE = 256
_RADIUS = 100


class ShapeClass(NamedTuple):
    shape: str
    fill: str
    ground: str


SHAPE_CLASSES = [ShapeClass(shape, fill, ground) for shape in SHAPES for fill, ground in permutations(COLOURS, 2)]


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
        pen.regular_polygon((*centre, _RADIUS), _SIDES[shape], fill=fill)
    radius = int(rng.integers(5, 11))
    sides = int(rng.integers(3, 7))
    for x, y, turn in rng.random((rng.integers(500, 1001), 3)).tolist():
        pen.regular_polygon((x * _SIZE, y * _SIZE, radius), sides, rotation=360 * turn, fill="black")
    return image


def draw_turned_shape(seed: int) -> Image.Image:
    """As release 1.0.0 drew them, for its workspaces: off centre, turned, and under mixed clutter."""
    rng = np.random.default_rng(seed)
    shape, fill, ground = shape_of(seed)
    image = Image.new("RGB", (_SIZE, _SIZE), ground)
    pen = ImageDraw.Draw(image)
    x, y = rng.uniform(_RADIUS, _SIZE - _RADIUS, 2).tolist()
    if shape == "circle":
        pen.circle((x, y), _RADIUS, fill=fill)
    else:
        pen.regular_polygon((x, y, _RADIUS), _SIDES[shape], rotation=rng.uniform(0, 360), fill=fill)
    n_polygons = rng.integers(500, 1001)
    for x, y, radius, sides, turn in rng.random((n_polygons, 5)).tolist():
        circle = (x * _SIZE, y * _SIZE, 5 + 5 * radius)
        pen.regular_polygon(circle, 3 + int(4 * sides), rotation=360 * turn, fill="black")
    return image


def stack_digits(upper: np.ndarray, lower: np.ndarray) -> Image.Image:
    """Two 28 x 28 digits, one above the other, on a square so that no backbone crops or stretches them."""
    return Image.fromarray(np.pad(np.vstack([upper, lower]), ((0, 0), (14, 14))).astype(np.uint8))
