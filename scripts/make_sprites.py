"""Draw assets/sprites from Noto Color Emoji (Debian: fonts-noto-color-emoji)."""

import argparse

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hcep_core.locations import ASSETS

EMOJI = {
    "bread": "🍞", "cheese": "🧀", "egg": "🥚", "honey": "🍯", "milk": "🥛", "rice": "🍚",
    "red-apple": "🍎", "green-apple": "🍏", "purple-grapes": "🍇", "banana": "🍌", "orange": "🍊",
    "green-pepper": "🫑", "carrot": "🥕", "broccoli": "🥦",
    "spoon": "🥄", "knife": "🔪", "teapot": "🫖", "salt": "🧂", "sponge": "🧽", "candle": "🕯", "clock": "⏰",
    "key": "🔑", "scissors": "✂", "plant": "🪴", "book": "📘", "radio": "📻", "jar": "🫙", "soap": "🧼",
    "gloves": "🧤", "plate": "🍽",
}  # fmt: skip
# New sprite: the original, the hues to replace, the new hue (all in degrees), and a gain in brightness.
RECOLOURED = {
    "yellow-apple": ("red-apple", (-40, 25), 50, 1.15),
    "green-grapes": ("purple-grapes", (240, 355), 80, 1.25),
    "red-pepper": ("green-pepper", (60, 170), 2, 1.4),
    "yellow-pepper": ("green-pepper", (60, 170), 50, 1.6),
}


def recolour(sprite: Image.Image, hues: tuple[int, int], hue: int, gain: float) -> Image.Image:
    hsv = np.array(sprite.convert("RGB").convert("HSV"), dtype=float)
    chosen = (hsv[..., 0] * 360 / 255 - hues[0]) % 360 <= hues[1] - hues[0]
    hsv[chosen, 0] = hue * 255 / 360
    hsv[chosen, 1:] *= (1.15, gain)
    result = Image.frombytes("HSV", sprite.size, hsv.clip(0, 255).astype(np.uint8).tobytes()).convert("RGBA")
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
    for name, (original, hues, hue, gain) in RECOLOURED.items():
        sprites[name] = recolour(sprites[original], hues, hue, gain)
    for name, sprite in sprites.items():
        sprite.save(ASSETS / "sprites" / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
