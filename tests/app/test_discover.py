import csv
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect

import hcep_core
from hcep_core.store.bundled import EXAMPLES
from hcep_core.store.transfer import rename_workspace
from tests.browser import VIEWS, enter, errors, press, serving, settle, upload, visit
from tests.samples import planted_embeddings, serve


def n_concepts(page):
    return int(re.search(r"(\d+) concepts out", page.locator("p.lead").first.inner_text())[1])


@pytest.fixture
def shop(page, request):
    """A copy of `supermarket` to edit."""
    name = request.node.name[5:40].strip("_")
    rename_workspace("supermarket", name)
    return name


def test_it_opens_on_photos_and_the_slider_and_search_are_in_the_url(page):
    visit(page, "/Discover")
    expect(page.locator("p.lead").first).to_contain_text("3 labels in")
    expect(page.locator("button.concept img").first).to_be_visible()
    as_found = n_concepts(page)
    assert as_found == sum(concept["discovered"] for concept in hcep_core.list_concepts("supermarket"))
    page.get_by_role("slider").press("ArrowLeft")
    expect(page).to_have_url(re.compile("grain=-1"))
    expect(page.get_by_role("button", name="Retrain with your 1 change")).to_be_visible()
    assert n_concepts(page) < as_found
    visit(page, "/Discover?ws=supermarket&grain=3")
    assert n_concepts(page) > 2 * as_found
    enter(page, "Find a concept", "banana")
    expect(page.locator("button.concept > b").first).to_have_text("banana")
    expect(page).to_have_url(re.compile("find=banana"))


def test_a_concept_is_renamed_split_and_downloaded(page, shop):
    visit(page, f"/Discover?ws={shop}&find=banana")
    page.locator("button.concept").first.click()
    page.get_by_role("textbox", name="Name").fill("<i>bent</i>")
    press(page, "Rename")
    expect(page.locator(".st-key-concept p.lead b")).to_have_text("<i>bent<∕i>")
    press(page, "Split this")
    expect(page.locator(".st-key-children button.concept")).to_have_count(2)
    runner_up = page.locator(".st-key-concept button.chip").first
    word = runner_up.inner_text()
    runner_up.click()
    expect(page.locator(".st-key-concept p.lead b")).to_have_text(word)
    settle(page)  # a download button from before the rerun no longer answers
    with page.expect_download() as saved:
        press(page, "CSV")
    with open(saved.value.path(), encoding="utf-8-sig") as file:
        bananas = [row["concepts"].split("; ") for row in csv.DictReader(file) if row["file"].startswith("Banana")]
    assert np.mean([paths[-2].endswith(f"/{word}") for paths in bananas]) > 0.9
    press(page, "SVG")
    with page.expect_download() as saved:
        page.get_by_text("Save as SVG").click()
    assert len(ElementTree.parse(saved.value.path()).findall(".//{*}image")) == 8


def test_a_new_photo_gets_concepts(page):
    visit(page, "/Discover")
    page.get_by_text("Try a new image").click()
    upload(page, EXAMPLES / "coffee.jpg")
    expect(page.locator(".st-key-firing")).to_contain_text(re.compile("›|none of its concepts"))
    assert not errors(page)


def test_pictures_go_to_a_vision_model_only_on_a_click_under_a_notice(browser, tmp_path):
    asked = []

    def answer(path, body):
        asked.append(json.loads(body))
        return json.dumps({"choices": [{"message": {"content": "Pomes"}}]}).encode()

    with serve(answer) as endpoint, serving(tmp_path, HCEP_LLM_URL=endpoint) as (url, _), browser.new_page() as page:
        visit(page, f"{url}/Discover?ws=supermarket&concept=Fruit/1")
        expect(page.get_by_text("This sends up to 6")).to_be_visible()
        assert not asked
        press(page, "Send them")
        expect(page.locator(".st-key-concept button.chip").first).to_have_text("Pomes")
        assert len(asked) == 1


def test_a_set_without_labels_shows_its_concepts_before_its_model_and_no_page_breaks(page, tmp_path):
    np.savez(tmp_path / "bare.npz", embeddings=planted_embeddings()[0])
    visit(page, "/Data")
    upload(page, tmp_path / "bare.npz")
    expect(page.locator(".st-key-understood")).to_contain_text("320 images in one class")
    hcep_core.build_workspace(tmp_path / "bare.npz", "bare")
    visit(page, "/Explain?ws=bare")
    press(page, "Discover the groups in it")
    press(page, "Discover concepts")
    expect(page.get_by_text("These are the new concepts")).to_be_visible()
    expect(page.get_by_text("Every image's concepts")).to_be_visible()
    expect(page.locator("p.lead").first).to_contain_text("No labels in")
    for name in VIEWS:
        visit(page, f"/{name}?ws=bare")
        assert not errors(page), name


def test_a_click_on_a_node_looks_under_it(page, tmp_path):
    x, labels = planted_embeddings(noise=0.2)
    np.savez(tmp_path / "nodes.npz", embeddings=x, labels=labels)
    hcep_core.build_workspace(tmp_path / "nodes.npz", "nodes")
    visit(page, "/Hierarchy?ws=nodes&node=B/B2")
    press(page, "Discover finer concepts under it")
    expect(page.get_by_test_id("stMultiSelect").first).to_contain_text("B/B2")
    press(page, "Discover concepts")
    expect(page.get_by_text("Every image's concepts")).to_be_visible()
    settle(page)
    assert {c["path"][:5] for c in hcep_core.list_concepts("nodes") if c["discovered"]} == {"B/B2/"}
    visit(page, "/Intervene?ws=nodes&view=test-set")
    expect(page.get_by_text("stand in for the person")).to_be_visible()


def test_a_click_on_the_picture_shows_its_parts_and_explain_tells_a_step_by_them(page):
    visit(page, "/Discover?ws=supermarket&view=parts")
    press(page, "See the parts of the shelves demo")
    cells = page.locator(".cells button")
    expect(cells).to_have_count(14 * 14)
    cell = page.locator('.cells button:not([title=""]):not(.chosen)').last
    name = cell.get_attribute("title")
    cell.click()
    expect(page).to_have_url(re.compile(r"at=\d+"))
    link = page.locator(".st-key-pointed").get_by_role("button", name=name, exact=True).first
    link.click()
    expect(page.locator(".st-key-concept p.lead b")).to_have_text(name)

    visit(page, "/Explain?ws=shelves")
    expect(page.locator(".st-key-told h4")).to_contain_text("rather than")
    expect(page.locator('img.shown[data-layer="carriers"]')).to_be_visible()
    assert not errors(page)


def test_a_concept_is_taught_from_a_selection_by_mouse_and_keys(page, shop):
    visit(page, f"/Review?ws={shop}&view=find&like=0")
    page.locator("label.tile").first.click()
    press(page, "Teach a concept from the ticked")
    enter(page, "Its name", "<b>mine</b>")
    press(page, "Start")
    expect(page.locator("p.lead").first).to_contain_text(re.compile("<b>mine<∕b> is in .* after 1 answer, 1 of"))
    page.locator(".st-key-questions label.tile").first.click()
    page.keyboard.press("3")
    page.keyboard.press("Enter")
    expect(page.locator("p.lead").first).to_contain_text("after 11 answers, 3 of them yes")
    settle(page)
    page.keyboard.press("u")
    expect(page.locator("p.lead").first).to_contain_text("after 1 answer,")
    assert not errors(page)
