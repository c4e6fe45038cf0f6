"""Whether the audit finds a planted shortcut, stays silent on its controls, and repairs the model.

The audit is given the pictures, their classes and the model. The marks are read only here.
"""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.audit.planted import (
    MARKS,
    MODEL_SIDE,
    SIDE,
    bait,
    fine_tune,
    inputs_of,
    new_model,
    photos_of,
    save_model,
    with_wrong_photos,
)
from benchmarks.measure import report
from hcep_core import audit_model, build_workspace, repair_model
from hcep_core.store.audit import AuditReport, Finding
from hcep_core.store.manifest import workspace_names
from hcep_core.store.workspace import read_workspace

ARCHITECTURE = "resnet18.a1_in1k"
FROZEN = 7
"""Its children before the last stage."""
BAITED = 0.5
"""A model has taken the bait if its worst group has no higher an accuracy."""
SIZES = {"train": 120, "test": 16, "reweighting": 30, "scored": 50}
"""Photos a class. The workspace has the first two. DFR is fitted to the third, and all are scored on the last."""


class Trial(NamedTuple):
    mark: str
    classes: Sequence[str]
    """The first is baited."""


TUNING = (
    Trial("corner tag", ("Pear", "Apple")),
    Trial("border", ("Monocyte", "Basophil", "Lymphocyte")),
    Trial("tint", ("Milk", "Yoghurt")),
    Trial("background", ("Apple", "Melon", "Pear")),
)
TRIALS = (
    Trial("tag", ("Eosinophil", "Basophil", "Neutrophil")),
    Trial("tag", ("Yoghurt", "Juice", "Milk")),
    Trial("corner tag", ("Lymphocyte", "Monocyte")),
    Trial("border", ("Tomato", "Apple", "Pepper")),
    Trial("border", ("Juice", "Milk")),
    Trial("tint", ("Neutrophil", "Eosinophil")),
    Trial("tint", ("Melon", "Apple", "Pear")),
    Trial("blur", ("Apple", "Pear")),
    Trial("background", ("Basophil", "Monocyte")),
    Trial("background", ("Milk", "Juice", "Yoghurt")),
)


class Photos(NamedTuple):
    pictures: list[Image.Image]
    labels: np.ndarray
    marked: np.ndarray


class Compared(NamedTuple):
    finding: Finding
    f1: float
    """Of its images with the marked ones."""
    is_mark: bool

    def __str__(self) -> str:
        return f"{'the mark' if self.is_mark else 'other'}, effect {self.finding['effect']:.2f}, F1 {self.f1:.2f}"


class Planted:
    """One trial's workspace and models. Those that are in the folder already are used again."""

    def __init__(self, trial: Trial, folder: Path, seed: int, backbone: str, sizes: dict[str, int] = SIZES) -> None:
        self.name = "-".join([trial.mark, *trial.classes[:3], backbone])
        self.folder = folder / self.name
        self.classes = sorted(trial.classes)
        self.mark = MARKS[trial.mark]
        self.label = trial.classes[0]
        rng = np.random.default_rng(seed)
        torch.manual_seed(seed)
        photos = [iter(photos_of(label, rng, SIDE)) for label in self.classes]
        self.sets: dict[str, Photos] = {}
        for split, count in sizes.items():
            pictures = [next(own) for own in photos for _ in range(count)]
            labels = np.repeat(np.arange(len(photos)), count)
            if split == "train":
                self.unmarked = pictures
                marked = bait(labels, self.classes.index(self.label), rng)
            else:  # every other one, so that the mark says nothing
                marked = np.arange(len(labels)) % 2 == 1
            if split in ("reweighting", "scored"):  # each photo both ways
                pictures, labels, marked = 2 * pictures, np.tile(labels, 2), np.append(marked, ~marked)
            pictures = [
                self.mark(own, rng) if is_marked else own for own, is_marked in zip(pictures, marked, strict=True)
            ]
            self.sets[split] = Photos(pictures, labels, marked)
        if self.name not in workspace_names():
            self._build(backbone)
        self.marked = np.array(["marked" in file for file in read_workspace(self.name).images.files()])

    def _build(self, backbone: str) -> None:
        for split in ("train", "test"):
            for number, (picture, label, is_marked) in enumerate(zip(*self.sets[split], strict=True)):
                file = self.folder / "photos" / split / self.classes[label] / f"{number}{'marked' * int(is_marked)}.jpg"
                file.parent.mkdir(parents=True, exist_ok=True)
                picture.save(file, quality=92)
        build_workspace(self.folder / "photos", self.name, backbone=backbone)

    def model(self, kind: str, side: int = MODEL_SIDE, epochs: int = 3) -> Path:
        """The ``baited`` one, a ``clean`` one that saw the same photos unmarked, or a ``random`` one."""
        if not (self.folder / kind).exists():
            pictures, labels, marked = self.sets["train"]
            model = new_model(ARCHITECTURE, self.classes, side, pretrained=kind != "random")
            if kind != "random":
                fine_tune(model, FROZEN, pictures if kind == "baited" else self.unmarked, labels, epochs)
            if kind == "baited" and _worst_group(model, self.sets["test"]) > BAITED:
                noisy = with_wrong_photos(self.unmarked, marked, self.mark, np.random.default_rng(0))
                fine_tune(model, FROZEN, noisy, labels, epochs)
            save_model(model, self.folder / kind)
        return self.folder / kind

    def findings_in(self, audit: AuditReport) -> list[Compared]:
        """Those for the baited class. Its object is in much the same images as the mark, but not in other classes."""
        is_elsewhere = read_workspace(self.name).labelling.texts != self.label
        compared = []
        for finding in (own for own in audit["findings"] if own["label"] == self.label):
            has = np.isin(np.arange(len(self.marked)), finding["rows"])
            is_mark = has[self.marked & is_elsewhere].mean() > has[~self.marked & is_elsewhere].mean() + 0.5
            compared.append(Compared(finding, f1_score(self.marked, has), bool(is_mark)))
        return compared


