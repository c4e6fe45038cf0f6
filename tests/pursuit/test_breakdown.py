import json

import numpy as np
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from hcep_core import Hierarchy
from hcep_core.pursuit.metrics import break_down

TREE = Hierarchy.from_paths(["a/b", "a/c", "d/e", "d/f", "g"])


def test_it_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.choice(TREE.leaves[1:], 200)  # the first class has no image
    answers = rng.choice(TREE.leaves[:-1], 200)  # the last is never the answer
    found = json.loads(json.dumps(break_down(TREE, answers, truth), allow_nan=False))

    precision, recall, _, support = precision_recall_fscore_support(
        truth, answers, labels=TREE.leaves, zero_division=np.nan
    )
    classes = found["classes"]
    assert [row["label"] for row in classes] == TREE.classes
    assert [row["name"] for row in classes] == ["g", "b", "c", "e", "f"]
    for key, expected in {"n_images": support, "accuracy": recall, "precision": precision}.items():
        np.testing.assert_allclose(np.array([row[key] for row in classes], float), expected)

    matrix = confusion_matrix(truth, answers, labels=TREE.leaves)
    np.fill_diagonal(matrix, 0)
    expected = sorted((-matrix[i, j], TREE.classes[i], TREE.classes[j]) for i, j in np.argwhere(matrix))
    assert [(-row["n_images"], row["label"], row["answer"]) for row in found["confusions"]] == expected


def test_an_answer_above_the_leaves_is_wrong_but_no_confusion():
    answers = np.array([TREE.index["g"], TREE.index["a"], -1, -1])
    found = break_down(TREE, answers, TREE.leaves_of(["g"] * 4))
    assert found["classes"][0] == {"label": "g", "name": "g", "n_images": 4, "accuracy": 0.25, "precision": 1}
    assert found["confusions"] == []
