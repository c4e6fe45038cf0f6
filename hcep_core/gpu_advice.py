"""Why a GPU that is present is not used, and what to type."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"
_DEVICES = Path("/sys/bus/pci/devices")
_REINSTALL = "pip install uv && uv pip install --reinstall --torch-backend=auto torch torchvision"
"""uv picks the build that suits the driver."""


class Advice(NamedTuple):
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
        for device in _DEVICES.iterdir():
            is_nvidia = (device / "vendor").read_text().strip() == _NVIDIA
            if is_nvidia and (device / "class").read_text().startswith(_DISPLAY_CLASS):
                return True
    return False
