import re

import numpy as np
import pytest

import hcep_core
from hcep_core.pursuit.solvers.registry import SOLVERS
from hcep_core.store.bundled import EXAMPLES
from hcep_core.store.workspace import read_workspace
from tests.samples import COLOURS, image_bytes, photos, planted_embeddings, write_folder, write_zip


def test_list(hcep):
    rows = {row["name"]: row for row in hcep("list")}
    assert list(rows) == ["imagenet", "fashion", "kitchens", "shelves", "supermarket", "tagged"]
    assert rows["imagenet"].items() >= {"backbone": "siglip-base", "n_images": 0, "n_classes": 1000}.items()


def test_explain_goes_on_past_a_bad_file(hcep, tmp_path):
    (tmp_path / "empty.jpg").touch()
    bad, cat = hcep("explain", "imagenet", tmp_path / "empty.jpg", EXAMPLES / "cat.jpg")
    assert bad == {"file": str(tmp_path / "empty.jpg"), "error": "the file is empty"}
    assert cat.keys() >= {"file", "label", "leaf", "confidence", "path"}
    assert cat["path"][-1].keys() >= {"id", "name", "coefficient"}
    assert cat["path"][-1]["id"] == cat["leaf"]
    assert "domestic cat" in [step["name"] for step in cat["path"]]


def test_imagenet_accuracy_on_real_photos(hcep, real_data):
    report = hcep("evaluate", "imagenet", "--test", real_data / "imagenet-sample.npz", "--method", "exact")
    assert report["n_test"] == 500
    assert report["methods"]["exact"]["precision"] > 0.93


@pytest.mark.parametrize(
    ("hierarchy", "top_id"),
    [("folders", "cool"), ("wordnet", r"n\d{8}"), ("induce", r"group \d+/"), ("tree.txt", "odd")],
)
def test_build_then_explain(hcep, tiny_backbone, tmp_path, monkeypatch, hierarchy, top_id):
    monkeypatch.chdir(
        write_folder(
            tmp_path, {"tree.txt": "odd\n red\n blue\nyellow\ngreen", "new.png": image_bytes(COLOURS["cool/blue"], 99)}
        )
    )
    write_zip(tmp_path / "data.zip", photos() | {"warm/red/broken.jpg": b"x"})
    report = hcep("build", "data.zip", "--name", "colours", "--backbone", tiny_backbone, "--hierarchy", hierarchy)
    assert report.items() >= {"name": "colours", "n_images": 20, "n_classes": 4}.items()
    assert report.keys() >= {"n_nodes", "warnings"}
    assert [item["file"] for item in report["skipped"]] == ["warm/red/broken.jpg"]
    steps = hcep("explain", "colours", "new.png")[0]["path"]
    tree = read_workspace("colours").tree
    to_blue = tree.path(tree.leaves_of(["cool/blue"])[0])
    assert [(step["id"], step["name"]) for step in steps] == [(tree.ids[node], tree.names[node]) for node in to_blue]
    assert re.fullmatch(top_id, steps[0]["id"])
    assert steps[-1]["name"] == "blue"


def test_adding_images_embeds_only_those_and_warns_of_duplicates(hcep, tiny_backbone, tmp_path):
    build = (
        "build",
        write_folder(tmp_path / "data", photos(prefix="train/")),
        "--name",
        "w",
        "--backbone",
        tiny_backbone,
    )
    assert hcep(*build)["n_embedded"] == 20
    write_folder(
        tmp_path / "data",
        {"test/warm/red/new.png": image_bytes(seed=50), "test/warm/red/old.png": photos()["warm/red/0.png"]},
    )
    report = hcep(*build)
    assert report["n_embedded"] == 1
    assert any("close relative" in warning and "old.png" in warning for warning in report["warnings"])


def test_class_names_alone(hcep, tiny_backbone, tmp_path):
    write_folder(tmp_path, {"names.txt": "cat, dog, oak, pine"})
    report = hcep("build", tmp_path / "names.txt", "--name", "w", "--backbone", tiny_backbone, "--hierarchy", "wordnet")
    assert (report["n_images"], report["n_classes"], report["n_nodes"]) == (0, 4, 6)
    assert "no test images" in hcep("evaluate", "w", status=2)


