"""Write assets/patches, with which the demos show their maps without the model.

The example photos, and those that each demo offers first, keep their whole patch vectors. All the rest of `fashion` and
`supermarket` get coarse codes. `kitchens` has fine ones in its workspace, as its discovery needs them.
"""

from collections.abc import Iterator

import numpy as np
from PIL import ImageOps

from benchmarks.measure import data_file
from hcep_core.backbones.images import decode_image
from hcep_core.backbones.registry import DEFAULT_BACKBONE, load_backbone
from hcep_core.patches.codes import PatchCodes
from hcep_core.runtime.progress import silent
from hcep_core.store.bundled import (
    EXAMPLES,
    example_embeddings,
    example_names,
    key_of,
    write_bundled_background,
    write_bundled_patches,
)
from hcep_core.store.results import bundled_codes_path, write_codes
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.model import load_model
from hcep_core.tasks.discover.patches import compress, compute_codes, rows_to_patch
from hcep_core.tasks.heatmaps import compute_background
from hcep_core.tasks.hierarchy.describe import sample_rows
from hcep_core.tasks.intervene import fixable_mistake

STAGES = 3


def photos() -> Iterator[tuple[np.ndarray, bytes | None]]:
    for name, embedding in zip(example_names(), example_embeddings().values(), strict=True):
        yield embedding, (EXAMPLES / name).read_bytes()
    for name in ("fashion", "kitchens", "supermarket"):
        workspace = read_workspace(name)
        model = load_model(workspace)
        to_correct = model.rows[model.data.test][fixable_mistake(workspace) or 0]
        for row in [*sample_rows(workspace.images), to_correct]:
            yield workspace.images.embeddings[row], workspace.images.thumbnail(row)


def supermarket_codes(workspace: Workspace) -> PatchCodes:
    """From the photos, cut as the thumbnails are, since those are too small and rough to look inside."""
    stored = np.load(data_file("grocery.npz"))
    files = stored["files"][stored["split"] == "train"]
    rows = rows_to_patch(workspace)
    squares = (ImageOps.fit(decode_image(data_file(files[row]).read_bytes()), (224, 224)) for row in rows)
    return compress(rows, filter(None, map(load_backbone().embed_patches, squares)))


def main() -> None:
    write_bundled_background(compute_background(DEFAULT_BACKBONE, "cpu"))
    fashion = read_workspace("fashion")
    write_codes(bundled_codes_path(fashion), compute_codes(fashion, silent).coarsened(STAGES))
    supermarket = read_workspace("supermarket")
    write_codes(bundled_codes_path(supermarket), supermarket_codes(supermarket).coarsened(STAGES))

    by_key = {}
    for embedding, picture in photos():
        if picture and (patches := load_backbone().embed_patches(decode_image(picture))):
            by_key[key_of(embedding)] = patches
    write_bundled_patches(by_key)


if __name__ == "__main__":
    main()
