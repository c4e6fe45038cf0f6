"""Draw assets/sprites from Noto Color Emoji (Debian: fonts-noto-color-emoji)."""

import argparse
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hcep_core.runtime.paths import ASSETS

EMOJI = {
    "bread": "🍞", "cheese": "🧀", "egg": "🥚", "honey": "🍯", "milk": "🥛", "rice": "🍚",
    "red-apple": "🍎", "green-apple": "🍏", "purple-grapes": "🍇", "banana": "🍌", "orange": "🍊",
    "green-pepper": "🫑", "carrot": "🥕", "broccoli": "🥦",
    "spoon": "🥄", "knife": "🔪", "teapot": "🫖", "salt": "🧂", "sponge": "🧽", "candle": "🕯", "clock": "⏰",
    "key": "🔑", "scissors": "✂", "plant": "🪴", "book": "📘", "radio": "📻", "jar": "🫙", "soap": "🧼",
    "gloves": "🧤", "plate": "🍽",
}  # fmt: skip


class Recolouring(NamedTuple):
    """Hues are in degrees, and ``gain`` multiplies the brightness."""

    original: str
    old_hues: tuple[int, int]
    new_hue: int
    gain: float


RECOLOURED = {
    "yellow-apple": Recolouring("red-apple", old_hues=(-40, 25), new_hue=50, gain=1.15),
    "green-grapes": Recolouring("purple-grapes", old_hues=(240, 355), new_hue=80, gain=1.25),
    "red-pepper": Recolouring("green-pepper", old_hues=(60, 170), new_hue=2, gain=1.4),
    "yellow-pepper": Recolouring("green-pepper", old_hues=(60, 170), new_hue=50, gain=1.6),
}
SATURATION_GAIN = 1.15


def recolour(sprite: Image.Image, how: Recolouring) -> Image.Image:
    hsv = np.array(sprite.convert("RGB").convert("HSV"), dtype=float)
    low, high = how.old_hues
    degrees = hsv[..., 0] * 360 / 255
    chosen = (degrees - low) % 360 <= high - low
    hsv[chosen, 0] = how.new_hue * 255 / 360
    hsv[chosen, 1] *= SATURATION_GAIN
    hsv[chosen, 2] *= how.gain
    pixels = hsv.clip(0, 255).astype(np.uint8)
    result = Image.frombytes("HSV", sprite.size, pixels.tobytes()).convert("RGBA")
    result.putalpha(sprite.getchannel("A"))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--font", default="NotoColorEmoji.ttf")
    font = ImageFont.truetype(parser.parse_args().font, 109)
    sprites = {}
    for name, character in EMOJI.items():
        sprites[name] = Image.new("RGBA", (136, 136))
        ImageDraw.Draw(sprites[name]).text((0, 4), character, font=font, embedded_color=True)
    for name, how in RECOLOURED.items():
        sprites[name] = recolour(sprites[how.original], how)
    for name, sprite in sprites.items():
        sprite.save(ASSETS / "sprites" / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
