"""The `patches` part: the patch vectors of a sample of the images, compressed."""

from pathlib import Path

import numpy as np

from hcep_core.errors import HcepError
from hcep_core.locations import ASSETS
from hcep_core.patch_codes import Codebook, PatchCodes
from hcep_core.store.drafts import draft_of
from hcep_core.store.files import read_arrays, write_arrays
from hcep_core.store.workspace import Workspace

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
