"""Taking callers' tensors, and keeping a module in one file."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn

from hcep_core.runtime.errors import HcepError
from hcep_core.version import __version__

Module = TypeVar("Module", bound=nn.Module)


def as_inputs(x: Any, width: int, like: Tensor) -> Tensor:
    """A tensor or array (n, width), with the type and device of ``like``. Gradients pass through."""
    tensor = x if isinstance(x, Tensor) else torch.tensor(np.asarray(x))
    if tensor.ndim != 2 or tensor.shape[1] != width:
        raise HcepError(f"The inputs must be rows of {width} numbers, but their shape is {tuple(tensor.shape)}.")
    return tensor.to(like)


def as_training_inputs(x: Any, width: int, like: Tensor) -> Tensor:
    inputs = as_inputs(x, width, like).detach()
    if len(inputs) < 2 or not inputs.isfinite().all():
        raise HcepError("Training needs two or more rows, and none may hold NaN or infinity.")
    return inputs


def save_module(module: nn.Module, arguments: Mapping[str, object], file: str | Path) -> None:
    """A safetensors file, whose metadata holds what makes the module again."""
    weights = {name: value.detach().cpu().contiguous() for name, value in module.state_dict().items()}
    metadata = {"kind": type(module).__name__, "version": __version__, "arguments": json.dumps(arguments)}
    Path(file).expanduser().write_bytes(save(weights, metadata))


def load_module(kind: str, make: Callable[..., Module], file: str | Path) -> Module:
    """On the CPU. ``make`` takes the arguments that were saved."""
    try:
        with safe_open(Path(file).expanduser(), "pt") as stored:
            metadata = stored.metadata() or {}
            if metadata.get("kind") != kind:
                raise ValueError(f"it holds {metadata.get('kind', 'something else')}")
            module = make(**json.loads(metadata["arguments"]))
            module.load_state_dict({name: stored.get_tensor(name) for name in stored.keys()})  # noqa: SIM118
    except Exception as error:  # safetensors, JSON and PyTorch each have their own errors
        raise HcepError(f"'{file}' cannot be read as a {kind} ({error}). Give a file that its save wrote.") from error
    return module
