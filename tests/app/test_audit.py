import io
import zipfile

from playwright.sync_api import expect

from hcep_core.store.transfer import delete_workspace
from tests.browser import errors, press, upload, visit


def test_the_planted_example_is_judged_repaired_and_explained(page, tmp_path):
    visit(page, "/Audit")
    expect(page.get_by_test_id("stAlert")).to_contain_text("is planted")
    first = page.locator(".card").first
    expect(first.locator("h4")).to_contain_text("'Pear'")
    expect(first.locator("img")).to_have_count(12)
    press(page, "A shortcut")
    press(page, "Repair it")
    press(page, "Repair the model")
    expect(page.locator("p.lead")).to_contain_text("that the repair did not see", timeout=180_000)
    with page.expect_download() as saved:
        page.get_by_role("button", name="The repaired model").click()
    assert "model.safetensors" in zipfile.ZipFile(io.BytesIO(saved.value.path().read_bytes())).namelist()

    visit(page, "/Evaluate?ws=tagged&view=mistakes")
    expect(page.locator("p.lead")).to_contain_text("Your model makes")
    page.locator(".st-key-mistakes button.tile", has_text="model: Pear").first.click()
    expect(page.locator(".st-key-own-model")).to_contain_text("Your model says Pear")
    expect(page.locator(".st-key-own-model")).to_contain_text("Hierarchical OMP on its own features")
    assert not errors(page)

    visit(page, "/Audit?ws=tagged&view=classes")
    page.get_by_text("Audit another model").click()
    (tmp_path / "<b>.onnx").write_text("no model")
    upload(page, tmp_path / "<b>.onnx")
    press(page, "Audit this model")
    expect(page.get_by_test_id("stAlertContentError")).to_contain_text("does not load")
    press(page, "Dismiss")
    expect(page.locator("p.lead")).to_contain_text("3 are matched")
    page.goto("about:blank")
    delete_workspace("tagged")
