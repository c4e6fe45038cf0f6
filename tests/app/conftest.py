import pytest

from tests.browser import chromium, require_chromium, serving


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


@pytest.fixture
def page(browser, server, monkeypatch):
    """A tab on the shared server, whose home the test's own calls use too."""
    monkeypatch.setenv("HCEP_HOME", str(server[1]))
    with browser.new_context(base_url=server[0], viewport={"width": 1280, "height": 900}) as context:
        yield context.new_page()
