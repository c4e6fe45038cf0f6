"""What a person typed, clicked or waited for is kept, or they are told first and can get it back."""

import zipfile

import numpy as np
import pytest

import hcep_core
from hcep_core.hierarchy import edits
from hcep_core.hierarchy.formats import write_hierarchy
from hcep_core.store import workspace as workspace_module
from hcep_core.store.results import other_test_name, scored_images, use_other_test
from hcep_core.store.workspace import EVALUATIONS, read_workspace
from hcep_core.tasks.discover.edit import Editor
from hcep_core.tasks.discover.model import load_edits, load_model
from hcep_core.tasks.evaluate import store_evaluation
from hcep_core.tasks.hierarchy import edit as hierarchies
from tests.samples import LABELS as CLASSES
from tests.samples import ROOT, photos, planted_embeddings, save_planted, write_folder

X, LABELS = planted_embeddings(noise=0.15)
TOPS = [label[0] for label in LABELS]


def edit(name, change, *arguments):
    hierarchies.set_tree(read_workspace(name), change(read_workspace(name).tree, *arguments))


def paths(name):
    return {record["label"]: record["path"] for record in hcep_core.label_images(name)}


def splits(name):
    return [record["split"] for record in hcep_core.label_images(name)]


def spoil(name, part, file):
    path = read_workspace(name).folder_of(part) / file
    path.write_bytes(path.read_bytes()[:-9])
    workspace_module._shared.cache_clear()


@pytest.fixture
def source(home, tmp_path):
    return save_planted(tmp_path / "a.npz", embeddings=X)


@pytest.mark.parametrize("hierarchy", [None, "induce"])
def test_classes_join_and_leave_an_edited_tree(hcep, source, hierarchy):
    hcep_core.build_workspace(source, "w", hierarchy=hierarchy)
    edit("w", edits.rename, "B/B1/B1x", "Mine")
    before = paths("w")
    save_planted(source, embeddings=X, labels=["B/B1/new"] * 40 + [*LABELS[40:]])
    warnings = " ".join(hcep("build", source, "--name", "w")["warnings"])
    assert "New in your tree: 'B/B1/new'" in warnings
    assert "as from the source: 'A/A1/A1x'" in warnings
    after = paths("w")
    assert after["B/B1/B1x"] == before["B/B1/B1x"]
    assert after["B/B1/new"] == before["B/B1/B1x"].replace("Mine", "new")
    hierarchies.undo(read_workspace("w"))
    assert paths("w")["B/B1/B1x"].endswith("/B1x")


def test_a_tree_that_is_replaced_can_be_brought_back(hcep, source):
    hcep("build", source, "--name", "w")
    edit("w", edits.rename, "A", "Mine")
    assert "Undo" in hcep("build", source, "--name", "w", "--hierarchy", "folders")["warnings"][0]
    assert "Mine" not in read_workspace("w").tree.names
    hierarchies.undo(read_workspace("w"))
    assert "Mine" in read_workspace("w").tree.names


def test_an_identical_rebuild_makes_nothing_stale(hcep, trained, tmp_path):
    store_evaluation(trained)
    moved = (tmp_path / "planted.npz").rename(tmp_path / "renamed.npz")
    assert hcep("build", moved, "--name", trained, "--replace")["warnings"] == []
    workspace = read_workspace(trained)
    assert {workspace.status(part) for part in workspace.manifest["parts"]} == {"ready"}


