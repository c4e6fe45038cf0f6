"""Discovery, `hcep concepts` and `hcep labels`, as a user with coarse labels meets them."""

import csv
import shutil
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import hcep_core
from hcep_core.cli.main import run
from hcep_core.concepts.data import ConceptLabels
from hcep_core.concepts.discovery.options import ParentSubset
from hcep_core.concepts.discovery.recipes.base import DiscoveryResult, Recipe
from hcep_core.concepts.discovery.recipes.registry import RECIPES
from hcep_core.hierarchy.edits import rename
from hcep_core.runtime.progress import silent
from hcep_core.store.results import read_report
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.discover import data as concept_data
from hcep_core.tasks.discover import discover as discovering
from hcep_core.tasks.discover.edit import Editor
from hcep_core.tasks.discover.model import load_preview, named_tree
from hcep_core.tasks.hierarchy.edit import set_tree
from tests.samples import planted_embeddings

X, FINE = planted_embeddings(per_class=30)
COARSE = [label[0] for label in FINE]
# The default recipe labels images with its autoencoders, so most tests need nothing of what the networks learn.
briefly_trained = pytest.mark.usefixtures("brief_networks")


def build(folder, name, **arrays):
    np.savez(folder / f"{name}.npz", **{"embeddings": X, **arrays})
    return hcep_core.build_workspace(folder / f"{name}.npz", name)["name"]


@pytest.fixture(scope="module")
def discovered_home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("discovered")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HCEP_HOME", str(folder / "home"))
        hcep_core.discover_concepts(build(folder, "coarse", labels=COARSE))
    return folder / "home"


@pytest.fixture
def coarse(discovered_home, home):
    shutil.copytree(discovered_home, home)
    return "coarse"


def finest(record):
    return record["concepts"][-1]


def test_labels_give_every_image_its_hidden_kind_and_agree_with_the_list(hcep, coarse):
    records = hcep("labels", coarse)
    assert [record["row"] for record in records] == list(range(len(X)))
    assert list(records[0]) == [
        "row",
        "file",
        "split",
        "label",
        "predicted",
        "concepts",
        "path",
        "labelled_by",
        "decided_by",
        "dropped",
        "facts",
    ]
    assert [record["label"] for record in records] == [record["predicted"] for record in records] == COARSE
    assert {record["split"] for record in records} == {"train", "val", "test"}
    assert adjusted_rand_score(FINE, [*map(finest, records)]) > 0.9
    assert len({finest(record) for record in records}) == 8

    listed = hcep("concepts", coarse)
    assert list(listed[0]) == ["path", "name", "discovered", "origin", "n_images", "stability"]
    assert {c["path"]: c["n_images"] for c in listed} == Counter(path for r in records for path in r["concepts"])
    assert all(c["stability"] > 0.8 if c["discovered"] else c["stability"] is None for c in listed)


def test_labels_are_written_and_need_no_model(hcep, home, tmp_path):
    build(tmp_path, "plain", labels=COARSE)
    hcep("labels", "plain", "--out", tmp_path / "labels.csv")
    with (tmp_path / "labels.csv").open(encoding="utf-8-sig") as file:
        assert [row["concepts"] for row in csv.DictReader(file)] == COARSE
    assert ".parquet" in hcep("labels", "plain", "--out", tmp_path / "labels.doc", status=2)


def test_the_granularity_changes_the_cut_without_training(hcep, coarse):
    counts = [len({finest(r) for r in hcep("labels", coarse, "--granularity", step)}) for step in (-6, 0, 2)]
    assert counts[0] == 4
    assert counts[0] < counts[1] < counts[2]
    assert "from -6 to 3" in hcep("concepts", coarse, "--granularity", 9, status=2)


