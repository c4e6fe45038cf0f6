import re

import numpy as np
import pytest
from playwright.sync_api import expect

import hcep_core
from hcep_core.store.bundled import EXAMPLES
from hcep_core.store.transfer import delete_workspace
from hcep_core.store.workspace import read_workspace
from tests.browser import VIEWS, build, choose_backbone, enter, errors, open_page, press, settle, upload, visit
from tests.samples import COLOURS, image_bytes, photos, planted_embeddings, save_planted, write_folder, write_zip

HOSTILE = ["<b>x<b>", "__init__", "![a](b)", "=1+1", "<img src=x>", ":red[x] $a$ :smile:"]


def open_view(page, name, workspace, view):
    """By its link or its tab where that is on screen, which saves loading the app again."""
    if f"ws={workspace}" in page.url and f"/{name}?" not in page.url and view == VIEWS[name][0]:
        open_page(page, name)
        expect(page).to_have_url(re.compile(f"ws={workspace}"))
        return
    label = re.compile(f"^{view.replace('-', ' ')}$", re.IGNORECASE)
    tab = page.locator(".st-key-view-choice").get_by_role("radio", name=label)
    if f"/{name}?" not in page.url or not tab.count():
        visit(page, f"/{name}?ws={workspace}&view={view}")
        return
    tab.click()
    expect(page).to_have_url(re.compile(f"view={view}"))
    settle(page)


def tour(page, workspace, check=lambda: None, skip=()):
    for name, views in VIEWS.items():
        for view in views[-1:] if name == "Data" else [view for view in views if view not in ("playground", *skip)]:
            open_view(page, name, workspace, view)
            assert not errors(page), (name, view)
            expect(page.locator('p.lead, [data-testid="stAlert"]').first).to_be_visible()
            check()


@pytest.mark.parametrize("workspace", ["imagenet", "fashion", "kitchens"])
def test_every_page_opens_on_each_kind_of_demo_and_asks_no_other_host(page, server, workspace):
    requests = []

    def record(request):
        requests.append(request.url)

    page.on("request", record)
    tour(page, workspace, skip=() if workspace == "fashion" else VIEWS["Review"][:-2])  # a review takes seconds
    page.remove_listener("request", record)
    assert all(url.startswith((server[0], "blob:", "data:")) for url in requests)


def test_home_leads_to_an_example_and_a_step_opens(page):
    visit(page, "/")
    press(page, "Explain a photo")
    expect(page.locator(".step").last).to_contain_text(re.compile("cat", re.IGNORECASE))
    page.locator(".step > button").last.click()
    expect(page.get_by_text("Against its rivals")).to_be_visible()
    press(page, "Open in the hierarchy")
    expect(page.locator(".icicle .chosen")).to_be_visible()


def test_an_uploaded_photo_is_explained_and_a_bad_one_named(page, siglip, tmp_path):
    write_folder(tmp_path, {"cup.png": (EXAMPLES / "coffee.jpg").read_bytes() + b"\0", "bad.jpg": b"text"})
    visit(page, "/Explain")
    upload(page, [tmp_path / "cup.png", tmp_path / "bad.jpg"])
    expect(page.locator("p.lead")).to_contain_text(re.compile("espresso|cup|coffee"))
    assert "'bad.jpg' was skipped" in errors(page)[0]
    with page.expect_download() as saved:
        press(page, "CSV")
    assert saved.value.path().read_text().splitlines()[1].startswith("cup.png,")


def test_browse_rename_and_undo(page, tmp_path):
    hcep_core.build_workspace(save_planted(tmp_path / "a.npz"), "edited")
    visit(page, "/Hierarchy?ws=edited")
    page.locator(".icicle").get_by_text("A1", exact=True).click()
    expect(page).to_have_url(re.compile("node=A%2FA1"))
    page.get_by_text("Edit this node").click()
    page.get_by_role("textbox", name="Name", exact=True).fill("Renamed")
    press(page, "Rename")
    expect(page.locator("p.lead")).to_contain_text("Renamed holds 2 classes")
    expect(page.get_by_role("row", name="Before the last edit")).to_contain_text("%")
    press(page, "Undo")
    expect(page.locator("p.lead")).to_contain_text("A1 holds")