@pytest.mark.usefixtures("brief_networks")
def test_nor_does_one_of_a_released_workspace_whose_edits_follow_too(hcep, home, tmp_path):
    name = hcep_core.import_workspace(ROOT / "tests/fixtures/format-1.hcep")
    opened = hcep_core.open_workspace(name)
    np.savez(tmp_path / "a.npz", embeddings=opened.embeddings, labels=opened.labels, files=opened.files)
    hcep("build", tmp_path / "a.npz", "--name", name, "--replace")
    assert read_workspace(name).status("concepts") == "ready"

    members = [each["file"] for each in hcep("labels", name) if "A/A1" in each["label"]]
    hcep("concepts", name, "--rename", f"{hcep('labels', name)[0]['concepts'][1]}=mine")
    np.savez(
        tmp_path / "a.npz", embeddings=opened.embeddings[::-1], labels=opened.labels[::-1], files=opened.files[::-1]
    )
    hcep("build", tmp_path / "a.npz", "--name", name)
    hcep("discover", name, "--recipe", "guided", "--size", 3, "--size", 5)
    followed = [each["file"] for each in hcep("labels", name) if any(p.endswith("/mine") for p in each["concepts"])]
    assert len(set(followed) ^ set(members)) < len(members) / 5


@pytest.mark.parametrize("recipe", ["default", "guided"])
@pytest.mark.usefixtures("brief_baselines")
def test_concept_edits_follow_their_images_and_the_earlier_run_comes_back(hcep, source, recipe, request):
    if recipe == "default":  # its images get their concepts from the clustering, not from the networks
        request.getfixturevalue("brief_networks")
    labels = TOPS if recipe == "default" else LABELS
    hcep("build", save_planted(source, embeddings=X, labels=labels), "--name", "w")
    hcep("discover", "w", "--recipe", recipe, "--size", 4)
    records = hcep("labels", "w")
    row = next(record["row"] for record in records[80:] if record["split"] == "train")
    editor = Editor(read_workspace("w"))
    concept = editor.find(records[0]["concepts"][-1])
    editor.rename({concept: "mine"})
    hcep("teach", "w", "mine", "--yes", row)
    hcep("retrain", "w")

    def mine(offset=0):
        return [
            each["row"] - offset for each in hcep("labels", "w") if any(p.endswith("/mine") for p in each["concepts"])
        ]

    members = mine()
    assert row in members
    assert "have followed" in hcep("discover", "w", "--recipe", recipe, "--size", 4, "--seed", 1)["notes"][-1]
    assert len(set(mine()) ^ set(members)) <= 4
    assert row in mine()

    assert "not found again: 'mine'" in hcep("discover", "w", "--no-discovery")["notes"][-1]
    assert mine() == []
    assert hcep("labels", "w")[row]["concepts"][-1].endswith("/mine (taught)")
    hcep("restore", "w", 2)
    assert mine() == members

    save_planted(source, embeddings=np.vstack([X[-3:] + 0.01, X]), labels=[*labels[-3:], *labels])
    assert "discover again" in hcep("build", source, "--name", "w")["warnings"][-1]
    assert "other images" in hcep("restore", "w", status=2)
    hcep("discover", "w", "--recipe", recipe, "--size", 4)
    assert len(set(mine(3)) ^ set(members)) <= 4
    assert row in mine(3)


@pytest.mark.parametrize(
    ("part", "file"), [("dataset", "embeddings.npy"), ("hierarchy", "history.json"), ("pursuit", "fit.safetensors")]
)
def test_damage_loses_no_other_part_and_can_be_exported(hcep, source, tmp_path, part, file):
    hcep("build", source, "--name", "w", "--seed", 4)
    edit("w", edits.rename, "A", "Mine")
    (tmp_path / "fix.csv").write_text("row,label\n0,B1x\n")
    hcep("relabel", "w", tmp_path / "fix.csv")
    hcep("export", "w", tmp_path / "whole.hcep")
    before = hcep("labels", "w")
    spoil("w", part, file)
    assert "last whole backup" in hcep("export", "w", tmp_path / "whole.hcep", status=2)
    assert part in hcep_core.export_workspace("w", tmp_path / "saved.hcep")[0]
    hcep("import", tmp_path / "saved.hcep", "--name", "copy")
    for name in ("w", "copy"):
        hcep("build", source, "--name", name, "--replace")
        assert hcep("labels", name) == before


