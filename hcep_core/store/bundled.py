"""The bundled example photos, and the patch vectors with which the demos show their heatmaps at once."""

from collections.abc import Mapping
from functools import cache, lru_cache

import numpy as np

from hcep_core.backbones.images import content_key
from hcep_core.backbones.patches import Patches, Window
from hcep_core.backbones.registry import DEFAULT_BACKBONE
from hcep_core.linalg.vectors import to_unit
from hcep_core.patches.heatmaps import Background
from hcep_core.runtime.paths import ASSETS
from hcep_core.store.files import read_arrays, write_arrays

EXAMPLES = ASSETS / "examples"
_PATCHES = ASSETS / "patches" / f"{DEFAULT_BACKBONE}.npz"
_BACKGROUND = ASSETS / "patches" / f"{DEFAULT_BACKBONE}-background.safetensors"
_LEVELS = 127


@cache
def example_names() -> list[str]:
    with np.load(EXAMPLES / "embeddings.npz") as stored:
        return stored["files"].tolist()


@cache
def example_embeddings() -> dict[str, np.ndarray]:
    """Their embeddings by content key, so that the example photos need no model, however they are given."""
    with np.load(EXAMPLES / "embeddings.npz") as stored:
        keys = [content_key((EXAMPLES / file).read_bytes()) for file in example_names()]
        return dict(zip(keys, stored["embeddings"], strict=True))


def key_of(embedding: np.ndarray) -> str:
    """An image is known by its embedding, as a redrawn thumbnail's bytes vary with the encoder's version."""
    return content_key(embedding.astype("<f2").tobytes())


def write_bundled_patches(by_key: Mapping[str, Patches]) -> None:
    arrays = {}
    for key, patches in by_key.items():
        scaled = patches.vectors / np.abs(patches.vectors).max(-1, keepdims=True)
        arrays[key] = (scaled * _LEVELS).round().astype(np.int8)
        arrays[f"{key}-weights"] = patches.weights.astype(np.float16)
    _PATCHES.parent.mkdir(exist_ok=True)
    np.savez_compressed(_PATCHES, allow_pickle=False, **arrays)


def bundled_patches(embedding: np.ndarray) -> Patches | None:
    stored = _read_patches(key_of(embedding))
    return stored and Patches(embedding, *stored, Window())


@lru_cache(32)
def _read_patches(key: str) -> tuple[np.ndarray, np.ndarray] | None:
    with np.load(_PATCHES) as stored:
        if key not in stored:
            return None
        return to_unit(stored[key].astype(np.float32)), stored[f"{key}-weights"].astype(np.float32)


def write_bundled_background(background: Background) -> None:
    write_arrays(_BACKGROUND, {name: array.astype(np.float16) for name, array in vars(background).items()})


@cache
def bundled_background() -> Background:
    return Background(**{name: array.astype(np.float32) for name, array in read_arrays(_BACKGROUND).items()})
