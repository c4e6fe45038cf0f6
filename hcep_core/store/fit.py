"""The `pursuit` and `refit` parts: prototypes, and the default solver's settings."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from hcep_core.linalg.whitening import Stretch, Whitening
from hcep_core.pursuit.fit import Fit, Shaping, Temperature
from hcep_core.store.files import read_arrays, write_arrays, write_json


def fit_arrays(fit: Fit) -> dict[str, np.ndarray]:
    arrays = {"means": fit.means, **_whitening_arrays(fit.whitening), **_shaping_arrays(fit.shaping)}
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def _whitening_arrays(whitening: Whitening | None) -> dict[str, np.ndarray]:
    if whitening is None:
        return {}
    matrix = whitening.matrix
    if isinstance(matrix, Stretch):
        return {
            "centre": whitening.centre,
            "axes": matrix.axes,
            "scales": matrix.scales,
            "rest": np.array([matrix.rest]),
        }
    return {"centre": whitening.centre, "matrix": matrix}


def _whitening_from(arrays: dict[str, np.ndarray]) -> Whitening | None:
    if "axes" in arrays:
        return Whitening(arrays["centre"], Stretch(arrays["axes"], arrays["scales"], arrays["rest"].item()))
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
