"""The number format that a model runs in: choosing the fastest that suits it here, and converting the model to it."""

from __future__ import annotations

import json
import os
import platform
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from hcep_core.runtime.devices import to_device
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import home

if TYPE_CHECKING:
    import torch

AUTO = "auto"
FLOAT32 = "float32"
PRECISIONS = (FLOAT32, "bfloat16", "int8")
LEAST_COSINE = 0.997
"""With the float32 embedding, below which a precision does not suit a model."""
_USUAL_TOKENS = 196
_LEAST_GAIN = 1.3
_OVERHEADS = {"bfloat16": 0.0, "int8": 0.1}
"""As a share of float32's time. With int8, the layers that are not linear stay in float32."""
_TANH_GELUS = ("GELUTanh", "PytorchGELUTanh", "NewGELUActivation")


class Timings(TypedDict):
    """What has been measured on this processor."""

    machine: str
    speeds: dict[str, float]
    """Of one layer in each precision, against float32. One that fails or is wrong here has 0."""
    models: dict[str, str]
    """The precision that was chosen for each model."""


def choose_precision(
    model: str, device: str, asked: str | None, earlier: str | None, cosine_at: Callable[[str], float]
) -> str:
    """The precision asked for, else the ``earlier`` one if this machine runs it well, else the fastest that suits.

    ``cosine_at`` compares the model in a precision with float32. A CPU remembers the outcome.
    """
    wanted = asked_precision(asked)
    if wanted == "int8" and device != "cpu":
        raise HcepError("int8 runs on the CPU only. Use --precision auto, or --device cpu.")
    if wanted == "int8" and not timed_once()["speeds"]["int8"]:
        raise HcepError("This processor has no fast and exact int8 arithmetic in PyTorch. Use --precision auto.")
    if wanted != AUTO:
        return wanted
    kept = None if asked else earlier
    if kept == FLOAT32:
        return FLOAT32
    if device != "cpu":
        return on_gpu(device) if on_gpu(device) == FLOAT32 or cosine_at("bfloat16") >= LEAST_COSINE else FLOAT32
    timings = timed_once()
    candidates = worthwhile(timings["speeds"])
    if kept in candidates:
        return kept
    if timings["models"].get(model) not in candidates:
        suitable = (name for name in candidates if name == FLOAT32 or cosine_at(name) >= LEAST_COSINE)
        timings["models"][model] = next(suitable)
        _remember(timings)
    return timings["models"][model]


def asked_precision(precision: str | None) -> str:
    """The one given, else ``$HCEP_PRECISION``, else auto."""
    asked = (precision or os.environ.get("HCEP_PRECISION") or AUTO).strip().lower()
    if asked not in (AUTO, *PRECISIONS):
        raise HcepError(f"Unknown precision '{asked}'. Use auto, float32, bfloat16 or int8.")
    return asked


def on_gpu(device: str) -> str:
    """Never float16, in which a vision tower can overflow."""
    import torch

    if not device.startswith("cuda"):
        return FLOAT32
    with torch.cuda.device(device):
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else FLOAT32


def worthwhile(speeds: dict[str, float]) -> list[str]:
    """The precisions that clearly beat float32, the fastest first, and then float32."""
    faster = [name for name in PRECISIONS if speeds[name] >= _LEAST_GAIN]
    return [*sorted(faster, key=lambda name: -speeds[name]), FLOAT32]


def convert(model: torch.nn.Module, precision: str, device: str, calibrate: Callable[[], object]) -> None:
    """Put a float32 model in bfloat16 or int8. The latter calls ``calibrate``, a forward pass on typical inputs."""
    import torch

    from hcep_core.runtime.quantising import quantise

    # The exact GELU's CPU kernel is five times faster than the tanh form's, and differs by less than bfloat16 rounds.
    for name, module in list(model.named_modules()) if device == "cpu" else ():
        if type(module).__name__ in _TANH_GELUS or getattr(module, "approximate", None) == "tanh":
            model.set_submodule(name, torch.nn.GELU())
    if precision == "bfloat16":
        model.to(torch.bfloat16)
        if device == "cpu":
            _pack_weights(model)
    else:
        with torch.inference_mode():
            quantise(model, calibrate)


