import numpy as np
import pytest

import hcep_core
from tests.browser import chromium, require_chromium, serving
from tests.samples import planted_embeddings, save_planted


@pytest.fixture(scope="session")
def browser():
    require_chromium()
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("served")
    with serving(home) as (url, _):
        yield url, home


@pytest.fixture(scope="session")
def window(browser, server):
    """One for all the tests, so that the app's scripts are fetched and compiled once."""
    with browser.new_context(base_url=server[0]) as context:
        yield context


@pytest.fixture
def page(window, server, monkeypatch):
    """A blank tab on the shared server, whose home the test's own calls use too.

    The tab is kept for the next test, since a new one takes three times the work to load the app.
    """
    monkeypatch.setenv("HCEP_HOME", str(server[1]))
    tab = window.pages[0] if window.pages else window.new_page()
    tab.set_viewport_size({"width": 1280, "height": 900})
    tab.emulate_media(color_scheme="light")
    yield tab
    for other in window.pages[1:]:
        other.close()
    tab.mouse.move(0, 0)
    tab.goto("about:blank")


@pytest.fixture
def noisy(page, tmp_path, request):
    """Its first eight labels are wrong, and its last image is a copy."""
    x, true = planted_embeddings(noise=0.15)
    labels = [*["B/B1/B1x"] * 4, *["B/B2/B2y"] * 4, *true[8:], true[100]]
    name = request.node.name[5:40].strip("_")
    hcep_core.build_workspace(save_planted(tmp_path / "a.npz", embeddings=np.vstack([x, x[100]]), labels=labels), name)
    return name
