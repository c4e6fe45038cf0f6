"""Review's map: the time to lay out 100,000 generated embeddings, and panning over a million in Chromium."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import empty_home, report
from hcep_core import build_workspace
from hcep_core.linalg.neighbours import nearest
from hcep_core.linalg.vectors import unit_rows
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.geometry import store_map
from hcep_core.tasks.review.map import layout_of
from tests import browser

_CLASSES = 100
_COUNT_FRAMES = """() => {
    window.ticks = [];
    const tick = (now) => (ticks.push(now), requestAnimationFrame(tick));
    requestAnimationFrame(tick);
}"""


def build(folder: Path, count: int, width: int) -> str:
    rng = np.random.default_rng(0)
    y = rng.integers(_CLASSES, size=count)
    x = rng.standard_normal((count, width), np.float32)
    x += rng.standard_normal((_CLASSES, width), np.float32)[y] * (4 / width**0.25)
    np.savez(folder / "set.npz", embeddings=x, labels=y)
    return build_workspace(folder / "set.npz", f"set-{count}")["name"]


def purity(name: str) -> float:
    """How often an image's nearest on the map has its class, among a sample."""
    workspace = read_workspace(name)
    rows = np.arange(5000)
    points = unit_rows(np.column_stack([layout_of(workspace).places[rows], np.full(len(rows), 1)]))
    return (workspace.leaves[nearest(points, 1).rows[:, 0]] == workspace.leaves[rows]).mean()


def lay_out(name: str) -> None:
    by_pca = purity(name)
    started = time.perf_counter()
    store_map(name)
    report(f"Laying out {name}, with UMAP's start", f"{time.perf_counter() - started:.0f} s", "≤ 120 s for 100,000")
    report("Nearest on the map is of the same class", f"{purity(name):.2f}; by PCA {by_pca:.2f}")


def pan(tab: Any, url: str) -> None:
    started = time.perf_counter()
    tab.goto(url)
    tab.locator(".atlas[data-drawn]").wait_for(timeout=300_000)
    report("From opening the page to the points", f"{time.perf_counter() - started:.0f} s")
    box = tab.locator(".atlas").bounding_box()
    tab.mouse.move(box["x"] + 300, box["y"] + 200)
    tab.mouse.down()
    tab.evaluate(_COUNT_FRAMES)
    tab.mouse.move(box["x"] + 600, box["y"] + 300, steps=100)
    tab.mouse.up()
    gaps = np.diff(tab.evaluate("ticks"))
    report("Panning, without a GPU", f"{1000 / gaps.mean():.0f} frames a second; the longest {gaps.max():.0f} ms")


def main() -> None:
    with empty_home() as home:
        lay_out(build(home, 100_000, 768))
        lay_out(name := build(home, 1_000_000, 64))
        with browser.serving(home) as (url, _), browser.chromium() as chromium:
            pan(chromium.new_page(), f"{url}/Review?ws={name}&view=map")


if __name__ == "__main__":
    main()
