"""Every page's URL parameters, as released. Add to this table, and never take from it."""

import pytest
from playwright.sync_api import expect

import hcep_core
from tests.browser import errors, visit
from tests.samples import ROOT

# An address, and an element that only a page which has understood it shows. `old` is a stored workspace.
LINKS = {
    "/?ws=old": '[data-testid="stSidebar"] a[href*="ws=old"]',
    "/Explain?ws=imagenet&example=rocket.jpg": '.st-key-photo >> text="rocket.jpg"',
    "/Explain?ws=old&row=7&upload=0": ".st-key-photo >> text=7.png",
    "/Explain?ws=old&test=3": ".st-key-photo >> text=extra.npz[3]",
    "/Explain?ws=old&row=7&node=A": "text=Against its rivals",
    "/Hierarchy?ws=old&node=A/A2": "p.lead >> text=Second",
    "/Geometry?ws=old&view=orthogonality&depth=3": '.st-key-depth-choice input[value="Level 3"]',
    "/Geometry?ws=old&view=cones&node=B/B2": ".st-key-intruders p >> text=B2",
    "/Geometry?ws=old&view=simplex-and-recovery": "text=Depth plus branching",
    "/Geometry?ws=old&view=worst-placed": "p.lead >> text=nearer to an unrelated group",
    "/Geometry?ws=old&view=map&level=2": "p.lead >> text=level-2 group",
    "/Geometry?view=playground": "p.lead >> text=made-up ideal tree",
    "/Evaluate?ws=old&view=methods": "p.lead >> text=best rival",
    "/Evaluate?ws=old&view=curves&measure=recall": '.st-key-beam .ytitle >> text="recall"',
    "/Evaluate?ws=old&view=mistakes&method=omp&level=1": "p.lead >> text=/^omp makes.*At level 1/",
    "/Evaluate?ws=old&view=mistakes&level=1&cell=1-1": "h4 >> text=B,",
    "/Evaluate?ws=old&view=concept-models": "text=Black box",
    "/Discover?ws=old&concept=B/B2": ".st-key-concept p.lead >> text=B › B2",
    "/Intervene?ws=old&view=one-image&set=1y": '[aria-label="B: present"][aria-pressed="true"]',
    "/Intervene?ws=old&set=1y&model=older": "text=earlier concept model",
    "/Intervene?ws=old&row=98": ".st-key-prediction >> text=98.png",
    "/Intervene?ws=old&show=all&from=8": '.st-key-images .tile:first-child [title="41.png"]',
    "/Intervene?ws=old&view=test-set&all=0-1c": "p.lead >> text=with 2 of the concepts set",
    "/Intervene?ws=old&view=test-set&find=b2x": ".st-key-switches .scroll > .item:only-child >> text=B2x",
    "/Intervene?ws=old&view=curves&scope=provided": "p.lead >> text=Correcting 2 concepts",
    "/Intervene?ws=old&view=curves&order=random": '.st-key-order-choice [aria-checked="true"] >> text=Random',
    "/Data?view=upload": "p.lead >> text=Upload a zip",
    "/Data?view=server-folder": "p.lead >> text=machine running this app",
    "/Data?view=class-names": "p.lead >> text=Type class names",
    "/Data?view=public-dataset": "p.lead >> text=papers' datasets",
    "/Data?ws=old&view=manage-workspaces": "p.lead >> text=your own workspace",
}


@pytest.mark.parametrize("address", LINKS)
def test_a_released_link_shows_what_it_showed(page, address):
    if "old" not in [row["name"] for row in hcep_core.list_workspaces()]:
        hcep_core.import_workspace(ROOT / "tests/fixtures/format-1-default-recipe.hcep", "old")
    visit(page, address)
    expect(page.locator(LINKS[address]).first).to_be_visible()
    assert not errors(page)
