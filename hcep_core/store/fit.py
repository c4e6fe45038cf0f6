"""The `pursuit` and `refit` parts: prototypes, and the default solver's settings."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from hcep_core.pursuit.calibration import Temperature
from hcep_core.pursuit.fit import Fit
from hcep_core.pursuit.whitening import Whitening
from hcep_core.spans import Stretch
from hcep_core.store.files import read_arrays, write_arrays, write_json


def fit_arrays(fit: Fit) -> dict[str, np.ndarray]:
    arrays = {"means": fit.means, **_whitening_arrays(fit.whitening)}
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


def fit_settings(fit: Fit) -> dict[str, object]:
    settings = {key: value for key, value in vars(fit).items() if key not in ("means", "whitening")}
    return settings | {"temperature": vars(fit.temperature)}


def fit_from(arrays: dict[str, np.ndarray], settings: Any) -> Fit:
    temperature = Temperature(**settings["temperature"])
    return Fit(means=arrays["means"], whitening=_whitening_from(arrays), **settings | {"temperature": temperature})


def write_fit(folder: Path, fit: Fit) -> None:
    write_arrays(folder / "fit.safetensors", fit_arrays(fit))
    write_json(folder / "fit.json", fit_settings(fit))


def read_fit(folder: Path) -> Fit:
    return fit_from(read_arrays(folder / "fit.safetensors"), json.loads((folder / "fit.json").read_bytes()))
