"""From a path, a name on the hub or a module to a classifier that runs."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from hcep_core.classifiers.base import Classifier, ModelOptions, Preprocess
from hcep_core.classifiers.modules import from_folder, from_module, from_state_dict
from hcep_core.runtime.errors import HcepError, is_out_of_memory


def _from_onnx(file: Path, options: ModelOptions, device: str) -> Classifier:
    from hcep_core.classifiers.onnx_models import OnnxClassifier  # imported late, as it loads ONNX Runtime

    return OnnxClassifier(file, options, device)


FILE_LOADERS: dict[str, Callable[[Path, ModelOptions, str], Classifier]] = {
    ".onnx": _from_onnx,
    **dict.fromkeys((".pt", ".pth", ".bin", ".ckpt", ".tar", ".safetensors"), from_state_dict),
}


def is_hub_name(text: str) -> bool:
    is_file = Path(text).suffix.lower() in FILE_LOADERS
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@[0-9a-f]{40})?", text)) and not is_file and not Path(text).exists()


def load_path(path: Path, options: ModelOptions, device: str) -> Classifier:
    if not path.exists():
        raise HcepError(f"There is no model '{path}'. Give a folder, a file, or a name such as microsoft/resnet-50.")
    load = from_folder if path.is_dir() else FILE_LOADERS.get(path.suffix.lower())
    if load is None:
        raise HcepError(
            f"'{path.name}' is no model. Give a folder, or a file that ends in {', '.join(FILE_LOADERS)}. "
            "A table of a model's answers goes with --predictions."
        )
    with _loading(f"'{path.name}'"):
        return _checked(load(path, options, device), options)


def load_module(
    model: torch.nn.Module, preprocess: Preprocess | None, options: ModelOptions, device: str
) -> Classifier:
    if not isinstance(model, torch.nn.Module):
        raise HcepError(f"A model is a path, a name on the hub or a torch.nn.Module, not {type(model).__name__}.")
    with _loading(type(model).__name__):
        return _checked(from_module(model, preprocess, options, device), options)


def _checked(classifier: Classifier, options: ModelOptions) -> Classifier:
    """Run once, and with the user's names for its outputs."""
    count = classifier.n_outputs
    if options.classes and len(options.classes) != count:
        raise HcepError(f"The model has {count:,} classes, but {len(options.classes):,} are named. Name each in order.")
    classifier.names = options.classes or (classifier.names if len(classifier.names) == count else ())
    return classifier


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (HcepError, MemoryError):
        raise
    except Exception as error:  # five libraries, each with errors of its own
        if isinstance(error, RuntimeError) and is_out_of_memory(error):
            raise
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise HcepError(f"The model {name} does not load and run as an image classifier ({cause}).") from error
