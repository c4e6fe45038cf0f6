"""Discovery by regions, on scenes of coloured squares seen by a backbone whose patches are their own colours."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import hcep_core
from hcep_core.backbones.base import Backbone
from hcep_core.backbones.openclip import OpenClipBackbone
from hcep_core.concepts.discovery import regions as locator
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.discovery.pipeline import find_concepts
from hcep_core.concepts.matching import RECOVERED_F1, f1_scores, match_by_f1
from hcep_core.concepts.parts import fit
from hcep_core.figures.overlays import marked
from hcep_core.patches.codes import Codebook
from hcep_core.patches.heatmaps import Box, hot_box
from hcep_core.runtime.training import Run
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.discover import patches
from hcep_core.tasks.discover.data import concept_data, sample_rows
from hcep_core.tasks.discover.names import name_concepts
from hcep_core.tasks.discover.patches import regions_for
from hcep_core.tasks.embed.words import vocabulary_for
from tests.samples import encoded
from tests.scenes import COUNT, KINDS, own_colours, write_scenes


@pytest.fixture
def kinds(home, tiny_backbone, brief_networks, tmp_path, monkeypatch):
    monkeypatch.setattr(OpenClipBackbone, "patch_features", own_colours)
    monkeypatch.setattr(fit, "_ATOMS", 24)
    kinds, _ = write_scenes(tmp_path / "scenes")
    hcep_core.build_workspace(tmp_path / "scenes" / "labels.csv", "scenes", backbone=tiny_backbone)
    return kinds


def worst_f1(name, kinds):
    records = sorted(hcep_core.label_images(name), key=lambda record: record["file"])
    paths = {path for record in records for path in record["concepts"] if path.startswith("Warm/")}
    members = np.array([[path in record["concepts"] for record in records] for path in paths]).reshape(-1, COUNT)
    return f1_scores(members, np.array([kinds == kind for kind in KINDS])).max(0, initial=0).min()


def test_scenes_are_split_by_regions_which_finds_what_whole_images_hide(hcep, kinds, tmp_path, monkeypatch):
    hcep("discover", "scenes", "--no-regions")
    assert worst_f1("scenes", kinds) < 0.7
    assert "part" not in {concept["origin"] for concept in hcep("concepts", "scenes")}
    assert "what lies where each label is" in hcep("discover", "scenes")["notes"][0]
    assert worst_f1("scenes", kinds) > 0.9
    assert "part" in {concept["origin"] for concept in hcep("concepts", "scenes")}

    monkeypatch.setattr(patches, "encoder_of", None)
    hcep("export", "scenes", tmp_path / "scenes.hcep")
    hcep("import", tmp_path / "scenes.hcep", "--name", "copy")
    assert hcep("labels", "copy") == hcep("labels", "scenes")
    hcep("discover", "copy", "--under", "Warm", "--absent")
    assert worst_f1("copy", kinds) > 0.9


def test_damaged_patches_are_made_again_and_new_images_are_estimated(hcep, kinds, tmp_path):
    stored = read_workspace("scenes").folder_of("patches") / "patches.safetensors"
    stored.write_bytes(bytes(stored.stat().st_size))
    assert "what lies where each label is" in hcep("discover", "scenes", "--under", "Warm")["notes"][0]
    write_scenes(tmp_path / "more", 10, seed=1)
    hcep("add", "scenes", tmp_path / "more" / "labels.csv")
    warm = [record["concepts"] for record in hcep("labels", "scenes") if "Warm" in record["concepts"]]
    assert all(any(path.startswith("Warm/") for path in concepts) for concepts in warm)


def test_without_patches_it_says_so_or_refuses(hcep, kinds, planted, monkeypatch):
    monkeypatch.setattr(OpenClipBackbone, "patch_features", Backbone.patch_features)
    (read_workspace("scenes").folder_of("patches") / "codes.npy").unlink()
    assert "gives no patch vectors" in hcep("discover", "scenes")["notes"][0]
    assert "gives no patch vectors" in hcep("discover", "scenes", "--regions", status=2)
    assert "no pictures" in hcep("discover", planted, "--regions", status=2)
    assert "Only the default" in hcep("discover", planted, "--regions", "--recipe", "guided", status=2)


def test_each_stage_of_the_codes_comes_nearer():
    vectors = np.random.default_rng(0).normal(size=(3000, 12)).astype(np.float32)
    book = Codebook.learn(vectors[:2000])
    codes = book.encode(vectors[2000:])
    books = [Codebook(book.centre, book.axes, book.words[:stages]) for stages in (1, 3, 20)]
    errors = [np.square(own.decode(codes) - vectors[2000:]).mean() for own in books]
    assert errors[0] > 2 * errors[1] > 4 * errors[2]


def test_an_exemplar_is_zoomed_in_on_its_hottest_area_alone():
    heat = np.zeros((10, 10))
    assert hot_box(heat) is None
    heat[1:3, 7:9] = 1
    heat[8, 0] = 0.9
    box = hot_box(heat)
    assert box == Box(0.7, 0.1, 0.9, 0.3)
    picture = Image.new("RGB", (400, 200))
    picture.paste((255, 0, 0), (280, 20, 360, 60))
    shown = np.asarray(Image.open(io.BytesIO(marked(encoded(picture, "WEBP"), box))))
    assert shown[48, 80, 0] > 200
    assert (shown[..., 0] > 200).mean() > 0.15  # it is 0.04 of the picture


def test_kitchens_is_split_into_things_without_the_model_or_the_dishes(home, monkeypatch):
    monkeypatch.setattr(patches, "encoder_of", None)
    workspace = read_workspace("kitchens")
    rows = sample_rows(workspace)
    full = concept_data(workspace, rows, workspace.tree)
    data = replace(full, y=0 * full.y, labels={top: full.labels[top] for top in full.provided.ids})
    options = DiscoveryOptions(under=("Fruit", "Egg", "Bread"))
    split = find_concepts(replace(data, regions=regions_for(workspace, rows, data, options, Run())[0]), options, Run())

    members = split.found.discovered_members[:, full.train_and_val]
    assert len(match_by_f1(members, full.columns(full.bank)[full.train_and_val].T, RECOVERED_F1)) >= 7
    assert len(split.found.tree.subtree(split.found.tree.index["Egg"])) < 10  # with its clutter it has 15 or more
    assert "always goes with 'Cheese'" in split.notes[0]
    names = name_concepts(split.found, data, vocabulary_for(workspace), (), split.clusterings).chosen
    assert {"apple", "banana"} <= set(names.values())


def test_the_locator_draws_on_the_cpu_whatever_the_device(monkeypatch):
    monkeypatch.setattr(locator, "_STEPS", 3)
    rng = np.random.default_rng(0)
    given = rng.normal(size=(1, 4, 3)).astype("f4"), rng.integers(4, size=(8, 3, 3, 1)), np.eye(8, 2, dtype="f4")
    on_gpu, on_cpu = (locator.train_locator(*given, Run(device=device)).weights for device in ("cuda", "cpu"))
    assert on_gpu.any()
    assert on_gpu.equal(on_cpu)