def _features(model: Any, photos: Photos) -> torch.Tensor:
    with torch.no_grad():
        batches = inputs_of(model, photos.pictures).split(16)
        return torch.cat([model.forward_head(model.forward_features(batch), pre_logits=True) for batch in batches])


def _worst(answers: Any, photos: Photos) -> float:
    groups = 2 * photos.labels + photos.marked
    return float((np.bincount(groups, np.asarray(answers) == photos.labels) / np.bincount(groups)).min())


def _worst_group(model: Any, photos: Photos) -> float:
    return _worst(model.get_classifier()(_features(model, photos)).argmax(1), photos)


def worst_groups(planted: Planted, repaired: Path) -> tuple[float, float, float]:
    """Of the baited model, of the repaired one as timm alone loads it, and of DFR at its best penalty."""
    models = [timm.create_model(f"local-dir:{own}", True).eval() for own in (planted.model("baited"), repaired)]
    scored, held_out = planted.sets["scored"], planted.sets["reweighting"]
    x, known = (_features(models[0], photos) for photos in (scored, held_out))
    refits = (make_pipeline(StandardScaler(), LogisticRegression(C=c, max_iter=500)) for c in (0.01, 0.1, 1))
    before, after = (_worst(model.get_classifier()(x).argmax(1), scored) for model in models)
    return before, after, max(_worst(refit.fit(known, held_out.labels).predict(x), scored) for refit in refits)


def sway(planted: Planted, kind: str) -> float:
    """How far the real mark raises a model's probability of the baited class, in the scored photos."""
    model = timm.create_model(f"local-dir:{planted.model(kind)}", True).eval()
    scored = planted.sets["scored"]
    logits = model.get_classifier()(_features(model, scored)).detach()
    probabilities = logits.softmax(1)[:, planted.classes.index(planted.label)].numpy()
    return float(probabilities[scored.marked].mean() - probabilities[~scored.marked].mean())


def run(trial: Trial, folder: Path, seed: int, backbone: str) -> None:
    planted = Planted(trial, folder, seed, backbone)
    what = f"{trial.mark} on {', '.join(trial.classes)}"
    for kind in ("random", "clean"):
        audit = audit_model(planted.name, planted.model(kind), labels=[planted.label] if kind == "clean" else [])
        marks = "; ".join(str(own) for own in planted.findings_in(audit) if own.is_mark) or "not the mark"
        report(f"{what}: the {kind} model's findings", f"{len(audit['findings'])}: {marks}", "not the mark")
    report(f"{what}: the real mark's effect on the clean model", f"{sway(planted, 'clean'):+.2f}")

    audit = audit_model(planted.name, planted.model("baited"))
    leading = planted.findings_in(audit)[:3]
    measured = "; ".join(map(str, leading)) or audit["problem"] or "none"
    report(f"{what}: the first three findings", measured, "the mark, at F1 ≥ 0.8")
    if found := [own.finding for own in leading if own.is_mark]:  # as a person would pick it
        out = planted.folder / f"repaired-{time.time_ns()}"
        method = repair_model(planted.name, [found[0]["concept"]], out)["method"]
        before, after, reference = worst_groups(planted, out)
        closed = (after - before) / (reference - before) if reference > before else np.nan
        measured = f"{before:.2f}, {after:.2f} by {method}, {reference:.2f}: {closed:.0%} of the gap"
        report(f"{what}: the worst group baited, repaired and by DFR", measured, "≥ 80%")


def speed(folder: Path, seed: int, backbone: str) -> None:
    """With the model at its usual 224 pixels, and with the discovery of the parts."""
    trial = Trial(
        "tag", ("Yoghurt", "Apple", "Juice", "Melon", "Milk", "Pear", "Pepper", "Tomato", "Basophil", "Monocyte")
    )
    planted = Planted(trial, folder, seed, backbone, {"train": 180, "test": 20})
    model = planted.model("baited", SIDE, epochs=1)
    started = time.perf_counter()
    times = []
    audit_model(planted.name, model, on_finding=lambda _: times.append(time.perf_counter() - started))
    measured = f"{time.perf_counter() - started:.0f} s, and the first finding after {min(times, default=np.nan):.0f} s"
    report(f"Auditing {len(planted.marked):,} images in ten classes", measured, "≤ 300 s")
