"""The `pursuit` part: prototypes, and the default solver's settings."""

import json
from pathlib import Path

import numpy as np

from hcep_core.pursuit.calibration import Temperature
from hcep_core.pursuit.fit import Fit
from hcep_core.pursuit.whitening import Whitening
from hcep_core.store.files import read_arrays, write_arrays, write_json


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