def test_a_step_shows_its_checked_phrases_or_else_its_pictures(page):
    node = page.locator(".st-key-node")
    visit(page, "/Hierarchy?ws=fashion&node=Footwear")
    expect(node).to_contain_text("a low cut shoe")
    expect(node).not_to_contain_text(re.compile("a shoe shop|may be wrong"))
    visit(page, "/Hierarchy?ws=fashion&node=Footwear/Closed shoes/Sneaker")
    expect(node).to_contain_text("What tells it from its siblings")
    expect(node.locator(".word")).to_have_count(0)


def test_two_workspaces_are_compared_and_a_fixed_image_opens(page, tmp_path):
    x, labels = planted_embeddings(noise=0.9)
    files = [f"{number}.jpg" for number in range(len(x))]
    for name, width in (("narrow", 3), ("wide", None)):
        np.savez(tmp_path / f"{name}.npz", embeddings=x[:, :width], labels=labels, files=files)
        hcep_core.build_workspace(tmp_path / f"{name}.npz", name)
    visit(page, "/Evaluate?ws=wide&view=compare&with=narrow")
    expect(page.locator("p.lead")).to_contain_text(f"fixes {hcep_core.compare_runs('narrow', 'wide')['n_fixed']} and")
    page.locator(".gallery button").first.click()
    expect(page.locator(".step").first).to_be_visible()
    visit(page, "/Evaluate?ws=wide&view=compare&with=fashion")
    expect(page.get_by_text("no test image in common")).to_be_visible()


def test_intervene_says_that_it_picked_its_first_image(page):
    visit(page, "/Intervene?ws=kitchens")
    expect(page.get_by_text("picked with the test labels")).to_be_visible()
    expect(page.get_by_text("Finer labels than the provided ones helped")).to_be_visible()
    page.locator(".gallery button").last.click()
    expect(page.get_by_text("picked with the test labels")).to_have_count(0)


def test_charts_and_cells_are_clickable(page):
    visit(page, "/Geometry?ws=fashion&view=cones")
    page.locator(".st-key-cones .scatterlayer .trace").last.locator(".point").first.click(force=True)
    expect(page).to_have_url(re.compile("node="))
    visit(page, "/Geometry?view=playground")
    expect(page.locator("p.lead")).to_contain_text("exact recovers 100%")
    visit(page, "/Evaluate?ws=fashion&view=mistakes")
    page.locator(".matrix button").nth(1).click()
    expect(page.locator("h4")).to_contain_text("taken for")
    page.locator("button.tile").first.click()
    expect(page.locator(".st-key-photo")).to_contain_text("labelled")


def test_a_toggle_moves_accuracy_as_the_api_says_in_its_own_tab_only(page):
    other = page.context.new_page()
    for tab in (page, other):
        visit(tab, "/Intervene?ws=kitchens&view=test-set")
    expected = hcep_core.intervene_on_test_set("kitchens", {"Fruit": "correct"})
    before, after = (f"{expected[when]['accuracy']:.1%}" for when in ("before", "after"))
    assert before != after
    press(page, "Fruit: correct")
    expect(page.locator(".big")).to_have_text(after)
    other.reload()
    expect(other.locator(".big")).to_have_text(before)
    visit(other, page.url)
    expect(other.locator(".big")).to_have_text(after)
    press(page, "Undo")
    expect(page.locator(".big")).to_have_text(before)


def test_the_opening_mistake_is_fixed_by_the_first_suggestion(page):
    visit(page, "/Intervene?ws=kitchens")
    expect(page.locator("p.lead")).to_contain_text("but this is")
    for answer in (0, 1):
        page.locator(".card .switch button").nth(answer).click()
        settle(page)
        if "which is right" in page.locator("p.lead").inner_text():
            break
        press(page, "Reset")
    expect(page.locator("p.lead")).to_contain_text("which is right")
    press(page, "Red apple: present")
    expect(page.get_by_role("button", name="Fruit: present").last).to_have_class("implied")
    page.get_by_role("button", name="Fruit: absent", exact=True).click()
    expect(page.get_by_text("A later click overruled")).to_contain_text("Red apple")


