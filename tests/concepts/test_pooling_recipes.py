from dataclasses import replace

import numpy as np
import pytest

from hcep_core import Hierarchy
from hcep_core.concepts.corrections import conditioned
from hcep_core.concepts.data import ConceptData, ConceptLabels, labels_from_hierarchy
from hcep_core.concepts.discovery import pipeline
from hcep_core.concepts.discovery.edits import Edits
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.discovery.recipes.registry import RECIPES
from hcep_core.concepts.interventions import (
    Intervener,
    accuracy_curves,
    corrected_accuracy,
    intervention_curve,
    score_network,
)
from hcep_core.concepts.networks.layers import DeepNetwork
from hcep_core.concepts.networks.training import CLEAN_LABELS, train_cem, train_network
from hcep_core.concepts.tree import Concept
from hcep_core.linalg.vectors import unit_rows
from hcep_core.papers import baselines
from hcep_core.runtime.training import Run
from tests.samples import planted_embeddings

OPTIONS = DiscoveryOptions("guided", sizes=(3, 5))
GUIDED = RECIPES["guided"]


def discover(data, options):
    result = pipeline.find_concepts(data, options, Run())
    networks = pipeline.train_networks(result.found, data, options, Run(), result.cem)
    return replace(result.found, tree=networks["deep-hicem"].tree), networks


def split_by_guided(data, cem, options):
    return GUIDED.split_cem(cem, data, options, Run()).found


@pytest.fixture(scope="module")
def data():
    x, labels = planted_embeddings(per_class=80, noise=0.6)
    tree = Hierarchy.from_paths(labels)
    rows = np.arange(len(x))
    y = np.searchsorted(tree.leaves, tree.leaves_of(labels))
    splits = rows[rows % 8 < 4], rows[rows % 8 == 4], rows[rows % 8 > 4]
    return ConceptData(unit_rows(x), y, 8, *splits, labels_from_hierarchy(tree, y))


@pytest.fixture(scope="module")
def discovery(data):
    return discover(data, OPTIONS)


@pytest.fixture
def networks(discovery):
    return discovery[1]


def test_the_bank_is_found_and_correcting_it_helps(networks, data):
    scores = pipeline.score_networks(networks, data)
    assert scores["n_matched"] == scores["bank_size"] == 12
    assert scores["discovered_auc"] > 0.9
    assert 1 - scores["intervened_accuracy"]["discovered"] < (1 - scores["task_accuracy"]) / 2
    curves = {
        order: dict(curve) for order, curve in accuracy_curves(networks["deep-hicem"], data, by_order=True).items()
    }
    assert curves["best"][1] >= curves["suggested"][1] > curves["random"][1]
    assert scores["unused_concepts"] == []
    test = (
        Intervener(networks["deep-hicem"], data.x[data.test]),
        data.truth(networks["deep-hicem"].tree)[data.test],
        data.y[data.test],
    )
    assert intervention_curve(*test, only=[5, 2]) == {n: corrected_accuracy(*test, [5, 2][:n]) for n in range(3)}
    assert intervention_curve(*test, error_rate=0.5)[14] < scores["task_accuracy"]


@pytest.mark.parametrize("use_bank", [True, False])
def test_splitting_is_blind_to_test_data_and_to_an_unused_bank(networks, data, use_bank):
    hidden = data.test if use_bank else np.arange(len(data.y))
    labels = {name: values.copy() for name, values in data.labels.items()}
    for name in data.bank:
        labels[name][hidden] = 1 - labels[name][hidden]
    x = data.x.copy()
    x[data.test] *= -1
    first, second = (
        split_by_guided(version, networks["cem"], replace(OPTIONS, bank=use_bank, under=["A"], sizes=[5]))
        for version in (data, replace(data, x=x, labels=labels))
    )
    assert first.tree.discovered.sum() >= 4
    assert np.array_equal(first.labels, second.labels, equal_nan=True)


def test_absent_concepts_are_split_on_request(networks, data):
    result = split_by_guided(data, networks["cem"], replace(OPTIONS, bank=False, absent=True, under=["A"], sizes=[5]))
    negative = np.flatnonzero(~result.tree.positive)
    labels = result.labels[data.train]
    assert len(negative)
    assert not (labels[:, negative] * labels[:, result.tree.parents[negative]]).any()


def test_unknown_labels_are_masked_and_training_is_seeded(data):
    patchy = {name: np.where(np.arange(len(v)) % 3, v, np.nan).astype(np.float32) for name, v in data.labels.items()}
    first, second = (train_cem(replace(data, labels=patchy), GUIDED.cem_plan, Run(seed=3)) for _ in range(2))
    assert first.head.equal(second.head)
    assert score_network(first, data)["provided_auc"] > 0.99


def test_training_can_be_cancelled(data):
    def stop(stage, done, total):
        if done == 2:
            raise InterruptedError("Stopped")

    with pytest.raises(InterruptedError):
        train_cem(data, GUIDED.cem_plan, Run(progress=stop))


def test_edits_change_the_labels(discovery, data):
    edits = Edits({"A/A1": "first"}, ["B/B1"], {"A/A2": "A/A1"}, {"B/B2/B2x": {"0": True}})
    result = edits.apply(discovery[0])
    tree = result.tree
    row = dict(zip(tree.ids, result.labels[0], strict=True))
    assert {"A/first/A2x", "B/B1x"} <= {*tree.titles}
    assert row["B"] == row["B/B2"] == row["B/B2/B2x"] == 1
    assert result.labels[data.train, tree.index["A/A1"]].sum() == data.labels["A"][data.train].sum() - 1
    assert row["A"] == 0


def test_the_papers_recipe_nests_matches_as_its_autoencoder_does(data, small_paper):
    found, networks = discover(data, replace(OPTIONS, recipe="paper"))
    assert len(found.tree.levels) == 3
    assert pipeline.score_networks(networks, data)["discovered_auc"] > 0.8


def test_baselines(data, small_paper):
    directions = unit_rows(np.array([data.x[v == 1].mean(0) - 0.7 * data.x.mean(0) for v in data.labels.values()]))
    rows = {row["model"]: row for row in baselines.run_baselines(data, baselines.ConceptTexts(directions, 0.1), Run())}
    assert list(rows) == ["Black box", "LF-CBM", "PCBM", "PCBM-h", "CBM", "CEM", "HiCEM + Concept Splitting"]
    assert rows.pop("CBM")["task_accuracy"] < 0.7  # two concepts name eight classes only as far as they leak
    assert min(row["task_accuracy"] for row in rows.values()) > 0.5


def test_a_concept_with_poor_labels_is_safe_to_correct_once_it_is_left_out_or_the_bank_has_corrected_it(data):
    """Its labels hold only half of what its name says."""
    columns = dict(zip(data.provided.concepts, data.truth(data.provided).T, strict=True))
    columns[Concept("A/A1", "A1", "A", match="A/A1")] = data.labels["A/A1/A1x"]
    poor = ConceptLabels.of(columns)

    def gain(network):
        scores = score_network(network, data)
        return scores["intervened_accuracy"]["discovered"] - scores["task_accuracy"]

    trusting = train_network(DeepNetwork, poor, data, CLEAN_LABELS, Run(), "")
    assert gain(trusting) < -0.03
    for validation in (data.val, data.val[:0]):
        ready = conditioned(trusting, poor.labels, replace(data, val=validation))
        assert ready.unused == [poor.tree.index["A/A1"]]
        assert gain(ready) >= 0
    assert gain(train_network(DeepNetwork, poor, data, GUIDED.plan_for(poor, use_bank=True), Run(), "")) > -0.01
