"""Write assets/examples from the photos that scikit-image ships, with their embeddings."""

import numpy as np
from PIL import Image
from skimage import data

from hcep_core.backbones.images import decode_image
from hcep_core.backbones.registry import DEFAULT_BACKBONE, load_backbone
from hcep_core.store.bundled import EXAMPLES

PHOTOS = {
    "cat": data.chelsea,
    "coffee": data.coffee,
    "rocket": data.rocket,
    "cameraman": data.camera,
    "astronaut": data.astronaut,
    "galaxies": data.hubble_deep_field,
}


def main() -> None:
    EXAMPLES.mkdir(exist_ok=True)
    paths = [EXAMPLES / f"{name}.jpg" for name in PHOTOS]
    for path, load in zip(paths, PHOTOS.values(), strict=True):
        image = Image.fromarray(load()).convert("RGB")
        image.thumbnail((512, 512))
        image.save(path, quality=88)
    embeddings = load_backbone().embed_images([decode_image(path.read_bytes()) for path in paths])
    np.savez(
        EXAMPLES / "embeddings.npz", embeddings=embeddings, files=[p.name for p in paths], backbone=DEFAULT_BACKBONE
    )


if __name__ == "__main__":
    main()
