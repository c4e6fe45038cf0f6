"""The Explain page's maps, short path and "why not", and the maps on Intervene."""

import re

from playwright.sync_api import expect

import hcep_core
from hcep_core.store.bundled import EXAMPLES
from hcep_core.store.workspace import read_workspace
from tests.browser import errors, serving, upload, visit
from tests.samples import photos, save_planted, write_folder


def legend(page):
    return page.locator(".legend .shown")


def test_pointing_at_a_step_switches_the_map_and_clicking_keeps_it(page):
    visit(page, "/Explain?ws=fashion")
    expect(page.locator(".step")).to_have_count(3)
    first, *_, last = page.locator(".step b").all_inner_texts()
    expect(legend(page)).to_contain_text(last)
    page.locator(".step").first.hover()
    expect(legend(page)).to_contain_text(first)
    page.locator("h3").first.hover()
    expect(legend(page)).to_contain_text(last)
    page.locator(".step > button").first.click()
    expect(page.get_by_text("Against its rivals")).to_be_visible()
    page.locator("h3").first.hover()
    expect(legend(page)).to_contain_text(first)
    expect(page.locator(".stack img.shown")).to_have_count(1)


def test_a_long_path_is_folded_and_drops_the_constant_column(page):
    visit(page, "/Explain?ws=imagenet&example=cat.jpg")
    expect(page.locator(".step:visible")).to_have_count(3)
    expect(page.locator(".st-key-path")).not_to_contain_text("coefficient")
    page.locator("summary", has_text="physical entity").click()
    assert page.locator(".step:visible").count() > 8
    visit(page, "/Explain?ws=imagenet&example=cat.jpg&method=hierarchical-omp")
    expect(page.locator(".st-key-path")).to_contain_text("coefficient")


def test_text_prototypes_are_not_passed_off_as_the_papers(page):
    for workspace, notices in {"imagenet": 1, "fashion": 0}.items():
        visit(page, f"/Explain?ws={workspace}")
        expect(page.get_by_text("Its search, best first")).to_be_visible()
        expect(page.get_by_text("made for prototypes from images")).to_have_count(notices)


def test_why_not_a_typed_class(page):
    visit(page, "/Explain?ws=fashion")
    box = page.get_by_role("combobox", name="Why not another class?")
    box.click()
    box.fill("sanda")
    page.get_by_role("option", name="Sandal").click()
    expect(page).to_have_url(re.compile("rival=Footwear%2FSandal"))
    expect(page.locator(".st-key-why-not")).to_contain_text("The paths part after Footwear")
    expect(page.locator(".st-key-why-not img")).to_have_count(10)
    expect(legend(page)).to_contain_text("Sandal")


def test_an_upload_and_a_stored_image_get_their_maps_on_demand(page, siglip, tmp_path):
    write_folder(tmp_path, {"cup.jpg": (EXAMPLES / "coffee.jpg").read_bytes() + b"\0"})
    visit(page, "/Explain?ws=imagenet")
    upload(page, tmp_path / "cup.jpg")
    expect(legend(page)).to_contain_text(re.compile("where it sees (espresso|.*cup|coffee)"))
    hcep_core.build_workspace(write_folder(tmp_path / "few", photos(3)), "few")
    visit(page, "/Explain?ws=few&row=0")
    expect(legend(page)).to_be_visible()


def test_embeddings_alone_get_a_plain_message(page, tmp_path):
    hcep_core.build_workspace(save_planted(tmp_path / "a.npz"), "unseen")
    visit(page, "/Explain?ws=unseen&rival=nothing")
    expect(page.get_by_text("only the embedding is here")).to_be_visible()
    assert not errors(page)


def test_without_the_model_the_demos_show_maps_and_a_download_waits_for_a_click(browser, siglip, tmp_path, monkeypatch):
    monkeypatch.setenv("HCEP_HOME", str(tmp_path))
    hcep_core.build_workspace(write_folder(tmp_path / "own", photos(3)), "own")
    no_model = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    with serving(tmp_path, **no_model) as (url, _), browser.new_context(base_url=url) as context:
        page = context.new_page()
        visit(page, "/Intervene?ws=kitchens")
        page.locator(".scroll .item").first.hover()
        expect(legend(page)).to_contain_text(page.locator(".scroll .item b").first.inner_text())
        for name in ("kitchens", "fashion", "supermarket"):
            visit(page, f"/Explain?ws={name}&row=1")
            expect(legend(page)).to_be_visible()
        visit(page, "/Discover?ws=supermarket")
        expect(page.get_by_text("A yellow outline")).to_be_visible()
        visit(page, "/Explain?ws=own")
        page.get_by_role("button", name="Download the model").click()
        expect(page.get_by_text("the download failed")).to_be_visible()


def test_two_methods_part_where_their_paths_first_differ_and_the_beam_reaches_the_top(page):
    workspace = read_workspace("imagenet")
    tree = workspace.tree
    answers = set()
    for beam in (1, 32):
        default, searched = (
            hcep_core.explain_files("imagenet", [EXAMPLES / "cat.jpg"], method=method, beam=beam)[0]
            for method in ("exact", "hierarchical-omp")
        )
        paths = (tree.path(tree.index[record["leaf"]]) for record in (searched, default))
        own, preferred = next(pair for pair in zip(*paths, strict=False) if pair[0] != pair[1])
        visit(page, f"/Explain?ws=imagenet&example=cat.jpg&method=hierarchical-omp&beam={beam}")
        expect(page.locator("p.lead")).to_contain_text(searched["label"])
        expect(page.locator("p.lead")).to_contain_text(
            f"at {tree.names[own]} the default method prefers {tree.names[preferred]}"
        )
        answers.add(searched["label"])
    assert len(answers) == 2
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").first.click()
    assert "unfamiliar" in download.value.path().read_text().splitlines()[0]