def _pack_weights(model: torch.nn.Module) -> None:
    """oneDNN otherwise copies each weight into its own layout at every call, which takes a tenth of a layer's time."""
    import torch

    for layer in model.modules():
        if type(layer) is torch.nn.Linear:
            with suppress(RuntimeError, AttributeError):  # where there is no such kernel
                packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), _USUAL_TOKENS)
                options = {"W": packed, "B": layer.bias, "attr": "none", "scalars": [], "algorithm": ""}
                forward = partial(torch.ops.mkldnn._linear_pointwise, **options)
                forward(torch.zeros(1, layer.in_features, dtype=torch.bfloat16))
                vars(layer)["forward"] = forward


def as_input(x: torch.Tensor, precision: str, device: str) -> torch.Tensor:
    """A float32 tensor, on the device and in the type that a converted model takes."""
    x = to_device(x, device)
    return x.bfloat16() if precision == "bfloat16" else x


def timed_once(again: bool = False) -> Timings:
    """The remembered timings, or new ones if there are none or they are wanted ``again``."""
    timings = None if again else remembered()
    if timings is None:
        timings = Timings(machine=_machine(), speeds=time_layers(), models={})
        _remember(timings)
    return timings


def remembered() -> Timings | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        found = json.loads(_file().read_bytes())
        if found["machine"] == _machine() and found["speeds"].keys() == set(PRECISIONS):
            return Timings(machine=found["machine"], speeds=found["speeds"], models=dict(found["models"]))
    return None


def _remember(timings: Timings) -> None:
    with suppress(OSError):
        _file().parent.mkdir(parents=True, exist_ok=True)
        _file().write_text(json.dumps(timings))


def _file() -> Path:
    return home() / "cache" / "precision.json"


@cache
def _machine() -> str:
    """A home folder may be shared by machines, and a new PyTorch may have new kernels."""
    name = platform.processor()
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        name = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), name)
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "")
    return " ".join(filter(None, [platform.node(), platform.machine(), name, limit, f"torch {version('torch')}"]))


def time_layers() -> dict[str, float]:
    """The speed of one linear layer of a ViT in each precision, against float32."""
    import torch

    generator = torch.Generator().manual_seed(0)
    x = torch.randn(2, 196, 768, generator=generator)
    weights = torch.randn(1536, 768, generator=generator)
    expected = x @ weights.T
    seconds = _best_time(lambda: x @ weights.T, 60)

    def speed(precision: str) -> float:
        linear = torch.nn.Linear(1, 1, bias=False, device="meta")
        linear.weight = torch.nn.Parameter(weights, requires_grad=False)
        layer = torch.nn.Sequential(linear)
        convert(layer, precision, "cpu", lambda: layer(x))
        inputs = as_input(x, precision, "cpu")
        # Where there is no kernel it is thousands of times slower, and a kernel's sums may overflow.
        if _best_time(lambda: layer(inputs[:1, :4]), seconds) > 3 * seconds:
            return 0.0
        if torch.cosine_similarity(layer(inputs).float(), expected, dim=-1).min() < 0.999:
            return 0.0
        return round(1 / (_best_time(lambda: layer(inputs), seconds) / seconds + _OVERHEADS[precision]), 2)

    speeds = {FLOAT32: 1.0} | dict.fromkeys(_OVERHEADS, 0.0)
    for precision in _OVERHEADS:
        with suppress(RuntimeError, AttributeError):
            speeds[precision] = speed(precision)
    return speeds


def _best_time(work: Callable[[], object], usual: float) -> float:
    """The least of many tries, as other programs may be running, but of few if it is far above the ``usual``."""
    best = float("inf")
    for attempt in range(15):
        started = time.perf_counter()
        work()
        best = min(best, time.perf_counter() - started)
        if attempt > 1 and best > 10 * usual:
            break
    return best
