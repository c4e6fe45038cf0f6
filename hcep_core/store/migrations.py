"""What earlier releases stored, read as the present one would have stored it. Nothing on the disk changes."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from hcep_core.concepts.reports import Origin, Report
from hcep_core.store.manifest import ImageSettings, Manifest


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _origin_in_format_1(folder: Path) -> Origin:
    """Its `default` recipe is now called `guided`. Both of its recipes read the classes."""
    report = _read(folder / "report.json")
    model = _read(folder / "model.json")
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


def upgraded_report(folder: Path) -> Report:
    report = _read(folder / "report.json")
    if "labels_used" not in report:
        report |= {**_origin_in_format_1(folder), "granularity": 0, "controls": None}
        del report["suggested_names"]
    return report


def upgraded_findings(folder: Path, files: dict[str, int]) -> Any:
    """The content of `findings.json`, which format 1 spread over its model and its report."""
    if "findings.json" in files:
        return _read(folder / "findings.json")
    model = _read(folder / "model.json")
    return {
        "origin": _origin_in_format_1(folder),
        "hierarchy": model["hierarchy"],
        "concepts": model["networks"]["deep-hicem"]["concepts"],
        "stability": None,
        "names": {},
        "suggestions": _read(folder / "report.json")["suggested_names"],
        "applied": {},
    }


def upgraded_image_settings(manifest: Manifest, files: Callable[[], Iterable[str]]) -> ImageSettings:
    """Without any, its model cropped. Its decoding matters only if it has embedded files that can be deep or paged."""
    if "image_settings" in manifest:
        return manifest["image_settings"]
    embedded_here = manifest.get("precision", "float32") is not None
    legacy = embedded_here and any(file.lower().endswith((".tif", ".tiff", ".png", ".gif")) for file in files())
    return ImageSettings(windows={}, crop=True, legacy_decoding=legacy)
