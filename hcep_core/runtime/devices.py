"""Choosing between CUDA, Apple's MPS and the CPU, computing there, and saying why a GPU is not used."""

import atexit
import ctypes
import gc
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hcep_core.runtime.errors import HcepError

Array = Any
"""A NumPy array or a PyTorch tensor, used through the array API standard."""

CPU_AS_GPU = "cpu:0"
"""Any name but "cpu" takes a GPU's code path. With this one, a machine that has no GPU tests it."""
_FEWEST_CELLS = 1 << 12
_FEWEST_PRODUCTS = 10**7
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"
_REINSTALL = "pip install uv && uv pip install --reinstall --torch-backend=auto torch torchvision"
"""uv picks the build that suits the driver."""


def resolve_device(device: str | None = None) -> str:
    """The device asked for, else ``$HCEP_DEVICE``, else the best that is present."""
    return _resolve((device or os.environ.get("HCEP_DEVICE") or "auto").strip().lower())


@cache
def _resolve(wanted: str) -> str:
    if wanted == CPU_AS_GPU:
        return wanted
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", wanted):
        raise HcepError(f"Unknown device '{wanted}'. Use auto, cpu, mps, cuda or cuda:N.")
    if wanted == "cpu" or (wanted == "auto" and not _may_have_accelerator()):
        return "cpu"
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # without which its sums vary from run to run
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if wanted == "auto":
        best = next((name for name, found in present.items() if found), "cpu")
        return "cpu" if best == "cuda" and unusable_gpu() else best
    kind, _, number = wanted.partition(":")
    if not present[kind] or (number and int(number) >= torch.cuda.device_count()):
        raise HcepError(f"PyTorch finds no device '{wanted}' on this machine. Use auto or cpu; `hcep doctor` says why.")
    return wanted


def collect_garbage_rarely() -> None:
    """For a process of our own. Searching PyTorch's objects for cycles, at import and at exit, takes a second."""
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)


def to_device(x: Array, device: str) -> Array:
    """Copy a tensor. To CUDA, the caller does not wait for it."""
    is_upload = device.startswith("cuda") and x.is_cpu
    return (x.pin_memory() if is_upload else x).to(device, non_blocking=is_upload)


@contextmanager
def own_stream(device: str) -> Iterator[None]:
    """On CUDA, let this thread's copies and kernels overlap with those of other threads."""
    import torch

    stream = torch.cuda.Stream(device) if device.startswith("cuda") else None
    if stream is None:
        yield
        return
    stream.wait_stream(torch.cuda.default_stream(device))  # on which the weights were copied
    with torch.cuda.stream(stream):
        yield


def _may_have_accelerator() -> bool:
    """A check that spares machines without a GPU the seconds that importing torch takes."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    if os.path.exists("/dev/kfd"):  # ROCm, which PyTorch presents as CUDA
        return True
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


class Backend:
    """Runs one kernel on NumPy on the CPU, and on PyTorch on a GPU."""

    def __init__(self, device: str = "cpu") -> None:
        self.device = device
        self.precise: type[np.floating] = np.float32 if device == "mps" else np.float64
        self._cells = 1 << (19 if device == "cpu" else 26)  # a CPU's cache, or enough to keep a GPU busy

    @property
    def xp(self) -> Any:
        if self.device == "cpu":
            return np
        import array_api_compat.torch

        return array_api_compat.torch

    def put(self, array: np.ndarray, dtype: Any = None) -> Array:
        array = np.ascontiguousarray(array, dtype)
        return array if self.xp is np else self.xp.asarray(array.copy(), device=self.device)

    def get(self, array: Array) -> np.ndarray:
        return array if self.xp is np else array.cpu().numpy()

    def top_k(self, scores: Array, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The ``count`` highest scores of each row, in any order, and their columns. Only these leave the device."""
        if self.xp is not np:
            values, columns = scores.topk(count)
            return self.get(values), self.get(columns)
        columns = np.argpartition(scores, -count)[:, -count:]
        return np.take_along_axis(scores, columns, 1), columns

    def halve_batches(self) -> bool:
        """Halve every later batch. False if they are as small as they get."""
        self._cells //= 2
        return self._cells >= _FEWEST_CELLS

    def batch_size(self, cells_per_row: int, at_least: int = 128) -> int:
        return max(at_least, self._cells // cells_per_row)


_CPU = Backend()
_current: ContextVar[Backend] = ContextVar("backend", default=_CPU)


@contextmanager
def computing_on(device: str) -> Iterator[None]:
    """Within it, this thread's neighbour searches and large matrix products run on a device."""
    token = _current.set(Backend(device))
    try:
        yield
    finally:
        _current.reset(token)


def current_backend() -> Backend:
    return _current.get()


def product(left: np.ndarray, right: Array) -> np.ndarray:
    """``left @ right``, on the device of ``computing_on`` if it is large enough to repay the copying."""
    backend = current_backend()
    if backend.xp is np or not isinstance(right, np.ndarray) or left.size * right.shape[-1] < _FEWEST_PRODUCTS:
        return left @ right
    dtype = backend.precise if np.result_type(left, right) == np.float64 else np.float32
    return backend.get(backend.put(left, dtype) @ backend.put(right, dtype))


class Advice(NamedTuple):
    """Why a GPU that is present is not used, and what to type about it."""

    problem: str
    command: str


@cache
def unusable_gpu() -> Advice | None:
    """None if there is no NVIDIA GPU, or PyTorch can use it. Only then is PyTorch loaded."""
    driver = _driver_report()
    if driver is None and not _has_card():
        return None
    import torch

    if torch.cuda.is_available():
        return _check_kernels()
    if os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1"):
        return Advice("CUDA_VISIBLE_DEVICES hides the GPU.", "unset CUDA_VISIBLE_DEVICES")
    supported = re.search(r"CUDA (?:\w+ )?Version\s*:\s*(\d+)\.(\d+)", driver or "")
    if supported is None:
        said = " ".join((driver or "nvidia-smi is not installed").split())[:200]
        problem = f"There is an NVIDIA GPU, but no working driver ({said}). Install one, or in Docker pass --gpus all."
        return Advice(problem, "nvidia-smi")
    if torch.version.cuda is None:
        return Advice(f"There is an NVIDIA GPU, but PyTorch {torch.__version__} is built without CUDA.", _REINSTALL)
    built = f"PyTorch {torch.__version__} is built for CUDA {torch.version.cuda}"
    if int(torch.version.cuda.partition(".")[0]) > int(supported[1]):
        return Advice(f"{built}, but the GPU's driver runs only up to {supported[1]}.{supported[2]}.", _REINSTALL)
    return Advice(f"{built}, but cannot start the GPU. This prints why:", 'python -c "import torch; torch.cuda.init()"')


def _check_kernels() -> Advice | None:
    import torch

    try:
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        if "no kernel image" in str(error):
            return Advice(f"PyTorch {torch.__version__} has no code for this model of GPU.", _REINSTALL)
    return None


def _driver_report() -> str | None:
    if (program := shutil.which("nvidia-smi")) is None:
        return None
    try:
        result = subprocess.run([program], capture_output=True, text=True, errors="replace", timeout=10, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return result.stdout + result.stderr


def _has_card() -> bool:
    with suppress(OSError):
        for device in _PCI_DEVICES.iterdir():
            is_nvidia = (device / "vendor").read_text().strip() == _NVIDIA
            if is_nvidia and (device / "class").read_text().startswith(_DISPLAY_CLASS):
                return True
    return False
