"""A workspace's concept model on the disk, with the data that it learnt from and the user's edits."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from hcep_core.concepts.data import ConceptData, complete_labels, labels_from_hierarchy
from hcep_core.concepts.discovery.edits import Edits
from hcep_core.concepts.discovery.pipeline import Discovery
from hcep_core.concepts.discovery.splitting import Labelled
from hcep_core.concepts.interventions.intervener import Intervener
from hcep_core.concepts.networks.base import NETWORKS, ConceptNetwork
from hcep_core.concepts.tree import Concept, ConceptTree
from hcep_core.datasets.dataset import TEST, TRAIN, VAL, positions
from hcep_core.errors import HcepError
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.arrays import unit_rows
from hcep_core.store.drafts import draft_of
from hcep_core.store.files import read_arrays, write_arrays, write_json
from hcep_core.store.workspace import Workspace

MOST_ROWS = {TRAIN: 30_000, VAL: 3_000, TEST: 10_000}
_MOST_CONCEPTS = 3000


def sample_rows(workspace: Workspace) -> np.ndarray:
    """All images, or for a large dataset a seeded sample of each split."""
    rng, split = np.random.default_rng(0), workspace.images.split
    return np.sort(np.concatenate([rng.permutation(np.flatnonzero(split == s))[:n] for s, n in MOST_ROWS.items()]))


def concept_data(workspace: Workspace, rows: np.ndarray, tree: Hierarchy) -> ConceptData:
    """The dataset's own concepts, or else those of ``tree``. Classes are numbered as the dataset stores them."""
    images = workspace.images
    if not (images.split == TEST).any():
        raise HcepError(
            f"Discovery needs training and test images, and '{workspace.name}' lacks them. Build one from images."
        )
    if images.concepts is not None:
        labels = complete_labels(images.facts["concept_names"], np.asarray(images.concepts[rows], np.float32))
    elif len(tree) > _MOST_CONCEPTS:
        raise HcepError(
            f"A tree of over {_MOST_CONCEPTS:,} nodes is too large to use as concepts. Give concept columns."
        )
    else:
        labels = labels_from_hierarchy(tree, images.targets(tree)[rows])
    train, val, test = (np.flatnonzero(images.split[rows] == split) for split in (TRAIN, VAL, TEST))
    y = images.labels[rows].astype(np.int64)
    return ConceptData(unit_rows(images.embeddings[rows]), y, len(tree.leaves), train, val, test, labels)


def concept_stamp(workspace: Workspace) -> dict[str, str]:
    return workspace.stamp("dataset", *(["hierarchy"] if workspace.images.concepts is None else []))


@dataclass(frozen=True)
class ConceptModel:
    """``rows`` are the workspace's images in ``data``. ``hierarchy`` is the tree as it was at training."""

    discovery: Discovery
    data: ConceptData
    rows: np.ndarray
    hierarchy: Hierarchy
    report: dict[str, Any]

    @property
    def network(self) -> ConceptNetwork:
        return self.discovery.networks["deep-hicem"]

    @cached_property
    def testers(self) -> dict[str, Intervener]:
        """Each network on the test images."""
        return {
            name: Intervener(network, self.data.x[self.data.test]) for name, network in self.discovery.networks.items()
        }

    @cached_property
    def test_truth(self) -> np.ndarray:
        return self.data.truth(self.network.tree)[self.data.test]

    @property
    def test_classes(self) -> np.ndarray:
        return self.data.y[self.data.test]


def save_model(workspace: Workspace, model: ConceptModel, unchanged: tuple[str, ...] = ()) -> None:
    with draft_of(workspace.name) as draft:
        folder, networks = draft.add("concepts", concept_stamp(workspace)), model.discovery.networks
        for name, network in networks.items():
            write_arrays(folder / f"{name}.safetensors", {k: v.cpu().numpy() for k, v in network.state_dict().items()})
        labels = np.nan_to_num(model.discovery.found.labels, nan=-1).astype(np.int8)
        write_arrays(folder / "labels.safetensors", {"rows": model.rows, "labels": labels})
        shapes = {
            name: {"kind": n.kind, "concepts": [asdict(concept) for concept in n.tree.concepts], **n.settings}
            for name, n in networks.items()
        }
        write_json(folder / "model.json", {"networks": shapes, "hierarchy": model.hierarchy.to_records()})
        write_json(folder / "report.json", model.report)
        draft.commit(workspace.manifest, unchanged)


def load_model(workspace: Workspace) -> ConceptModel:
    if (status := workspace.status("concepts")) in ("missing", "stale"):
        why = "has no concept model" if status == "missing" else "has changed since its concept model was trained"
        raise HcepError(f"'{workspace.name}' {why}. Train one with: hcep discover {workspace.name}")
    return workspace.remember("concepts", lambda: _read_model(workspace))


def _read_model(workspace: Workspace) -> ConceptModel:
    stored, report = (workspace.read_json("concepts", file) for file in ("model.json", "report.json"))
    networks = {}
    with workspace.reading("concepts") as folder:
        for name in ("deep-hicem", "cem", "hicem"):
            shape = stored["networks"][name]
            tree = ConceptTree(Concept(**concept) for concept in shape.pop("concepts"))
            network = NETWORKS[shape.pop("kind")](tree, **shape)
            network.load_state_dict(
                {k: torch.tensor(v) for k, v in read_arrays(folder / f"{name}.safetensors").items()}
            )
            networks[name] = network.requires_grad_(False).to(workspace.device)
        arrays, hierarchy = read_arrays(folder / "labels.safetensors"), Hierarchy.from_records(stored["hierarchy"])
        labels = np.where(arrays["labels"] < 0, np.nan, arrays["labels"]).astype(np.float32)
        found = Labelled(networks["deep-hicem"].tree, labels, report["notes"])
        data = concept_data(workspace, arrays["rows"], hierarchy)
    return ConceptModel(Discovery(found, networks), data, arrays["rows"], hierarchy, report)


def load_edits(workspace: Workspace) -> Edits:
    """Those made since the model was trained."""
    return (
        Edits(**workspace.read_json("edits", "edits.json"))
        if workspace.status("edits") in ("ready", "damaged")
        else Edits()
    )


def save_edits(workspace: Workspace, edits: Edits) -> None:
    with draft_of(workspace.name) as draft:
        write_json(draft.add("edits", workspace.stamp("concepts")) / "edits.json", asdict(edits))
        draft.commit(workspace.manifest, unchanged=("concepts", "edits"))


def named_tree(workspace: Workspace) -> ConceptTree:
    """The model's concepts under the names that the user has given them."""
    return workspace.remember(
        "named concepts", lambda: load_edits(workspace).rename(load_model(workspace).network.tree)
    )


def class_titles(workspace: Workspace) -> list[str]:
    """The present names of the classes, in the order of a concept model's outputs."""
    tree = workspace.tree
    return [tree.titles[leaf] for leaf in tree.leaves[positions(tree, workspace.images.tree.classes)]]