def test_from_a_zip_of_grocery_photos_to_a_corrected_prediction(page, siglip, real_data, tmp_path):
    root = real_data / "grocery"
    classes = ["Fruit/Banana", "Fruit/Kiwi", "Vegetables/Carrots", "Vegetables/Leek"]
    files = {
        f"shop/{name}/{path.name}": path.read_bytes()
        for name in classes
        for path in sorted((root / "train" / name).iterdir())[:6]
    }
    new_photo = min((root / "test/Fruit/Banana").iterdir())
    visit(page, "/Data")
    upload(page, write_zip(tmp_path / "shop.zip", files))
    expect(page.locator(".st-key-understood")).to_contain_text("24 images in 4 classes")
    build(page, "shop")
    upload(page, new_photo)
    expect(page.locator(".st-key-photo")).to_contain_text(new_photo.name)
    expect(page.locator(".step").last).to_contain_text("Banana")
    page.get_by_role("link", name="Intervene").click()
    press(page, "Discover concepts")
    page.get_by_role("button", name="Vegetables: present").last.click(timeout=120_000)
    page.get_by_role("button", name="Fruit: absent").last.click()
    expect(page.locator("p.lead").last).to_contain_text(re.compile("says (Carrots|Leek)"))


@pytest.mark.usefixtures("brief_networks")
def test_two_classes_and_six_images_on_dinov2(page, siglip, tmp_path):
    write_folder(tmp_path / "six", {name: data for name, data in photos(3).items() if "warm" in name})
    visit(page, "/Data?view=server-folder")
    enter(page, "Path", str(tmp_path / "six"))
    choose_backbone(page, "dinov2-small")
    build(page, "six")
    assert read_workspace("six").backbone == "dinov2-small"
    assert hcep_core.discover_concepts("six")["notes"][0].startswith("Too few images")
    tour(page, "six")
    visit(page, "/Hierarchy?ws=six&node=red")
    expect(page.get_by_text("no text encoder")).to_be_visible()


def test_class_names_alone(page, siglip):
    visit(page, "/Data?view=class-names")
    enter(page, "One name a line", "rocket\ncat\nteapot")
    build(page, "names")
    expect(page.locator("p.lead")).to_contain_text("This is cat")


@pytest.mark.usefixtures("brief_networks")
def test_users_text_stays_text_and_edits_retrain(page, tmp_path):
    x, labels = planted_embeddings(
        [f"{top}/{leaf} {n}" for n, top in enumerate(HOSTILE[:2]) for leaf in HOSTILE], per_class=20
    )
    write_folder(tmp_path, {f"{HOSTILE[4]}.png": image_bytes(COLOURS["warm/red"])})
    split = np.resize(["train", "train", "train", "val", "test"], len(x))
    np.savez(tmp_path / "a.npz", embeddings=x, labels=labels, files=[f"{HOSTILE[4]}.png"] * len(x), split=split)
    hcep_core.build_workspace(tmp_path / "a.npz", "hostile")
    hcep_core.discover_concepts("hostile", recipe="guided", sizes=[5])

    def nothing_became_markup():
        expect(
            page.locator('img[src="x"], img[src="b"], b:text-is("x"), strong:text-is("init"), .katex')
        ).to_have_count(0)

    tour(page, "hostile", nothing_became_markup)
    visit(page, f"/Hierarchy?ws={' '.join(HOSTILE)}".replace("+", "%2B"))
    assert " ".join(HOSTILE) in page.get_by_test_id("stAlert").inner_text().replace("\u2060", "")
    visit(page, "/Discover?ws=hostile")
    expect(page.locator(".st-key-concepts")).to_contain_text("![a](b) 0")
    page.locator("button.concept").first.click()
    press(page, "✗")
    nothing_became_markup()
    press(page, "Retrain with your 1 change")
    expect(page.get_by_role("button", name="Retrain")).to_have_count(0)
    assert read_workspace("hostile").status("edits") == "missing"


def test_a_workspace_deleted_under_a_tab_and_stale_links(page, tmp_path):
    hcep_core.build_workspace(save_planted(tmp_path / "a.npz"), "doomed")
    visit(page, "/Hierarchy?ws=doomed")
    delete_workspace("doomed")
    page.locator(".icicle button").last.click()
    expect(page.get_by_text("There is no workspace 'doomed'")).to_be_visible()
    for address in (
        "/Intervene?row=99999&set=999y.x&show=z",
        "/Explain?test=5&node=x&row=-1",
        "/Evaluate?view=mistakes&cell=1&level=9",
    ):
        visit(page, address)
        assert not errors(page)
    visit(page, "/Intervene?set=1y&model=older")
    expect(page.get_by_text("earlier concept model")).to_be_visible()