def test_a_damaged_manifest_loses_nothing_either(hcep, source, home):
    hcep("build", source, "--name", "w")
    edit("w", edits.rename, "A", "Mine")
    (home / "workspaces/w/manifest.json").write_text("{")
    hcep("build", source, "--name", "w")
    assert "Mine" in read_workspace("w").tree.names
    for file in home.glob("workspaces/w/manifest*"):
        file.unlink()
    assert "unreadable" in hcep("build", source, "--name", "w")["warnings"][0]
    assert any("Mine" in path.read_text() for path in home.glob("unreadable/w-*/*/tree.json"))


def test_damage_gives_one_cause_and_one_remedy(hcep, trained):
    path = read_workspace(trained).folder_of("dataset") / "dataset.json"
    path.write_bytes(b" " * path.stat().st_size)
    workspace_module._shared.cache_clear()
    for command in (("intervene", trained, "test"), ("labels", trained), ("geometry", trained)):
        message = hcep(*command, status=2)
        assert message.count("damaged") == message.count("Import a backup") == 1


def test_edits_made_during_a_rebuild_are_kept(source, tmp_path):
    hcep_core.build_workspace(source, "w")
    (tmp_path / "fix.csv").write_text("row,label\n0,B1x\n")

    def meddle(stage, done, total):
        if stage == "Tuning the solver" and "Mine" not in read_workspace("w").tree.names:
            edit("w", edits.rename, "A", "Mine")
            hcep_core.relabel_images("w", tmp_path / "fix.csv")

    hcep_core.build_workspace(save_planted(source, embeddings=X[::-1], labels=LABELS[::-1]), "w", progress=meddle)
    assert "Mine" in read_workspace("w").tree.names
    assert hcep_core.label_images("w")[-1]["label"] == "B/B1/B1x"


def test_an_image_keeps_its_split_and_the_workspace_its_seed(hcep, source):
    hcep("build", source, "--name", "w", "--seed", 7)
    before = splits("w")
    more, names = planted_embeddings([*CLASSES, "C"], per_class=10, seed=1)
    save_planted(source, embeddings=np.vstack([more, X]), labels=[*names, *LABELS])
    hcep("build", source, "--name", "w")
    assert splits("w")[90:] == before
    assert splits("w")[:90].count("test") == 18
    assert read_workspace("w").manifest["seed"] == 7
    hcep("build", source, "--name", "w", "--seed", 8)
    assert splits("w")[90:] != before


def test_a_rebuild_keeps_the_backbone(hcep, tmp_path, tiny_backbone):
    folder = write_folder(tmp_path / "photos", photos(2))
    hcep("build", folder, "--name", "w", "--backbone", tiny_backbone)
    assert hcep("build", folder, "--name", "w")["n_embedded"] == 0
    assert read_workspace("w").backbone == tiny_backbone


@pytest.mark.parametrize(
    ("command", "name"), [(["export"], "out.zip"), (["labels", "--out"], "out.csv"), (["report", "--out"], "out.html")]
)
def test_only_an_earlier_output_is_written_over(hcep, planted, tmp_path, command, name):
    file = tmp_path / name
    line = [command[0], planted, *command[1:], file]
    file.write_text("file,label\nthesis,mine\n")
    assert "--replace" in hcep(*line, status=2)
    assert "thesis" in file.read_text()
    hcep(*line, "--replace")
    hcep(*line)
    assert b"thesis" not in file.read_bytes()


def test_another_workspaces_export_is_not_written_over_and_an_import_hides_no_demo(hcep, planted, tmp_path):
    hcep("export", "imagenet", tmp_path / "out")
    assert "not an export of 'planted'" in hcep("export", planted, tmp_path / "out", status=2)
    assert zipfile.is_zipfile(tmp_path / "out")
    assert hcep("import", tmp_path / "out")["name"] == "imagenet-2"


