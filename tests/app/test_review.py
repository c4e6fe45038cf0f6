import csv
import io
import zipfile
from pathlib import Path

from playwright.sync_api import expect

import hcep_core
from hcep_core.store.transfer import rename_workspace
from tests.browser import build, choose_backbone, enter, errors, open_page, press, settle, upload, visit
from tests.samples import image_bytes, planted_embeddings, write_folder, write_zip

_, LABELS = planted_embeddings(noise=0.15)
KINDS = {
    "warm": [(220, 30, 30), (230, 220, 40)],
    "cool": [(30, 40, 220), (30, 200, 60)],
    "plain": [(25, 25, 25), (235, 235, 235)],
}


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=name).first.click()
    return Path(download.value.path()).read_bytes()


def test_the_whole_loop_from_a_zip_to_a_table_of_finer_labels(page, tmp_path, tiny_backbone):
    files = {
        f"{folder}/{kind}-{n}.png": image_bytes(colour, 100 * kind + n)
        for folder, colours in KINDS.items()
        for kind, colour in enumerate(colours)
        for n in range(20)
    }
    files["cool/stray.png"] = image_bytes(KINDS["warm"][0], 999)
    visit(page, "/Data")
    upload(page, write_zip(tmp_path / "loop.zip", files))
    choose_backbone(page, tiny_backbone)
    build(page, "loop")

    open_page(page, "Review")
    expect(page.locator(".decision")).to_contain_text("cool/stray.png")
    expect(page.locator(".decision")).to_contain_text("paths diverge at the first step: cool or warm")
    page.keyboard.press("a")
    expect(page.get_by_text("Labelled 'stray.png' as warm")).to_be_visible()

    open_page(page, "Discover")
    press(page, "Discover concepts")
    expect(page.get_by_role("button", name="Add to the tree")).to_be_visible(timeout=300_000)
    page.locator("button.concept").first.click()
    enter(page, "Name", "=mine")
    press(page, "Rename")
    press(page, "All concepts")
    press(page, "Add to the tree")
    expect(page.get_by_text("The machine gave a finer label to 121 images")).to_be_visible()
    expect(page.get_by_text("it is out of date")).to_be_visible()

    open_page(page, "Evaluate")
    expect(page.locator("p.lead")).to_contain_text("agrees with the label")
    open_page(page, "Intervene")
    expect(page.get_by_role("button", name="Retrain", exact=True)).to_be_visible()
    expect(page.locator(".switch").first).to_be_visible()
    open_page(page, "Review", "Unconfirmed")
    page.get_by_text("A class at a time").click()
    press(page, "Confirm all")
    expect(page.get_by_text("Last edit: Confirmed")).to_be_visible()

    open_page(page, "Data", "Take away")
    rows = list(csv.DictReader(io.StringIO(downloaded(page, "CSV").decode("utf-8-sig"))))
    assert len(rows) == 121
    assert {row["labelled_by"] for row in rows} == {"machine", "person"}
    assert any(row["label"].endswith("/=mine") for row in rows)
    kinds = {}
    for row in rows:
        kinds.setdefault(row["label"], set()).add(row["file"].replace("cool/stray.png", "warm/0").partition("-")[0])
    assert len(kinds) >= 6
    assert all(len(found) == 1 for found in kinds.values())
    assert b"121 images in" in downloaded(page, "HTML")
    press(page, "Pack the images")
    entries = zipfile.ZipFile(io.BytesIO(downloaded(page, "Zip of 121"))).infolist()
    assert sum(not entry.is_dir() for entry in entries) == 121  # a class with no image in a split has an empty folder
    assert not errors(page)


def labels_of(name):
    return [record["label"] for record in hcep_core.label_images(name)]