def test_a_script_can_rename(hcep, coarse):
    first, second = [
        c["name"] for c in hcep("concepts", coarse) if c["path"].startswith("A/") and c["path"].count("/") == 1
    ][:2]
    assert "A/red∕green" in [c["path"] for c in hcep("concepts", coarse, "--rename", f"{first}=red/green")]
    assert hcep_core.intervene(coarse, X[0], {"red∕green": True})["settings"] == {"A/red∕green": 1}
    assert any("A/red∕green" in record["concepts"] for record in hcep("labels", coarse))
    assert "Choose another" in hcep("concepts", coarse, "--rename", f"{second}=Red/Green", status=2)
    assert "blank" in hcep("concepts", coarse, "--rename", f"{second}= ", status=2)
    assert "HCEP_LLM_URL" in hcep("concepts", coarse, "--ask", second, status=2)


@briefly_trained
def test_edits_reach_the_labels_at_once_the_model_on_retraining_and_can_be_taken_back(hcep, coarse):
    def editor():
        return Editor(read_workspace(coarse))

    tree = editor().tree
    leaves = [n for n in range(len(tree)) if not tree.children(n)]
    halved = leaves[0]
    hidden = leaves[-1]
    outsider = editor().exemplars.near_misses(halved, 1)[0]
    editor().hide(hidden)
    hcep_core.teach_concept(coarse, tree.titles[halved], yes=[outsider])
    editor().split(halved)
    records = hcep("labels", coarse)
    assert tree.titles[halved] in records[outsider]["concepts"]
    assert not any(tree.titles[hidden] in record["concepts"] for record in records)

    hcep_core.retrain_concepts(coarse)
    trained = named_tree(read_workspace(coarse))
    assert len(trained.children(trained.index[tree.ids[halved]])) == 2
    assert tree.ids[hidden] not in trained.index
    assert hcep("labels", coarse) == records
    assert editor().edits.count_since(editor().model.findings.applied) == 0
    editor().restore(editor().tree.index[tree.ids[hidden]])
    assert tree.titles[hidden] in [concept["path"] for concept in hcep("concepts", coarse)]


def test_a_concept_is_renamed_by_the_path_that_hiding_its_group_leaves_it(hcep, coarse):
    editor = Editor(read_workspace(coarse))
    leaf = len(editor.tree) - 1
    editor.split(leaf)
    editor = Editor(read_workspace(coarse))
    half = editor.tree.names[-1]
    editor.hide(editor.tree.parents[-1])
    path = next(concept["path"] for concept in hcep("concepts", coarse) if concept["name"] == half)
    assert path != editor.tree.titles[-1]
    assert "half" in [concept["name"] for concept in hcep("concepts", coarse, "--rename", f"{path}=half")]


def test_an_opened_workspace_keeps_its_names_through_later_edits(coarse):
    hcep_core.rename_concepts(coarse, {"A 1": "first"})
    opened = hcep_core.open_workspace(coarse)
    for then, now in pairwise(["first", "second", "third", "fourth"]):
        hcep_core.rename_concepts(coarse, {then: now})
    assert "A/first" in opened.concepts


def test_renaming_a_node_renames_its_concept(hcep, coarse):
    workspace = read_workspace(coarse)
    set_tree(workspace, rename(workspace.tree, "A", "Apples"))
    assert hcep("labels", coarse)[0]["concepts"][0] == "Apples"
    assert hcep_core.open_workspace(coarse).concepts[0] == "Apples"


@pytest.mark.parametrize("recipe", ["default", "guided"])
@briefly_trained
def test_a_blank_attribute_is_not_taken_for_its_absence(hcep, home, tmp_path, recipe):
    column = np.array([label == "A" for label in COARSE], np.float32)
    column[::10] = np.nan
    build(tmp_path, "blank", labels=FINE, concepts=column[:, None], concept_names=["first"])
    hcep("discover", "blank", "--absent", "--recipe", recipe, "--size", 3)
    records = hcep("labels", "blank")
    assert all(("first" in record["concepts"]) == record["label"].startswith("A") for record in records[::10])
    assert any(record["concepts"] for record in records if record["label"].startswith("B"))


