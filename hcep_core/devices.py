"""Choosing between CUDA, Apple's MPS and the CPU."""

import ctypes
import os
import platform
import re
import sys
from functools import cache

from hcep_core.errors import HcepError
from hcep_core.gpu_advice import unusable_gpu


def resolve_device(device: str | None = None) -> str:
    """The device asked for, else ``$HCEP_DEVICE``, else the best that is present."""
    return _resolve((device or os.environ.get("HCEP_DEVICE") or "auto").strip().lower())


@cache
def _resolve(wanted: str) -> str:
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


def is_out_of_memory(error: RuntimeError) -> bool:
    """By its words, as each of PyTorch's backends has its own way to say so."""
    return any(words in str(error) for words in ("out of memory", "ALLOC_FAILED"))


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
