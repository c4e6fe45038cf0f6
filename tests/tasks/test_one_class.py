import numpy as np
import pytest

from hcep_core import HcepError, build_workspace
from hcep_core.datasets.dataset import TEST
from hcep_core.linalg.vectors import unit_rows
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.evaluate import current_evaluation, store_evaluation
from hcep_core.tasks.explain import explain_embeddings
from hcep_core.tasks.geometry import current_map
from hcep_core.tasks.hierarchy.edit import rearrange
from tests.samples import image_bytes, planted_embeddings, save_planted, write_folder

X, _ = planted_embeddings()


@pytest.fixture
def source(tmp_path):
    np.savez(tmp_path / "bare.npz", embeddings=X)
    return tmp_path / "bare.npz"


@pytest.fixture
def bare(home, source):
    build_workspace(source, "bare")
    return "bare"


def test_no_labels_build_as_one_class(hcep, source):
    report = hcep("build", source, "--name", "w")
    assert (report["n_images"], report["n_classes"], report["n_nodes"]) == (320, 1, 1)
    [note] = report["warnings"]
    assert "no labels, so the images form one class, 'Images'" in note
    images = read_workspace("w").images
    assert not images.is_labelled
    assert np.bincount(images.split).tolist() == [230, 26, 64]


def test_a_flat_folder_builds(hcep, tiny_backbone, tmp_path):
    folder = write_folder(tmp_path / "flat", {f"{n}.png": image_bytes(seed=n) for n in range(5)} | {"bad.png": b"x"})
    report = hcep("build", folder, "--name", "w", "--backbone", tiny_backbone)
    assert (report["n_images"], len(report["skipped"])) == (5, 1)
    assert not read_workspace("w").images.is_labelled


@pytest.mark.parametrize("label", ["Images", "pets/cat", "n02134084"])
def test_one_given_class_is_a_label(hcep, tmp_path, label):
    report = hcep("build", save_planted(tmp_path / "a.npz", labels=[label] * len(X)), "--name", "w")
    assert "only one class" in report["warnings"][0]
    assert read_workspace("w").images.is_labelled
    assert "only one class" in hcep("evaluate", "w", status=2)


def test_stored_workspaces_are_labelled():
    assert read_workspace("fashion").images.is_labelled


@pytest.mark.parametrize("x", [X[:1], X[:2], np.ones((9, 4)), np.array([[1.0], [-1.0]] * 5)])
def test_the_least_data_builds(hcep, tmp_path, x):
    np.savez(tmp_path / "a.npz", embeddings=x)
    hcep("build", tmp_path / "a.npz", "--name", "w")
    workspace = read_workspace("w")
    assert np.isfinite(workspace.pursuit.fit.familiar)
    assert np.isfinite(current_map(workspace).images).all()


@pytest.mark.parametrize("hierarchy", ["wordnet", "induce", "llm"])
def test_one_class_is_not_arranged(hcep, source, hierarchy):
    assert "hierarchy was not used" in hcep("build", source, "--name", "w", "--hierarchy", hierarchy)["warnings"][-1]


def test_one_class_name_alone_is_refused(hcep, tmp_path):
    write_folder(tmp_path, {"names.txt": "cat"})
    assert "only one class" in hcep("build", tmp_path / "names.txt", "--name", "w", status=2)


def test_what_needs_classes_points_to_discovery(hcep, bare, source):
    commands = [("explain", source), ("evaluate",), ("evaluate", "--shots", 1), ("evaluate", "--test", source)]
    for command, *arguments in [*commands, ("geometry",)]:
        assert "`hcep discover bare`" in hcep(command, bare, *arguments, status=2)
    for task in (
        lambda: store_evaluation(bare),
        lambda: store_evaluation(bare, str(source)),
        lambda: current_evaluation(read_workspace(bare)),
        lambda: rearrange(bare, "induce"),
    ):
        with pytest.raises(HcepError, match="hcep discover bare"):
            task()


def test_the_prototype_is_the_mean_and_strangers_are_told(bare):
    workspace = read_workspace(bare)
    held_out = workspace.images.split == TEST
    assert np.allclose(workspace.pursuit.means[0], unit_rows(X[~held_out]).mean(0), atol=1e-6)
    *known, stranger = explain_embeddings(workspace, np.vstack([X[held_out], -X.mean(0)]))
    assert {(one.label, one.confidence, one.unfamiliar) for one in known} == {("Images", 1, False)}
    assert stranger.unfamiliar


def test_export_and_import(hcep, bare, tmp_path):
    hcep("export", bare, tmp_path / "bare.zip")
    hcep("import", tmp_path / "bare.zip", "--name", "copy")
    assert not read_workspace("copy").images.is_labelled


def test_test_images_need_labels(hcep, planted, source):
    assert "no labels to score against" in hcep("evaluate", planted, "--test", source, status=2)
