import numpy as np
from playwright.sync_api import expect

import hcep_core
from tests.browser import build, errors, settle, upload, visit
from tests.datasets.forms import GROUP, LABEL, PATH
from tests.samples import planted_embeddings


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