def test_evaluate_and_geometry(hcep, planted):
    report = hcep("evaluate", planted)
    assert report["n_test"] == 64
    assert list(report["methods"]) == list(SOLVERS)
    for scores in report["methods"].values():
        assert scores.keys() >= {"accuracy", "precision", "recall", "seconds", "head_accuracy"}
        assert scores["accuracy"] > 0.7
    few = hcep("evaluate", planted, "--shots", 1, "--method", "exact")
    assert few["methods"]["exact"]["accuracy"] < report["methods"]["exact"]["accuracy"]
    geometry = hcep("geometry", planted)
    assert all("shuffled" in geometry[key] for key in ("orthogonality", "cones", "simplex"))
    assert geometry["cones"]["half_angle"] < geometry["cones"]["shuffled"]["half_angle"]


@pytest.mark.usefixtures("brief_baselines")
def test_discover_and_intervene(hcep, planted, tmp_path):
    assert "hcep discover planted" in hcep("intervene", planted, "test", status=2)
    report = hcep("discover", planted, "--recipe", "guided", "--size", 3, "--size", 5, "--seed", 1)
    assert report.keys() >= {
        "task_accuracy",
        "cem_accuracy",
        "provided_auc",
        "discovered_auc",
        "n_discovered",
        "n_matched",
        "bank_size",
    }
    assert report["intervened_accuracy"].keys() == {"provided", "discovered", "all"}
    np.savez(tmp_path / "one.npz", embeddings=planted_embeddings()[0][:1])
    result = hcep("intervene", planted, tmp_path / "one.npz", "--set", "A=on", "--set", "B/B2/B2y=on", "--set", "A=off")
    assert result["before"].keys() == result["after"].keys() == {"label", "probabilities", "concepts"}
    assert (result["before"]["label"], result["after"]["label"], result["after"]["concepts"]["B"]) == ("A1x", "B2y", 1)
    assert result == hcep_core.intervene(
        planted, planted_embeddings()[0][0], [("A", True), ("B2y", True), ("A", False)]
    )
    everything = [part for concept in result["after"]["concepts"] for part in ("--set", f"{concept}=correct")]
    assert hcep("intervene", planted, "test", *everything)["after"]["accuracy"] == report["intervened_accuracy"]["all"]
    assert "No concept is named 'C'" in hcep("intervene", planted, "test", "--set", "C=on", status=2)


@pytest.mark.usefixtures("brief_networks")
def test_without_a_bank_there_is_no_truth_for_discovered_concepts(hcep, tmp_path):
    x, labels = planted_embeddings()
    concepts = np.column_stack([np.char.startswith(labels, "A"), np.ones(len(x))])
    np.savez(tmp_path / "a.npz", embeddings=x, labels=labels, concepts=concepts, concept_names=["first", "always"])
    hcep("build", tmp_path / "a.npz", "--name", "w")
    report = hcep("discover", "w", "--no-bank", "--size", 3)
    assert report["n_discovered"] > 0
    assert report["discovered_auc"] is report["intervened_accuracy"]["discovered"] is None
    assert "'always' is the same in every training image" in report["notes"][0]
    assert "no true labels" in hcep("intervene", "w", "test", "--set", "first/1=correct", status=2)


def test_a_file_that_names_another_backbone_by_its_hub_id_is_refused(hcep, tmp_path):
    np.savez(tmp_path / "a.npz", embeddings=np.ones((1, 768)), backbone="facebook/dinov2-small")
    assert "was embedded by dinov2-small" in hcep("explain", "imagenet", tmp_path / "a.npz", status=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "nowhere", "a.jpg"], "no workspace 'nowhere'"),
        (["explain", "imagenet", "a.jpg"], "no such file"),
        (["explain", "imagenet", "a.jpg", "--method", "magic"], "Unknown method"),
        (["build", "nowhere", "--name", "w"], "does not exist"),
        (["build", "shapes", "--name", "../w"], "cannot name a workspace"),
        (["build", "shapes", "--name", "fashion"], "exists"),
        (["build", "imagenet-1k", "--name", "w"], "--from"),
        (["discover", "imagenet"], "needs labelled training and test images"),
        (["evaluate"], "Missing argument"),
        (["reproduce", "magic"], "Unknown experiment"),
    ],
)
def test_mistakes_are_one_line(hcep, arguments, message):
    assert message in hcep(*arguments, status=2)
