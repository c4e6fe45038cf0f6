"""Write assets/patches, with which the demos show their maps without the model.

The example photos, and those that each demo offers first, keep their whole patch vectors. All the rest of `fashion` and
`supermarket` get coarse codes. `kitchens` and `shelves` have fine ones in their workspaces, for discovery.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from PIL import Image, ImageOps

from benchmarks.measure import data_file
from hcep_core.backbones.coding import PatchCoder, sample_first
from hcep_core.backbones.images import decode_image
from hcep_core.backbones.registry import DEFAULT_BACKBONE, load_backbone
from hcep_core.patches.codes import as_records
from hcep_core.store.bundled import (
    EXAMPLES,
    example_embeddings,
    example_names,
    key_of,
    write_bundled_background,
    write_bundled_patches,
)
from hcep_core.store.results import bundled_codes_folder, write_patches
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.model import load_model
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


def write_coarse_codes(workspace: Workspace, picture_of: Callable[[int], Image.Image]) -> None:
    """With only the first stages, which suffice to locate a thing, though not to tell its kinds apart."""
    rows = np.arange(len(workspace.images))
    coder = PatchCoder()
    for row in sample_first(rows.tolist()):
        if patches := load_backbone().embed_patches(picture_of(row)):
            coder.add(row, patches)
    book = coder.finish()

    def coarse_record(row: int) -> np.ndarray:
        record = coder.record(row)
        return as_records(record["codes"][None, ..., :STAGES], record["weights"][None], record["window"][None])[0]

    folder = bundled_codes_folder(workspace)
    folder.mkdir(exist_ok=True)
    write_patches(folder, replace(book, words=book.words[:STAGES]), rows, coarse_record)


def main() -> None:
    write_bundled_background(compute_background(DEFAULT_BACKBONE, "cpu"))
    fashion = read_workspace("fashion")
    write_coarse_codes(fashion, lambda row: decode_image(fashion.images.thumbnail(row) or b""))
    # From the photos, cut as the thumbnails are, since those are too small and rough to look inside.
    stored = np.load(data_file("grocery.npz"))
    files = [data_file(file) for file in stored["files"][stored["split"] == "train"]]
    write_coarse_codes(
        read_workspace("supermarket"), lambda row: ImageOps.fit(decode_image(files[row].read_bytes()), (224, 224))
    )

    by_key = {}
    for embedding, picture in photos():
        if picture and (patches := load_backbone().embed_patches(decode_image(picture))):
            by_key[key_of(embedding)] = patches
    write_bundled_patches(by_key)


if __name__ == "__main__":
    main()
