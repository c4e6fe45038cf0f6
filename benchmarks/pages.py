"""How fast the app answers in Chromium."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.measure import best_time, data_file, empty_home, report
from hcep_core import build_workspace, discover_concepts
from hcep_core.tasks.evaluate import store_evaluation
from tests import browser

_WATCH = """panel => {
    window.changed = new Promise(done =>
        new MutationObserver(() => done(performance.now())).observe(panel, {childList: true}));
    document.addEventListener("click", () => window.clicked = performance.now(), {capture: true, once: true});
}"""


def click_time(tab: Any, button: Any, watched: str) -> float:
    """From the click to the change of the panel that shows its result, by the browser's clock."""
    tab.locator(".panel", has=tab.locator(watched)).first.evaluate(_WATCH)
    button.click()
    seconds = tab.evaluate("async () => (await window.changed - window.clicked) / 1000")
    browser.settle(tab)
    return seconds


def until(tab: Any, selector: str, action: Callable[[], Any]) -> float:
    def act() -> None:
        action()
        while not tab.locator(selector).count():
            time.sleep(0.02)

    seconds = best_time(act, 1)
    browser.settle(tab)
    return seconds


def latency(tab: Any, url: str) -> None:
    report("First page, on a fresh server", f"{until(tab, 'button.card', partial(tab.goto, url)):.1f} s", "≤ 3 s")
    report("Then the Explain page", f"{until(tab, '.step', tab.get_by_role('link', name='Explain').click):.1f} s")
    photos = sorted(data_file("imagenet-sample").rglob("*.*"))[10:16]
    choose = tab.locator("input[type=file]").first.set_input_files
    times = [until(tab, f'.st-key-photo >> text="{photo.name}"', partial(choose, photo)) for photo in photos]
    report("Upload to path, once the model is loaded", f"{np.median(times[1:]):.2f} s", "≤ 1 s")
    times = [click_time(tab, tab.locator(".step:visible > button").nth(n % 2), ".step:visible") for n in range(7)]
    report("A click on a step", f"{np.median(times):.2f} s", "≤ 0.3 s")
    browser.visit(tab, f"{url}/Intervene?ws=grocery&view=test-set")
    times = [click_time(tab, tab.locator(".switch").nth(n).get_by_text("correct"), ".big") for n in range(1, 8)]
    report("A toggle to new accuracy, on Grocery", f"{np.median(times):.2f} s", "≤ 0.3 s")
    times = [until(tab, f"p.lead:has-text('{text}') >> visible=true", tab.get_by_role("link", name=page).click)
             for page, text in [("Geometry", "cosine"), ("Evaluate", "best rival")] * 3]  # fmt: skip
    report("Reopening Geometry or Evaluate, on Grocery", f"{max(times[2:]):.2f} s", "≤ 1 s")


def main() -> None:
    with empty_home() as home:
        build_workspace(data_file("grocery.npz"), "grocery")
        store_evaluation("grocery")
        discover_concepts("grocery", recipe="guided")
        with browser.serving(home) as (url, _), browser.chromium() as chromium:
            latency(chromium.new_page(), url)


if __name__ == "__main__":
    main()
