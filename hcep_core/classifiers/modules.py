"""Classifiers in PyTorch: any module, a state_dict with its architecture's name, and transformers and timm folders."""

import argparse
import copy
import pickle
import re
import shutil
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from hcep_core.backbones.huggingface import is_timm_folder
from hcep_core.backbones.patches import window_of
from hcep_core.backbones.timm_models import class_names
from hcep_core.classifiers.base import Classifier, ModelOptions, Preprocess, Preprocessor, standard_preprocessor
from hcep_core.runtime.errors import HcepError, name_some

Save = Callable[[Any, Path], object]
"""Writes a module into a folder."""
_SAFE = {"local_files_only": True, "trust_remote_code": False}
_TIMM_WEIGHTS = ("model.safetensors", "pytorch_model.bin")


class TorchClassifier(Classifier):
    def __init__(
        self, model: torch.nn.Module, device: str, save: Save, preprocessor: Preprocessor, names: Sequence[str] = ()
    ) -> None:
        super().__init__(preprocessor, names)
        self._unchanged = model
        self._model = copy.deepcopy(model).float().eval().to(device)
        self._device = device
        self._save = save
        self._seen = threading.local()
        self._last_name = ""
        for name, layer in self._model.named_modules():
            if isinstance(layer, torch.nn.Linear):
                layer.register_forward_pre_hook(lambda _, inputs, name=name: self._note(name, inputs[0]))  # type: ignore[misc]

        # Convolutions are a quarter faster with the channels last, but a model that flattens by `view` fails on that.
        try:
            self._model.to(memory_format=torch.channels_last)
            self._raw([Image.new("RGB", (224, 224))])
        except RuntimeError:
            self._model.to(memory_format=torch.contiguous_format)

    def _note(self, name: str, features: torch.Tensor) -> None:
        self._seen.last = (name, features)

    def _forward(self, pixels: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        self._note("", pixels[:, :0])
        with torch.inference_mode():
            outputs = self._model(pixels.to(self._device))
        if not isinstance(outputs, torch.Tensor):
            outputs = outputs["logits"] if isinstance(outputs, Mapping) else outputs[0]
        self._last_name, features = self._seen.last
        return outputs.float().cpu().numpy(), features.flatten(1).cpu().numpy()

    def _read_layer(self) -> np.ndarray | None:
        layer = self._model.get_submodule(self._last_name)
        if not isinstance(layer, torch.nn.Linear):
            return None
        bias = torch.zeros_like(layer.weight[:, 0]) if layer.bias is None else layer.bias
        return torch.column_stack([layer.weight, bias]).detach().cpu().numpy()

    def _write(self, folder: Path, layer: np.ndarray) -> None:
        model = copy.deepcopy(self._unchanged).cpu()
        last: Any = model.get_submodule(self._last_name)
        if last.bias is None:
            raise HcepError("The model's last layer has no bias, which a repair needs. Give it one of zeros.")
        last.load_state_dict({"weight": torch.tensor(layer[:, :-1]), "bias": torch.tensor(layer[:, -1])})
        self._save(model, folder)


def from_module(
    model: torch.nn.Module, preprocess: Preprocess | None, options: ModelOptions, device: str
) -> Classifier:
    """It is written back as a state_dict."""
    if preprocess:
        preprocessor = Preprocessor(preprocess, "each picture as your function prepares it")
    else:
        preprocessor = standard_preprocessor(_timm_input(model) if hasattr(model, "pretrained_cfg") else {}, options)
    labels = getattr(getattr(model, "config", None), "id2label", {})
    names = [labels[number] for number in sorted(labels)]
    return TorchClassifier(
        model, device, lambda model, folder: torch.save(model.state_dict(), folder / "model.pt"), preprocessor, names
    )


def _timm_input(model: torch.nn.Module) -> dict[str, Any]:
    from timm.data import resolve_model_data_config

    return resolve_model_data_config(model)


def from_folder(folder: Path, options: ModelOptions, device: str) -> Classifier:
    if not (folder / "config.json").is_file():
        raise HcepError(
            f"'{folder}' has no config.json, so it is no transformers or timm model. Give the model's file."
        )
    return (_from_timm if is_timm_folder(folder) else _from_transformers)(folder, options, device)


def _from_timm(folder: Path, options: ModelOptions, device: str) -> Classifier:
    import timm

    file = next((folder / name for name in _TIMM_WEIGHTS if (folder / name).is_file()), None)
    if file is None:
        raise HcepError(f"'{folder}' has no weights named {' or '.join(_TIMM_WEIGHTS)}. Give a complete model.")
    checkpoint = _Checkpoint(file)
    model = timm.create_model(f"local-dir:{folder}", pretrained=False)
    model.load_state_dict(checkpoint.weights_for(model))

    def save(model: torch.nn.Module, target: Path) -> None:
        shutil.copyfile(folder / "config.json", target / "config.json")
        checkpoint.save(model, target)

    return TorchClassifier(model, device, save, standard_preprocessor(_timm_input(model), options), class_names(model))


def _from_transformers(folder: Path, options: ModelOptions, device: str) -> Classifier:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, report = transformers.AutoModelForImageClassification.from_pretrained(
        folder, weights_only=True, output_loading_info=True, **_SAFE
    )
    if report["missing_keys"]:  # transformers has filled them with random ones
        raise HcepError(f"The model lacks weights such as '{min(report['missing_keys'])}'. Give a trained classifier.")
    side = getattr(model.config, "image_size", 224)
    usual: dict[str, Any] = {"input_size": (3, side, side)}
    if wrapped := getattr(model.config, "pretrained_cfg", None):  # a timm model inside
        from timm.data import resolve_data_config

        usual = resolve_data_config(wrapped)
    preprocessor = standard_preprocessor(usual, options) if wrapped else preprocessor_in(folder, usual, options)

    def save(model: Any, target: Path) -> None:
        model.save_pretrained(target)
        for file in folder.glob("*processor_config.json"):
            shutil.copyfile(file, target / file.name)

    names = [str(model.config.id2label[number]) for number in range(model.config.num_labels)]
    return TorchClassifier(model, device, save, preprocessor, names)


def preprocessor_in(folder: Path, usual: Mapping[str, Any], options: ModelOptions) -> Preprocessor:
    """That of a transformers folder, or else the ``usual`` one, with whatever the user has said otherwise."""
    if not (folder / "preprocessor_config.json").is_file():
        return standard_preprocessor(usual, options)
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(folder, backend="pil", **_SAFE)

    def apply(picture: Image.Image) -> torch.Tensor:
        batch = processor(images=picture, return_tensors="np", input_data_format="channels_last")
        return torch.from_numpy(batch.pixel_values[0])

    if not options.changes_input:
        return Preprocessor(apply, "each picture as its preprocessor_config.json says")
    # Processors state their settings in many ways, so these are read from what it does.
    black, white = (apply(Image.new("RGB", (224, 224), colour)) for colour in ("black", "white"))
    std = 1 / (white - black).amax((1, 2))
    own = {"input_size": tuple(black.shape), "mean": (-black.amin((1, 2)) * std).tolist(), "std": std.tolist()}
    seen = window_of(apply, (2, 1))
    is_cropped = seen.right - seen.left < 0.95
    return standard_preprocessor(own | ({"crop_pct": min(seen.bottom - seen.top, 1)} if is_cropped else {}), options)


def from_state_dict(file: Path, options: ModelOptions, device: str) -> Classifier:
    """The architecture is torchvision's, or else timm's, unless a prefix says which."""
    checkpoint = _Checkpoint(file)
    if not options.architecture:
        raise HcepError(f"'{file.name}' holds weights alone. Name their architecture, as in --architecture resnet18.")
    library, _, name = options.architecture.strip().rpartition(":")
    problem = f"neither torchvision nor timm has an architecture '{options.architecture}'"
    for build in [build for key, build in _LIBRARIES.items() if library in ("", key)]:
        if not (built := build(name, 1000)):
            continue
        # The tensor whose shape differs from ImageNet's, if any, tells the number of classes.
        shapes = {key: tensor.shape for key, tensor in built[0].state_dict().items()}
        counts = [
            len(own) for key, own in checkpoint.weights_for(built[0]).items() if shapes.get(key, own.shape) != own.shape
        ]
        model, usual = (counts and build(name, counts[-1])) or built
        shapes = {key: tensor.shape for key, tensor in model.state_dict().items()}
        weights = checkpoint.weights_for(model)
        given = {key: tensor.shape for key, tensor in weights.items()}
        if odd := sorted({key for key, _ in shapes.items() ^ given.items() if "num_batches" not in key}):
            problem = f"its weights do not fit {name}, at {name_some(odd, 3)}"
            continue
        model.load_state_dict(weights, strict=False)
        return TorchClassifier(model, device, checkpoint.save, standard_preprocessor(usual, options))
    raise HcepError(f"'{file.name}' cannot be loaded: {problem}. Check the name, or export the model as ONNX.")


def _torchvision_model(name: str, n_classes: int) -> tuple[torch.nn.Module, dict[str, Any]] | None:
    """With random weights, and with the preprocessing of its published ones."""
    from torchvision import models

    if name not in models.list_models(models):
        return None
    published = next(iter(models.get_model_weights(name))).transforms()
    side = published.crop_size[0]
    usual = {"input_size": (3, side, side), "crop_pct": side / published.resize_size[0]}
    # These two rescale their input if they were fine-tuned from the published weights, which a state_dict does not say.
    settings = {"transform_input": True, "init_weights": False} if name in ("googlenet", "inception_v3") else {}
    return models.get_model(name, num_classes=n_classes, **settings), usual | {
        "interpolation": published.interpolation.value
    }


def _timm_model(name: str, n_classes: int) -> tuple[torch.nn.Module, dict[str, Any]] | None:
    import timm

    if not timm.is_model(name):
        return None
    model = timm.create_model(name, pretrained=False, num_classes=n_classes)
    return model, _timm_input(model)


_LIBRARIES = {"torchvision": _torchvision_model, "timm": _timm_model}


class _Checkpoint:
    """A file of tensors, bare or in a dict beside such things as the epoch. No code in it is run."""

    def __init__(self, file: Path) -> None:
        self._file = file
        try:
            with torch.serialization.safe_globals([argparse.Namespace]):
                self._whole = load_file(file) if self._is_safetensors else torch.load(file, "cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError) as error:
            raise HcepError(
                f"'{file.name}' is damaged, or holds Python objects, which could run code and are not loaded. "
                "Save the weights alone, with torch.save(model.state_dict(), FILE)."
            ) from error
        inner = self._whole.values() if isinstance(self._whole, dict) else ()
        found = [own for own in (self._whole, *inner) if isinstance(own, dict) and own and _are_tensors(own)]
        if not found:
            raise HcepError(f"'{file.name}' holds no state_dict. Save one, with torch.save(model.state_dict(), FILE).")
        self._tensors = max(found, key=len)
        if sum(len(own) == len(self._tensors) for own in found) > 1:
            raise HcepError(
                f"'{file.name}' holds several sets of weights, such as a moving average. Save the one that you use "
                "alone, with torch.save(model.state_dict(), FILE)."
            )

    def _keys_for(self, model: torch.nn.Module) -> dict[str, str]:
        """The file's key for each of a model's.

        DataParallel, torch.compile and Lightning put a prefix before all of them. A head that was replaced by dropout
        and one linear layer, ``fc.1``, is that layer.
        """
        wanted = model.state_dict().keys()
        first = next(iter(wanted))
        prefix = min((key.removesuffix(first) for key in self._tensors if key.endswith(first)), key=len, default="")
        keys = {key.removeprefix(prefix): key for key in self._tensors if key.startswith(prefix)}
        for key in [key for key in keys if key not in wanted]:
            plain = re.sub(r"\.\d+\.(weight|bias)$", r".\1", key)
            if plain in wanted and plain not in keys:
                keys[plain] = keys.pop(key)
        return keys

    def weights_for(self, model: torch.nn.Module) -> dict[str, torch.Tensor]:
        return {key: self._tensors[own] for key, own in self._keys_for(model).items()}

    @property
    def _is_safetensors(self) -> bool:
        return self._file.suffix.lower() == ".safetensors"

    def save(self, model: torch.nn.Module, folder: Path) -> None:
        """Under the same name and keys, in the same types."""
        changed = model.state_dict()
        self._tensors.update(
            {own: changed[key].to(self._tensors[own].dtype).contiguous() for key, own in self._keys_for(model).items()}
        )
        (save_file if self._is_safetensors else torch.save)(self._whole, folder / self._file.name)


def _are_tensors(items: Mapping[Any, Any]) -> bool:
    return all(isinstance(key, str) and isinstance(value, torch.Tensor) for key, value in items.items())