def test_deciding_from_the_keyboard(page, noisy):
    visit(page, f"/Review?ws={noisy}")
    before = labels_of(noisy)
    card = page.locator(".decision")

    def decide(*keys):
        row = card.get_attribute("data-row")
        for key in keys:
            page.keyboard.type(key) if len(key) > 10 else page.keyboard.press(key)
        expect(card).not_to_have_attribute("data-row", row)
        settle(page)
        return int(row)

    skipped = decide("ArrowRight")
    accepted, kept, dropped = decide("a"), decide("k"), decide("d")
    typed = decide("o", "A1/a dark crumb", "Enter")
    expect(page.get_by_text("This list dates from before the latest edits")).to_be_visible()
    now = labels_of(noisy)
    assert [now[row] for row in (accepted, dropped, typed)] == ["A/A1/A1x", None, "A/A1/a dark crumb"]
    assert [now[row] for row in (skipped, kept)] == [before[row] for row in (skipped, kept)]

    assert len(hcep_core.label_history(noisy)) == 4
    page.keyboard.press("u")
    expect(page.get_by_text("Last edit: Dropped")).to_be_visible()
    assert labels_of(noisy)[typed] == before[typed]
    press(page, "Redo")
    assert labels_of(noisy)[typed] == "A/A1/a dark crumb"
    press(page, "Undo")
    press(page, "Check again")
    expect(page.get_by_text("This list dates from before the latest edits")).to_have_count(0)
    page.reload()
    expect(page.locator("p.lead")).to_contain_text("5 labels are probably wrong")


def test_many_at_once_and_the_history(page, noisy, tmp_path):
    visit(page, f"/Review?ws={noisy}")
    press(page, "Accept the ticked")
    assert "No image is ticked" in errors(page)[0]
    page.get_by_role("button", name="Tick all").click()
    press(page, "Accept the ticked")
    expect(page.locator("p.lead")).to_contain_text("No label is left")
    assert labels_of(noisy)[:320] == LABELS.tolist()

    visit(page, f"/Review?ws={noisy}&view=duplicates")
    expect(page.get_by_role("button", name="Keep all")).to_be_visible()
    page.keyboard.press("1")
    expect(page.locator("p.lead")).to_contain_text("No duplicates are left")
    assert labels_of(noisy)[320] is None

    visit(page, f"/Review?ws={noisy}&view=find&like=50")
    page.get_by_role("checkbox").first.check()
    page.get_by_placeholder("A class, old or new").fill("<b>x")
    press(page, "Label the ticked")
    expect(page.get_by_text("as the new class <b>x")).to_be_visible()
    assert labels_of(noisy)[50] == "<b>x"

    visit(page, f"/Review?ws={noisy}&view=history")
    press(page, "Undo")
    assert labels_of(noisy)[50] == LABELS[50]
    (tmp_path / "fix.csv").write_text("row,label\n60,B1x\n")
    upload(page, tmp_path / "fix.csv")
    settle(page)
    press(page, "Apply the table")
    expect(page.get_by_text("Labels changed: 1.")).to_be_visible()


def test_a_correction_is_saved_for_its_image(page):
    rename_workspace("fashion", "corrected")
    visit(page, "/Intervene?ws=corrected")
    press(page, "Footwear: present")
    press(page, "Save for this image")
    press(page, "Reset")
    page.reload()
    expect(page.get_by_text("Saved for this image: Footwear present.")).to_be_visible()
    expect(page.get_by_role("button", name="Retrain with your 1 change")).to_be_visible()
    press(page, "Forget")
    expect(page.get_by_role("button", name="Retrain with")).to_have_count(0)


def test_unlabelled_images_are_sorted_by_typed_names(page, tmp_path, tiny_backbone):
    folder = write_folder(tmp_path / "loose", {f"{n}.png": image_bytes(seed=n) for n in range(12)})
    hcep_core.build_workspace(folder, "loose", backbone=tiny_backbone)
    visit(page, "/Review?ws=loose&view=unconfirmed")
    page.get_by_role("textbox", name="One name a line").fill("cat\ndog")
    page.get_by_role("button", name="Sort", exact=True).click()
    expect(page.get_by_text("Images that were given a machine label: 12")).to_be_visible()
