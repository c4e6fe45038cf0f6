"""The `map` part: the places of some images, followed by those of the classes in the fit's order."""

import numpy as np

from hcep_core.store.drafts import draft_of
from hcep_core.store.files import read_arrays, write_arrays
from hcep_core.store.workspace import Workspace


def save_map(workspace: Workspace, rows: np.ndarray, places: np.ndarray) -> None:
    with draft_of(workspace.name) as draft:
        folder = draft.add("map", workspace.stamp("dataset", "labels"))
        write_arrays(folder / "map.safetensors", {"rows": rows, "places": places})
        draft.commit(workspace.manifest)


def read_map(workspace: Workspace) -> tuple[np.ndarray, np.ndarray]:
    """The images' rows, and the places."""
    with workspace.reading("map") as folder:
        arrays = read_arrays(folder / "map.safetensors")
        return arrays["rows"], arrays["places"]
