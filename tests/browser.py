"""Driving the real app in Chromium, for tests, benchmarks and screenshots."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.reruns import follow, wait_until_answered

expect.set_options(timeout=60_000)
HCEP = (sys.executable, "-c", "from hcep_core.cli.main import main; main()")
VIEWS = {
    "Explain": [""],
    "Hierarchy": [""],
    "Geometry": ["orthogonality", "cones", "simplex-and-recovery", "worst-placed", "map", "playground"],
    "Evaluate": ["methods", "curves", "mistakes", "compare", "concept-models"],
    "Discover": ["kinds", "parts", "teach"],
    "Intervene": ["one-image", "test-set", "curves"],
    "Review": ["wrong-labels", "duplicates", "outliers", "weak-groups", "unconfirmed", "map", "find", "history"],
    "Audit": [""],
    "Data": [
        "upload",
        "server-folder",
        "class-names",
        "public-dataset",
        "add-images",
        "take-away",
        "manage-workspaces",
    ],
}
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


def require_chromium():
    """Its path. Without it the test is skipped, or fails where HCEP_REQUIRE_BROWSER is set."""
    if path := shutil.which("chromium"):
        return path
    stop = pytest.fail if os.environ.get("HCEP_REQUIRE_BROWSER") else pytest.skip
    stop("Chromium is not installed.")


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=[*_QUIET, "--enable-unsafe-swiftshader", "--disable-gpu-compositing"],
        )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def listening(command, port, **options):
    """A process, once it answers on a loopback port."""
    with subprocess.Popen(command, **options) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield process
        finally:
            process.kill()


@contextmanager
def serving(home, command=HCEP, flags=(), port=None, **environment):
    """The URL and the process of ``hcep app``. What it prints goes to ``server.log``."""
    port = port or free_port()
    environment = os.environ | {"HCEP_HOME": str(home)} | environment
    command = [*command, "app", "--port", str(port), *flags]
    with open(f"{home}/server.log", "w") as log, listening(command, port, env=environment, cwd=home, stdout=log) as own:
        yield f"http://127.0.0.1:{port}", own


def settle(page):
    """Wait until the page's script has run."""
    expect(page.locator("h3").first).to_be_visible()
    page.evaluate("new Promise((done) => setTimeout(done, 150))")  # a widget takes a moment to ask for the run
    wait_until_answered(page)
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def visit(page, address):
    follow(page)
    page.goto(address)
    settle(page)


def open_page(page, name, view=None):
    page.get_by_role("link", name=name).click()
    expect(page).to_have_title(f"{name} · HCEP Explorer")
    settle(page)
    if view:
        page.get_by_text(view, exact=True).click()
        settle(page)


def wait_until_unfolded(page):
    """A click in an expander that is still opening scrolls its inside, which then slides back out of the window."""
    page.wait_for_function(
        """() => [...document.querySelectorAll("details[open]")].every(
            (box) => box.getAnimations().length === 0 && box.scrollHeight <= box.clientHeight + 1
        )"""
    )


def errors(page):
    return page.locator('[data-testid="stException"], [data-testid="stAlertContentError"]').all_inner_texts()


def upload(page, path):
    """Once the control shows: a file that is set while its expander opens can be lost."""
    expect(page.get_by_test_id("stFileUploaderDropzone").first).to_be_visible()
    settle(page)
    page.locator("input[type=file]").first.set_input_files(path)


def press(page, name):
    page.get_by_role("button", name=name).first.click()
    settle(page)


def enter(page, label, text):
    page.get_by_role("textbox", name=label).fill(text)
    page.get_by_role("textbox", name=label).blur()
    settle(page)


def build(page, name):
    enter(page, "Name of the workspace", name)
    press(page, "Build the workspace")
    expect(page.get_by_role("button", name="Explain with it")).to_be_visible(timeout=300_000)
    press(page, "Explain with it")
    expect(page.locator(".step").first).to_be_visible()


def choose_backbone(page, backbone):
    page.get_by_text("Backbone and hierarchy").click()
    box = page.get_by_role("combobox", name="Backbone")
    option = page.get_by_role("option", name=backbone).first
    for _ in range(10):  # on a busy machine the list does not always open at the first try
        box.click()
        box.fill(backbone)
        page.wait_for_timeout(1000)
        if option.is_visible():
            break
        box.press("Escape")
    option.click()
    settle(page)
