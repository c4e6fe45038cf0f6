"""A forest on the disk: its shape as JSON, and its weights and merge trees as arrays."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from hcep_core.concepts.autoencoders.hisae import HiSAE
from hcep_core.concepts.discovery.graph.forest import Forest, Grove, Sightings
from hcep_core.concepts.discovery.graph.merge_tree import MergeTree
from hcep_core.concepts.discovery.graph.space import Projection
from hcep_core.concepts.discovery.sides import Side
from hcep_core.concepts.tree import Concept, ConceptTree
from hcep_core.store.files import read_arrays, write_arrays, write_json


def write_forest(folder: Path, forest: Forest) -> None:
    arrays: dict[str, np.ndarray] = {}
    groves = []
    for number, grove in enumerate(forest.groves):
        model = grove.autoencoder
        groups = {
            "projection": vars(grove.projection),
            "autoencoder": {name: value.numpy() for name, value in model.state_dict().items()},
            "tree": vars(grove.tree),
            "nodes": {"stability": grove.stability},
        }
        if grove.sightings:
            groups["sightings"] = vars(grove.sightings)
        for group, members in groups.items():
            arrays |= {f"{number}/{group}/{name}": array for name, array in members.items()}
        shape = {"width": model.width, "sizes": model.sizes, "ks": model.ks}
        groves.append({"side": asdict(grove.side), "n_pieces": grove.n_pieces, "autoencoder": shape})
    provided = [asdict(concept) for concept in forest.provided.concepts]
    write_json(folder / "forest.json", {"provided": provided, "groves": groves, "grouped": forest.grouped})
    write_arrays(folder / "forest.safetensors", arrays)


def read_forest(folder: Path) -> Forest:
    stored = json.loads((folder / "forest.json").read_bytes())
    groups: dict[str, dict[str, np.ndarray]] = {}
    for key, array in read_arrays(folder / "forest.safetensors").items():
        group, _, name = key.rpartition("/")
        groups.setdefault(group, {})[name] = array

    groves = []
    for number, grove in enumerate(stored["groves"]):
        model = HiSAE(**grove["autoencoder"]).requires_grad_(False)
        model.load_state_dict({name: torch.tensor(array) for name, array in groups[f"{number}/autoencoder"].items()})
        projection = Projection(**groups[f"{number}/projection"])
        tree = MergeTree(**groups[f"{number}/tree"])
        stability = groups[f"{number}/nodes"]["stability"]
        seen = groups.get(f"{number}/sightings")
        sightings = Sightings(**seen) if seen else None
        groves.append(Grove(Side(**grove["side"]), projection, model, tree, stability, grove["n_pieces"], sightings))
    return Forest(ConceptTree(Concept(**concept) for concept in stored["provided"]), groves, stored["grouped"])
