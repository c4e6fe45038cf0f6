import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score, roc_auc_score

from hcep_core.concepts.discovery.recipes import paper
from hcep_core.concepts.discovery.recipes.pooling import frequent_latents
from hcep_core.concepts.hisae import HiSAE, Revival
from hcep_core.concepts.matching import compare, f1_scores
from hcep_core.papers.baselines import BatchTopK, fit_batch_top_k
from hcep_core.runtime.training import Random, Run, Schedule
from tests import oracles

X = torch.randn(70, 8, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(("sizes", "ks"), [((6,), (2,)), ((7, 5), (3, 2)), ((4, 3, 3), (2, 2, 1))])
def test_the_sparse_hisae_has_the_dense_ones_loss_and_gradients(sizes, ks):
    sparse = HiSAE(8, sizes, ks)
    dense = HiSAE(8, sizes, ks)
    losses = sparse.training_loss(X), (oracles.dense_hisae(dense, X) - X).square().mean()
    sum(losses).backward()
    assert torch.allclose(*losses)
    for ours, theirs in zip(sparse.parameters(), dense.parameters(), strict=True):
        assert torch.allclose(ours.grad, theirs.grad, atol=1e-6)


def test_hisae_recovers_a_planted_three_level_hierarchy():
    rng = np.random.default_rng(0)
    leaves = rng.integers(12, size=1200)
    axes = np.linalg.qr(rng.normal(size=(24, 24)))[0]
    levels = [leaves // 4, leaves // 2, leaves]
    sides = [1 - 2 * (level[:, None] % 2) for level in levels]
    x = 4 * axes[levels[0]] + 1.5 * sides[1] * axes[3 + levels[0]] + 0.6 * sides[2] * axes[6 + levels[1]]
    x = torch.tensor(x + rng.normal(0, 0.03, x.shape), dtype=torch.float32)
    model = HiSAE(24, (3, 2, 2), (1, 1, 1)).fit(x, epochs=40, learning_rate=3e-3)
    for active, truth in zip(model.encode(x), levels, strict=True):
        found = np.zeros((12, len(x)), bool)
        found[active.latents, active.examples] = True
        assert f1_scores(np.unique(truth)[:, None] == truth, found).max(1).min() > 0.9


def test_dead_latents_are_revived():
    model = HiSAE(8, (4,), (1,))
    model.encoders[0].data[2] = 0
    revival = Revival(model.encoders, model.decoders, Random(0))
    for _ in range(5):
        model.training_loss(X, revival=revival)
    assert 2 not in model.encode(X)[0].latents
    revival.revive()
    assert 2 in model.encode(X)[0].latents


def test_batch_top_k_keeps_the_largest_of_the_whole_batch_and_learns():
    model = BatchTopK(8, 300, 2)
    scores = (((X - X.mean(1, keepdim=True)) / (X.std(1, keepdim=True) + 1e-5)) @ model.encoder.T).flatten()
    active = model.encode(X)
    assert set((active.examples * 300 + active.latents).tolist()) == set(scores.topk(140).indices.tolist())
    assert fit_batch_top_k(X, 300, 2, Schedule(60, 70, 1e-2, 60), Run(), "").loss(X) < model.loss(X) / 2


def test_matching_scores_agree_with_scikit_learn_and_skip_unknowns():
    labels, truth = np.random.default_rng(0).random((2, 1, 50)) < 0.4
    auc, f1 = compare(labels, np.where(np.arange(50) < 40, truth, np.nan))
    assert (auc.item(), f1.item()) == pytest.approx(
        [f(truth[0, :40], labels[0, :40]) for f in (roc_auc_score, f1_score)]
    )


def test_the_published_hisae_has_a_latent_for_a_kind_in_embeddings_far_from_zero(monkeypatch):
    monkeypatch.setattr(paper, "HISAE_SIZES", (4096, 4))
    generator = torch.Generator().manual_seed(0)
    kinds = torch.arange(600) % 2
    x = 5 + 1.2 * torch.randn(2, 16, generator=generator)[kinds] + torch.randn(600, 16, generator=generator)
    model = paper.train_as_published(x, Schedule(3, 300, 1e-3, 3), Run(), "")
    labels = frequent_latents(model.encode(x)[0], len(x))[1] > 0
    assert compare(labels, kinds[None].numpy()).auc.max() > 0.8


def test_the_untrained_control_leaves_the_published_hisae_as_it_starts(small_paper):
    model = paper.train_as_published(X, paper.HISAE_SCHEDULE, Run(untrained=True), "")
    assert model.encoders[0].equal(HiSAE(8, paper.HISAE_SIZES, paper.HISAE_KS).encoders[0])
