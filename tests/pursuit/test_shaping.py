from dataclasses import replace

import numpy as np
import pytest
from sklearn.neighbors import NearestCentroid

from hcep_core import Hierarchy, build_workspace, evaluate_workspace, relabel_images
from hcep_core.linalg.vectors import unit_rows
from hcep_core.pursuit.fitting import fit_images
from hcep_core.pursuit.solving import Pursuit
from hcep_core.store.classifier import read_fit, write_fit
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.embed import words as class_names
from hcep_core.tasks.evaluate import score_tree, shuffled

CLASSES = [f"g{number // 5}/c{number:02}" for number in range(40)]
TREE = Hierarchy.from_paths(CLASSES)
RNG = np.random.default_rng(0)
CENTRES = RNG.normal(size=(8, 64)).repeat(5, 0) + 0.7 * RNG.normal(size=(40, 64))
NAMES = unit_rows(CENTRES + 0.3 * RNG.normal(size=CENTRES.shape))


def sample(per_class, seed):
    targets = np.arange(40).repeat(per_class)
    return CENTRES[targets] + np.random.default_rng(seed).normal(0, 1.8, (len(targets), 64)), targets


def accuracy(fit, tree=TREE, method="exact"):
    x, targets = sample(100, 9)
    return (Pursuit(tree, fit).solve(x, method).answers == tree.leaves_of(CLASSES)[targets]).mean()


def test_whitened_mean_is_the_nearest_centroid_after_whitening():
    x, targets = sample(10, 1)
    fit = fit_images(TREE, x, targets)
    others, _ = sample(5, 2)
    centroids = NearestCentroid().fit(fit.whitening(unit_rows(x)), targets)
    expected = TREE.leaves[centroids.predict(fit.whitening(unit_rows(others)))]
    assert (Pursuit(TREE, fit).solve(others, "whitened-mean").answers == expected).all()


def test_a_good_tree_earns_accuracy_from_single_images_and_a_random_one_does_not():
    fit = fit_images(TREE, *sample(1, 1))
    random = shuffled(TREE)
    assert accuracy(fit) > accuracy(fit, random) + 0.02
    assert accuracy(fit, random) == pytest.approx(accuracy(replace(fit, shaping=None), random), abs=0.03)


@pytest.mark.parametrize("per_class", [1, 3])
def test_true_names_help_and_shuffled_ones_are_ignored(per_class):
    x, targets = sample(per_class, 1)
    without = accuracy(fit_images(TREE, x, targets))
    assert accuracy(fit_images(TREE, x, targets, names=NAMES)) > without + 0.05
    assert accuracy(fit_images(TREE, x, targets, names=np.roll(NAMES, 7, 0))) > without - 0.01


def test_a_stored_fit_answers_alike(tmp_path):
    fit = fit_images(TREE, *sample(3, 1), names=NAMES)
    write_fit(tmp_path, fit)
    x, _ = sample(2, 2)
    stored = Pursuit(TREE, read_fit(tmp_path)).leaf_probabilities(x)
    assert np.allclose(stored, Pursuit(TREE, fit).leaf_probabilities(x), atol=1e-3)


def test_a_workspace_keeps_its_names_for_few_shots_and_new_labels(home, tmp_path, monkeypatch):
    x, targets = sample(8, 1)
    files = [f"{number}.jpg" for number in range(len(x))]
    np.savez(tmp_path / "a.npz", embeddings=x, labels=np.array(CLASSES)[targets], files=files, backbone="siglip-base")
    monkeypatch.setattr(class_names, "embed_texts", lambda *given: NAMES)
    scores = {}
    for name, is_cached in (("plain", False), ("named", True)):
        monkeypatch.setattr(class_names, "is_available_offline", lambda _, is_cached=is_cached: is_cached)
        build_workspace(tmp_path / "a.npz", name)
        report = evaluate_workspace(name, shots=2, methods=["exact"])
        scores[name] = report["methods"]["exact"]["accuracy"]
        assert (report["settings"]["name_weight"] > 0) == is_cached
    assert scores["named"] > scores["plain"] + 0.05

    (tmp_path / "new.csv").write_text("file,label\n" + "".join(f"{n}.jpg,g0/new\n" for n in range(4)))
    relabel_images("named", tmp_path / "new.csv")
    fit = read_workspace("named").pursuit.fit
    assert np.allclose(fit.names_of([CLASSES[9], "g0/new"]), [NAMES[9], np.zeros(64)])


def test_a_good_tree_keeps_mistakes_close_and_sure_steps_deep():
    fit = fit_images(TREE, *sample(20, 1))
    x, targets = sample(20, 2)
    classes = [CLASSES[target] for target in targets]
    good = score_tree(Pursuit(TREE, fit), x, classes)
    random = score_tree(Pursuit(shuffled(TREE), fit), x, classes)
    assert good.right.mean() == pytest.approx(random.right.mean(), abs=0.03)
    assert 5 <= good.mistake_group_size < 10 < 25 < random.mistake_group_size <= 40
    assert 5 <= good.unsure_group_size < 10 < 25 < random.unsure_group_size <= 40
