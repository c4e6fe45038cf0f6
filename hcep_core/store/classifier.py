"""A fitted classifier on the disk: as a workspace's `pursuit` or `refit`, or as one file that needs no workspace."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.whitening import LowRankScaling, Whitening
from hcep_core.pursuit.cross_validation import Settings, Tuning
from hcep_core.pursuit.parameters import Fit, Shaping, Temperature
from hcep_core.pursuit.refitting import PastTuning, Targets
from hcep_core.pursuit.solving import Pursuit
from hcep_core.runtime.devices import Backend, resolve_device
from hcep_core.runtime.errors import HcepError
from hcep_core.store.files import read_arrays, read_json, write_arrays, write_json
from hcep_core.version import __version__

if TYPE_CHECKING:
    from hcep_core.pursuit.estimator import HierarchicalPursuit


_KIND = "HierarchicalPursuit"


def write_fit(folder: Path, fit: Fit) -> None:
    write_arrays(folder / "fit.safetensors", _arrays_of(fit))
    write_json(folder / "fit.json", _settings_of(fit))


def read_fit(folder: Path) -> Fit:
    return _fit_from(read_arrays(folder / "fit.safetensors"), read_json(folder / "fit.json"))


def write_tunings(folder: Path, past: list[PastTuning]) -> None:
    records = [
        {
            "classes": each.targets.classes,
            "positions": each.targets.positions.tolist(),
            "settings": each.tuning.settings._asdict(),
            "temperature": vars(each.tuning.temperature),
            "familiar": each.tuning.familiar,
        }
        for each in past
    ]
    write_json(folder / "tunings.json", records)


def read_tunings(folder: Path) -> list[PastTuning]:
    return [
        PastTuning(
            Targets(each["classes"], np.array(each["positions"])),
            Tuning(Settings(**each["settings"]), Temperature(**each["temperature"]), each["familiar"]),
        )
        for each in read_json(folder / "tunings.json")
    ]


def classifier_bytes(pursuit: Pursuit, backbone: str | None) -> bytes:
    """The content of a ``classifier.safetensors``."""
    metadata = {
        "kind": _KIND,
        "version": __version__,
        "backbone": backbone or "",
        "tree": json.dumps(pursuit.tree.to_records()),
        "settings": json.dumps(_settings_of(pursuit.fit)),
    }
    return save(_arrays_of(pursuit.fit), metadata)


def load_classifier(file: str | Path, *, device: str | None = None) -> "HierarchicalPursuit":
    """The fitted estimator in a ``classifier.safetensors`` that ``hcep models`` wrote."""
    from hcep_core.pursuit.estimator import estimator_around

    backend = Backend(resolve_device(device))
    try:
        with safe_open(Path(file).expanduser(), "np") as stored:
            metadata = stored.metadata() or {}
            if metadata.get("kind") != _KIND:
                raise ValueError(f"it holds {metadata.get('kind', 'something else')}")
            arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        fit = _fit_from(arrays, json.loads(metadata["settings"]))
        return estimator_around(Pursuit(Hierarchy.from_records(json.loads(metadata["tree"])), fit, backend))
    except Exception as error:  # safetensors and JSON each have their own errors
        raise HcepError(f"'{file}' cannot be read as a classifier ({error}). Give one from `hcep models`.") from error


def _arrays_of(fit: Fit) -> dict[str, np.ndarray]:
    values: dict[str, Any] = {"means": fit.means}
    if fit.whitening is not None:
        matrix = fit.whitening.matrix
        values["centre"] = fit.whitening.centre
        if isinstance(matrix, LowRankScaling):
            values |= {"axes": matrix.axes, "scales": matrix.scales, "rest": matrix.rest}
        else:
            values["matrix"] = matrix
    if fit.shaping is not None:
        values |= {name: getattr(fit.shaping, name) for name in ("counts", "names", "name_weight", "even")}
    return {name: np.ascontiguousarray(value, np.float32) for name, value in values.items() if value is not None}


def _settings_of(fit: Fit) -> dict[str, object]:
    settings = {key: value for key, value in vars(fit).items() if key not in ("means", "whitening", "shaping")}
    return settings | {"temperature": vars(fit.temperature)}


def _fit_from(arrays: dict[str, np.ndarray], settings: Any) -> Fit:
    whitening = None
    if "axes" in arrays:
        whitening = Whitening(arrays["centre"], LowRankScaling(arrays["axes"], arrays["scales"], arrays["rest"].item()))
    elif "matrix" in arrays:
        whitening = Whitening(arrays["centre"], arrays["matrix"])
    shaping = None
    if "counts" in arrays:
        shaping = Shaping(arrays["counts"], arrays.get("names"), arrays["name_weight"].item(), bool(arrays["even"][0]))
    settings = settings | {"temperature": Temperature(**settings["temperature"])}
    return Fit(means=arrays["means"], whitening=whitening, shaping=shaping, **settings)
