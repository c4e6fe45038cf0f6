"""The number format that images are embedded in, and which is fastest on this processor."""

import json
import os
import platform
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypedDict

from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import home

AUTO = "auto"
FLOAT32 = "float32"
PRECISIONS = (FLOAT32, "bfloat16", "int8")
LEAST_COSINE = 0.997
"""With float32, below which a precision does not suit a model."""
_LEAST_GAIN = 1.3
_INT8_OVERHEAD = 0.1
"""As a share of float32's time: its other layers stay in float32, where bfloat16's do not."""


class Remembered(TypedDict):
    machine: str
    speeds: dict[str, float]
    """Of one layer, against float32. One that fails or is wrong here has 0."""
    models: dict[str, str]
    """The precision that each has been found to bear."""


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


@cache
def _machine() -> str:
    """A home folder may be shared by machines, and a new PyTorch may have new kernels."""
    name = platform.processor()
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        name = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), name)
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "")
    return " ".join(filter(None, [platform.node(), platform.machine(), name, limit, f"torch {version('torch')}"]))


def _file() -> Path:
    return home() / "cache" / "precision.json"


def remembered() -> Remembered | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        found = json.loads(_file().read_bytes())
        if found["machine"] == _machine() and found["speeds"].keys() == set(PRECISIONS):
            return Remembered(machine=found["machine"], speeds=found["speeds"], models=dict(found["models"]))
    return None


def remember(found: Remembered) -> None:
    with suppress(OSError):
        _file().parent.mkdir(parents=True, exist_ok=True)
        _file().write_text(json.dumps(found))


def forget() -> None:
    _file().unlink(missing_ok=True)


def timed_once() -> Remembered:
    if (found := remembered()) is None:
        found = Remembered(machine=_machine(), speeds=time_layers(), models={})
        remember(found)
    return found


def worthwhile(speeds: dict[str, float]) -> list[str]:
    """Those that clearly beat float32, the fastest first, and then float32."""
    faster = [name for name in PRECISIONS if speeds[name] >= _LEAST_GAIN]
    return [*sorted(faster, key=lambda name: -speeds[name]), FLOAT32]


def time_layers() -> dict[str, float]:
    import torch

    from hcep_core.runtime.quantising import quantised

    generator = torch.Generator().manual_seed(0)
    x = torch.randn(2, 196, 768, generator=generator)
    weights = torch.randn(1536, 768, generator=generator)

    def layer(dtype: torch.dtype) -> torch.nn.Module:
        linear = torch.nn.Linear(1, 1, bias=False, device="meta")
        linear.weight = torch.nn.Parameter(weights.to(dtype))
        return torch.nn.Sequential(linear)

    with torch.no_grad():
        plain = layer(torch.float32)
        expected = plain(x)
        seconds = _best_time(lambda: plain(x), 60)

        def speed(module: torch.nn.Module, inputs: torch.Tensor, overhead: float) -> float:
            # Where there is no kernel it is thousands of times slower, and a kernel's sums may overflow.
            few = inputs[:1, :4]
            if _best_time(lambda: module(few), seconds) > 3 * seconds:
                return 0.0
            if torch.cosine_similarity(module(inputs).float(), expected, dim=-1).min() < 0.999:
                return 0.0
            return round(1 / (_best_time(lambda: module(inputs), seconds) / seconds + overhead), 2)

        speeds = {FLOAT32: 1.0, "bfloat16": 0.0, "int8": 0.0}
        with suppress(RuntimeError):
            speeds["bfloat16"] = speed(layer(torch.bfloat16), x.bfloat16(), 0)
        with suppress(RuntimeError, AttributeError):
            speeds["int8"] = speed(quantised(layer(torch.float32), lambda model: model(x)), x, _INT8_OVERHEAD)
    return speeds


def _best_time(work: Callable[[], object], usual: float) -> float:
    """Of many tries, as other programs may be running, but of few if it is hopeless."""
    best = float("inf")
    for attempt in range(15):
        started = time.perf_counter()
        work()
        best = min(best, time.perf_counter() - started)
        if attempt > 1 and best > 10 * usual:
            break
    return best
