import io

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score

from hcep_core.linalg import neighbours
from hcep_core.linalg.vectors import unit_rows
from hcep_core.review.duplicates import Miniatures, first_copies, miniature
from hcep_core.review.suspects import find_outliers, score_labels
from hcep_core.review.weak_groups import find_weak_classes, find_weak_groups
from hcep_core.store.bundled import EXAMPLES, example_names
from tests.samples import encoded, planted_embeddings

RAW, LABELS = planted_embeddings()
X = unit_rows(RAW)
Y = np.unique(LABELS, return_inverse=True)[1]
PARENTS = np.arange(8) // 2
ALONE = np.arange(len(Y))


@pytest.mark.parametrize("slip", [1, 4], ids=["to a sibling", "far away"])
def test_moved_labels_rank_first_with_their_true_class(slip):
    moved = np.random.default_rng(0).random(len(Y)) < 0.05
    verdicts = score_labels(X, np.where(moved, Y ^ slip, Y), PARENTS, ALONE)
    assert average_precision_score(moved, verdicts.p_wrong) > 0.8
    assert (verdicts.suggested[moved] == Y[moved]).mean() > 0.9
    assert verdicts.p_wrong.sum() == pytest.approx(moved.sum(), rel=0.25)


def test_clean_labels_raise_no_doubt():
    assert (score_labels(X, Y, PARENTS, ALONE).p_wrong > 0.5).sum() <= 1


def test_copies_do_not_vouch_for_each_other():
    x = np.vstack([X, X[[0] * 30]])
    y = np.append(Y, [1] * 30)
    y[0] = 1
    together = score_labels(x, y, PARENTS, np.append(ALONE, [0] * 30))
    apart = score_labels(x, y, PARENTS, np.arange(len(y)))
    assert together.answers[0] == 0
    assert apart.answers[0] == 1


def test_a_lone_image_and_identical_ones_are_not_doubted():
    y = Y.copy()
    y[0] = 8
    assert score_labels(X, y, np.append(PARENTS, 4), ALONE).p_wrong[0] == 0
    same = score_labels(X[[0] * 6], np.array([0, 1] * 3), np.zeros(2), np.arange(6))
    assert (same.p_wrong < 0.5).all()


def test_copies_are_found_by_their_pixels_when_embeddings_differ():
    photos = [Image.open(EXAMPLES / name).convert("RGB") for name in example_names()]
    small = [photo.resize((photo.width // 3, photo.height // 3)) for photo in photos]
    copies = [Image.open(io.BytesIO(encoded(photo, "JPEG", quality=40))) for photo in small]
    mirrored = [photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for photo in photos]
    pixels = np.array([miniature(photo) for photo in [*photos, *copies, *mirrored]])
    near = neighbours.nearest(X[: len(pixels)], 10)
    rows = np.arange(len(pixels))
    first, _, last = np.split(rows, 3)
    assert first_copies(near, Miniatures(rows, pixels)).tolist() == [*first, *first, *last]
    assert first_copies(near, None).tolist() == rows.tolist()


def test_near_embeddings_form_sets_however_many():
    noise = np.random.default_rng(0).normal(0, 0.01, (15, RAW.shape[1]))
    copies = first_copies(neighbours.nearest(unit_rows(np.vstack([RAW, RAW[7] + noise])), 10), None)
    assert copies.tolist() == [*ALONE, *[7] * 15]


def test_strangers_are_the_outliers():
    strangers = unit_rows(np.random.default_rng(0).normal(size=(3, X.shape[1])))
    assert sorted(list(find_outliers(neighbours.nearest(np.vstack([strangers, X]), 10)))[:3]) == [0, 1, 2]


def test_the_weak_group_is_the_whole_of_the_failing_part():
    rng = np.random.default_rng(0)
    parts = np.arange(800) // 100
    candidates = np.array([*(parts == part for part in range(8)), parts < 2, np.arange(800) < 30])
    wrong = rng.random(800) < np.where(parts == 0, 0.6, 0.05)
    (group,) = find_weak_groups(candidates, wrong, len(candidates))
    assert group.candidate == 0
    assert (group.n_wrong, group.n_others, group.n_others_wrong) == (wrong[:100].sum(), 700, wrong[100:].sum())
    assert group.interval[0] < 0.4 < group.interval[1]


def test_uniform_errors_make_no_group_by_luck():
    rng = np.random.default_rng(0)
    candidates = rng.random((300, 600)) < 0.03
    trials = [rng.random(600) < 0.1 for _ in range(30)]
    assert sum(bool(find_weak_groups(candidates, wrong, len(candidates))) for wrong in trials) <= 2
    assert sum(bool(find_weak_groups(candidates, wrong, 1)) for wrong in trials) > 15


def test_a_weak_class_is_judged_without_the_images_that_are_left_out():
    wrong = (Y == 2) | ((Y == 5) & (ALONE % 2 == 0))
    assert [group.candidate for group in find_weak_classes(Y, wrong, np.ones(len(Y), bool), 8)] == [2, 5]
    (group,) = find_weak_classes(Y, wrong, ~wrong | (Y == 2), 8)
    assert (group.candidate, group.n_wrong, group.n_others, group.n_others_wrong) == (2, 40, 260, 0)
