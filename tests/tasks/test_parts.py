"""Parts as concepts of a workspace: discovering, listing, scoring, editing and following them."""

import json
import shutil

import numpy as np
import pytest

import hcep_core
from hcep_core.backbones.openclip import OpenClipBackbone
from hcep_core.concepts.matching import f1_scores
from hcep_core.concepts.parts import fit
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.discover import patches
from hcep_core.tasks.discover.edit import Editor
from hcep_core.tasks.explain import Answer
from hcep_core.tasks.heatmaps import known_patches
from hcep_core.tasks.localisation import score_localisation
from hcep_core.tasks.parts import PhotoParts, edited_parts
from tests.samples import image_bytes, write_folder
from tests.scenes import KINDS, own_colours, write_scenes


@pytest.fixture
def scenes(home, tiny_backbone, brief_networks, tmp_path, monkeypatch):
    """Each scene's kind and place. The workspace has no label but the meaningless class."""
    monkeypatch.setattr(OpenClipBackbone, "patch_features", own_colours)
    monkeypatch.setattr(fit, "_ATOMS", 24)
    marks = write_scenes(tmp_path / "scenes", 90)
    (tmp_path / "scenes/labels.csv").unlink()
    hcep_core.build_workspace(tmp_path / "scenes", "scenes", backbone=tiny_backbone)
    return marks


def part_of(kind, kinds, first=0):
    """The path of the part whose images best match a kind's, and their F1."""
    records = hcep_core.label_images("scenes")[first:]
    paths = [concept["path"] for concept in hcep_core.list_concepts("scenes") if concept["origin"] == "part"]
    scores = f1_scores(
        np.array([[path in own["concepts"] for own in records] for path in paths]), (kinds == kind)[None]
    )
    return paths[scores.argmax()], scores.max()


