"""The `evaluation` part, and the `test` part: test images that were added later."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NotRequired, TypedDict

import numpy as np

from hcep_core.datasets.dataset import TEST, Dataset
from hcep_core.pursuit.evaluation import Curves, MethodScores
from hcep_core.store.drafts import draft_of
from hcep_core.store.files import read_arrays, write_arrays, write_json
from hcep_core.store.images import Block, ImageSet, write_images
from hcep_core.store.workspace import Workspace


class SolverSettings(TypedDict):
    ridge: float
    temperature: float
    shrinkage: float
    beam: int


class EvaluationReport(TypedDict):
    n_test: int
    methods: dict[str, MethodScores]
    settings: SolverSettings
    curves: NotRequired[Curves]


@dataclass(frozen=True)
class Evaluation:
    """A report, and for the test images that it covers, their rows, true leaves and each method's answers."""

    report: EvaluationReport
    rows: np.ndarray
    truth: np.ndarray
    answers: dict[str, np.ndarray]


def save_evaluation(workspace: Workspace, evaluation: Evaluation) -> None:
    with draft_of(workspace.name) as draft:
        folder = draft.add("evaluation", workspace.stamp("dataset", "labels", "hierarchy", "test"))
        write_json(folder / "report.json", evaluation.report)
        arrays = {"rows": evaluation.rows, "truth": evaluation.truth, **evaluation.answers}
        write_arrays(folder / "answers.safetensors", arrays)
        draft.commit(workspace.manifest)


def read_evaluation(workspace: Workspace) -> Evaluation:
    report = workspace.read_json("evaluation", "report.json")
    with workspace.reading("evaluation") as folder:
        arrays = read_arrays(folder / "answers.safetensors")
        return Evaluation(report, arrays.pop("rows"), arrays.pop("truth"), arrays)


def save_test_images(workspace: Workspace, dataset: Dataset, blocks: Iterable[Block]) -> None:
    with draft_of(workspace.name) as draft:
        write_images(draft.add("test", workspace.stamp("dataset")), dataset, blocks)
        draft.commit(workspace.manifest)


def scored_images(workspace: Workspace) -> tuple[ImageSet, np.ndarray]:
    """The test images that were added later, if their classes are still there, or else the dataset's own; and rows."""
    own = workspace.images, np.flatnonzero(workspace.images.split == TEST)
    if workspace.status("test") != "ready":
        return own

    def load() -> ImageSet:
        with workspace.reading("test") as folder:
            return ImageSet(folder)

    images = workspace.remember("test", load)
    rows = np.flatnonzero(images.targets(workspace.tree) >= 0)
    return (images, rows) if len(rows) else own
