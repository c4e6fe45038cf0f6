"""Which precision a model runs in on this machine."""

from contextlib import suppress

from hcep_core.backbones import precision as precisions
from hcep_core.backbones.base import Backbone
from hcep_core.backbones.precision import AUTO, FLOAT32, LEAST_COSINE
from hcep_core.backbones.registry import load_backbone
from hcep_core.devices import resolve_device
from hcep_core.errors import HcepError
from hcep_core.progress import Progress, silent


def choose_precision(
    spec: str, device: str | None, asked: str | None, progress: Progress = silent, earlier: str | None = None
) -> str:
    """The one asked for, else the ``earlier`` one if this machine runs it well, else the fastest that suits.

    The model loads only the first time that it is tried on this processor.
    """
    device = resolve_device(device)
    wanted = precisions.asked_precision(asked)
    if wanted != AUTO:
        _check_runs(wanted, device)
        return wanted
    keeps = None if asked else earlier
    if keeps == FLOAT32:
        return FLOAT32
    if device != "cpu":
        return precisions.on_gpu(device)
    known = precisions.timed_once()
    candidates = precisions.worthwhile(known["speeds"])
    if keeps in candidates:
        return keeps
    if known["models"].get(spec) not in candidates:
        model = load_backbone(spec, device, progress)
        progress("Choosing the precision", 0, 0)
        known["models"][spec] = next(name for name in candidates if name == FLOAT32 or _suits(model, name))
        precisions.remember(known)
    return known["models"][spec]


def _check_runs(precision: str, device: str) -> None:
    if precision == "int8" and device != "cpu":
        raise HcepError("int8 runs on the CPU only. Use --precision auto, or --device cpu.")
    if precision == "int8" and not precisions.timed_once()["speeds"]["int8"]:
        raise HcepError("This processor has no fast and exact int8 arithmetic in PyTorch. Use --precision auto.")


def _suits(model: Backbone, precision: str) -> bool:
    with suppress(HcepError, RuntimeError, AttributeError):
        return model.at(precision).cosine_to_float32() >= LEAST_COSINE
    return False


def load_encoder(spec: str, device: str | None, precision: str | None = None, progress: Progress = silent) -> Backbone:
    """A backbone, ready to embed images."""
    chosen = choose_precision(spec, device, precision, progress)
    return load_backbone(spec, device, progress).at(chosen)
