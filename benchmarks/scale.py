"""ImageNet's size on generated embeddings, and a tree of 20,000 leaves. It needs 8 GB of disk."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import best_time, empty_home, report, watching_memory
from hcep_core import Hierarchy
from hcep_core.pursuit.calibration import Temperature
from hcep_core.pursuit.fit import Fit
from hcep_core.pursuit.model import Pursuit
from hcep_core.store.workspace import read_workspace
from tests import browser

ROWS = 1_280_000


def generate(path: Path) -> None:
    """Noise around the bundled text prototypes."""
    pursuit, rng = read_workspace("imagenet").pursuit, np.random.default_rng(0)
    classes, x = rng.integers(1000, size=ROWS), np.empty((ROWS, pursuit.width), np.float32)
    for start in range(0, ROWS, 10_000):
        rows = slice(start, start + 10_000)
        x[rows] = pursuit.means[classes[rows]] + 0.4 * (rng.random((10_000, pursuit.width), np.float32) - 0.5)
    np.savez(path, embeddings=x, labels=np.array(pursuit.tree.classes)[classes])


def run(*arguments: str) -> None:
    started = time.perf_counter()
    with (
        subprocess.Popen([Path(sys.executable).with_name("hcep"), *arguments]) as process,
        watching_memory(process.pid) as memory,
    ):
        if process.wait():
            raise SystemExit(f"hcep {arguments[0]} failed")
    report(
        f"`{arguments[0]}` on {ROWS:,} embeddings",
        f"{time.perf_counter() - started:.0f} s, {max(memory):.1f} GB",
        "≤ 300 s, 6 GB",
    )


def wide_trees() -> None:
    rng, times = np.random.default_rng(0), []
    for leaves in (2000, 20_000):
        tree = Hierarchy.from_paths(f"{n // 1000}/{n // 100}/{n // 10}/{n}" for n in range(leaves))
        pursuit = Pursuit(tree, Fit(tree.classes, rng.normal(size=(leaves, 768)), 0.1, Temperature(), 0.0))
        times.append(best_time(partial(pursuit.solve, rng.normal(size=(2000, 768)))))
    report("`exact` on 20,000 leaves against 2,000", f"{times[1] / times[0]:.1f}× the time", "about 10×")


def main() -> None:
    wide_trees()
    with empty_home() as home:
        generate(home / "large.npz")
        run("build", str(home / "large.npz"), "--name", "large")
        run("evaluate", "large", "--method", "exact")
        with browser.serving(home) as (url, _), browser.chromium() as chromium:
            tab, times = chromium.new_page(), []
            for address in (f"{url}/{page}?ws=large&view={v}" for page, views in browser.VIEWS.items() for v in views):
                times.append(best_time(partial(browser.visit, tab, address), 1))
                if browser.errors(tab):
                    raise SystemExit(f"{address}: {browser.errors(tab)}")
        report("Every page opens on it", f"yes; the slowest in {max(times):.0f} s")


if __name__ == "__main__":
    main()
