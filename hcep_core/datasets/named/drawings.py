"""The pictures of MNIST-ADD and SHAPES, each a pure function of its arguments."""

import numpy as np
from PIL import Image, ImageDraw

SHAPES = ("square", "circle", "triangle", "hexagon")
COLOURS = ("red", "green", "blue", "purple")
SHAPE_CLASSES = [(shape, fill, ground) for shape in SHAPES for fill in COLOURS for ground in COLOURS if fill != ground]
_SIDES = {"square": 4, "triangle": 3, "hexagon": 6}
_SIZE, _RADIUS = 256, 100


def shape_of(seed: int) -> tuple[str, str, str]:
    """The shape, its colour and the background's."""
    return SHAPE_CLASSES[seed % len(SHAPE_CLASSES)]


def draw_shape(seed: int) -> Image.Image:
    """A shape of radius 100 under 500 to 1,000 black polygons of radius 5 to 10."""
    rng = np.random.default_rng(seed)
    shape, fill, ground = shape_of(seed)
    image = Image.new("RGB", (_SIZE, _SIZE), ground)
    pen = ImageDraw.Draw(image)
    x, y = rng.uniform(_RADIUS, _SIZE - _RADIUS, 2).tolist()
    if shape == "circle":
        pen.circle((x, y), _RADIUS, fill=fill)
    else:
        pen.regular_polygon((x, y, _RADIUS), _SIDES[shape], rotation=rng.uniform(0, 360), fill=fill)
    for x, y, radius, sides, turn in rng.random((rng.integers(500, 1001), 5)).tolist():
        pen.regular_polygon((x * _SIZE, y * _SIZE, 5 + 5 * radius), 3 + int(4 * sides), 360 * turn, fill="black")
    return image


def stack_digits(upper: np.ndarray, lower: np.ndarray) -> Image.Image:
    """Two 28 x 28 digits, one above the other, on a square so that no backbone crops or stretches them."""
    return Image.fromarray(np.pad(np.vstack([upper, lower]), ((0, 0), (14, 14))).astype(np.uint8))
