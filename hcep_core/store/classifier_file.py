"""A fitted classifier as one safetensors file, which needs no workspace."""

import json
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.estimator import HierarchicalPursuit, estimator_around
from hcep_core.pursuit.model import Pursuit
from hcep_core.runtime.arrays import Backend
from hcep_core.runtime.devices import resolve_device
from hcep_core.runtime.errors import HcepError
from hcep_core.store.fit import fit_arrays, fit_from, fit_settings
from hcep_core.version import __version__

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


def load_classifier(file: str | Path, *, device: str | None = None) -> HierarchicalPursuit:
    """The fitted estimator in a ``classifier.safetensors`` that ``hcep models`` wrote."""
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
