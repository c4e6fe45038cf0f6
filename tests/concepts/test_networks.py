from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as some
from scipy.special import logit

from hcep_core.concepts.data import ConceptLabels
from hcep_core.concepts.interventions import Intervener, preview_interventions
from hcep_core.concepts.networks.conditioning import Conditioning
from hcep_core.concepts.networks.layers import DeepNetwork, HiCEM
from hcep_core.concepts.tree import Concept, ConceptTree
from tests import oracles

seeds = some.integers(0, 10**6)
clicks = some.lists(some.tuples(some.integers(0, 11), some.sampled_from([0.0, 1.0])), max_size=8)


def random_concepts(seed, deepest=99):
    rng = np.random.default_rng(seed)
    concepts = [Concept(str(n), str(n)) for n in range(3)]
    for n in range(3, 12):
        concepts.append(Concept(str(n), str(n), str(rng.integers(min(n, deepest))), bool(rng.random() < 0.7)))
    return ConceptTree(concepts), torch.tensor(rng.normal(0, 8, (4, 6)), dtype=torch.float32)


@given(seeds, some.booleans(), some.dictionaries(some.integers(0, 11), some.floats(0, 1, width=32), max_size=3))
def test_deep_hicem_and_cem_equal_the_recursive_definition(seed, flat, settings):
    tree, x = random_concepts(seed)
    network = DeepNetwork(
        ConceptTree(replace(c, parent=None) for c in tree.concepts) if flat else tree, 6, 5, seed=seed
    )
    overrides = torch.tensor([[settings.get(n, np.nan)] for n in range(12)])
    logits, probabilities = network.decide(network.encode(x), overrides)
    expected = oracles.recursive_deep_hicem(network, x, settings)
    assert torch.allclose(logits, expected[0], atol=1e-4)
    assert torch.allclose(probabilities.T, expected[1], atol=1e-5)


@given(seeds)
def test_hicem_equals_its_definition(seed):
    tree, x = random_concepts(seed, deepest=3)
    network = HiCEM(tree, 6, 5, seed=seed)
    assert torch.allclose(network.decide(network.encode(x))[0], oracles.looped_hicem(network, x), atol=1e-4)


def test_in_a_hicem_a_present_child_silences_its_siblings():
    tree = ConceptTree([Concept("a", "a"), Concept("b", "b", "a"), Concept("c", "c", "a")])
    preview = preview_interventions(HiCEM(tree, 6, 2), np.ones(6), [(1, 1.0)])
    assert preview.after.concepts[0].tolist() == [1, 1, 0]


def test_exclusive_siblings_share_one_probability_and_a_present_one_silences_the_rest():
    def probabilities(exclusive, settings):
        siblings = [Concept(name, name, "apple", exclusive=exclusive) for name in ("red", "green", "yellow")]
        network = DeepNetwork(ConceptTree([Concept("apple", "apple"), *siblings]), 6, 2)
        network.scorer_bias.data.fill_(3)
        return preview_interventions(network, np.ones(6), settings).after.concepts[0, 1:]

    assert probabilities(False, []).sum() > 2
    assert probabilities(True, []).sum() <= 1
    assert probabilities(True, [(1, 1.0)]).tolist() == [1, 0, 0]
    assert probabilities(True, [(1, 0.0)])[1] > probabilities(True, [])[1]


def test_siblings_are_exclusive_only_where_the_labels_say_so():
    tree = ConceptTree.from_paths(["a", "b", "a/x", "a/y"])
    labels = np.array([[1, 1, 1, 0], [1, 0, 0, 1], [0, 1, 0, 0]], np.float32)
    assert ConceptLabels(tree, labels).with_exclusions().tree.exclusive.tolist() == [False, False, True, True]


@given(seeds, clicks)
def test_any_interventions_obey_the_tree_and_the_last_one_wins(seed, settings):
    tree, x = random_concepts(seed)
    network = DeepNetwork(tree, 6, 5, capped=True, seed=seed)
    many = Intervener(network, x.numpy())
    everywhere = many.predict(many.set_everywhere([(concept, np.full(4, value)) for concept, value in settings]))
    for probabilities in (
        preview_interventions(network, x[0].numpy(), settings).after.concepts[0],
        *everywhere.concepts,
    ):
        room = np.where(tree.positive, probabilities[tree.parents], 1 - probabilities[tree.parents])
        assert (probabilities <= room + 1e-6)[tree.discovered].all()
        assert all(probabilities[concept] == value for concept, value in settings[-1:])


@given(seeds, some.integers(0, 11), some.booleans())
def test_no_intervention_and_the_models_own_probability_change_nothing(seed, concept, capped):
    tree, x = random_concepts(seed)
    network = DeepNetwork(tree, 6, 5, capped=capped, seed=seed)
    untouched = preview_interventions(network, x[0].numpy(), [])
    same = preview_interventions(network, x[0].numpy(), [(concept, float(untouched.before.concepts[0, concept]))])
    for preview in (untouched, same):
        assert np.array_equal(preview.before.classes, preview.after.classes)
        assert np.array_equal(preview.before.concepts, preview.after.concepts)


