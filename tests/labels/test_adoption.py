import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import hcep_core
from hcep_core.hierarchy import edits
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.discover.model import load_model
from hcep_core.tasks.hierarchy.edit import set_tree
from tests.samples import planted_embeddings

X, HIDDEN = planted_embeddings(noise=0.15)


def column(name, key="label"):
    return [record[key] for record in hcep_core.label_images(name)]


def finest(hcep, name):
    paths = [concept["path"] for concept in hcep("concepts", name) if concept["discovered"]]
    return [path for path in paths if not any(other.startswith(f"{path}/") for other in paths)]


def test_concepts_become_classes_under_their_names(hcep, coarse):
    first = finest(hcep, coarse)[0]
    hcep("concepts", coarse, "--rename", f"{first}=mine")
    report = hcep("adopt", coarse)
    workspace = read_workspace(coarse)
    assert (report["n_classes"], report["n_nodes"]) == (len(workspace.tree.leaves), len(workspace.tree))
    assert hcep("list")[-1]["n_classes"] == report["n_classes"] >= 6
    labels = column(coarse)
    assert adjusted_rand_score(HIDDEN, labels) > 0.8
    assert [label[0] for label in labels] == [label[0] for label in HIDDEN]
    assert set(column(coarse, "labelled_by")) == {"machine"}

    row = next(row for row, label in enumerate(labels) if label.endswith("/mine"))
    steps = hcep_core.open_workspace(coarse).explain(X[[row]])[0].steps
    assert (steps[0].name, steps[-1].name) == ("A", "mine")
    assert hcep("geometry", coarse)["orthogonality"]["mean_cosine"] is not None
    assert hcep("adopt", coarse)["changed"] == 0


def test_a_score_is_agreement_until_a_person_confirms(hcep, coarse, tmp_path):
    assert hcep("evaluate", coarse, "--method", "exact")["measure"] == "accuracy"
    hcep("adopt", coarse)
    assert hcep("evaluate", coarse, "--method", "exact")["measure"] == "agreement"
    assert len(hcep("review", coarse)["unsure"]) == 320
    hcep("labels", coarse, "--out", tmp_path / "all.csv")
    assert hcep("relabel", coarse, tmp_path / "all.csv")["confirmed"] == 0
    assert hcep("relabel", coarse, tmp_path / "all.csv", "--confirm")["confirmed"] == 320
    assert hcep("evaluate", coarse, "--method", "exact")["measure"] == "accuracy"


def test_one_at_a_time_and_undone_after_a_tree_edit(hcep, coarse):
    first, second = finest(hcep, coarse)[:2]
    assert hcep("adopt", coarse, first)["n_classes"] == 3
    assert "A/A (other)" in column(coarse, "path")
    assert hcep("adopt", coarse, second)["n_classes"] == 4
    set_tree(read_workspace(coarse), edits.rename(read_workspace(coarse).tree, "A", "Alpha"))
    hcep("undo", coarse)
    hcep("undo", coarse)
    assert read_workspace(coarse).tree.names == ["Alpha", "B"]
    assert read_workspace(coarse).status("concepts") == "ready"


def test_a_table_can_put_an_image_back_in_its_class(hcep, coarse, table):
    hcep("adopt", coarse)
    assert hcep("relabel", coarse, table("row,label\n0,A\n"))["changed"] == 1
    assert column(coarse)[0] == "A"


def test_a_persons_label_is_not_overruled(hcep, coarse, table):
    hcep("relabel", coarse, table("row,label\n0,A/mine\n1,A/mine\n2,elsewhere\n3,elsewhere\n4,(drop)\n"))
    hcep("adopt", coarse)
    assert column(coarse)[:5] == ["A/mine", "A/mine", "elsewhere", "elsewhere", None]


def test_the_model_is_stale_until_it_is_retrained_on_the_finer_classes(hcep, coarse, tmp_path):
    concepts = hcep("concepts", coarse)
    n_classes = hcep("adopt", coarse)["n_classes"]
    assert "hcep retrain coarse" in hcep("intervene", coarse, "test", status=2)
    assert "No Deep-HiCEM" in hcep("models", coarse, "--out", tmp_path / "out")["notes"][0]
    report = hcep("retrain", coarse)
    assert report["measure"] == "agreement"
    assert report["task_accuracy"] > 0.8
    assert len(hcep("intervene", coarse, "coarse.npz[0]")["before"]["probabilities"]) == n_classes
    assert hcep("concepts", coarse) == concepts
    assert hcep("adopt", coarse)["changed"] == 0


