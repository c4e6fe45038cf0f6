"""What this machine computes with."""

import platform
from importlib.metadata import version
from typing import TYPE_CHECKING, NotRequired, TypedDict

from hcep_core.backbones.registry import DEFAULT_BACKBONE, PRESETS, canonical_spec
from hcep_core.runtime import precision as precisions
from hcep_core.runtime.devices import resolve_device, unusable_gpu
from hcep_core.runtime.paths import home
from hcep_core.runtime.precision import AUTO, FLOAT32
from hcep_core.runtime.progress import Progress, silent

if TYPE_CHECKING:
    from hcep_core.tasks.stages import StageRecord


class Checkup(TypedDict):
    device: str
    precision: str | None
    speeds: dict[str, float] | None
    """Of one layer on this processor, against float32."""
    problem: str | None
    """Why a GPU that is present is not used."""
    command: str | None
    """What to type about it."""
    versions: dict[str, str]
    home: str
    stages: NotRequired[list["StageRecord"]]


def precision_in_use(device: str, backbone: str = DEFAULT_BACKBONE) -> str | None:
    """The precision that images would be embedded in. None on a processor that has not been timed yet."""
    asked = precisions.asked_precision(None)
    if asked != AUTO:
        return asked
    if device != "cpu":
        return precisions.on_gpu(device)
    known = precisions.remembered()
    return known and known["models"].get(backbone, precisions.worthwhile(known["speeds"])[0])


def seconds_an_image(backbone: str | None) -> float:
    """Roughly, on two cores: that of float32 until this processor is timed, and of the default if it is no preset."""
    preset = PRESETS.get(canonical_spec(backbone or DEFAULT_BACKBONE), PRESETS[DEFAULT_BACKBONE])
    known = precisions.remembered()
    speed = known["speeds"][precision_in_use("cpu") or FLOAT32] if known else 1
    return preset.cpu_seconds / (speed or 1)


def check_machine(
    *, device: str | None = None, again: bool = False, full: bool = False, progress: Progress = silent
) -> Checkup:
    """The device and precision in use, as ``hcep doctor`` gives them.

    ``again`` times the precisions anew. ``full`` runs every stage on the device and on the CPU, and compares them.
    """
    advice = unusable_gpu()
    device = "cpu" if advice and device is None else resolve_device(device)
    speeds = precisions.timed_once(again)["speeds"] if device == "cpu" else None
    packages = ("torch", "torchvision", "transformers", "huggingface-hub")
    found = Checkup(
        device=device,
        precision=precision_in_use(device),
        speeds=speeds,
        problem=advice.problem if advice else None,
        command=advice.command if advice else None,
        versions={"python": platform.python_version()} | {name: version(name) for name in packages},
        home=str(home()),
    )
    if full:
        from hcep_core.tasks.stages import run_stages

        found["stages"] = list(run_stages(device, progress))
    return found