@pytest.mark.parametrize("granularity", range(-6, 4))
def test_no_cut_of_the_demo_repeats_a_name_among_siblings_or_along_a_path(home, granularity):
    tree = Editor(read_workspace("supermarket"), granularity).tree
    for concept, name in enumerate(tree.names):
        assert name not in [tree.names[other] for other in [*tree.path(concept)[:-1], *tree.siblings(concept)]]


def test_new_images_get_the_concepts_of_their_like(hcep, coarse):
    rows = [0, 100, 200]
    records = hcep("labels", coarse)
    assert hcep_core.open_workspace(coarse).find_concepts(X[rows] * 3 + 0.01) == [records[n]["concepts"] for n in rows]


def test_a_discovery_survives_export_and_import(hcep, coarse, tmp_path):
    hcep("export", coarse, tmp_path / "coarse.hcep")
    copy = hcep("import", tmp_path / "coarse.hcep")["name"]
    assert hcep("labels", copy, "--granularity", 1) == hcep("labels", coarse, "--granularity", 1)


@briefly_trained
def test_a_preview_comes_first_and_a_failure_after_it_keeps_the_old_model(hcep, coarse):
    before = hcep("concepts", coarse)

    def fail(stage, done, total):
        if stage.startswith("Training the CEM"):
            raise InterruptedError

    with pytest.raises(InterruptedError):
        discovering.discover_with_preview(coarse, fail, max_concepts=4)
    assert load_preview(read_workspace(coarse)).findings.found.tree.discovered.sum() == 4
    assert hcep("concepts", coarse) == before
    discovering.discover_with_preview(coarse, silent, max_concepts=4)
    assert read_workspace(coarse).status("preview") == "missing"


@briefly_trained
def test_finer_labels_only_score_the_default_recipe_and_the_tree_is_printed(hcep, home, tmp_path, capsys):
    assert run(["discover", build(tmp_path, "fine", labels=FINE)]) == 0
    output = capsys.readouterr().out
    assert "\n  A 1 " in output
    assert "Labels used: 'A', 'B'\n" in output
    assert "k-means" in output
    assert "HiSAE, random weights" in output
    assert not {label.rpartition("/")[2] for label in FINE} & {concept["name"] for concept in hcep("concepts", "fine")}


@briefly_trained
def test_under_looks_below_one_node(hcep, home, tmp_path):
    report = hcep("discover", build(tmp_path, "fine", labels=FINE), "--under", "a1")
    assert report["labels_used"] == ["A", "B", "A/A1"]
    assert report["controls"]["ours"]["recovered"] == report["controls"]["bank_size"] == 2
    assert {c["path"][:8] for c in hcep("concepts", "fine") if c["discovered"]} == {"A/A1/A1 "}
    assert "No concept is named 'Z'" in hcep("discover", "fine", "--under", "Z", status=2)


def test_attribute_columns_train_alone_and_classes_can_still_be_split(hcep, home, tmp_path, request):
    columns = np.array([[label.endswith("x"), "1" in label] for label in FINE])
    build(tmp_path, "columns", labels=COARSE, concepts=columns, concept_names=["ending/x", "first"])
    report = hcep("discover", "columns", "--no-discovery")
    assert report["n_discovered"] == 0
    assert set(report["provided"]) == {"ending", "ending/x", "first"}
    assert report["provided_auc"] > 0.95
    request.getfixturevalue("brief_networks")
    assert hcep("discover", "columns", "--under", "B")["n_discovered"] >= 4


