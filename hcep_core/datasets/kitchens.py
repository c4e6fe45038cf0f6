"""The `kitchens` scenes: 24 dishes, each two staples and one fruit or vegetable, amid clutter.

A scene is a pure function of its seed, so workspaces store seeds and no pictures. Changing how a seed is drawn
would part stored embeddings from their pictures: add a new renderer instead.
"""

import random
from functools import cache
from typing import NamedTuple

from PIL import Image

from hcep_core.runtime.paths import ASSETS

SIZE = 224
PRODUCE = {
    "red apple": "Fruit/Apple/Red apple",
    "green apple": "Fruit/Apple/Green apple",
    "yellow apple": "Fruit/Apple/Yellow apple",
    "purple grapes": "Fruit/Grapes/Purple grapes",
    "green grapes": "Fruit/Grapes/Green grapes",
    "banana": "Fruit/Banana",
    "orange": "Fruit/Orange",
    "red pepper": "Vegetables/Pepper/Red pepper",
    "green pepper": "Vegetables/Pepper/Green pepper",
    "yellow pepper": "Vegetables/Pepper/Yellow pepper",
    "carrot": "Vegetables/Carrot",
    "broccoli": "Vegetables/Broccoli",
}
_MENU = {
    ("Milk and eggs/Smoothies", "milk", "honey"): {
        "Ruby apple smoothie": "red apple",
        "Green apple cooler": "green apple",
        "Banana honey shake": "banana",
        "Orange cream whip": "orange",
        "Purple grape lassi": "purple grapes",
        "White grape frappé": "green grapes",
        "Carrot cake shake": "carrot",
    },
    ("Milk and eggs/Pancakes", "milk", "egg"): {
        "Red apple pancakes": "red apple",
        "Tart apple fritters": "green apple",
        "Golden apple clafoutis": "yellow apple",
        "Banana hotcakes": "banana",
        "Crêpes Suzette": "orange",
        "Broccoli fritters": "broccoli",
    },
    ("Bread and rice/Toasts", "bread", "cheese"): {
        "Golden apple melt": "yellow apple",
        "Roast grape crostini": "purple grapes",
        "Green grape tartine": "green grapes",
        "Red pepper panini": "red pepper",
        "Green pepper rarebit": "green pepper",
        "Sweet pepper bruschetta": "yellow pepper",
    },
    ("Bread and rice/Rice bowls", "rice", "egg"): {
        "Firecracker fried rice": "red pepper",
        "Jade pepper donburi": "green pepper",
        "Sunshine pilaf": "yellow pepper",
        "Carrot bibimbap": "carrot",
        "Broccoli chahan": "broccoli",
    },
}


class Dish(NamedTuple):
    path: str
    """Its place in the menu."""
    ingredients: tuple[str, str, str]


DISHES = [
    Dish(f"{course}/{name}", (first, second, produce))
    for (course, first, second), dishes in _MENU.items()
    for name, produce in dishes.items()
]
CLUTTER = (
    "teapot", "sponge", "clock", "plant", "book", "radio", "jar", "soap", "gloves", "plate",
    "spoon", "knife", "salt", "candle", "key", "scissors",
)  # fmt: skip
_BULKY = CLUTTER[:10]
_GRID = 3
_HIDDEN = 0.65


def dish_of(seed: int) -> Dish:
    return DISHES[seed % len(DISHES)]


@cache
def _sprite(name: str) -> Image.Image:
    return Image.open(ASSETS / "sprites" / f"{name.replace(' ', '-')}.png").convert("RGBA")


def draw_scene(seed: int) -> Image.Image:
    """Scatter the dish's ingredients and 3 to 6 other things on a grid; most ingredients are half hidden."""
    draw = random.Random(seed).random  # the one method whose stream Python promises to keep

    def between(low: float, high: float) -> float:
        return low + (high - low) * draw()

    def place(name: str, x: float, y: float, size: float) -> None:
        sprite = _sprite(name).resize((int(size), int(size)), Image.Resampling.LANCZOS)
        sprite = sprite.rotate(between(-35, 35), Image.Resampling.BICUBIC, expand=True)
        scene.paste(sprite, (int(x - sprite.width / 2), int(y - sprite.height / 2)), sprite)

    def pick(names: tuple[str, ...]) -> str:
        return names[int(draw() * len(names))]

    def near_middle(index: int) -> float:
        return (index + 0.5) * SIZE / _GRID + between(-9, 9)

    def shift(size: float) -> float:
        distance = size * between(0.12, 0.3)
        return distance if draw() < 0.5 else -distance

    grey = between(205, 240)
    ground = (int(grey + between(0, 15)), int(grey), int(grey - between(0, 30)))
    scene = Image.new("RGB", (SIZE, SIZE), ground)
    ingredients = dish_of(seed).ingredients
    clutter = [pick(CLUTTER) for _ in range(int(between(3, 7)))]
    cells = sorted(range(_GRID**2), key=lambda _: draw())
    for name, cell in zip([*clutter, *ingredients], cells, strict=False):
        column, row = divmod(cell, _GRID)
        x = near_middle(column)
        y = near_middle(row)
        size = between(36, 64)
        place(name, x, y, size)
        if name in ingredients and draw() < _HIDDEN:
            across = shift(size)
            down = shift(size)
            place(pick(_BULKY), x + across, y + down, size * between(0.85, 1.1))
    return scene
