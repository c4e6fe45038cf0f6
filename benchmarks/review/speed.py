"""A review of 100,000 embeddings, a decision on the page, and a relabel of one row."""

from pathlib import Path

import numpy as np

from benchmarks.measure import data_file, report, run_command
from benchmarks.pages import click_time
from benchmarks.review.sources import Source
from benchmarks.review.weak_groups import failing
from benchmarks.review.wrong_labels import moved
from hcep_core import build_workspace, relabel_images
from tests import browser

ROWS = 100_000
DECISIONS = 15
RELABELS = 5


def large_review(home: Path) -> None:
    """Blends of two CIFAR-100 images of a class, with noise. With predictions, every list has work to do."""
    source = Source.named("cifar100")
    rng = np.random.default_rng(0)
    by_class = np.argsort(source.labels, kind="stable").reshape(100, -1)
    classes = rng.integers(100, size=ROWS)
    first, second = (by_class[classes, rng.integers(by_class.shape[1], size=ROWS)] for _ in range(2))
    x = source.embeddings.astype(np.float32)
    blends = x[first] + x[second] + x.std(0) * rng.standard_normal((ROWS, x.shape[1]), np.float32)
    labels = source.labels[first]
    answers = failing(labels, np.full(ROWS, 0.05), rng)
    np.savez(home / "large.npz", embeddings=blends, labels=labels, prediction=answers, backbone="siglip-base")
    build_workspace(home / "large.npz", "large")
    cost = run_command("review", "large", "--json")
    report(f"`review` on {ROWS:,} embeddings", f"{cost.seconds:.0f} s, {cost.gigabytes:.1f} GB", "≤ 60 s, 3 GB")


def decisions(home: Path) -> None:
    with np.load(data_file("grocery.npz")) as stored:
        lines = [f"{row},{label}" for row, label in enumerate(moved(stored["labels"], 0, to_siblings=True))]
    (home / "noisy.csv").write_text("\n".join(["row,label", *lines]))
    build_workspace(data_file("grocery.npz"), "grocery")
    relabel_images("grocery", home / "noisy.csv")
    with browser.serving(home) as (url, _), browser.chromium() as chromium:
        tab = chromium.new_page()
        browser.visit(tab, f"{url}/Review?ws=grocery")
        times = [click_time(tab, tab.locator(".decision .action"), ".decision") for _ in range(DECISIONS)]
    report(
        "A decision to the next item, on Grocery",
        f"median {np.median(times):.2f} s, worst {max(times):.2f} s",
        "≤ 0.2 s",
    )


def one_relabel(home: Path) -> None:
    """Start-up is timed on `history`, which opens the workspace and does next to nothing."""
    build_workspace(data_file("grocery.npz"), "relabelled")
    start_ups = []
    relabels = []
    for row in range(RELABELS):
        (home / "one.csv").write_text(f"row,label\n{row},Banana")
        start_ups.append(run_command("history", "relabelled").seconds)
        relabels.append(run_command("relabel", "relabelled", str(home / "one.csv")).seconds)
    start_up = np.median(start_ups)
    relabel = np.median(relabels)
    measured = f"{relabel:.1f} s, {relabel / start_up:.1f} times the start-up of {start_up:.1f} s"
    report("`relabel` of one row, on Grocery", measured, "≤ start-up + 1 s")


def main(home: Path, seeds: int) -> None:
    one_relabel(home)
    decisions(home)
    large_review(home)
