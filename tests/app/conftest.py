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
    with browser.new_context(base_url=server[0], viewport={"width": 1280, "height": 900}) as context:
        yield context


@pytest.fixture
def page(window, server, monkeypatch):
    """A tab on the shared server, whose home the test's own calls use too."""
    monkeypatch.setenv("HCEP_HOME", str(server[1]))
    yield window.new_page()
    for tab in window.pages:
        tab.close()


@pytest.fixture
def noisy(page, tmp_path, request):
    """Its first eight labels are wrong, and its last image is a copy."""
    x, true = planted_embeddings(noise=0.15)
    labels = [*["B/B1/B1x"] * 4, *["B/B2/B2y"] * 4, *true[8:], true[100]]
    name = request.node.name[5:40].strip("_")
    hcep_core.build_workspace(save_planted(tmp_path / "a.npz", embeddings=np.vstack([x, x[100]]), labels=labels), name)
    return name
