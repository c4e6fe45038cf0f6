"""From the click to Grocery's concepts and model, and a million embeddings to their labels. It needs 7 GB of disk."""

import time
from pathlib import Path

import numpy as np
from playwright.sync_api import Page

from benchmarks.discovery.recovery import build, from_file
from benchmarks.measure import empty_home, report, run_command
from benchmarks.scale import generated
from hcep_core.jobs.control import cancel_job, dismiss_job
from hcep_core.store.results import read_report
from hcep_core.store.workspace import read_workspace
from tests import browser

ROWS = 1_000_000
KINDS_A_LABEL = 50


def click_after(tab: Page, address: str, pause: float) -> float:
    """Returns when the click was made. A job's imports run while the page is being read."""
    tab.goto(address)
    button = tab.get_by_role("button", name="Discover concepts")
    button.wait_for()
    time.sleep(pause)
    started = time.perf_counter()
    button.click()
    tab.locator("button.concept").first.wait_for(timeout=120_000)
    what = f"Grocery's concepts on screen, from a click {pause:.0f} s after a fresh server drew the button"
    report(what, f"{time.perf_counter() - started:.1f} s", "≤ 10 s")
    return started


def grocery_on_screen(home: Path) -> None:
    workspace = build(from_file("grocery.npz", "", ""), home, seed=0)
    with browser.serving(home) as (url, _), browser.chromium() as chromium:
        click_after(chromium.new_page(), f"{url}/Discover?ws={workspace.name}", pause=0)
        cancel_job(workspace.name)
        dismiss_job(workspace.name)
    workspace = build(from_file("grocery.npz", "", ""), home, seed=0)
    with browser.serving(home) as (url, _), browser.chromium() as chromium:
        tab = chromium.new_page()
        started = click_after(tab, f"{url}/Discover?ws={workspace.name}", pause=5)
        tab.get_by_text("Every image's concepts").wait_for(timeout=600_000)
        report("Its Deep-HiCEM, from the same click", f"{time.perf_counter() - started:.0f} s", "≤ 120 s")

        times = []
        for key in ("ArrowRight",) * 3 + ("ArrowLeft",) * 3:
            browser.settle(tab)
            before = tab.locator("p.lead").first.inner_text()
            started = time.perf_counter()
            tab.get_by_role("slider").press(key)
            while tab.locator("p.lead").first.inner_text() == before:
                time.sleep(0.01)
            times.append(time.perf_counter() - started)
        report(
            "A step of the slider, new and seen before", f"{np.median(times[:3]):.1f} s, {np.median(times[3:]):.1f} s"
        )


def a_million(home: Path) -> None:
    x, classes = generated(ROWS)
    np.savez(home / "large.npz", embeddings=x, labels=np.char.add("Part ", (classes // KINDS_A_LABEL).astype(str)))
    del x
    costs = [
        run_command("build", str(home / "large.npz"), "--name", "large"),
        run_command("discover", "large", "--json"),
        run_command("labels", "large", "--out", str(home / "labels.parquet")),
    ]
    seconds = " + ".join(f"{cost.seconds:.0f}" for cost in costs)
    measured = f"{seconds} s, {max(cost.gigabytes for cost in costs):.1f} GB"
    report(f"`build`, `discover` and `labels` on {ROWS:,} generated embeddings", measured, "≤ 600 s, 6 GB")
    report("The concepts found among their 1,000 kinds", str(read_report(read_workspace("large"))["n_discovered"]))


def main() -> None:
    with empty_home() as home:
        grocery_on_screen(home)
        a_million(home)
