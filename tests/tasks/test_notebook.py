import numpy as np
import pytest
import torch

import hcep_core
from hcep_core import HcepError
from hcep_core.cli.main import run
from hcep_core.store.manifest import locate, read_manifest


@pytest.fixture(scope="module")
def kitchens():
    return hcep_core.open_workspace("kitchens")


def test_a_batch_gives_what_the_command_gives_for_each_image(kitchens):
    x = kitchens.embeddings[:3]
    batch = kitchens.intervene(x, {"Apple": 1})
    for row in range(3):
        single = hcep_core.intervene("kitchens", kitchens.files[row], {"Apple": True})
        assert list(single["after"]["concepts"]) == kitchens.concepts
        assert batch.concepts[row] == pytest.approx(list(single["after"]["concepts"].values()), abs=1e-4)
        assert batch.probabilities[row] == pytest.approx(list(single["after"]["probabilities"].values()), abs=1e-4)
        assert kitchens.score_concepts(x)[row] == pytest.approx(list(single["before"]["concepts"].values()), abs=1e-4)


def test_the_arrays_line_up(kitchens):
    test = kitchens.split == "test"
    accuracy = np.mean(kitchens.intervene(kitchens.embeddings[test]).labels == kitchens.labels[test])
    assert accuracy == pytest.approx(hcep_core.intervene_on_test_set("kitchens")["before"]["accuracy"])


def test_changing_the_model_leaves_the_workspaces_own(kitchens):
    x = kitchens.embeddings[:2]
    before = kitchens.score_concepts(x)
    model = kitchens.concept_model
    model(torch.tensor(x)).logits.sum().backward()
    torch.optim.SGD(model.parameters(), 1.0).step()
    assert not np.allclose(model(torch.tensor(x)).concepts.detach(), before)
    assert np.array_equal(kitchens.score_concepts(x), before)


def test_red_and_green_apples_exclude_each_other(kitchens):
    probabilities = kitchens.score_concepts(kitchens.embeddings[kitchens.split == "test"])
    kinds = [number for number, path in enumerate(kitchens.concepts) if path.startswith("Fruit/Apple/")]
    assert len(kinds) >= 2
    assert probabilities[:, kinds].sum(1).max() <= 1.001


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda opened: opened.score_concepts(np.ones((2, 5))), "768"),
        (lambda opened: opened.intervene(np.ones((0, 768))), "no embeddings"),
        (lambda opened: opened.autoencoder("Fruit"), "No HiSAE is kept"),
        (lambda opened: opened.plot_cone("nowhere"), "nowhere"),
    ],
)
def test_mistakes_are_named(kitchens, call, message):
    with pytest.raises(HcepError, match=message):
        call(kitchens)


def test_the_version_is_one_in_python_the_command_and_a_manifest(planted, capsys):
    assert run(["--version"]) == 0
    assert capsys.readouterr().out == f"hcep {hcep_core.__version__}\n"
    assert read_manifest(locate(planted))["version"] == hcep_core.__version__
