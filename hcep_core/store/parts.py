"""Storing the parts that belong to a concept model, beside its findings. Reading them loads no PyTorch."""

from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

import numpy as np

from hcep_core.concepts.parts.model import PartEncoder, Parts, Scorer
from hcep_core.concepts.tree import Concept, ConceptTree
from hcep_core.linalg.whitening import Projection
from hcep_core.store.files import read_arrays, read_json, write_arrays, write_json

_MEASURES = ("thresholds", "stability", "salience")


def write_parts(folder: Path, parts: Parts) -> None:
    concepts = [asdict(concept) for concept in parts.tree.concepts]
    write_json(folder / "parts.json", {"concepts": concepts, "controls": parts.controls})
    measures = {name: getattr(parts, name) for name in _MEASURES}
    layers = vars(parts.projection) | vars(parts.encoder) | vars(parts.scorer)
    write_arrays(folder / "parts.safetensors", layers | measures)
    np.save(folder / "part-scores.npy", parts.scores)


@lru_cache(4)
def read_parts(folder: Path) -> Parts | None:
    """None for a model without any. An artifact never changes, so all that show it share one object."""
    if not (folder / "parts.json").exists():
        return None
    stored = read_json(folder / "parts.json")
    arrays = read_arrays(folder / "parts.safetensors")
    measures = {name: arrays.pop(name) for name in _MEASURES}
    return Parts(
        tree=ConceptTree(Concept(**concept) for concept in stored["concepts"]),
        projection=Projection(arrays.pop("centre"), arrays.pop("matrix")),
        scorer=Scorer(arrays.pop("coefficients"), arrays.pop("intercepts")),
        encoder=PartEncoder(**arrays),
        scores=np.load(folder / "part-scores.npy", mmap_mode="r"),
        controls=stored["controls"],
        **measures,
    )
