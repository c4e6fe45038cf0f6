"""Write assets/patches: the patch vectors of the example photos, and of those that each demo offers first."""

from collections.abc import Iterator

import numpy as np

from hcep_core.backbones.images import decode_image
from hcep_core.backbones.registry import load_backbone
from hcep_core.store.examples import EXAMPLES, example_embeddings, example_names
from hcep_core.store.patches import key_of, write_bundled_patches
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.browsing import sample_rows
from hcep_core.tasks.concept_model import load_model
from hcep_core.tasks.intervening import fixable_mistake


def photos() -> Iterator[tuple[np.ndarray, bytes | None]]:
    for name, embedding in zip(example_names(), example_embeddings().values(), strict=True):
        yield embedding, (EXAMPLES / name).read_bytes()
    for name in ("fashion", "kitchens", "supermarket"):
        workspace = read_workspace(name)
        model = load_model(workspace)
        to_correct = model.rows[model.data.test][fixable_mistake(workspace)]
        for row in [*sample_rows(workspace.images), to_correct]:
            yield workspace.images.embeddings[row], workspace.images.thumbnail(row)


def main() -> None:
    by_key = {}
    for embedding, picture in photos():
        if picture and (patches := load_backbone().embed_patches(decode_image(picture))):
            by_key[key_of(embedding)] = patches
    write_bundled_patches(by_key)


if __name__ == "__main__":
    main()
