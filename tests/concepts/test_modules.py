"""`HiSAE` and `DeepHiCEM` as a researcher uses them."""

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from hcep_core import DeepHiCEM, HcepError, HiSAE
from tests.samples import planted_embeddings

PATHS = ["A/A1", "A", "B", "A/A2"]


@pytest.fixture(scope="module")
def tensors():
    x, labels = planted_embeddings(["A/A1", "A/A2", "B/B1"], noise=1.0)
    concepts = [[f"{label}/".startswith(f"{path}/") for path in PATHS] for label in labels]
    y = np.unique(labels, return_inverse=True)[1]
    return torch.tensor(x, dtype=torch.float32), torch.tensor(y), torch.tensor(concepts).float()


@pytest.fixture(scope="module")
def fitted(tensors):
    return DeepHiCEM(PATHS, 24, 3).fit(*tensors)


def error(model, x):
    return (model(x).reconstruction - x).square().mean()


def test_a_hisae_has_true_gradients():
    model = HiSAE(5, (4, 3), (2, 1)).double()
    x = torch.randn(6, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: model(x).reconstruction, x)
    gradients = torch.autograd.grad(error(model, x), list(model.parameters()))
    assert all(gradient.abs().sum() > 0 for gradient in gradients)
    assert all(parameter.grad is None for parameter in model.parameters())


def test_a_stock_optimiser_and_fit_each_train_a_hisae(tensors):
    x = tensors[0]
    model = HiSAE(24, (6, 2), (2, 1))
    untrained = error(model, x).item()
    optimiser = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(60):
        optimiser.zero_grad()
        error(model, x).backward()
        optimiser.step()
    assert error(model, x) < untrained / 2
    assert error(HiSAE(24, (6, 2), (2, 1)).fit(x), x) < untrained / 2


def test_a_stock_optimiser_trains_a_deep_hicem(tensors):
    x, y, _ = tensors
    model = DeepHiCEM(PATHS, 24, 3)
    untrained = cross_entropy(model(x).logits, y).item()
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(40):
        optimiser.zero_grad()
        cross_entropy(model(x).logits, y).backward()
        optimiser.step()
    assert cross_entropy(model(x).logits, y) < untrained / 5


def test_columns_keep_the_callers_order(tensors, fitted):
    x, y, concepts = tensors
    assert (fitted(x).logits.argmax(1) == y).float().mean() > 0.9
    assert ((fitted(x).concepts > 0.5) == concepts).float().mean(0).min() > 0.9


def test_interventions_by_name_and_by_tensor_agree_and_steer_the_class(tensors, fitted):
    x = tensors[0][:10]
    by_name = fitted(x, {"A2": 1})
    by_tensor = fitted(x, torch.tensor([np.nan, np.nan, np.nan, 1]))
    assert torch.equal(by_name.logits, by_tensor.logits)
    assert by_name.concepts.tolist() == [[0, 1, 0, 1]] * 10
    assert (fitted(x).logits.argmax(1) == 1).float().mean() < 0.3
    assert (by_name.logits.argmax(1) == 1).float().mean() > 0.7


def test_gradients_reach_the_inputs_and_the_interventions(tensors, fitted):
    x = tensors[0][:4].clone().requires_grad_()
    setting = torch.full((4,), 0.5, requires_grad=True)
    gradients = torch.autograd.grad(fitted(x, {"A": setting}).logits[:, 0].sum(), [x, setting])
    assert all(gradient.abs().sum() > 0 for gradient in gradients)


def test_saved_modules_answer_alike_and_a_wrong_file_is_named(tensors, fitted, tmp_path):
    x = tensors[0]
    autoencoder = HiSAE(24, (6, 2), (2, 1)).fit(x, epochs=2)
    autoencoder.save(tmp_path / "first")
    fitted.save(tmp_path / "second")
    assert torch.equal(HiSAE.load(tmp_path / "first")(x).reconstruction, autoencoder(x).reconstruction)
    assert torch.equal(DeepHiCEM.load(tmp_path / "second")(x, {"A1": 1}).logits, fitted(x, {"A1": 1}).logits)
    with pytest.raises(HcepError, match="it holds HiSAE"):
        DeepHiCEM.load(tmp_path / "first")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, x: model(x[:, :3]), "rows of 24 numbers"),
        (lambda model, x: model(x, {"C": 1}), "No concept is named 'C'"),
        (lambda model, x: model(x, {"A": 2}), "from 0 to 1"),
        (lambda model, x: model(x, torch.zeros(3)), "fit the shape"),
        (lambda model, x: DeepHiCEM(["A/A1"], 24, 3), "not listed"),
    ],
)
def test_mistakes_are_named(tensors, fitted, call, message):
    with pytest.raises(HcepError, match=message):
        call(fitted, tensors[0])
