"""Storing a concept model: its findings, clusterings, parts, networks and report. A `preview` has no networks yet.

The stored names `forest`, `groves`, `side` and `sightings` are the clusterings, their list, a subset and its regions.
"""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from hcep_core.concepts.data import ConceptLabels, TrainingLabels
from hcep_core.concepts.discovery.clustering.merge_tree import MergeTree
from hcep_core.concepts.discovery.clustering.result import Clusterings, ParentClustering, RegionLatents
from hcep_core.concepts.discovery.edits import Edits
from hcep_core.concepts.discovery.findings import Findings
from hcep_core.concepts.discovery.options import ParentSubset
from hcep_core.concepts.hisae import HiSAE
from hcep_core.concepts.networks.layers import NETWORKS, ConceptNetwork
from hcep_core.concepts.reports import Report
from hcep_core.concepts.tree import Concept, ConceptTree
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.whitening import Projection
from hcep_core.store.files import read_arrays, read_json, write_arrays, write_json
from hcep_core.store.migrations import upgraded_findings
from hcep_core.store.parts import read_parts, write_parts
from hcep_core.store.results import concept_stamp, set_run_aside
from hcep_core.store.workspace import Workspace


def save_preview(workspace: Workspace, findings: Findings) -> None:
    with workspace.updating() as draft:
        _write_findings(draft.add("preview", concept_stamp(workspace)), findings)


def save_model(
    workspace: Workspace,
    findings: Findings,
    networks: Mapping[str, ConceptNetwork],
    report: Report,
    unchanged: tuple[str, ...] = (),
    edits: Edits | None = None,
) -> None:
    """The model before it is set aside. ``edits`` are those that the new one starts with."""
    with workspace.updating(*unchanged) as draft:
        folder = draft.add("concepts", concept_stamp(workspace))
        _write_findings(folder, findings)
        _write_networks(folder, networks)
        write_json(folder / "report.json", report)
        if edits:
            write_json(draft.add("edits", {"concepts": folder.name}) / "edits.json", asdict(edits))
        set_run_aside(workspace, draft)
        draft.drop("preview")


def _write_findings(folder: Path, findings: Findings) -> None:
    content = {
        "origin": findings.origin,
        "hierarchy": findings.hierarchy.to_records(),
        "concepts": [asdict(concept) for concept in findings.found.tree.concepts],
        "stability": findings.stability,
        "names": findings.names,
        "suggestions": findings.suggestions,
        "applied": asdict(findings.applied),
        "classes": findings.training_labels.classes,
        "first_classes": findings.first_classes,
        "folded": asdict(findings.permanent_edits),
    }
    write_json(folder / "findings.json", content)
    labels = np.nan_to_num(findings.found.labels, nan=-1).astype(np.int8)
    arrays = {
        "rows": findings.rows,
        "labels": labels,
        "y": findings.training_labels.y,
        "split": findings.training_labels.split,
    }
    if findings.digests is not None:
        arrays["digests"] = findings.digests
    write_arrays(folder / "labels.safetensors", arrays)
    if findings.clusterings:
        _write_clusterings(folder, findings.clusterings)
    if findings.parts:
        write_parts(folder, findings.parts)


def read_findings(workspace: Workspace, artifact: str) -> Findings:
    with workspace.reading(artifact) as folder:
        stored, arrays = upgraded_findings(workspace, folder)
        labels = np.where(arrays["labels"] < 0, np.float32(np.nan), arrays["labels"])
        return Findings(
            origin=stored["origin"],
            rows=arrays["rows"],
            hierarchy=Hierarchy.from_records(stored["hierarchy"]),
            found=ConceptLabels(ConceptTree(Concept(**concept) for concept in stored["concepts"]), labels),
            clusterings=_read_clusterings(folder) if (folder / "forest.json").exists() else None,
            stability=stored["stability"],
            names=stored["names"],
            suggestions=stored["suggestions"],
            applied=Edits(**stored["applied"]),
            training_labels=TrainingLabels(stored["classes"], arrays["y"], arrays["split"]),
            first_classes=stored["first_classes"],
            digests=arrays.get("digests"),
            permanent_edits=Edits(**stored["folded"]),
            parts=read_parts(folder),
        )