def test_boxes_score_the_parts_and_boxes_in_the_wrong_places_do_not(hcep, scenes, tiny_backbone, tmp_path):
    kinds, places = scenes
    elsewhere = np.random.default_rng(0).integers(9, size=len(places))

    def box(label, cell):
        return {"label": label, "bounding_box": [cell % 3 / 3, cell // 3 / 3, 1 / 3, 1 / 3]}

    labels = {
        f"0{number:03}": [box(kind, places[number]), box("nothing", elsewhere[number])]
        for number, kind in enumerate(kinds)
        if kind
    }
    (tmp_path / "scenes/labels.json").write_text(json.dumps({"classes": None, "labels": labels}))
    hcep_core.build_workspace(tmp_path / "scenes", "boxed", backbone=tiny_backbone)
    hcep("discover", "boxed", "--recipe", "parts")
    scores = {own["object"]: own for own in score_localisation(read_workspace("boxed"))["parts"]}
    assert scores.pop("nothing")["auc"] < 0.7
    assert scores
    for score in scores.values():
        assert score["auc"] > max(0.9, score["by_position"] + 0.1)


def test_parts_come_from_the_builds_own_pass_and_are_scored_where_they_lie(hcep, scenes, tmp_path, monkeypatch):
    kinds, places = scenes
    monkeypatch.setattr(patches, "encoder_of", None)
    report = hcep("discover", "scenes", "--recipe", "parts")
    assert {"ours", "started_hisae", "untrained_hisae", "kmeans", "random_patches", "flat_sae"} < report[
        "controls"
    ].keys()
    assert report["n_discovered"] == sum(concept["discovered"] for concept in hcep("concepts", "scenes"))
    assert min(part_of(kind, kinds)[1] for kind in KINDS) > 0.9

    red, _ = part_of("red", kinds)
    out = tmp_path / "scores.npz"
    assert hcep("scores", "scenes", out, "--maps") == {"file": str(out)}
    stored = np.load(out)
    assert stored["paths"].tolist() == [concept["path"] for concept in hcep("concepts", "scenes")]
    assert stored["files"].tolist() == read_workspace("scenes").images.files()
    column = stored["paths"].tolist().index(red)
    assert ((stored["scores"][:, column] >= 0.5) == (kinds == "red")).mean() > 0.95
    rows, columns = np.divmod(stored["maps"][kinds == "red", column].reshape(-1, 36).argmax(1), 6)
    assert np.array_equal(rows // 2 * 3 + columns // 2, places[kinds == "red"])

    hcep("scores", "scenes", out, "--concept", red)
    assert np.load(out)["scores"].shape == (90, 1)
    out.write_text("mine")
    assert "--replace" in hcep("scores", "scenes", out, status=2)
    assert "No concept" in hcep("scores", "scenes", tmp_path / "other.npz", "--concept", "wheel", status=2)
    assert not (tmp_path / "other.npz").exists()


def test_edits_follow_a_rediscovery_and_reach_the_model_and_added_images(hcep, scenes, tmp_path):
    kinds, _ = scenes
    hcep("discover", "scenes", "--recipe", "parts")
    hcep("concepts", "scenes", "--rename", f"{part_of('red', kinds)[0]}=tomato")
    hcep("discover", "scenes", "--seed", 5)
    assert part_of("red", kinds)[0].endswith("tomato")

    editor = Editor(read_workspace("scenes"))
    yellow = editor.find(part_of("yellow", kinds)[0])
    editor.hide(yellow)
    added, _ = write_scenes(tmp_path / "more", 20, seed=1)
    (tmp_path / "more/labels.csv").unlink()
    hcep("add", "scenes", tmp_path / "more")
    assert part_of("red", added, first=90) == (part_of("red", np.concatenate([kinds, added]))[0], 1)
    hcep("retrain", "scenes")
    answer = hcep("intervene", "scenes", "0000.png", "--set", "tomato=on")
    assert [value for path, value in answer["after"]["concepts"].items() if path.endswith("tomato")] == [1]
    assert editor.tree.titles[yellow] not in answer["after"]["concepts"]


def test_lost_patches_come_from_the_files_or_else_the_thumbnails(hcep, scenes, tmp_path, monkeypatch):
    fetched = []
    fetch = patches.Originals.fetch
    monkeypatch.setattr(patches.Originals, "fetch", lambda self, row: (fetch(self, row), fetched.append(row))[0])
    for expected in (90, 0):
        fetched.clear()
        (read_workspace("scenes").folder_of("patches") / "codes.npy").write_bytes(b"")
        patches.store_patches("scenes")
        assert read_workspace("scenes").status("patches") == "ready"
        assert len(fetched) == expected
        shutil.rmtree(tmp_path / "scenes", ignore_errors=True)


def test_a_run_that_finds_nothing_says_what_to_try(hcep, scenes, tiny_backbone, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "blob.npz", embeddings=rng.normal(size=(80, 16)), labels=["a", "b"] * 40)
    hcep("build", tmp_path / "blob.npz", "--name", "blob")
    assert "build the workspace from the pictures" in hcep("discover", "blob")["notes"][-1]
    assert "no pictures" in hcep("discover", "blob", "--recipe", "parts", status=2)
    assert "without discovery" in hcep("discover", "scenes", "--recipe", "parts", "--no-discovery", status=2)

    monkeypatch.setattr("hcep_core.concepts.discovery.recipes.default.fit_clusterings", lambda *given: [])
    hcep("discover", "scenes", "--max-concepts", 5)
    assert [concept["origin"] for concept in hcep("concepts", "scenes")].count("part") == 5
    noise = {f"{number}.png": image_bytes((128, 128, 128), number) for number in range(30)}
    hcep("build", write_folder(tmp_path / "noise", noise), "--name", "noise", "--backbone", tiny_backbone)
    *_, why, what_next = hcep("discover", "noise", "--recipe", "parts")["notes"]
    assert "No stable part" in why
    assert "another backbone" in what_next


def test_the_demo_tells_a_step_by_parts_without_the_model(home, monkeypatch):
    monkeypatch.setattr(patches, "encoder_of", None)
    workspace = read_workspace("shelves")
    answer = Answer(workspace, workspace.images.embeddings[0])
    node, rival = answer.siblings(answer.path[-1])[:2]
    seen = PhotoParts(workspace, edited_parts(workspace), known_patches(workspace, answer.embedding))
    carriers = seen.carriers(node, rival)
    assert {workspace.leaves[row] for carrier in carriers for row in carrier.exemplars} == {node}
    assert all(0 not in carrier.exemplars for carrier in carriers)
    assert {carrier.id for carrier in carriers}.isdisjoint(carrier.id for carrier in seen.carriers(rival, node))
