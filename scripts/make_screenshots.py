"""Photograph the app for the home page's cards and the README."""

import io
import tempfile
from pathlib import Path

from PIL import Image

from hcep_core.locations import APP_ROOT, ASSETS
from tests import browser

COVERS = {"explain": "/Explain", "discover": "/Discover", "intervene": "/Intervene"}


def main() -> None:
    with tempfile.TemporaryDirectory() as home, browser.serving(Path(home)) as (url, _), browser.chromium() as chromium:
        tab = chromium.new_page(viewport={"width": 1280, "height": 900})
        for name, address in COVERS.items():
            browser.visit(tab, url + address)
            tab.wait_for_timeout(2000)
            shot = Image.open(io.BytesIO(tab.screenshot())).convert("RGB")
            shot.crop((235, 100, 1255, 865)).resize((800, 600)).save(ASSETS / "covers" / f"{name}.webp", quality=85)
            if name == "explain":
                shot.save(APP_ROOT / "docs" / "explain.webp", quality=90)


if __name__ == "__main__":
    main()
