from dataclasses import replace

import numpy as np
import pytest

from hcep_core import Hierarchy
from hcep_core.concepts.data import ConceptData, labels_from_hierarchy
from hcep_core.concepts.discovery.clustering.communities import find_communities, gaussian_like
from hcep_core.concepts.discovery.clustering.result import latents_of
from hcep_core.concepts.discovery.options import GRANULARITIES, DiscoveryOptions
from hcep_core.concepts.discovery.pipeline import find_concepts, run_controls
from hcep_core.concepts.matching import f1_scores
from hcep_core.linalg.vectors import to_unit, unit_rows
from hcep_core.runtime.training import Run
from tests.samples import planted_embeddings

KINDS = [f"{top}/{top}{group}/{top}{group}{kind}" for top in "AB" for group in "123" for kind in "xyz"]


def as_data(x, labels):
    tree = Hierarchy.from_paths(labels)
    rows = np.arange(len(x))
    y = np.searchsorted(tree.leaves, tree.leaves_of(labels))
    splits = rows[rows % 8 < 5], rows[rows % 8 == 5], rows[rows % 8 > 5]
    return ConceptData(unit_rows(x), y, len(tree.leaves), *splits, labels_from_hierarchy(tree, y))


def find(data, run=None, **options):
    return find_concepts(data, DiscoveryOptions(**options), run or Run())


def controls_of(result, data):
    return run_controls(result, data, DiscoveryOptions(), Run())


@pytest.fixture(scope="module")
def data():
    return as_data(*planted_embeddings(KINDS, per_class=32, noise=0.4, width=48))


@pytest.fixture(scope="module")
def split(data):
    return find(data)


def test_both_hidden_levels_are_found_and_random_weights_miss_them(data, split):
    controls = controls_of(split, data)
    assert controls["bank_size"] == 24
    assert controls["ours"]["recovered"] >= 22
    assert controls["ours"]["kept"] <= 30
    assert controls["untrained_hisae"]["recovered"] < controls["ours"]["recovered"] - 3
    assert len(split.found.tree.levels) == 3


def test_scrambling_every_finer_label_changes_nothing(data, split):
    rng = np.random.default_rng(0)
    labels = data.labels | {name: rng.permutation(data.labels[name]) for name in data.bank}
    seen = rng.permutation(data.train_and_val)
    scrambled = replace(data, y=rng.permutation(data.y), labels=labels, train=seen[50:], val=seen[:50])
    again = find(scrambled)
    assert again.found.tree.concepts == split.found.tree.concepts
    assert np.array_equal(again.found.labels, split.found.labels, equal_nan=True)


def test_test_images_do_not_shape_the_concepts_and_yet_are_labelled(data, split):
    x = data.x.copy()
    x[data.test] *= -1
    assert np.array_equal(find(replace(data, x=x)).found.labels, split.found.labels, equal_nan=True)
    new = split.clusterings.label(split.found.tree, data.x[data.test], data.truth(data.provided)[data.test])
    assert np.median(f1_scores(data.columns(data.bank)[data.test].T == 1, new.labels.T == 1).max(1)) > 0.95


