"""Each format of model gives its own library's answers, and is written back so that the library alone reads it."""

import os
from argparse import Namespace

import numpy as np
import onnxruntime
import pytest
import timm
import torch
import torchvision
import transformers
from safetensors.torch import load_file, save_file

from hcep_core import HcepError
from hcep_core.backbones.images import decode_image
from hcep_core.classifiers.base import ModelOptions
from hcep_core.classifiers.registry import load_module, load_path
from hcep_core.store.bundled import EXAMPLES
from tests.baited import save_onnx
from tests.samples import save_timm, save_transformers

PHOTO = decode_image((EXAMPLES / "astronaut.jpg").read_bytes())


def as_transformers(path):
    save_transformers(path, 0, lead=0.5)

    def run(folder, _):
        processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
        return transformers.AutoModelForImageClassification.from_pretrained(folder)(
            **processor(PHOTO, return_tensors="pt")
        ).logits

    return path, None, run


def as_timm(path):
    save_timm(path, 0, lead=0.5)

    def run(folder, _):
        model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
        return model(timm.data.create_transform(**timm.data.resolve_model_data_config(model))(PHOTO)[None])

    return path, None, run


def as_checkpoint(path):
    """As a training script leaves it: wrapped, with dropout in its head, beside a loss's weights and the settings."""
    model = torchvision.models.shufflenet_v2_x0_5()
    model.fc = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(1024, 4))
    whole = torch.nn.ModuleDict({"net": model, "loss": torch.nn.CrossEntropyLoss(torch.ones(4))}).eval()
    path.mkdir()
    torch.save({"args": Namespace(epochs=3), "state_dict": whole.state_dict()}, path / "last.pth")

    def run(folder, _):
        stored = torch.load(folder / "last.pth", weights_only=False)
        assert stored["args"].epochs == 3
        whole.load_state_dict(stored["state_dict"])
        return model(torchvision.models.ShuffleNet_V2_X0_5_Weights.DEFAULT.transforms()(PHOTO)[None])

    return path / "last.pth", "shufflenet_v2_x0_5", run


def as_safetensors(path):
    model = timm.create_model("test_resnet", num_classes=4).eval()
    path.mkdir()
    save_file(model.state_dict(), path / "weights.safetensors")

    def run(folder, pixels):
        model.load_state_dict(load_file(folder / "weights.safetensors"))
        return model(pixels)

    return path / "weights.safetensors", "test_resnet", run


def as_onnx(path, keras=False):
    path.mkdir()
    save_onnx(path / "net.onnx", np.random.default_rng(0).normal(0, 0.1, (4, 4)), keras)

    def run(folder, pixels):
        inputs = {"x": (pixels.movedim(1, -1) if keras else pixels).numpy()}
        outputs = torch.tensor(onnxruntime.InferenceSession(folder / "net.onnx").run(None, inputs)[0])
        return outputs.log() if keras else outputs

    return path / "net.onnx", None, run


def as_keras_onnx(path):
    return as_onnx(path, keras=True)


@pytest.mark.parametrize("save", [as_transformers, as_timm, as_checkpoint, as_safetensors, as_onnx, as_keras_onnx])
def test_a_model_is_read_and_written_back_as_its_library_does(tmp_path, save):
    path, architecture, run = save(tmp_path / "model")
    classifier = load_path(path, ModelOptions(architecture), "cpu")
    pixels = classifier.preprocessor.apply(PHOTO)[None]
    assert np.allclose(
        classifier([PHOTO]).probabilities, run(tmp_path / "model", pixels).softmax(1).detach(), atol=1e-4
    )

    (tmp_path / "out").mkdir()
    classifier.write(tmp_path / "out", classifier.last_layer[::-1])
    assert sorted(os.listdir(tmp_path / "out")) == sorted(os.listdir(tmp_path / "model"))
    before, after = (run(tmp_path / own, pixels).softmax(1).detach() for own in ("model", "out"))
    assert np.allclose(after, before.flip(1), atol=1e-4) and not np.allclose(after, before, atol=1e-3)


def test_one_option_leaves_the_rest_of_a_models_own_preprocessing(tmp_path):
    save_transformers(tmp_path, 0)
    own, changed = (
        load_path(tmp_path, ModelOptions(size=size), "cpu").preprocessor.apply(PHOTO) for size in (None, 32)
    )
    assert torch.allclose(own, changed, atol=0.2) and (own - changed).mean().abs() < 0.01


def test_one_output_is_two_classes_and_a_last_layer_that_is_not_linear_is_known(tmp_path):
    pool = [torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()]
    model = torch.nn.Sequential(*pool, torch.nn.Linear(3, 1), torch.nn.Sigmoid()).train()
    classifier = load_module(model, None, ModelOptions(), "cpu")
    expected = model(classifier.preprocessor.apply(PHOTO)[None]).item()
    assert classifier([PHOTO]).probabilities[0] == pytest.approx([1 - expected, expected], abs=1e-5)
    classifier.write(tmp_path, classifier.last_layer[::-1])
    assert torch.allclose(torch.load(tmp_path / "model.pt")["2.weight"], -model[2].weight)
    assert model.training

    bent = torch.nn.Sequential(*pool, torch.nn.Linear(3, 5), torch.nn.Softplus())
    assert load_module(bent, None, ModelOptions(), "cpu").last_layer is None


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_no_code_in_a_file_is_run_and_each_fault_is_named(tmp_path):
    def refusal(path, architecture=None):
        with pytest.raises(HcepError) as caught:
            load_path(tmp_path / path, ModelOptions(architecture), "cpu")
        return str(caught.value)

    torch.save({"state_dict": Trap(tmp_path / "ran")}, tmp_path / "trap.pt")
    assert "could run code" in refusal("trap.pt", "resnet18")
    save_transformers(tmp_path / "folder", 0)
    (tmp_path / "folder/model.safetensors").unlink()
    torch.save({"weight": Trap(tmp_path / "ran")}, tmp_path / "folder/pytorch_model.bin")
    assert "does not load" in refusal("folder")
    (tmp_path / "folder/own.py").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})")
    (tmp_path / "folder/config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}')
    assert "custom code" in refusal("folder")
    assert not (tmp_path / "ran").exists()

    torch.save({"fc.weight": torch.zeros(2, 2)}, tmp_path / "weights.pt")
    assert "--architecture" in refusal("weights.pt")
    assert "do not fit test_resnet" in refusal("weights.pt", "test_resnet")
    assert "has an architecture" in refusal("weights.pt", "local-dir:folder")
    (tmp_path / "cut.onnx").write_text("no model")
    assert "does not load" in refusal("cut.onnx")
    assert "no config.json" in refusal(".")
    assert "There is no model" in refusal("absent.onnx")
