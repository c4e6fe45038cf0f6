"""The bundled example photos."""

from functools import cache

import numpy as np

from hcep_core.backbones.cache import content_key
from hcep_core.locations import ASSETS

EXAMPLES = ASSETS / "examples"


@cache
def example_names() -> list[str]:
    with np.load(EXAMPLES / "embeddings.npz") as stored:
        return stored["files"].tolist()


@cache
def example_embeddings() -> dict[str, np.ndarray]:
    """By content, so that the example photos need no model, however they are given."""
    with np.load(EXAMPLES / "embeddings.npz") as stored:
        keys = [content_key((EXAMPLES / file).read_bytes()) for file in example_names()]
        return dict(zip(keys, stored["embeddings"], strict=True))