def test_the_autoencoder_is_trained_and_its_latents_are_the_labels(data, split):
    clustering = split.clusterings.per_subset[0]
    started = find(data, Run(untrained=True)).clusterings.per_subset[0]
    points = clustering.projection(data.x[data.labels["A"] == 1])
    errors = [
        ((model(points).reconstruction.numpy() - points) ** 2).mean()
        for model in (clustering.autoencoder, started.autoencoder)
    ]
    assert errors[0] < errors[1]
    top_latents = clustering.autoencoder.activations(points).argmax(1).numpy()
    assert np.array_equal(latents_of(clustering.autoencoder, points) // 4, top_latents)


@pytest.mark.parametrize("count", [40, 150, 500])
@pytest.mark.parametrize("seed", range(2))
def test_a_gaussian_with_the_same_spectrum_is_left_whole(data, count, seed):
    rng = np.random.default_rng(seed)
    blob = gaussian_like(data.x[rng.permutation(len(data.x))[:count]], rng)
    result = find(as_data(blob, ["A"] * count), Run(seed))
    assert not result.found.tree.discovered.any()
    assert result.notes[0].startswith("No structure was found in 'A'")


@pytest.mark.parametrize("kinds", [2, 3])
def test_a_few_large_kinds_are_found_and_not_cut_into_noise(kinds):
    data = as_data(
        *planted_embeddings(
            [f"{top}/{kind}" for top in "AB" for kind in range(kinds)], per_class=200, noise=0.7, width=128
        )
    )
    controls = controls_of(find(data), data)
    assert controls["ours"]["recovered"] == 2 * kinds
    assert controls["ours"]["kept"] <= 2 * kinds + 4


def test_every_cut_parts_each_parent_and_finer_ones_have_more(data, split):
    counts = []
    for granularity in GRANULARITIES:
        found = split.clusterings.label(split.clusterings.concepts(granularity), data.x, data.truth(data.provided))
        finest = [n for n in range(len(found.tree)) if not found.tree.children(n)]
        assert (found.labels[:, finest].sum(1) == 1).all()
        counts.append(len(finest))
    assert counts == sorted(counts)
    assert counts[0] == 4
    assert counts[-1] > 30


def test_real_kinds_are_more_stable_than_their_halves(split):
    clusterings = split.clusterings
    chosen = {*clusterings.concepts().ids} & clusterings.stability.keys()
    finer = {*clusterings.concepts(3).ids} & clusterings.stability.keys() - {*clusterings.concepts(0).ids}
    assert np.median([clusterings.stability[id] for id in chosen]) > 0.9
    assert np.median([clusterings.stability[id] for id in finer]) < 0.8


@pytest.mark.parametrize(("most", "granularity"), [(1, 0), (5, 0), (9, 0), (9, 2), (1, 3), (5, -2)])
def test_a_limit_is_kept(data, most, granularity):
    result = find(data, max_concepts=most, granularity=granularity)
    assert most - 2 <= result.found.tree.discovered.sum() <= most
    assert ("The limit on concepts leaves 'A' whole." in result.notes) == (most == 1)


def test_copies_do_not_pass_for_structure(data):
    blob = gaussian_like(data.x[:150], np.random.default_rng(0))
    assert not find(as_data(np.repeat(blob, 4, axis=0), ["A"] * 600)).found.tree.discovered.any()


def test_identical_images_and_tiny_parents_are_left_whole():
    x = np.concatenate([np.ones((60, 8)), np.random.default_rng(0).normal(size=(8, 8))]).astype(np.float32)
    result = find(as_data(x, ["A"] * 60 + ["B"] * 8))
    assert not result.found.tree.discovered.any()
    assert result.notes[0] == "Too few images to split 'A': it has 1, and needs 12. Copies count once."
    assert "it has 6" in result.notes[1]


@pytest.mark.parametrize("n_kinds", [2, 4, 10])
def test_kinds_of_eight_images_are_found_and_noise_like_them_is_left_whole(n_kinds):
    x, labels = planted_embeddings(
        [f"{top}/{top}{kind}" for top in "AB" for kind in range(n_kinds)], per_class=8, noise=0.45, width=128
    )
    data = as_data(x, labels)
    assert controls_of(find(data), data)["ours"]["recovered"] >= 1.8 * n_kinds
    blobs = [gaussian_like(half, np.random.default_rng(0)) for half in np.split(data.x, 2)]
    blob = as_data(np.concatenate(blobs), labels)
    assert not find(blob).found.tree.discovered.any()


def test_loose_kinds_in_a_small_set_are_not_cut_into_fragments():
    counts = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        points = to_unit(0.4 * rng.normal(size=(4, 16)).repeat(24, axis=0) + rng.normal(size=(96, 16)))
        counts.append(find_communities(points, seed).labels.max() + 1)
    assert max(counts) <= 9


def test_a_resample_is_clustered_by_the_same_method_as_its_set():
    rng = np.random.default_rng(0)
    points = to_unit(rng.normal(size=(15, 32)).repeat(5, axis=0) + 0.2 * rng.normal(size=(75, 32)))
    assert find_communities(points, 0).labels.max() + 1 == 15  # by Ward's method
    assert find_communities(points, 0, n_in_set=125).labels.max() + 1 < 15
