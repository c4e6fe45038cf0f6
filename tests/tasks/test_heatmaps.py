"""`hcep explain --where`, and the heatmaps of steps and of concepts."""

import numpy as np
import pytest
from PIL import Image

import hcep_core
from hcep_core.backbones.base import Backbone
from hcep_core.backbones.images import decode_image
from hcep_core.backbones.openclip import OpenClipBackbone
from hcep_core.figures.overlays import overlay
from hcep_core.patches.heatmaps import FAINT
from hcep_core.store.bundled import EXAMPLES, example_embeddings
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks import heatmaps
from hcep_core.tasks.discover.heatmaps import concept_heatmaps
from hcep_core.tasks.discover.model import load_model
from hcep_core.tasks.heatmaps import Heatmaps, known_patches
from hcep_core.tasks.hierarchy.describe import (
    sample_rows,
)
from tests.samples import photos, write_folder

CAT = next(iter(example_embeddings().values()))


def peak(heatmap):
    heat = np.array(heatmap)
    y, x = (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) / heat.shape
    return x, y


def test_the_map_finds_a_cat_in_a_wide_photo_that_is_stored_on_its_side(hcep, siglip, tmp_path):
    wide = Image.new("RGB", (900, 400), (120, 120, 120))
    wide.paste(Image.open(EXAMPLES / "cat.jpg").resize((300, 200)), (590, 10))
    exif = Image.Exif()
    exif[0x0112] = 6
    wide.rotate(90, expand=True).save(tmp_path / "wide.jpg", exif=exif)
    (record,) = hcep("explain", "imagenet", tmp_path / "wide.jpg", "--out", tmp_path / "maps")
    x, y = peak(record["path"][-1]["heatmap"])
    assert x > 0.65
    assert y < 0.55
    saved = sorted((tmp_path / "maps").iterdir())
    assert len(saved) == len(record["path"])
    assert Image.open(saved[-1]).size == (900, 400)


def test_an_example_needs_no_model_and_keeps_its_answer(hcep, monkeypatch, tmp_path):
    monkeypatch.setattr(heatmaps, "encoder_of", None)
    (tmp_path / "bad.jpg").write_text("text")
    mapped, bad = hcep("explain", "imagenet", EXAMPLES / "coffee.jpg", tmp_path / "bad.jpg", "--where")
    assert "error" in bad
    assert all(np.shape(step.pop("heatmap")) == (14, 14) for step in mapped["path"])
    assert [mapped] == hcep("explain", "imagenet", EXAMPLES / "coffee.jpg")
    assert mapped["path"][0]["name"] == "physical entity"


def test_overlays_replace_no_file(hcep, tmp_path):
    cat = EXAMPLES / "cat.jpg"
    first, _ = hcep("explain", "imagenet", cat, cat, "--out", tmp_path / "maps")
    assert len(list((tmp_path / "maps").iterdir())) == 2 * len(first["path"])
    assert "Give a folder" in hcep("explain", "imagenet", cat, "--out", cat, status=2)


def test_embeddings_and_a_backbone_without_patches_give_null(hcep, planted, tiny_backbone, tmp_path, monkeypatch):
    records = hcep("explain", planted, tmp_path / "planted.npz", "--where")
    assert {step["heatmap"] for record in records for step in record["path"]} == {None}
    folder = write_folder(tmp_path / "photos", photos())
    hcep_core.build_workspace(folder, "colours", backbone=tiny_backbone)
    red = folder / "warm/red/0.png"
    assert np.shape(hcep("explain", "colours", red, "--where")[0]["path"][-1]["heatmap"]) == (2, 2)
    monkeypatch.setattr(OpenClipBackbone, "patch_features", Backbone.patch_features)
    (record,) = hcep("explain", "colours", red, "--where")
    assert (record["label"], record["path"][-1]["heatmap"]) == ("red", None)


def test_what_is_not_in_a_photo_has_an_empty_map(home):
    workspace = read_workspace("imagenet")
    tree = workspace.tree
    maps = Heatmaps(workspace, known_patches(workspace, CAT))
    tabby, bus = tree.index["n02123045"], tree.index["n04146614"]
    present, absent = maps.of_nodes([tabby, bus])
    assert present.max() > 0.7
    assert absent.max() < FAINT
    assert np.array_equal(maps.between(tabby, bus), -maps.between(bus, tabby))


@pytest.mark.parametrize("name", ["fashion", "kitchens", "supermarket"])
def test_the_bundled_patches_are_those_of_the_demos_photos(home, siglip, name):
    workspace = read_workspace(name)
    images = workspace.images
    rows = sample_rows(images)
    assert all(known_patches(workspace, images.embeddings[row]) for row in rows)
    computed = siglip.embed_patches(decode_image(images.thumbnail(rows[0])))
    assert (computed.vectors * known_patches(workspace, images.embeddings[rows[0]]).vectors).sum(-1).mean() > 0.97


def test_a_demos_codes_are_those_of_its_own_images(home):
    for name in ("fashion", "kitchens", "supermarket"):
        workspace = read_workspace(name)
        codes = heatmaps.stored_codes(workspace)
        rows = sample_rows(workspace.images)
        whole = np.array([known_patches(workspace, workspace.images.embeddings[row]).vectors for row in rows])
        decoded = codes.book.decode(codes.codes[[codes.number_of(row) for row in rows]])
        likeness = np.einsum("arcd,brcd->ab", whole, decoded / np.linalg.norm(decoded, axis=-1, keepdims=True))
        assert likeness.argmax(1).tolist() == list(range(len(rows)))


def test_a_plain_picture_has_empty_maps_in_every_demo(hcep, siglip, tmp_path):
    Image.new("RGB", (300, 200), (190, 190, 180)).save(tmp_path / "plain.png")
    for name in ("imagenet", "fashion", "supermarket"):
        (record,) = hcep("explain", name, tmp_path / "plain.png", "--where")
        assert max(np.max(step["heatmap"]) for step in record["path"]) < FAINT


def test_a_small_things_map_is_hot_in_scenes_that_have_it_and_empty_in_the_rest(home):
    workspace = read_workspace("kitchens")
    model = load_model(workspace)
    egg = model.network.tree.index["Egg"]
    rows = model.rows[model.data.test][:72]
    patches = [known_patches(workspace, workspace.images.embeddings[row]) for row in rows]
    peaks = np.array([concept_heatmaps(workspace, model.exemplars, own)[egg].max() for own in patches])
    has_one = model.test_truth[:72, egg] == 1
    assert np.median(peaks[has_one]) > FAINT > np.quantile(peaks[~has_one], 0.75)


@pytest.mark.parametrize("colour", ["#00A2FF", "white", "#F0E442", "black"])
def test_a_map_shows_on_any_colour(colour):
    heat = np.pad(np.ones((4, 4)), 4)
    lightness = np.asarray(overlay(Image.new("RGB", (240, 240), colour), heat).convert("L")).astype(int)
    assert np.ptp(lightness[120]) > 150
