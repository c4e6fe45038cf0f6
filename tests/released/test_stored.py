"""Workspaces as release 1.0.0 wrote them, with every optional part, and the answers that it gave on them.

Never regenerate these fixtures: they stand for what users have stored.
"""

import json
import zipfile
from dataclasses import asdict

import pytest

import hcep_core
from hcep_core.store.results import read_report, scored_images
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.discover.model import load_edits, named_tree
from hcep_core.tasks.discover.retrain import retrain
from hcep_core.tasks.evaluate import current_evaluation
from hcep_core.tasks.geometry import current_map
from hcep_core.tasks.hierarchy import edit as hierarchies
from tests.samples import ROOT

FIXTURES = ROOT / "tests/fixtures"
ANSWERS = json.loads((FIXTURES / "format-1-answers.json").read_bytes())


@pytest.fixture(params=[(name, way) for name in ANSWERS for way in ("in place", "imported")], ids=" ".join)
def stored(request, home):
    name, way = request.param
    file = FIXTURES / f"format-1-{name}.hcep"
    if way == "imported":
        return hcep_core.import_workspace(file)
    with zipfile.ZipFile(file) as archive:
        archive.extractall(home / "workspaces" / name)
    return name


def test_every_part_opens(stored):
    workspace = read_workspace(stored)
    assert len(ANSWERS[stored]["parts"]) == 9
    assert {workspace.status(part) for part in ANSWERS[stored]["parts"]} == {"ready"}
    assert workspace.tree.names == ANSWERS[stored]["tree"]
    assert workspace.images.thumbnail(0).startswith(b"RIFF")
    assert len(scored_images(workspace)[0]) == 64
    assert current_evaluation(workspace).report["curves"]["beam"]
    assert current_map(workspace).method == "UMAP"
    assert workspace.read_json("baselines", "baselines.json")[0]["model"] == "Black box"
    assert asdict(load_edits(workspace)).items() >= ANSWERS[stored]["edits"].items()


def test_the_answers_are_the_releases(stored):
    expected = ANSWERS[stored]
    report = hcep_core.evaluate_workspace(stored, methods=["exact", "omp"])
    assert {method: scores["accuracy"] for method, scores in report["methods"].items()} == expected["accuracy"]
    result = hcep_core.intervene(stored, "red.png", {"renamed": False, "B": True})
    for when in ("before", "after"):
        for key in ("probabilities", "concepts"):
            assert result[when][key] == pytest.approx(expected["one_image"][when][key], abs=1e-4)
    result = hcep_core.intervene_on_test_set(stored, {"renamed": "correct", "B": "correct"})
    assert result.items() >= expected["test_set"].items()


def test_the_releases_default_recipe_opens_as_guided_and_lists_its_concepts(stored):
    report = read_report(read_workspace(stored))
    assert report["recipe"] == ("paper" if "paper" in stored else "guided")
    assert len(report["labels_used"]) > len(report["provided"]) == 2
    listed = hcep_core.list_concepts(stored)
    edits = ANSWERS[stored]["edits"]
    tree = named_tree(read_workspace(stored))
    kept = {
        name for id, name in zip(tree.ids, tree.names, strict=True) if id not in (*edits["merged"], *edits["hidden"])
    }
    assert {concept["name"] for concept in listed} == kept
    assert all(record["concepts"] for record in hcep_core.label_images(stored))


@pytest.mark.usefixtures("brief_networks")
def test_edits_go_on_from_where_they_were(stored):
    before = named_tree(read_workspace(stored))
    retrain(stored)
    tree = named_tree(read_workspace(stored))
    edits = ANSWERS[stored]["edits"]
    assert {*tree.ids} == {*before.ids} - {*edits["merged"], *edits["hidden"]}
    assert all(tree.names[tree.index[id]] == before.names[before.index[id]] for id in tree.ids)
    for _ in range(2):
        hierarchies.undo(read_workspace(stored))
    assert read_workspace(stored).tree == read_workspace(stored).images.tree


def test_labels_can_be_edited_and_undoing_that_revives_every_part(stored, tmp_path):
    (tmp_path / "table.csv").write_text("row,label\n0,B2y\n1,(drop)\n")
    before = hcep_core.label_images(stored)
    assert hcep_core.relabel_images(stored, tmp_path / "table.csv")["changed"] == 2
    workspace = read_workspace(stored)
    assert workspace.manifest["format"] == 3
    assert {workspace.status(part) for part in ("evaluation", "map", "concepts", "baselines")} == {"stale"}
    assert hcep_core.label_images(stored)[0]["label"] == "B/B2/B2y"
    hcep_core.undo_labels(stored)
    assert {read_workspace(stored).status(part) for part in ANSWERS[stored]["parts"]} == {"ready"}
    assert hcep_core.label_images(stored) == before


def test_the_first_fixture_opens(home):
    name = hcep_core.import_workspace(FIXTURES / "format-1.hcep")
    workspace = read_workspace(name)
    assert {workspace.status(part) for part in workspace.manifest["parts"]} == {"ready"}
    assert current_evaluation(workspace).report["curves"]["beam"]
    assert hcep_core.evaluate_workspace(name, methods=["exact"])["methods"]["exact"]["accuracy"] > 0.9
    result = hcep_core.intervene(name, workspace.images.file(0), {"renamed": True, "A": False})
    assert (result["before"]["label"], result["after"]["label"]) == ("A1x", "B2y")
    hierarchies.undo(workspace)
    assert read_workspace(name).tree == workspace.images.tree