def test_other_test_images_have_a_name_a_warning_and_a_way_back(hcep, source, tmp_path):
    hcep("build", source, "--name", "w")
    store_evaluation("w")
    other = save_planted(tmp_path / "other.npz", embeddings=X)
    assert "trained on 256 of these 320" in hcep("evaluate", "w", "--test", other, "--method", "exact")["warnings"][0]
    store_evaluation("w", str(other))
    assert other_test_name(read_workspace("w")) == "other.npz"
    for wanted, count in ((False, 64), (True, 320)):
        use_other_test(read_workspace("w"), wanted)
        assert len(scored_images(read_workspace("w"))[1]) == count
        assert read_workspace("w").first_ready(*EVALUATIONS)
    hcep("build", save_planted(source, embeddings=X[1:], labels=LABELS[1:]), "--name", "w")
    assert len(scored_images(read_workspace("w"))[1]) == 320


def test_a_merged_concept_is_corrected_by_the_union(hcep, trained):
    editor = Editor(read_workspace(trained))
    editor.merge(editor.find("A1x"), editor.find("A1y"))
    hcep("retrain", trained)
    model = load_model(read_workspace(trained))
    truth = model.test_truth[:, model.network.tree.find("A1y")]
    assert truth.tolist() == [float(model.class_titles[y] in ("A1x", "A1y")) for y in model.test_classes]
    assert len(hcep("intervene", trained, "test", "--set", "A1y=correct")["broken"]) <= 1


def test_hiding_a_concept_frees_those_merged_into_it(hcep, trained):
    editor = Editor(read_workspace(trained))
    first, second = editor.find("A1x"), editor.find("A1y")
    editor.merge(first, second)
    Editor(read_workspace(trained)).hide(second)
    listed = {concept["name"]: concept["n_images"] for concept in hcep("concepts", trained)}
    assert "A1y" not in listed
    assert listed["A1x"] == pytest.approx(40, abs=4)
    assert load_edits(read_workspace(trained)).merged


@pytest.mark.usefixtures("brief_baselines")
def test_discovery_on_flat_labels_from_end_to_end(hcep, source):
    hcep("build", save_planted(source, embeddings=X, labels=TOPS), "--name", "w")
    hcep("discover", "w")
    editor = Editor(read_workspace("w"))
    first = editor.find(hcep("labels", "w")[0]["concepts"][-1])
    second = editor.tree.siblings(first)[0]
    editor.merge(first, second)
    assert hcep("retrain", "w")["n_discovered"] == editor.tree.discovered.sum() - 1
    result = hcep("intervene", "w", "a.npz[319]", "--set", f"{editor.tree.ids[second]}=on")
    assert (result["before"]["label"], result["after"]["label"]) == ("B", "A")


def test_siblings_cannot_share_a_name(trained):
    tree = read_workspace(trained).tree
    for change in (
        lambda: edits.rename(tree, "A/A1", "a2"),
        lambda: edits.move(edits.rename(tree, "B/B1", "A1"), "B/B1", "A"),
    ):
        with pytest.raises(hcep_core.HcepError, match="Two siblings"):
            change()
    editor = Editor(read_workspace(trained))
    editor.hide(editor.find("A1"))
    with pytest.raises(hcep_core.HcepError, match="beside it"):
        hcep_core.rename_concepts(trained, {"A1x": "A2"})


def test_an_outline_of_a_renamed_tree_fits_the_unedited_workspace(hcep, source, tmp_path):
    hcep("build", source, "--name", "w")
    edit("w", edits.rename, "A/A1/A1x", "B1x")
    edit("w", edits.rename, "A", "Mine")
    workspace = read_workspace("w")
    (tmp_path / "tree.txt").write_text(write_hierarchy(workspace.tree, ".txt", workspace.images.tree), encoding="utf-8")
    hcep("build", source, "--name", "other", "--hierarchy", tmp_path / "tree.txt")
    assert paths("other") == paths("w")
