"""Photograph the app for the home page's cards, and for the README's picture of the loop."""

import io
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import Page, expect

from hcep_core.figures.style import BLUE
from hcep_core.runtime.paths import APP_ROOT, ASSETS
from tests import browser

COVERS = {"explain": "/Explain", "discover": "/Discover", "intervene": "/Intervene"}
LOOP = {
    "1  Review the labels that look wrong": "/Review?ws=fashion&view=wrong-labels",
    "2  Discover finer kinds": "/Discover?ws=supermarket",
    "3  Explain any photo": "/Explain?ws=imagenet",
    "4  Take the labels and models away": "/Data?ws=supermarket&view=take-away",
}
_WITHOUT_SIDEBAR = (235, 100, 1255, 865)
_WIDTH = 800
_HEIGHT = 600
_TITLE = 56
_GAP = 16


def photograph(tab: Page, address: str) -> Image.Image:
    browser.visit(tab, address)
    expect(tab.locator("p.lead").first).to_be_visible()
    tab.wait_for_timeout(2000)
    shot = Image.open(io.BytesIO(tab.screenshot())).convert("RGB")
    return shot.crop(_WITHOUT_SIDEBAR).resize((_WIDTH, _HEIGHT), Image.Resampling.LANCZOS)


def in_a_grid(shots: dict[str, Image.Image]) -> Image.Image:
    across = _WIDTH + _GAP
    down = _HEIGHT + _TITLE
    grid = Image.new("RGB", (2 * across + _GAP, 2 * down + _GAP), BLUE)
    pen = ImageDraw.Draw(grid)
    for number, (title, shot) in enumerate(shots.items()):
        row, column = divmod(number, 2)
        left = _GAP + column * across
        pen.text((left, row * down + _TITLE / 2), title, "white", ImageFont.load_default(30), anchor="lm")
        grid.paste(shot, (left, row * down + _TITLE))
    return grid


def main() -> None:
    with tempfile.TemporaryDirectory() as home, browser.serving(Path(home)) as (url, _), browser.chromium() as chromium:
        tab = chromium.new_page(viewport={"width": 1280, "height": 900})
        for name, address in COVERS.items():
            photograph(tab, url + address).save(ASSETS / "covers" / f"{name}.webp", quality=85)
        shots = {title: photograph(tab, url + address) for title, address in LOOP.items()}
    in_a_grid(shots).save(APP_ROOT / "docs" / "loop.webp", quality=88)


if __name__ == "__main__":
    main()
