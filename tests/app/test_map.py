"""Review's map, in Chromium."""

import numpy as np
import pandas
from playwright.sync_api import expect

from hcep_core.linalg.layout import Placer
from hcep_core.linalg.vectors import unit_rows
from hcep_core.store.workspace import read_workspace
from tests.browser import errors, serving, settle, visit


def test_a_point_between_two_clusters_joins_one():
    anchors = unit_rows(np.repeat(np.eye(2, 8), 200, 0) + np.random.default_rng(0).normal(0, 0.01, (400, 8)))
    places = np.repeat([[0.0, 0], [10, 10]], 200, 0)
    placed = Placer(anchors, places)(unit_rows(np.array([[1, 0.99, *[0] * 6], [0.1, 1, *[0] * 6]])))
    assert np.abs(placed - places[[0, -1]]).max() < 1


def test_zooming_shows_pictures_and_finer_names_and_a_lasso_relabels(browser, home):
    home.mkdir(exist_ok=True)
    with serving(home) as (url, _), browser.new_page(viewport={"width": 1400, "height": 1000}) as page:
        elsewhere = []
        page.on("request", lambda request: request.url.startswith((url, "data:", "blob:")) or elsewhere.append(request))
        visit(page, f"{url}/Review?ws=supermarket&view=map&colour=split")
        expect(page.locator(".over span").first).to_be_visible()
        expect(page.locator(".st-key-legend")).to_contain_text("train")
        coarse = set(page.locator(".over span").all_inner_texts())
        assert not page.locator(".over img").count()

        box = page.locator(".atlas").bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        page.mouse.move(x, y)
        page.mouse.wheel(0, -600)
        expect(page.locator(".over img").first).to_be_visible()
        assert set(page.locator(".over span").all_inner_texts()) - coarse

        page.get_by_role("button", name="Lasso", exact=True).click()
        page.mouse.move(x - 400, y - 200)
        page.mouse.down()
        for across, down in ((400, -200), (400, 250), (-400, 250), (-400, -190)):
            page.mouse.move(x + across, y + down, steps=4)
        page.mouse.up()
        expect(page.locator(".st-key-lassoed")).to_contain_text("images in the lasso")
        settle(page)
        with page.expect_download() as download:
            page.get_by_role("button", name="CSV").click()
        rows = pandas.read_csv(download.value.path())["row"].tolist()
        page.locator(".st-key-lassoed .field input").first.fill("Shelf")
        page.get_by_role("button", name="Label all").click()
        expect(page.locator(".st-key-lassoed .status")).to_contain_text("the new class Shelf")
        labels = read_workspace("supermarket").labelling.texts
        atlas, count = page.locator(".atlas"), "own => own.atlas.plot.get('selectedPoints').length"
        drawn = atlas.get_attribute("data-drawn")
        assert atlas.evaluate(count) > 0
        page.get_by_role("button", name="Drop all").click()
        expect(atlas).not_to_have_attribute("data-drawn", drawn)
        assert atlas.evaluate(count) == 0
        assert errors(page) == elsewhere == []
    assert 0 < len(rows) < len(labels)
    assert np.flatnonzero(labels == "Shelf").tolist() == rows
