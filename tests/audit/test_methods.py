"""The audit's statistics, edits and repairs, on arrays."""

import numpy as np
import pytest
from PIL import Image, ImageFilter
from scipy.stats import ttest_1samp

from hcep_core.audit.edits import move_region
from hcep_core.audit.experiments import Candidate, Experiments, draw_pairs, overlap, rank_concepts, widest_first
from hcep_core.audit.properties import find_splits, measure_properties
from hcep_core.audit.repair import Examples, erased, retrained
from hcep_core.runtime.progress import silent
from hcep_core.store.bundled import EXAMPLES


def proved(effects, noise, seed=0, regions=None):
    """The numbers of the concepts that are proved, given their true effects."""
    rng = np.random.default_rng(seed)
    pairs = np.zeros((64, 2), int)
    present = np.ones(9, bool)
    regions = regions or np.eye(len(effects), dtype=bool).tolist()
    candidates = [Candidate(0, n, present, np.array(regions[n]), pairs) for n in range(len(effects))]

    def run(candidate, trials):
        changes = rng.normal(effects[candidate.concept], noise, len(trials))
        return {
            trial: np.clip([0.5 - change / 2, 0.5 + change / 2, 0.5 + change / 2, 0.5 - change / 2], 0, 1)
            for trial, change in zip(trials, changes, strict=True)
        }

    return list(Experiments([candidates], run).proved(silent))


def test_an_effect_is_proved_and_many_concepts_without_one_are_not():
    (found,) = proved([0, 0.5, *[0] * 18], 0.2)
    assert found.concept == 1
    usual = ttest_1samp(found.changes().mean(1), 0).confidence_interval(1 - 0.05 / 20 / 3)
    assert found.interval(20) == pytest.approx(usual)
    assert sum(bool(proved([0] * 20, 0.6, seed)) for seed in range(40)) <= 3


def test_a_part_within_a_finding_is_another_only_if_it_does_much_more():
    regions = [[True, True, True, False], [True, False, False, False], [False, False, False, True]]
    assert [own.concept for own in proved([0.4, 0.4, 0.4], 0.01, regions=regions)] == [0, 2]
    assert [own.concept for own in proved([0.2, 0.6, 0], 0.01, regions=regions)] == [0, 1]


def test_what_the_model_follows_ranks_above_what_goes_with_the_label():
    rng = np.random.default_rng(0)
    is_class = np.arange(400) < 200
    mark = is_class ^ (rng.random(400) < 0.1)
    present = np.column_stack([rng.random(400) < 0.5, is_class, mark, ~mark])
    assert rank_concepts(present, 0.1 + 0.4 * is_class + 0.3 * mark, is_class).tolist() == [2, 1]
    pairs = draw_pairs(mark, ~mark, rng)
    assert mark[pairs[:, 0]].all() and not mark[pairs[:, 1]].any() and len(np.unique(pairs)) == pairs.size


def test_the_whole_of_a_background_comes_before_a_few_of_its_pieces():
    parents = np.array([-1, 0, 1, 1, 1, 1, 0])
    present = np.arange(100)[:, None] < [90, 50, 50, 49, 48, 50, 20]
    assert widest_first([2, 3, 4, 5, 6, 1, 0], parents, present) == [1, 2, 3, 6, 0]


def test_a_region_is_moved_whole_and_its_control_is_as_large_and_elsewhere():
    has, lacks = Image.new("RGB", (80, 80), "white"), Image.new("RGB", (50, 30), "black")
    heat = np.zeros((8, 8))
    heat[1:3, 5:7] = 1
    edits = move_region(has, lacks, heat, np.random.default_rng(0))
    covered, control = (np.asarray(own)[..., 0] < 128 for own in (edits.removed, edits.removed_control))
    assert covered[10:30, 50:70].all() and covered.mean() < 0.15
    assert control.sum() == pytest.approx(covered.sum(), rel=0.1) and not (covered & control).any()
    assert edits.added_control.getpixel((37, 7)) == (255, 255, 255)
    assert edits.added.size == lacks.size and edits.added.getpixel((37, 7)) == (255, 255, 255)


@pytest.mark.parametrize(
    ("name", "mark"),
    [
        ("Blue tint", lambda photo: Image.blend(photo, Image.new("RGB", photo.size, "blue"), 0.25)),
        ("Blur", lambda photo: photo.filter(ImageFilter.GaussianBlur(2))),
        ("Dull colour", lambda photo: photo.convert("L").convert("RGB")),
    ],
)
def test_a_property_of_whole_pictures_is_found_from_answers_that_only_resemble_it(name, mark):
    rng = np.random.default_rng(0)
    sources = [
        Image.open(EXAMPLES / f"{own}.jpg").convert("RGB").resize((300, 300)) for own in ("cat", "coffee", "astronaut")
    ]
    corners = rng.integers(76, size=(60, 2)).tolist()
    photos = [sources[n % 3].crop((x, y, x + 224, y + 224)) for n, (x, y) in enumerate(corners)]
    marked = np.arange(60) < 30
    answered = marked ^ (np.arange(60) % 10 == 0)

    def statistics(pictures):
        measured = list(map(measure_properties, pictures))
        return {key: np.array([own[key] for own in measured]) for key in measured[0]}

    assert all(overlap(own.present, marked) < 0.6 for own in find_splits(statistics(photos), answered))
    pictures = [mark(photo) if has else photo for photo, has in zip(photos, marked, strict=True)]
    (split,) = (own for own in find_splits(statistics(pictures), answered) if own.name == name)
    assert np.array_equal(split.present, marked)
    edits = split.swap(pictures[0], pictures[-1])
    _, added, _, control = statistics(edits)[split.key]
    distances = [
        np.linalg.norm(own - split.inside) for own in (added, statistics(pictures[-1:])[split.key][0], control)
    ]
    assert distances == sorted(distances)


@pytest.fixture
def baited():
    """Training and test examples, and a layer that follows the mark. Its last output is a class that no image has."""

    def examples(share, seed):
        rng = np.random.default_rng(seed)
        y = np.arange(1000) % 2
        mark = (y == 1) ^ (rng.random(1000) > share)
        return Examples(np.column_stack([y, 3 * mark, 0 * y]) + rng.normal(0, 0.2, (1000, 3)), y, mark[:, None], y < 0)

    return examples(0.95, 0), examples(0.5, 1), np.array([[-2.0, -1, 0, 7.5], [2, 1, 0, 2.5], [0, 0, 1, 0]])


def test_both_repairs_lift_the_worst_group_and_leave_other_outputs_alone(baited):
    training, test, layer = baited
    classes = np.array([0, 1, -1])
    assert test.worst_group(layer, classes) < 0.3
    for new in (retrained(training, layer, classes, 0.1), erased(training, layer)):
        assert test.worst_group(new, classes) > 0.9
    assert np.array_equal(retrained(training, layer, classes, 0.1)[2], layer[2])


def test_after_erasure_no_output_covaries_with_the_concept(baited):
    training, _, layer = baited
    before, after = (
        np.cov(training.logits(own).T, training.concepts.T, aweights=training.weights)[-1, :-1]
        for own in (layer, erased(training, layer))
    )
    assert np.abs(after).max() < 1e-9 < 0.5 < np.abs(before).max()
