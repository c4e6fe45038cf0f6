"""What earlier releases stored, read as the present one would have stored it. Nothing on the disk changes.

No other module knows how formats 1 and 2 differ from the present format.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hcep_core.concepts.reports import Origin, Report
from hcep_core.patches.codes import as_records
from hcep_core.store.files import read_arrays, read_json, write_arrays
from hcep_core.store.manifest import Artifact, ImageSettings, Manifest
from hcep_core.store.transactions import Draft

if TYPE_CHECKING:
    from hcep_core.store.workspace import Workspace

_MADE_FROM_LABELS = ("evaluation", "map", "concepts", "baselines")


def upgraded_made_from(name: str, artifact: Artifact) -> dict[str, str]:
    """Format 1 could not edit labels, so its artifacts do not say that they were made from the source's."""
    uses_labels = name.partition("-")[0] in _MADE_FROM_LABELS
    return {"labels": ""} | artifact["made_from"] if uses_labels else artifact["made_from"]


def upgraded_precision(manifest: Manifest) -> str | None:
    """The precision of the embeddings. Format 1 had only float32."""
    return manifest.get("precision", "float32")


def upgraded_image_settings(workspace: Workspace) -> ImageSettings:
    """Without any, its model cropped. Its decoding matters only if it has embedded files that can be deep or paged."""
    if "image_settings" in workspace.manifest:
        return workspace.manifest["image_settings"]
    files = workspace.images.files() if workspace.precision else []
    legacy = any(file.lower().endswith((".tif", ".tiff", ".png", ".gif")) for file in files)
    return ImageSettings(windows={}, crop=True, legacy_decoding=legacy)


def upgraded_dataset(folder: Path) -> Any:
    """The content of `dataset.json`. Format 1 stored only labelled sets, and no groups."""
    defaults = {"is_labelled": True, "from_names": False, "group": None, "guesses_groups": True}
    return {**defaults, "attributes": {}, "class_numbers": {}, **read_json(folder / "dataset.json")}


def upgraded_test_name(folder: Path) -> str:
    """Format 1 did not record where other test images came from."""
    return read_json(folder / "name.json") if (folder / "name.json").exists() else "the images that you gave"


def upgraded_records(folder: Path, arrays: dict[str, np.ndarray]) -> np.ndarray:
    """The records of `codes.npy`. Format 2 kept their fields among the ``arrays`` of `patches.safetensors`."""
    if "codes" in arrays:
        return as_records(arrays["codes"], arrays["weights"], arrays["windows"])
    return np.load(folder / "codes.npy", mmap_mode="r")


def upgraded_report(folder: Path) -> Report:
    """The content of a concept model's `report.json`."""
    report = read_json(folder / "report.json")
    if "labels_used" not in report:
        report |= {**_origin_in_format_1(folder), "granularity": 0, "controls": None}
        del report["suggested_names"]
    return report


def upgraded_findings(workspace: Workspace, folder: Path) -> tuple[Any, dict[str, np.ndarray]]:
    """The contents of a concept model's `findings.json` and `labels.safetensors`."""
    file = folder / "findings.json"
    findings = read_json(file) if file.exists() else _findings_in_format_1(folder)
    arrays = read_arrays(folder / "labels.safetensors")
    if findings.get("classes") is None:  # it dates from before labels could be edited
        built = workspace.built_labelling
        rows = arrays["rows"].clip(max=len(built.labels) - 1)  # one from other images is read only for its edits
        findings["classes"] = built.tree.classes
        arrays |= {"y": built.labels[rows], "split": built.split[rows]}
    return {"first_classes": findings["classes"], "folded": {}} | findings, arrays


def keep_digests(workspace: Workspace, draft: Draft, digests: np.ndarray) -> None:
    """For a draft that replaces the images. A model of format 1 knows its own by their rows alone."""
    model = workspace.manifest["parts"].get("concepts")
    if model and "findings.json" not in model["files"] and "dataset" not in workspace.changes_under("concepts"):
        write_arrays(draft.add("digests", workspace.stamp("concepts")) / "digests.safetensors", {"digests": digests})


def kept_digests(workspace: Workspace) -> np.ndarray | None:
    """What ``keep_digests`` stored for the present model, if anything."""
    is_kept = workspace.status("digests") == "ready"
    return workspace.read_arrays("digests", "digests.safetensors")["digests"] if is_kept else None


def _findings_in_format_1(folder: Path) -> Any:
    """The content of `findings.json`, gathered from the model and its report."""
    model = read_json(folder / "model.json")
    return {
        "origin": _origin_in_format_1(folder),
        "hierarchy": model["hierarchy"],
        "concepts": model["networks"]["deep-hicem"]["concepts"],
        "stability": None,
        "names": {},
        "suggestions": read_json(folder / "report.json")["suggested_names"],
        "applied": {},
    }


def _origin_in_format_1(folder: Path) -> Origin:
    """Its `default` recipe is the present `guided`. Both of its recipes read the classes."""
    report = read_json(folder / "report.json")
    model = read_json(folder / "model.json")
    concepts = model["networks"]["deep-hicem"]["concepts"]
    provided = [concept["id"] for concept in concepts if concept["parent"] is None]
    classes = [node["label"] for node in model["hierarchy"] if node.get("label")]
    bank = [concept["match"] for concept in concepts if concept["match"] and report["used_bank"]]
    return Origin(
        recipe="guided" if report["recipe"] == "default" else report["recipe"],
        seed=report["seed"],
        used_bank=report["used_bank"],
        absent=report["absent"],
        provided=provided,
        labels_used=list(dict.fromkeys([*provided, *classes, *bank])),
        notes=report["notes"],
    )
