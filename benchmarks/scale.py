"""ImageNet's size on generated embeddings, and a tree of 20,000 leaves. It needs 8 GB of disk."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import best_time, empty_home, report, run_command
from hcep_core import Hierarchy
from hcep_core.pursuit.parameters import Fit, Temperature
from hcep_core.pursuit.solving import Pursuit
from hcep_core.store.workspace import read_workspace
from tests import browser

ROWS = 1_280_000


def generated(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Noise around the bundled text prototypes, and the number of each row's prototype."""
    pursuit = read_workspace("imagenet").pursuit
    rng = np.random.default_rng(0)
    classes = rng.integers(1000, size=count)
    x = np.empty((count, pursuit.width), np.float32)
    for start in range(0, count, 10_000):
        rows = slice(start, start + 10_000)
        x[rows] = pursuit.means[classes[rows]] + 0.4 * (rng.random((10_000, pursuit.width), np.float32) - 0.5)
    return x, classes


def generate(path: Path) -> None:
    x, classes = generated(ROWS)
    np.savez(path, embeddings=x, labels=np.array(read_workspace("imagenet").tree.classes)[classes])


def run(*arguments: str) -> None:
    cost = run_command(*arguments)
    report(
        f"`{arguments[0]}` on {ROWS:,} embeddings", f"{cost.seconds:.0f} s, {cost.gigabytes:.1f} GB", "≤ 300 s, 6 GB"
    )


def wide_trees() -> None:
    rng = np.random.default_rng(0)
    times = []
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
            tab = chromium.new_page()
            times = []
            for address in (f"{url}/{page}?ws=large&view={v}" for page, views in browser.VIEWS.items() for v in views):
                times.append(best_time(partial(browser.visit, tab, address), 1))
                if browser.errors(tab):
                    raise SystemExit(f"{address}: {browser.errors(tab)}")
        report("Every page opens on it", f"yes; the slowest in {max(times):.0f} s")


if __name__ == "__main__":
    main()
