"""Arrays, and the pursuit's fit, as files."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import load, save

from hcep_core.pursuit.calibration import Temperature
from hcep_core.pursuit.fit import Fit
from hcep_core.pursuit.whitening import Whitening
from hcep_core.store.drafts import write_json


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    # Python writes the bytes, so that a full disk is the OSError that it is everywhere else.
    path.write_bytes(save({name: np.ascontiguousarray(array) for name, array in arrays.items()}))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    return load(path.read_bytes())


def write_fit(folder: Path, fit: Fit) -> None:
    arrays = {"means": fit.means, **(vars(fit.whitening) if fit.whitening else {})}
    write_arrays(folder / "fit.safetensors", {name: array.astype(np.float32) for name, array in arrays.items()})
    settings = {key: value for key, value in vars(fit).items() if key not in ("means", "whitening")}
    write_json(folder / "fit.json", settings | {"temperature": vars(fit.temperature)})


def read_fit(folder: Path) -> Fit:
    arrays = read_arrays(folder / "fit.safetensors")
    whitening = Whitening(arrays["centre"], arrays["matrix"]) if "matrix" in arrays else None
    settings = json.loads((folder / "fit.json").read_bytes())
    settings["temperature"] = Temperature(**settings["temperature"])
    return Fit(means=arrays["means"], whitening=whitening, **settings)