def test_adoption_outlasts_a_rebuild_but_yields_to_the_source(hcep, coarse, tmp_path):
    hcep("adopt", coarse)
    adopted = column(coarse)
    np.savez(tmp_path / "other.npz", embeddings=X, labels=["B", *(label[0] for label in HIDDEN[1:])])
    hcep("build", tmp_path / "other.npz", "--name", coarse, "--replace")
    assert column(coarse) == ["B", *adopted[1:]]


@pytest.mark.usefixtures("brief_networks")
def test_no_labels_give_the_first_tree(hcep, tmp_path):
    np.savez(tmp_path / "bare.npz", embeddings=X)
    hcep("build", tmp_path / "bare.npz", "--name", "w")
    assert "has no concept model" in hcep("adopt", "w", status=2)
    assert hcep("review", "w")["suspects"] == []
    hcep("discover", "w")
    assert hcep("adopt", "w")["n_classes"] >= 4
    assert adjusted_rand_score(HIDDEN, column("w", "predicted")) > 0.5
    assert all(column("w", "concepts"))
    assert "Discover again" in hcep("retrain", "w", status=2)
    hcep("undo", "w")
    assert set(column("w")) == {None}


def test_concepts_that_add_nothing_to_the_classes_are_refused(hcep):
    assert "would gain nothing" in hcep("adopt", "kitchens", status=2)


@pytest.mark.usefixtures("brief_networks")
def test_concepts_that_share_images_are_adopted_a_label_at_a_time(hcep, tmp_path):
    np.savez(tmp_path / "a.npz", embeddings=X, concepts=np.ones((320, 2)), concept_names=["P", "Q"])
    hcep("build", tmp_path / "a.npz", "--name", "w")
    hcep("discover", "w")
    assert "Add the concepts of one label" in hcep("adopt", "w", status=2)
    assert hcep("adopt", "w", "Q")["n_classes"] > 1


@pytest.mark.parametrize("recipe", ["default", "guided"])
@pytest.mark.usefixtures("brief_baselines")
def test_a_saved_correction_is_learnt_and_leaves_the_test_set(hcep, table, tmp_path, recipe):
    x, hidden = planted_embeddings(noise=0.5, width=256)  # as in a real embedding, there is room to tell one image
    coarse = "w"
    np.savez(tmp_path / "a.npz", embeddings=x, labels=[label[0] for label in hidden] if recipe == "default" else hidden)
    hcep("build", tmp_path / "a.npz", "--name", coarse)
    hcep("discover", coarse, "--recipe", recipe, "--size", 4)
    row = next(record for record in hcep("labels", coarse) if record["split"] == "test" and record["label"][0] == "A")
    other = next(path for path in finest(hcep, coarse) if path[0] == "A" and path not in row["concepts"])
    n_test = hcep("intervene", coarse, "test")["n_test"]
    before = hcep("intervene", coarse, row["file"], "--set", f"{other}=on", "--save")["before"]["concepts"][other]
    assert other in hcep("labels", coarse)[row["row"]]["concepts"]

    hcep("relabel", coarse, table("row,label\n319,(drop)\n318,(drop)\n100,(drop)\n"))
    n_dropped = np.sum(read_workspace(coarse).source_images.split[[100, 318, 319]] == 2)
    hcep("retrain", coarse)
    after = hcep("intervene", coarse, row["file"])["before"]["concepts"][other]
    assert after > before + (0.3 if recipe == "default" else 0.1)  # under `guided`, its class says otherwise
    assert hcep("intervene", coarse, "test")["n_test"] == n_test - 1 - n_dropped
    assert 100 not in load_model(read_workspace(coarse)).rows


def test_a_correction_needs_an_image_of_the_workspace(coarse):
    with pytest.raises(hcep_core.HcepError, match="Add this one to the workspace"):
        hcep_core.save_corrections(coarse, -X[0], {"A": True})
    with pytest.raises(hcep_core.HcepError, match="on or off"):
        hcep_core.save_corrections(coarse, X[0], {"A": 0.5})


@pytest.mark.parametrize("cuts", [[-2], [0, -2], [-2, 1]])
def test_the_adopted_cut_stays_and_replaces_an_earlier_one(hcep, coarse, cuts):
    for cut in cuts:
        path = next(each["path"] for each in hcep("concepts", coarse, "--granularity", cut) if each["discovered"])
        hcep("concepts", coarse, "--granularity", cut, "--rename", f"{path}=mine {cut}")
        assert hcep("adopt", coarse, "--granularity", cut)["changed"]
    assert hcep("concepts", coarse) == hcep("concepts", coarse, "--granularity", cut)
    records = hcep("labels", coarse)
    assert all(record["label"] == record["concepts"][-1] for record in records)
    assert any(f"mine {cut}" in record["label"] for record in records)
