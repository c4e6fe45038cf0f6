"""The Data page."""

import numpy as np
from playwright.sync_api import expect

import hcep_core
from hcep_core.store.workspace import read_workspace
from tests.browser import build, errors, press, settle, upload, visit
from tests.datasets.forms import GROUP, LABEL, PATH
from tests.samples import COLOURS, image_bytes, photos, planted_embeddings, write_zip


def pick(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()
    settle(page)
    page.keyboard.press("Escape")


def test_a_refused_source_is_read_as_the_pickers_say_and_built_so(page, tmp_path):
    columns = {"kind": LABEL, "*above*": GROUP, "sender": np.arange(24) // 2}
    np.savez(tmp_path / "odd.npz", embeddings=planted_embeddings(PATH, per_class=1)[0], **columns)
    visit(page, "/Data")
    upload(page, tmp_path / "odd.npz")
    expect(page.get_by_text("Its columns are 'kind', '*above*', 'sender'")).to_be_visible()
    pick(page, "Label column", "kind")
    expect(page.locator(".st-key-understood")).to_contain_text("24 images in 4 classes")
    pick(page, "Levels above the label", "*above*")
    expect(page.locator(".st-key-reading")).to_contain_text("Levels: '*above*'")
    pick(page, "Group column", "sender")
    expect(page.locator(".st-key-reading")).to_contain_text("Groups: 'sender'")
    page.reload()
    settle(page)
    assert not errors(page)
    build(page, "as picked")
    assert [record["label"] for record in hcep_core.label_images("as picked")] == PATH


def test_photos_are_added_and_wait_for_a_label(page, tmp_path, tiny_backbone):
    files = photos()
    hcep_core.build_workspace(write_zip(tmp_path / "a.zip", files), "growing", backbone=tiny_backbone)
    (tmp_path / "new.png").write_bytes(image_bytes(COLOURS["cool/blue"], 50))
    visit(page, "/Data?ws=growing&view=add-images")
    upload(page, tmp_path / "new.png")
    settle(page)
    press(page, "Add them")
    press(page, "Review them")
    expect(page.locator(".decision")).to_contain_text("The classifier says blue")
    page.keyboard.press("a")
    expect(page.locator("p.lead")).to_contain_text("Every image has a label")


def test_export_import_rename_and_delete(page):
    visit(page, "/Data?ws=imagenet&view=manage-workspaces")
    with page.expect_download() as saved:
        press(page, "Export as one file")
    upload(page, saved.value.path())
    expect(page.locator("p.lead")).to_contain_text("is your own")
    page.get_by_role("textbox", name="New name").fill("mine")
    press(page, "Rename")
    assert len(read_workspace("mine").tree) == 1374
    expect(page.get_by_role("button", name="Delete")).to_be_disabled()
    page.get_by_text("I want to delete").click()
    press(page, "Delete")
    expect(page.get_by_text("'mine' has been deleted.")).to_be_visible()
    assert "mine" not in [row["name"] for row in hcep_core.list_workspaces()]
