"""Twenty simulated people review, explain and intervene in Chromium while a build runs, against one person alone.

Each acts, waits for the result to show, and then thinks for 15 seconds on average. The pages are polled in turn, so the
times include the wait for that.
"""

import argparse
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import data_file, empty_home, report, watching_memory
from hcep_core import build_workspace, discover_concepts, label_images
from hcep_core.tasks.jobs import cancel_job, job_of, start_job
from tests import browser

_TOKEN = "benchmark"
_THINKING = (8.0, 22.0)
_PATIENCE = 90
_STILL = "* { animation: none !important; transition: none !important }"
"""The browsers share the server's cores, and draw in software."""
_ACCEPT = "own => (own.querySelector('[data-key=a]').click(), own.querySelector('.decision').dataset.row)"
_TOGGLE = "own => (own.querySelector('.switch [aria-pressed=false]').click(), own.querySelector('.switch').innerHTML)"
_PAGES = {"review": "Review?ws=lab", "explain": "Explain?ws=lab", "intervene": "Intervene?ws=lab&view=test-set"}


@dataclass
class Person:
    task: str
    tab: Any
    photos: Iterator[Path]
    decided: list[int] = field(default_factory=list)
    is_shown: Callable[[], bool] | None = None
    since: float = 0.0
    """When they acted, or else when they next will."""

    def act(self) -> None:
        self.since = time.monotonic()
        if self.task == "review":
            row = int(self.tab.locator(".st-key-item .panel").evaluate(_ACCEPT))
            self.decided.append(row)
            self.is_shown = self.tab.locator(f'.card.decision:not([data-row="{row}"])').count
        elif self.task == "explain":
            photo = next(self.photos)
            self.tab.locator("input[type=file]").first.set_input_files(photo)
            self.is_shown = self.tab.locator(f'.st-key-photo >> text="{photo.name}"').count
        else:
            panel = self.tab.locator(".panel", has=self.tab.locator(".switch")).first
            before = panel.evaluate(_TOGGLE)
            self.is_shown = lambda: panel.evaluate("own => own.querySelector('.switch').innerHTML") != before


def work(people: Sequence[Person], seconds: float, haste: float = 1) -> tuple[dict[str, list[float]], list[str]]:
    """The waits by task, and what went wrong."""
    waits = defaultdict(list)
    failures = []
    rng = random.Random(0)
    end = time.monotonic() + seconds
    for person in people:
        person.since = time.monotonic() + rng.uniform(0, _THINKING[1]) / haste
    while time.monotonic() < end or any(person.is_shown for person in people):
        time.sleep(0.05)
        for person in people:
            waited = time.monotonic() - person.since
            if person.is_shown is None:
                if waited > 0 and time.monotonic() < end:
                    person.act()
            elif person.is_shown() or waited > _PATIENCE:
                waits[person.task].append(time.monotonic() - person.since)
                problems = browser.errors(person.tab) or ["no result"] * (waited > _PATIENCE)
                failures += [f"{person.task}: {problem}" for problem in problems]
                person.is_shown, person.since = None, time.monotonic() + rng.uniform(*_THINKING) / haste
    return waits, failures


def build_lab(folder: Path) -> None:
    """Grocery with a tenth of its labels shuffled, so that there is enough to review."""
    arrays = dict(np.load(data_file("grocery.npz")))
    arrays["labels"][::10] = np.random.default_rng(0).permutation(arrays["labels"][::10])
    np.savez(folder / "lab.npz", **arrays)
    build_workspace(folder / "lab.npz", "lab")
    discover_concepts("lab")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=20)
    parser.add_argument("--seconds", type=int, default=180)
    options = parser.parse_args()
    photos = cycle(sorted(data_file("imagenet-sample").rglob("*.*")))
    with empty_home() as home:
        build_lab(home)
        with browser.serving(home, flags=["--token", _TOKEN]) as (url, server), browser.chromium() as chromium:

            def arrive(task: str) -> Person:
                tab = chromium.new_page(viewport={"width": 1000, "height": 600})
                browser.visit(tab, f"{url}/{_PAGES[task]}&token={_TOKEN}")
                tab.add_style_tag(content=_STILL)
                return Person(task, tab, photos)

            people = [*map(arrive, _PAGES)]
            work(people, 5, 10)  # which loads the models
            with watching_memory(server.pid) as memory_alone:
                alone = {person.task: work([person], 20, 10)[0][person.task] for person in people}
            people += map(arrive, islice(cycle(_PAGES), options.people - len(people)))
            start_job("built", "build", source=str(data_file("grocery")))
            with watching_memory(server.pid) as memory:
                waits, failures = work(people, options.seconds)
            build = job_of("built")
            cancel_job("built")

        for task, own in waits.items():
            shown = (
                "median {:.2f} s, 95th {:.2f} s".format(*np.percentile(each, [50, 95])) for each in (own, alone[task])
            )
            report(f"{task}, {len(own)} times", "; alone, ".join(shown))
        report("The build meanwhile", f"{build.state}: {build.stage}, {build.done}" if build else "none")
        report("Actions with an error or no result", "; ".join(failures) or "0", "0")
        decided = [row for person in people for row in person.decided]
        stored = {record["row"] for record in label_images("lab") if record["decided_by"]}
        lost, twice = len(set(decided) - stored), len(decided) - len(set(decided))
        report(f"Of {len(decided)} decisions", f"{lost} lost, {twice} on a card that another had", "0, 0")
        thirds = ", ".join(f"{max(part):.2f}" for part in np.array_split(np.array(memory), 3))
        report("The server's memory", f"{max(memory_alone):.2f} GB with three sessions; {thirds} by thirds", "level")


if __name__ == "__main__":
    main()
