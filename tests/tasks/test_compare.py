import numpy as np
import pytest

from hcep_core import compare_runs, discover_concepts, evaluate_workspace
from hcep_core.cli.main import run
from hcep_core.pursuit.metrics import paired_test
from hcep_core.pursuit.solvers.registry import SOLVERS
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.evaluate import current_evaluation, store_evaluation
from hcep_core.tasks.explain import explain_embeddings
from tests.samples import planted_embeddings

X, LABELS = planted_embeddings(noise=0.9)
FILES = np.array([f"{number}.jpg" for number in range(len(X))])
SPLIT = np.where(np.arange(len(X)) % 3, "train", "test")


@pytest.fixture
def build(hcep, tmp_path):
    def workspace(name, **arrays):
        np.savez(
            tmp_path / f"{name}.npz", **{"embeddings": X, "labels": LABELS, "files": FILES, "split": SPLIT} | arrays
        )
        hcep("build", tmp_path / f"{name}.npz", "--name", name)

    workspace("full")
    return workspace


def test_the_paired_test_by_hand():
    first = np.array([False] * 8 + [True] * 2 + [True] * 90)
    second = np.array([True] * 8 + [False] * 2 + [True] * 90)
    found = paired_test(first, second)
    assert (found["n_fixed"], found["n_broken"], found["difference"]) == (8, 2, 0.06)
    assert found["p_value"] == pytest.approx(2 * (1 + 10 + 45) / 1024)
    assert paired_test(first, first)["p_value"] == 1


def test_two_methods_agree_with_their_evaluation(build):
    found = compare_runs("full:hierarchical-nn", "full")
    images = evaluate_workspace("full", methods=["hierarchical-nn", "exact"])["images"]
    fixed = [i["file"] for i in images if i["answers"]["exact"] == i["label"] != i["answers"]["hierarchical-nn"]]
    assert [change["file"] for change in found["fixed"]] == fixed != []
    assert found["difference"] == pytest.approx(found["second"]["accuracy"] - found["first"]["accuracy"])


def test_another_backbone_is_paired_by_file_in_any_order(hcep, build):
    order = np.random.default_rng(0).permutation(len(X))
    build("narrow", embeddings=X[order, :3], labels=LABELS[order], files=FILES[order], split=SPLIT[order])
    found = hcep("compare", "narrow", "full")
    alone = hcep("evaluate", "narrow", "--method", "exact")
    assert found["n_images"] == alone["n_test"]
    assert found["first"]["accuracy"] == alone["methods"]["exact"]["accuracy"]
    assert found["p_value"] < 0.01 < found["interval"][0]


def test_an_image_that_either_trained_on_is_never_counted(hcep, build, tmp_path):
    build("other", split=np.where(np.arange(len(X)) % 3 == 1, "test", "train"))
    assert "no test image in common" in hcep("compare", "other", "full", status=2)
    found = hcep("compare", "other", "full", "--test", tmp_path / "full.npz")
    assert found["n_images"] == (SPLIT == "test").sum()
    assert "trained on" in found["notes"][0]


def test_finer_classes_are_scored_as_the_coarser(hcep, build):
    build("coarse", labels=[label.partition("/")[0] for label in LABELS])
    for order in (("coarse", "full"), ("full", "coarse")):
        found = hcep("compare", *order)
        assert found["notes"] == ["One has finer classes than the other, so both are scored on the coarser ones."]
        assert min(found["first"]["accuracy"], found["second"]["accuracy"]) > 0.9
    build("foreign", labels=[f"x{number % 2}" for number in range(len(X))])
    assert "no class in common" in hcep("compare", "foreign", "full", status=2)


def test_a_finer_label_is_not_called_another_label(hcep, build, tmp_path):
    tops = np.array([label.partition("/")[0] for label in LABELS])
    build("refined", labels=tops)
    (tmp_path / "finer.csv").write_text("file,label\n" + "".join(map("{},{}\n".format, FILES, LABELS)))
    hcep("relabel", "refined", tmp_path / "finer.csv", "--new-classes")
    assert "another label" not in " ".join(hcep("compare", "refined:built", "refined")["notes"])
    build("disputed", labels=["B", *tops[1:]])
    assert "another label for 1 of them" in hcep("compare", "disputed", "refined")["notes"][-1]


def test_corrected_labels_are_set_beside_the_workspace_as_built(hcep, build, tmp_path, capsys):
    wrong = (SPLIT == "train") & (np.arange(len(X)) % 5 < 3)
    build("noisy", labels=np.where(wrong, np.roll(LABELS, len(X) // 8), LABELS))
    assert "no run 'built'" in hcep("compare", "noisy:built", "noisy", status=2)
    (tmp_path / "corrected.csv").write_text(
        "file,label\n" + "".join(map("{},{}\n".format, FILES[wrong], LABELS[wrong]))
    )
    hcep("relabel", "noisy", tmp_path / "corrected.csv")
    assert run(["compare", "noisy:built", "noisy"]) == 0
    assert "The second is better, beyond chance" in capsys.readouterr().out


def test_concept_models_score_as_their_reports_say(trained, brief_networks):
    earlier = read_workspace(trained).read_json("concepts", "report.json")
    latest = discover_concepts(trained, seed=1)
    found = compare_runs(f"{trained}:concepts-1", f"{trained}:concepts")
    assert found["first"]["accuracy"] == pytest.approx(earlier["task_accuracy"])
    assert found["second"]["accuracy"] == pytest.approx(latest["task_accuracy"])


@pytest.mark.parametrize("method", ["linear-probe", "cbm"])
def test_a_trained_method_gives_its_stored_answers_without_training_again(planted, monkeypatch, method):
    store_evaluation(planted)
    monkeypatch.setattr(SOLVERS[method], "train", None)
    for name in (planted, "fashion"):
        workspace = read_workspace(name)
        evaluation = current_evaluation(workspace)
        explained = explain_embeddings(workspace, workspace.images.embeddings[evaluation.rows], method)
        assert [workspace.tree.index[each.leaf] for each in explained] == evaluation.answers[method].tolist()
