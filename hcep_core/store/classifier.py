"""The `pursuit` and `refit` parts: prototypes, and the default solver's settings."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.whitening import LowRankScaling, Whitening
from hcep_core.pursuit.parameters import Fit, Shaping, Temperature
from hcep_core.pursuit.solving import Pursuit
from hcep_core.runtime.devices import Backend, resolve_device
from hcep_core.runtime.errors import HcepError
from hcep_core.store.files import read_arrays, write_arrays, write_json
from hcep_core.version import __version__

if TYPE_CHECKING:
    from hcep_core.pursuit.estimator import HierarchicalPursuit


def fit_arrays(fit: Fit) -> dict[str, np.ndarray]:
    arrays = {"means": fit.means, **_whitening_arrays(fit.whitening), **_shaping_arrays(fit.shaping)}
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def _whitening_arrays(whitening: Whitening | None) -> dict[str, np.ndarray]:
    if whitening is None:
        return {}
    matrix = whitening.matrix
    if isinstance(matrix, LowRankScaling):
        return {
            "centre": whitening.centre,
            "axes": matrix.axes,
            "scales": matrix.scales,
            "rest": np.array([matrix.rest]),
        }
    return {"centre": whitening.centre, "matrix": matrix}


def _whitening_from(arrays: dict[str, np.ndarray]) -> Whitening | None:
    if "axes" in arrays:
        return Whitening(arrays["centre"], LowRankScaling(arrays["axes"], arrays["scales"], arrays["rest"].item()))
    return Whitening(arrays["centre"], arrays["matrix"]) if "matrix" in arrays else None


def _shaping_arrays(shaping: Shaping | None) -> dict[str, np.ndarray]:
    if shaping is None:
        return {}
    arrays = {
        "counts": shaping.counts,
        "name_weight": np.array([shaping.name_weight]),
        "even": np.array([shaping.even]),
    }
    return arrays if shaping.names is None else arrays | {"names": shaping.names}


def _shaping_from(arrays: dict[str, np.ndarray]) -> Shaping | None:
    if "counts" not in arrays:
        return None
    return Shaping(arrays["counts"], arrays.get("names"), arrays["name_weight"].item(), bool(arrays["even"].item()))


def fit_settings(fit: Fit) -> dict[str, object]:
    settings = {key: value for key, value in vars(fit).items() if key not in ("means", "whitening", "shaping")}
    return settings | {"temperature": vars(fit.temperature)}


def fit_from(arrays: dict[str, np.ndarray], settings: Any) -> Fit:
    settings = settings | {"temperature": Temperature(**settings["temperature"])}
    return Fit(means=arrays["means"], whitening=_whitening_from(arrays), shaping=_shaping_from(arrays), **settings)


def write_fit(folder: Path, fit: Fit) -> None:
    write_arrays(folder / "fit.safetensors", fit_arrays(fit))
    write_json(folder / "fit.json", fit_settings(fit))


def read_fit(folder: Path) -> Fit:
    return fit_from(read_arrays(folder / "fit.safetensors"), json.loads((folder / "fit.json").read_bytes()))


_KIND = "HierarchicalPursuit"


def classifier_bytes(pursuit: Pursuit, backbone: str | None) -> bytes:
    metadata = {
        "kind": _KIND,
        "version": __version__,
        "backbone": backbone or "",
        "tree": json.dumps(pursuit.tree.to_records()),
        "settings": json.dumps(fit_settings(pursuit.fit)),
    }
    return save({name: np.ascontiguousarray(array) for name, array in fit_arrays(pursuit.fit).items()}, metadata)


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
        fit = fit_from(arrays, json.loads(metadata["settings"]))
        return estimator_around(Pursuit(Hierarchy.from_records(json.loads(metadata["tree"])), fit, backend))
    except Exception as error:  # safetensors and JSON each have their own errors
        raise HcepError(f"'{file}' cannot be read as a classifier ({error}). Give one from `hcep models`.") from error