def _write_networks(folder: Path, networks: Mapping[str, ConceptNetwork]) -> None:
    shapes = {}
    for name, network in networks.items():
        weights = {key: value.cpu().numpy() for key, value in network.state_dict().items()}
        write_arrays(folder / f"{name}.safetensors", weights)
        concepts = [asdict(concept) for concept in network.tree.concepts]
        shapes[name] = {"kind": network.kind, "concepts": concepts, **network.shape}
    write_json(folder / "model.json", {"networks": shapes})


def read_networks(workspace: Workspace, artifact: str = "concepts") -> dict[str, ConceptNetwork]:
    stored = workspace.read_json(artifact, "model.json")
    networks = {}
    with workspace.reading(artifact) as folder:
        for name in ("deep-hicem", "cem", "hicem"):
            shape = stored["networks"][name]
            tree = ConceptTree(Concept(**concept) for concept in shape.pop("concepts"))
            network = NETWORKS[shape.pop("kind")](tree, **shape)
            weights = read_arrays(folder / f"{name}.safetensors")
            network.load_state_dict({key: torch.tensor(value) for key, value in weights.items()})
            networks[name] = network.requires_grad_(False).to(workspace.device)
    return networks


def _write_clusterings(folder: Path, clusterings: Clusterings) -> None:
    arrays: dict[str, np.ndarray] = {}
    per_subset = []
    for number, clustering in enumerate(clusterings.per_subset):
        model = clustering.autoencoder
        groups = {
            "projection": vars(clustering.projection),
            "autoencoder": {name: value.numpy() for name, value in model.state_dict().items()},
            "tree": vars(clustering.tree),
            "nodes": {"stability": clustering.stability},
        }
        if clustering.region_latents:
            groups["sightings"] = vars(clustering.region_latents)
        for group, members in groups.items():
            arrays |= {f"{number}/{group}/{name}": array for name, array in members.items()}
        shape = {"width": model.width, "sizes": model.sizes, "ks": model.ks}
        per_subset.append({"side": asdict(clustering.subset), "n_pieces": clustering.n_pieces, "autoencoder": shape})
    provided = [asdict(concept) for concept in clusterings.provided.concepts]
    write_json(folder / "forest.json", {"provided": provided, "groves": per_subset, "grouped": clusterings.grouped})
    write_arrays(folder / "forest.safetensors", arrays)


def _read_clusterings(folder: Path) -> Clusterings:
    stored = read_json(folder / "forest.json")
    groups: dict[str, dict[str, np.ndarray]] = {}
    for key, array in read_arrays(folder / "forest.safetensors").items():
        group, _, name = key.rpartition("/")
        groups.setdefault(group, {})[name] = array

    per_subset = []
    for number, clustering in enumerate(stored["groves"]):
        model = HiSAE(**clustering["autoencoder"]).requires_grad_(False)
        model.load_state_dict({name: torch.tensor(array) for name, array in groups[f"{number}/autoencoder"].items()})
        projection = Projection(**groups[f"{number}/projection"])
        tree = MergeTree(**groups[f"{number}/tree"])
        stability = groups[f"{number}/nodes"]["stability"]
        seen = groups.get(f"{number}/sightings")
        region_latents = RegionLatents(**seen) if seen else None
        subset = ParentSubset(**clustering["side"])
        n_pieces = clustering["n_pieces"]
        per_subset.append(ParentClustering(subset, projection, model, tree, stability, n_pieces, region_latents))
    return Clusterings(ConceptTree(Concept(**concept) for concept in stored["provided"]), per_subset, stored["grouped"])
