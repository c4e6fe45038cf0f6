"""What a person sees lasts through Back, a reload and a change of view, and what an action brings about is said."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

import hcep_core
from hcep_core.jobs.control import job_of
from hcep_core.store.bundled import EXAMPLES, example_names
from hcep_core.store.transfer import delete_workspace
from hcep_core.store.workspace import read_workspace
from hcep_ui.views.evaluate.mistakes import cell_key
from tests.browser import enter, errors, press, settle, upload, visit, wait_until_unfolded
from tests.samples import planted_embeddings, save_planted

X, LABELS = planted_embeddings()


def view(page, name):
    page.get_by_role("radio", name=name, exact=True).click()
    settle(page)


def test_uploads_last_through_back_and_reload_and_downloads_hold_the_photo_shown(page):
    names = [name for name in example_names() if not name.startswith(("cat", "coffee"))][:3]
    visit(page, "/Explain")
    upload(page, [EXAMPLES / name for name in names])
    photo = page.locator(".st-key-photo")
    expect(photo).to_contain_text(names[-1])
    settle(page)  # the photo is drawn before its path, so the steps may still be those of the last one
    page.locator(".step > button").last.click()
    press(page, "Open in the hierarchy")
    expect(page.locator(".icicle .chosen")).to_be_visible()
    for move in (page.go_back, page.reload):
        move()
        expect(photo).to_contain_text(names[-1])
        expect(page.get_by_text("Against its rivals")).to_be_visible()

    page.locator(".st-key-examples").get_by_alt_text("coffee.jpg").click()
    expect(photo).to_contain_text("coffee.jpg")
    settle(page)
    with page.expect_download() as saved:
        press(page, "JSON")
    assert [record["file"] for record in json.loads(saved.value.path().read_text())] == ["coffee.jpg", *names]
    visit(page, "/Explain?photos=expired&upload=1")
    expect(page.get_by_text("The photos that this link names are gone")).to_be_visible()


def test_the_comparison_names_what_was_pruned_and_each_answer(page):
    visit(page, "/Explain?beam=1")
    expect(page.locator(".st-key-omp")).to_contain_text("It says")
    pruned = page.locator(".st-key-beam td:nth-child(3)").all_inner_texts()
    assert "–" not in pruned
    assert any(cell.startswith("●") for cell in pruned)


def test_an_upload_and_its_settings_stay_together(page):
    visit(page, "/Intervene?ws=kitchens")
    upload(page, EXAMPLES / "coffee.jpg")
    expect(page.locator(".st-key-prediction")).to_contain_text("coffee.jpg")
    page.get_by_role("button", name="Milk: absent", exact=True).click()
    settle(page)
    view(page, "Test set")
    press(page, "Red apple: on")
    page.get_by_role("button", name="Fruit: off", exact=True).click()
    expect(page.get_by_text("A later click overruled")).to_contain_text("Red apple")
    expect(page.get_by_role("button", name="Red apple: on")).to_have_attribute("aria-pressed", "false")
    view(page, "One image")
    expect(page.locator(".st-key-prediction")).to_contain_text("coffee.jpg")
    expect(page.get_by_role("button", name="Milk: absent", exact=True)).to_have_attribute("aria-pressed", "true")


def test_a_fixed_image_opens_fixed_and_paging_and_sliders_follow_the_url(page):
    visit(page, "/Intervene?ws=kitchens&view=test-set")
    press(page, "everything")
    page.locator(".st-key-accuracy button.tile").first.click()
    expect(page.locator("p.lead").first).to_contain_text(re.compile("It said .* which is right"))
    settle(page)
    press(page, "More →")
    expect(page).to_have_url(re.compile("from=8"))
    page.get_by_role("combobox", name="Choose a test image").click()
    page.get_by_role("option", name="All test images").click()
    expect(page).not_to_have_url(re.compile("from=8"))

    visit(page, "/Intervene?ws=kitchens&view=curves&scope=provided")
    page.get_by_role("slider").press("ArrowRight")
    expect(page).to_have_url(re.compile("errors=5"))


def test_back_from_a_mistake_keeps_the_tab_method_and_cell(page):
    visit(page, "/Evaluate?ws=fashion&view=mistakes&method=hierarchical-omp")
    page.locator(".matrix button").nth(1).click()
    expect(page.locator("h4")).to_contain_text("taken for")
    address = page.url
    answer = page.locator("button.tile .bad").first.inner_text().removeprefix("→ ")
    page.locator("button.tile").first.click()
    expect(page.locator(".st-key-path p.lead b").first).to_have_text(answer)
    page.go_back()
    expect(page.locator("h4")).to_contain_text("taken for")
    assert page.url == address


def test_build_takes_the_name_as_it_is_at_the_click(page, tmp_path):
    hcep_core.build_workspace(save_planted(tmp_path / "first.npz", embeddings=X[:, :9]), "first")
    visit(page, "/Data?view=server-folder")
    enter(page, "Path", str(save_planted(tmp_path / "other.npz")))
    page.reload()
    enter(page, "Name of the workspace", "first")
    expect(page.get_by_role("button", name="Build the workspace").first).to_be_disabled()
    page.get_by_text("Replace the data of").click()
    settle(page)
    page.get_by_role("textbox", name="Name of the workspace").fill("second")
    page.get_by_role("button", name="Build the workspace").first.click()
    expect(page.get_by_role("button", name="Explain with it")).to_be_visible()
    assert job_of("first") is None
    assert (read_workspace("first").width, read_workspace("second").width) == (9, 24)

    visit(page, "/Data?ws=second&view=manage-workspaces")
    page.get_by_role("textbox", name="New name").fill("third")
    press(page, "Rename")
    expect(page.locator("p.lead")).to_contain_text("third")
    expect(page.get_by_role("button", name="Explain with it")).to_have_count(0)


def test_an_uploaded_dataset_outlasts_a_change_of_view(page, tmp_path):
    visit(page, "/Data")
    upload(page, save_planted(tmp_path / "one.npz", concepts=np.ones((320, 1)), concept_names=["round"]))
    expect(page.locator(".st-key-understood")).to_contain_text("with 1 concept.")
    view(page, "Class names")
    enter(page, "One name a line", "cat")
    view(page, "Upload")
    expect(page.locator(".st-key-understood")).to_contain_text("320 images")
    view(page, "Class names")
    expect(page.get_by_role("textbox", name="One name a line")).to_have_value("cat")


def test_a_move_says_what_it_brings_about(page):
    visit(page, "/Hierarchy?ws=fashion&node=Footwear/Closed shoes/Sneaker")
    page.get_by_text("Edit this node").click()
    expect(page.get_by_text("Moving it dissolves 'Closed shoes'")).to_be_visible()
    wait_until_unfolded(page)
    page.get_by_role("textbox", name="Name", exact=True).fill("ankle boot")
    press(page, "Rename")
    expect(page.get_by_test_id("stAlertContentError").get_by_text("Two siblings would be named")).to_be_in_viewport()
    page.get_by_role("combobox", name="Parent").click()
    page.get_by_role("option", name="(the top)").click()
    try:
        press(page, "Move")
        said = page.get_by_test_id("stAlertContentSuccess")
        expect(said).to_be_in_viewport()
        for words in ("'Closed shoes' is gone", "concept model is out of date", "brings the original back"):
            expect(said).to_contain_text(words)
        visit(page, "/Discover?ws=fashion")
        expect(page.locator("button.concept").first).to_be_visible()
    finally:
        delete_workspace("fashion")


def test_a_merge_names_its_target_and_a_retrained_model_can_be_taken_back(page, trained_export):
    hcep_core.import_workspace(trained_export, "merged")
    visit(page, "/Discover?ws=merged&concept=A/A1/A1x")
    page.get_by_role("combobox", name="Merge into").click()
    page.get_by_role("option", name="A1y").click()
    press(page, "Merge")
    expect(page.get_by_text("is now part of 'A1y'")).to_be_visible()
    press(page, "All concepts")
    expect(page.get_by_text("merged into A1y")).to_be_visible()
    press(page, "Retrain with")
    expect(page.get_by_text("Before, they numbered 12")).to_be_visible(timeout=120_000)
    page.get_by_text("Earlier models", exact=True).click()
    press(page, "Bring it back")
    expect(page.get_by_text("merged into A1y")).to_be_visible()


def test_other_test_images_are_named_and_can_be_left(page, tmp_path):
    source = save_planted(tmp_path / "seen.npz")
    hcep_core.build_workspace(source, "tested")
    visit(page, "/Evaluate?ws=tested")
    page.get_by_text("Test on other images").click()
    enter(page, "Or a folder or file on the server", str(source))
    press(page, "Evaluate on these")
    expect(page.get_by_text("These scores are on 'seen.npz'")).to_be_visible(timeout=120_000)
    expect(page.get_by_text("trained on 256 of these 320").first).to_be_visible()
    press(page, "Use the workspace's own test images")
    expect(page.locator("p.lead")).to_contain_text("On 64 test images")


def test_a_small_tree_is_too_small_to_tell_and_a_selection_is_counted(page, tmp_path):
    x, labels = planted_embeddings([f"{top}/{leaf}" for top in "AB" for leaf in "xyz"], width=200)
    hcep_core.build_workspace(save_planted(tmp_path / "a.npz", embeddings=x, labels=labels), "small")
    visit(page, "/Geometry?ws=small&view=cones")
    expect(page.locator("p.lead")).not_to_contain_text("no better than chance")
    visit(page, "/Geometry?ws=fashion&view=map")
    box = page.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 20, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.7, box["y"] + box["height"] * 0.7, steps=4)
    page.mouse.up()
    expect(page.get_by_text(re.compile(r"Selected: [\d,]+ images .* Shown: "))).to_be_in_viewport()
    page.reload()
    expect(page.locator(".st-key-selection img").first).to_be_in_viewport()


_BROKEN = """panels => panels.flatMap(panel => {
    const faults = [];
    const walker = document.createTreeWalker(panel, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
        const node = walker.currentNode;
        for (const word of node.data.matchAll(/[A-Za-z]{3,12}|\\d+%/g)) {
            const range = new Range();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            const boxes = [...range.getClientRects()];
            const edge = (node.parentElement.closest(".scroll") ?? panel).getBoundingClientRect().right;
            if (boxes.length > 1 || (word[0].endsWith("%") && boxes[0]?.right > edge + 1)) faults.push(word[0]);
        }
    }
    return faults;
})"""


@pytest.mark.parametrize("address", ["/Intervene", "/Intervene?view=test-set", "/Explain", "/Review?view=outliers"])
def test_no_word_is_broken_at_1024_pixels(page, address):
    page.set_viewport_size({"width": 1024, "height": 768})
    visit(page, address)
    expect(page.locator(".item, .decision").first).to_be_visible()
    assert page.locator(".panel").evaluate_all(_BROKEN) == []
    assert not errors(page)


def test_the_sidebar_follows_a_build(page, tmp_path):
    visit(page, "/Data")
    upload(page, save_planted(tmp_path / "followed.npz"))
    press(page, "Build the workspace")
    expect(page.get_by_role("button", name="Explain with it")).to_be_visible(timeout=120_000)
    page.get_by_role("link", name="Discover").click()
    expect(page).to_have_url(re.compile(r"Discover\?ws=followed$"))


def test_uploads_last_through_the_sidebar_and_leave_with_their_chips(page):
    visit(page, "/Explain")
    upload(page, EXAMPLES / "cat.jpg")
    expect(page.get_by_role("button", name="Remove my photos")).to_be_visible()
    for name in ("Hierarchy", "Explain"):
        page.get_by_role("link", name=name).click()
        expect(page).to_have_title(f"{name} · HCEP Explorer")
        settle(page)
    expect(page.get_by_role("button", name="Remove my photos")).to_be_visible()
    upload(page, EXAMPLES / "rocket.jpg")
    expect(page.get_by_test_id("stFileUploader")).to_contain_text("rocket.jpg")
    press(page, "Remove my photos")
    expect(page.get_by_test_id("stFileUploader")).not_to_contain_text("rocket.jpg")


def test_a_confusion_cell_shows_more_and_a_diagonal_one_is_no_mistake(page):
    workspace = read_workspace("fashion")
    bag = workspace.tree.names.index("Bag")
    visit(page, f"/Evaluate?ws=fashion&view=mistakes&level={workspace.tree.depth}&cell={cell_key(bag, bag)}")
    expect(page.get_by_text("Bag, answered rightly")).to_be_visible()
    expect(page.locator(".matrix .chosen")).to_have_attribute("title", "Bag, answered rightly")
    expect(page.locator("button.tile")).to_have_count(16)
    page.get_by_role("button", name="More", exact=True).click()
    expect(page.locator("button.tile").nth(50)).to_be_visible()