@briefly_trained
def test_an_attribute_is_provided_beside_the_classes_and_is_not_split(hcep, home, tmp_path):
    endings = [label[-1] if row % 4 == 0 else "" for row, label in enumerate(FINE)]
    np.savez(tmp_path / "a.npz", embeddings=X, labels=COARSE, ending=endings, side=["left", "right"] * 120)
    hcep("build", tmp_path / "a.npz", "--name", "a", "--concept-column", "ending", "--concept-column", "side")
    sizes = {concept["path"]: concept["n_images"] for concept in hcep("concepts", "a")}
    assert (sizes["A"], sizes["ending"], sizes["side/left"]) == (120, 240, 120)
    assert sizes["ending/x"] == pytest.approx(120, abs=20)  # with the blanks filled in

    assert not [note for note in hcep("discover", "a")["notes"] if "several labels" in note or "side" in note]
    assert {concept["path"][0] for concept in hcep("concepts", "a") if concept["discovered"]} == {"A", "B"}
    first = hcep("labels", "a")[0]
    assert {"A", "ending/x", "side/left"} < set(first["concepts"])
    assert first["facts"] == {"ending": "x", "side": "left"}
    tree = named_tree(read_workspace("a"))
    for concept, rival in [("A", "B"), ("ending/x", "ending/y")]:
        assert tree.implications[tree.find(concept), 1, tree.find(rival)] == 0

    np.savez(tmp_path / "b.npz", embeddings=X[:2] + 1, labels=COARSE[:2], ending=["Y", "z"])
    assert "'ending' has no value 'z'" in " ".join(hcep("add", "a", tmp_path / "b.npz")["warnings"])
    assert np.array_equal(read_workspace("a").images.attributes["ending/y"][-2:], [1, np.nan], equal_nan=True)


@briefly_trained
def test_a_set_without_labels_is_one_parent(hcep, home, tmp_path):
    report = hcep("discover", build(tmp_path, "bare"))
    records = hcep("labels", "bare")
    assert report["labels_used"] == []
    assert {record["label"] for record in records} == {None}
    assert len({finest(record) for record in records}) == 8


@briefly_trained
def test_finding_nothing_is_a_result(hcep, home, tmp_path):
    noise = np.random.default_rng(0).normal(size=X.shape) + 2
    report = hcep("discover", build(tmp_path, "noise", embeddings=noise, labels=COARSE))
    assert report["n_discovered"] == 0
    assert "No structure was found in 'A'" in report["notes"][0]
    assert [concept["path"] for concept in hcep("concepts", "noise")] == ["A", "B"]


@briefly_trained
def test_images_beyond_the_sample_are_labelled_too(hcep, home, tmp_path, monkeypatch):
    monkeypatch.setitem(concept_data.MOST_ROWS, 0, 130)
    assert "a sample of" in hcep("discover", build(tmp_path, "large", labels=COARSE))["notes"][-1]
    records = hcep("labels", "large")
    assert adjusted_rand_score(FINE, [*map(finest, records)]) > 0.9


def test_guided_says_that_it_read_the_classes_and_labels_test_images_by_its_network(hcep, trained):
    records = [record for record in hcep("labels", trained) if record["split"] == "test"]
    assert np.mean([finest(record) == record["label"] for record in records]) > 0.9
    assert "Only the default recipe" in hcep("concepts", trained, "--granularity", 1, status=2)
    assert "A/A1/A1x" in read_report(read_workspace(trained))["labels_used"]


class BySign(Recipe):
    summary = "Parts images by the sign of their first number"

    def find(self, data, options, run):
        columns = dict(zip(data.provided.concepts, data.truth(data.provided).T, strict=True))
        columns[ParentSubset("A").concept(1, None, ())] = (data.x[:, 0] > np.median(data.x[:120, 0])).astype(np.float32)
        return DiscoveryResult(ConceptLabels.of(columns))


@briefly_trained
def test_a_new_recipe_is_one_class_and_one_line(hcep, home, tmp_path, monkeypatch):
    monkeypatch.setitem(RECIPES, "by-sign", BySign())
    assert hcep("discover", build(tmp_path, "toy", labels=COARSE), "--recipe", "by-sign")["n_discovered"] == 1
    assert [concept["path"] for concept in hcep("concepts", "toy")] == ["A", "A/A 1", "B"]
