"""The `map` and `patches` parts, which only serve to draw pictures."""

from pathlib import Path

import numpy as np

from hcep_core.patches.codes import Codebook, PatchCodes
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import ASSETS
from hcep_core.store.drafts import draft_of
from hcep_core.store.files import read_arrays, write_arrays
from hcep_core.store.workspace import Workspace


# MERGED The `map` part: the places of some images, followed by those of the classes in the fit's order.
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


# MERGED The `patches` part: the patch vectors of a sample of the images, compressed.
_FILE = "patches.safetensors"
_BOOK = ("centre", "axes", "words")


def write_codes(path: Path, patches: PatchCodes) -> None:
    arrays = {name: array for name, array in vars(patches).items() if name != "book"}
    write_arrays(path, arrays | {name: array.astype(np.float16) for name, array in vars(patches.book).items()})


def _read_codes(path: Path) -> PatchCodes:
    arrays = read_arrays(path)
    book = Codebook(*(arrays.pop(name).astype(np.float32) for name in _BOOK))
    return PatchCodes(book, **arrays)


def save_patches(workspace: Workspace, patches: PatchCodes) -> None:
    with draft_of(workspace.name) as draft:
        write_codes(draft.add("patches", workspace.stamp("dataset")) / _FILE, patches)
        draft.commit(workspace.manifest)


def read_patches(workspace: Workspace) -> PatchCodes | None:
    """None if they are missing, stale or damaged: they can be made again, and nothing else depends on them."""
    if workspace.status("patches") != "ready":
        return None
    try:
        with workspace.reading("patches") as folder:
            return _read_codes(folder / _FILE)
    except HcepError:
        return None


def bundled_codes_path(workspace: Workspace) -> Path:
    """Coarse codes, enough for maps, of a demo that has no such part. A copy of the demo finds them too."""
    return ASSETS / "patches" / f"{workspace.stamp('dataset')['dataset']}.safetensors"


def patches_to_show(workspace: Workspace) -> PatchCodes | None:
    if patches := read_patches(workspace):
        return patches
    path = bundled_codes_path(workspace)
    return _read_codes(path) if path.exists() else None
