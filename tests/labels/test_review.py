import numpy as np

from hcep_core.store.labels import Action
from hcep_core.store.workspace import read_workspace
from tests.samples import planted_embeddings, record_for, save_planted

X, HIDDEN = planted_embeddings(noise=0.15)
TOPS = np.array([label[0] for label in HIDDEN])


def answers(rates, seed=0):
    wrong = np.random.default_rng(seed).random(len(TOPS)) < rates
    return np.where(wrong, np.where(TOPS == "A", "B", "A"), TOPS)


def test_what_was_planted_is_listed_until_it_is_settled(hcep, tmp_path):
    x = np.vstack([X, X[50], -X[0]])
    labels = ["A/A1/A1y", *HIDDEN[1:], HIDDEN[50], HIDDEN[0]]
    split = ["test" if row % 5 == 1 or row == 320 else "train" for row in range(322)]
    hcep("build", save_planted(tmp_path / "a.npz", embeddings=x, labels=labels, split=split), "--name", "w")
    report = hcep("review", "w")
    suspect = next(each for each in report["suspects"][:2] if each["row"] == 0)
    assert suspect.items() >= {"file": "a.npz[0]", "label": "A/A1/A1y", "suggested": "A/A1/A1x"}.items()
    assert report["duplicates"] == [[50, 320]]
    assert (report["leakage"]["n_test"], report["leakage"]["n_leaked"]) == (66, 1)
    assert report["leakage"]["accuracy_without"] < report["leakage"]["accuracy"]
    assert report["outliers"][0]["row"] == 321
    assert (report["weak_groups"], report["answers"]) == ([], "held-out")

    record_for(read_workspace("w"), "Kept", [0], Action.CHECK, "A/A1/A1y")
    record_for(read_workspace("w"), "Kept", [50, 320], Action.DISTINCT)
    record_for(read_workspace("w"), "Kept", [321], Action.USUAL)
    report = hcep("review", "w")
    assert 0 not in [each["row"] for each in report["suspects"]]
    assert 321 not in [each["row"] for each in report["outliers"]]
    assert report["duplicates"] == []


def test_a_prediction_array_makes_the_groups_about_that_model(hcep, tmp_path):
    failing = HIDDEN == "B/B1/B1y"
    given = answers(np.where(failing, 0.6, 0.05))
    hcep("build", save_planted(tmp_path / "a.npz", embeddings=X, labels=TOPS, prediction=given), "--name", "w")
    report = hcep("review", "w")
    (group,) = report["weak_groups"]
    assert report["answers"] == "prediction"
    assert group["rows"] == np.flatnonzero(failing).tolist()
    assert group["accuracy"] == (given == TOPS)[failing].mean()
    assert (group["label"], group["name"]) == ("B", "B, group 1")


def test_a_later_table_names_the_concept_and_holds_after_adoption(hcep, coarse, table):
    path = hcep("labels", coarse)[0]["concepts"][-1]
    hcep("concepts", coarse, "--rename", f"{path}=mine")
    given = answers(np.where(HIDDEN[0] == HIDDEN, 0.6, 0.05))
    rows = [{"row": row, "prediction": answer.lower()} for row, answer in enumerate(given.tolist())]
    groups = hcep("review", coarse, "--predictions", table(rows))["weak_groups"]
    assert [group["name"] for group in groups] == ["mine"]
    hcep("adopt", coarse)
    assert hcep("review", coarse)["weak_groups"] == groups
    hcep("relabel", coarse, table(hcep("labels", coarse)), "--confirm")
    assert hcep("review", coarse)["weak_groups"] == groups


def test_errors_that_differ_only_by_class_name_the_class_and_no_part_of_it(hcep, tmp_path):
    given = answers(np.where(TOPS == "A", 0.4, 0.05)).astype("U9")
    given[0] = "zebra"
    hcep("build", save_planted(tmp_path / "a.npz", embeddings=X, labels=TOPS, prediction=given), "--name", "w")
    report = hcep("review", "w")
    assert [group["rows"] for group in report["weak_groups"]] == [np.flatnonzero(TOPS == "A").tolist()]
    assert "'zebra' names no one class" in report["notes"][0]


def test_predictions_that_are_no_classes_are_not_passed_over_in_silence(hcep, tmp_path):
    report = hcep("build", save_planted(tmp_path / "a.npz", prediction=X), "--name", "w")
    assert "which name none of" in report["warnings"][0]


def test_the_least_data_is_reviewed(hcep, tmp_path):
    for count in (1, 2, 3):
        np.savez(tmp_path / "a.npz", embeddings=np.eye(3)[:count], labels=list("aba")[:count])
        hcep("build", tmp_path / "a.npz", "--name", f"w{count}")
        assert hcep("review", f"w{count}")["duplicates"] == []
    assert "no images" in hcep("review", "imagenet", status=2)
