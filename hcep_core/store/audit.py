"""What is kept about the user's own model: its answers, its audit, a person's verdicts, and the last repair."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from hcep_core.pursuit.parameters import Fit
from hcep_core.store.classifier import read_fit, write_fit
from hcep_core.store.files import read_arrays, write_arrays, write_json
from hcep_core.store.manifest import ModelRecord
from hcep_core.store.transactions import editing
from hcep_core.store.workspace import Workspace, read_workspace

Verdict = Literal["fair", "shortcut"]


class Change(TypedDict):
    """The class's mean probability in some pictures: as they are, after an edit, and after its control."""

    before: float
    after: float
    control: float


class Finding(TypedDict):
    label: str
    concept: str
    """Its path."""
    effect: float
    interval: tuple[float, float]
    rows: list[int]
    """All the images that have it."""
    id: str
    """The concept's."""
    key: str
    """Of its verdict. A later audit's finding of the same thing inherits it."""
    sentence: str
    n_trials: int
    removal: Change
    addition: Change


class Lead(TypedDict):
    """A concept in whose images the model often gives one class wrongly. No experiment has tested it."""

    label: str
    concept: str
    sentence: str
    rows: list[int]
    wrong: list[int]


class Match(TypedDict):
    output: int
    name: str | None
    """The model's own for it."""
    label: str | None
    """The workspace's class, if one matches."""


class StoredSplit(TypedDict):
    """The fields of ``audit.properties.Split``, with the rows for its mask."""

    key: str
    rows: list[int]
    inside: list[float]
    outside: list[float]


class AuditReport(TypedDict):
    model: str | None
    """None for a table of predictions."""
    accuracy: float | None
    n_images: int
    split: str
    """Those that the accuracy is measured on: ``test``, or ``all`` if there are few test images."""
    problem: str | None
    """Why its answers cannot be trusted, in which case there are no findings."""
    findings: list[Finding]
    candidates: list[Lead]
    weak_groups: list[Mapping[str, object]]
    matching: list[Match]
    preprocessing: str | None
    n_tried: int
    complete: bool
    notes: list[str]


class Picture(TypedDict):
    webp: str
    """In base 64."""
    probability: float


class Audit(NamedTuple):
    report: AuditReport
    pictures: dict[str, list[list[Picture]]]
    """By a finding's key, its first trials: each a picture with the concept, then removed, without it, then added."""
    splits: dict[str, StoredSplit]
    """By path, the properties of whole pictures that were tried."""


def save_audit(workspace: Workspace, audit: Audit) -> None:
    with workspace.updating() as draft:
        write_json(draft.add("audit", workspace.stamp("dataset", "concepts")) / "audit.json", audit._asdict())


def read_audit(workspace: Workspace) -> Audit | None:
    """It outlasts a change of the concepts, but not one of the images."""
    if "audit" not in workspace.manifest["parts"] or "dataset" in workspace.changes_under("audit"):
        return None
    return workspace.remember("audit", lambda: Audit(**workspace.read_json("audit", "audit.json")))


class ModelAnswers(NamedTuple):
    """For the images that the workspace had at the audit."""

    texts: list[str]
    """Each output as a prediction."""
    outputs: np.ndarray
    """(n,): the likeliest, or -1 for a picture that was not seen."""
    confidence: np.ndarray


def save_attempt(workspace: Workspace, record: ModelRecord, report: AuditReport) -> None:
    """For a model with a ``problem``. It displaces nothing of an earlier audit."""
    with workspace.updating() as draft:
        draft.metadata["attempt"] = record
        write_json(draft.add("attempt") / "report.json", report)


def read_attempt(workspace: Workspace) -> AuditReport | None:
    return workspace.read_json("attempt", "report.json") if workspace.manifest.get("attempt") else None


def forget_attempt(workspace: Workspace) -> None:
    with workspace.updating() as draft:
        draft.metadata["attempt"] = None
        draft.drop("attempt")


def save_model(workspace: Workspace, record: ModelRecord | None, answers: ModelAnswers | None, fit: Fit | None) -> None:
    """The ``fit`` is to the features that its last layer reads. All three are None for a table of predictions."""
    with workspace.updating() as draft:
        draft.metadata |= {"model": record, "attempt": None}
        is_another = record is None or record != workspace.manifest.get("model")
        for artifact in ("attempt", "model-answers", "model-fit", *(("audit", "repair") if is_another else ())):
            draft.drop(artifact)
        if answers:
            folder = draft.add("model-answers", workspace.stamp("dataset"))
            write_json(folder / "texts.json", answers.texts)
            write_arrays(folder / "answers.safetensors", {"outputs": answers.outputs, "confidence": answers.confidence})
        if fit:
            write_fit(draft.add("model-fit", workspace.stamp("dataset", "labels")), fit)


def read_answers(workspace: Workspace) -> ModelAnswers | None:
    if workspace.status("model-answers") != "ready":
        return None
    texts = workspace.read_json("model-answers", "texts.json")
    with workspace.reading("model-answers") as folder:
        return ModelAnswers(texts, **read_arrays(folder / "answers.safetensors"))


def read_model_fit(workspace: Workspace) -> Fit | None:
    if workspace.status("model-fit") != "ready":
        return None
    with workspace.reading("model-fit") as folder:
        return read_fit(folder)


def read_verdicts(workspace: Workspace) -> dict[str, Verdict]:
    """By the findings' keys."""
    return workspace.read_json("verdicts", "verdicts.json") if "verdicts" in workspace.manifest["parts"] else {}


def save_verdict(name: str, key: str, verdict: Verdict | None) -> None:
    with editing(name):
        workspace = read_workspace(name)
        verdicts = {own: said for own, said in (read_verdicts(workspace) | {key: verdict}).items() if said}
        with workspace.updating("verdicts") as draft:
            write_json(draft.add("verdicts") / "verdicts.json", verdicts)


class Scores(TypedDict):
    accuracy: float
    worst_group: float


class GroupScores(TypedDict):
    label: str
    has: list[str]
    """Which of the ignored concepts its images have."""
    n_training: int
    """With the validation images."""
    n_test: int
    before: float | None
    after: float | None


class Doubt(TypedDict):
    row: int
    file: str
    label: str
    suggested: str


class RepairReport(TypedDict):
    before: Scores
    after: Scores
    files: list[str]
    ignored: list[str]
    method: str
    n_test: int
    groups: list[GroupScores]
    collect: list[GroupScores]
    """The groups that training has few images of, the rarest first."""
    relabel: list[Doubt]
    """Images whose label the repaired model firmly disputes."""
    notes: list[str]


def save_repair(workspace: Workspace, report: RepairReport, model: Path) -> None:
    """With a zip of the folder that holds the repaired model."""
    with workspace.updating() as draft:
        folder = draft.add("repair", workspace.stamp("dataset"))
        write_json(folder / "report.json", report)
        shutil.make_archive(str(folder / "model"), "zip", model)


def read_repair(workspace: Workspace) -> RepairReport | None:
    return workspace.read_json("repair", "report.json") if workspace.status("repair") == "ready" else None


def repaired_model(workspace: Workspace) -> bytes:
    with workspace.reading("repair") as folder:
        return (folder / "model.zip").read_bytes()