@given(seeds, clicks, some.integers(0, 11), some.integers(0, 1))
def test_a_previewed_flip_is_what_the_click_then_does(seed, settings, concept, value):
    tree, x = random_concepts(seed)
    network = DeepNetwork(tree, 6, 5, capped=True, seed=seed)
    now = preview_interventions(network, x[0].numpy(), settings)
    clicked = preview_interventions(network, x[0].numpy(), [*now.standing, (concept, value)])
    assert np.allclose(now.flips[concept, value], clicked.after.classes[0], atol=1e-5)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        (("red", 1), {"fruit": 1, "apple": 1, "red": 1, "bare": 0}),
        (("bare", 1), {"fruit": 0, "apple": 0, "red": 0, "bare": 1}),
        (("apple", 0), {"apple": 0, "red": 0}),
    ],
)
def test_implications(setting, expected):
    links = {"fruit": None, "apple": "fruit", "red": "apple", "bare": "fruit"}
    tree = ConceptTree(Concept(name, name, parent, name != "bare") for name, parent in links.items())
    overrides = tree.resolve([(tree.find(setting[0]), setting[1])])[0]
    assert {id: value for id, value in zip(tree.ids, overrides, strict=True) if not np.isnan(value)} == expected


def conditioning_network(seed=0):
    """Two classes. `a` and `b` go together in the first, and `b/x` and `b/y` are exclusive."""
    kinds = [Concept(f"b/{name}", name, "b", exclusive=True) for name in "xy"]
    network = DeepNetwork(ConceptTree([Concept("a", "a"), Concept("b", "b"), *kinds]), 6, 2, seed=seed, n_examples=2)
    network.conditioning.labels[0] = torch.tensor([[1, 1, 1, 0], [1, 1, 0, 1]])
    return network


@given(seeds)
def test_evidence_is_bayes_rule_over_the_examples(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2, (3, 4, 5))
    classes = rng.dirichlet(np.ones(3))
    own = rng.uniform(0.05, 0.95, 5)
    conditioning = Conditioning(3, 4, 5)
    conditioning.labels.copy_(torch.tensor(labels))
    inputs = np.log(classes)[None], own[:, None], np.array([[1], [0], [np.nan], [np.nan], [np.nan]])
    evidence = conditioning(*(torch.tensor(array).float() for array in inputs))

    prior = np.where(labels, own, 1 - own).prod(2) ** 0.3
    prior *= classes[:, None] / prior.sum(1, keepdims=True)
    posterior = prior * np.exp(8 * ((1 - own[0]) * labels[..., 0] - own[1] * labels[..., 1]))
    assert np.allclose(evidence.classes[0], np.log(posterior.sum(1) / classes), atol=1e-4)
    before, after = (0.02 + 0.96 * np.average(labels.reshape(12, 5), 0, w.ravel()) for w in (prior, posterior))
    assert np.allclose(evidence.concepts[:, 0], logit(after) - logit(before), atol=1e-3)


def test_a_toggle_moves_the_concepts_and_the_class_that_go_with_it():
    network = conditioning_network()
    preview = preview_interventions(network, np.ones(6), [(0, 1.0)])
    assert preview.after.concepts[0, 1] > preview.before.concepts[0, 1] + 0.3
    assert preview.after.classes[0, 0] > preview.before.classes[0, 0] + 0.2
    network.conditioning = None
    plain = preview_interventions(network, np.ones(6), [(0, 1.0)])
    assert plain.after.concepts[0, 1] == plain.before.concepts[0, 1]
    assert np.array_equal(plain.before.classes, preview.before.classes)


def test_a_correction_rules_out_the_classes_that_contradict_it_however_sure_the_model_is():
    network = conditioning_network()
    logits = torch.tensor([[40.0, 0.0]])

    def after(concept, value):
        overrides = torch.full((4, 1), torch.nan)
        overrides[concept] = value
        return network.conditioning.rule_out(logits, overrides, network.tree).tolist()

    assert after(0, 0.0) == [[-8, 0]]
    assert after(0, 1.0) == after(2, 0.0) == [[40, 0]]


def test_an_unused_concept_moves_the_class_only_by_the_provided_concepts_that_it_implies():
    network = conditioning_network()

    def after(*settings):
        return preview_interventions(network, np.ones(6), settings).after

    assert not np.array_equal(after((2, 0.0)).classes, after().classes)
    network.conditioning.unused[2] = True
    assert np.array_equal(after((2, 0.0)).classes, after().classes)
    assert np.array_equal(after((2, 1.0)).classes, after((1, 1.0)).classes)
    assert after((2, 1.0)).concepts[0, 1:].tolist() == [1, 1, 0]
