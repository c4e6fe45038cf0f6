"""The `evaluation` part, and the `test` part: test images that were added later."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np

from hcep_core.datasets.dataset import TEST, Dataset
from hcep_core.pursuit.evaluation import Curves, MethodScores
from hcep_core.store.drafts import draft_of
from hcep_core.store.files import read_arrays, write_arrays, write_json
from hcep_core.store.images import Block, ImageSet, write_images
from hcep_core.store.workspace import WEIGHTS, Workspace

_ASIDE = "test-aside"


class SolverSettings(TypedDict):
    ridge: float
    temperature: float
    shrinkage: float
    beam: int
    name_weight: NotRequired[float]
    """How much the classes' names count in their prototypes. Release 1.0.0 did not use them."""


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


def _free_part(workspace: Workspace) -> str:
    """Other test images have an evaluation of their own, so that going back loses neither."""
    return "evaluation" if other_test_images(workspace) is None else "evaluation-other"


def stored_part(workspace: Workspace) -> str | None:
    """The evaluation that is up to date, if one is."""
    return next((part for part in ("evaluation", "evaluation-other") if workspace.status(part) == "ready"), None)


def save_evaluation(workspace: Workspace, evaluation: Evaluation) -> None:
    with draft_of(workspace.name) as draft:
        folder = draft.add(_free_part(workspace), workspace.stamp("dataset", "labels", "hierarchy", "test"))
        write_json(folder / "report.json", evaluation.report)
        arrays = {"rows": evaluation.rows, "truth": evaluation.truth, **evaluation.answers}
        write_arrays(folder / "answers.safetensors", arrays)
        write_arrays(
            folder / WEIGHTS,
            {m: np.vstack([w.weights, w.bias]) for m, w in workspace.method_comparison.weights.items()},
        )
        draft.commit(workspace.manifest)


def read_evaluation(workspace: Workspace, part: str) -> Evaluation:
    report = workspace.read_json(part, "report.json")
    with workspace.reading(part) as folder:
        arrays = read_arrays(folder / "answers.safetensors")
        return Evaluation(report, arrays.pop("rows"), arrays.pop("truth"), arrays)


def save_test_images(workspace: Workspace, dataset: Dataset, blocks: Iterable[Block], source: Path) -> None:
    with draft_of(workspace.name) as draft:
        folder = draft.add("test", workspace.stamp("dataset"))
        write_images(folder, dataset, blocks)
        write_json(folder / "name.json", source.name)
        draft.facts["also_read"] = [*workspace.manifest.get("also_read", []), str(source.resolve())]
        draft.drop(_ASIDE)
        draft.commit(workspace.manifest)


def other_test_name(workspace: Workspace) -> str | None:
    """Of the test images that were added later, in use or not."""
    part = next((part for part in ("test", _ASIDE) if workspace.status(part) == "ready"), None)
    if part is None:
        return None
    has_name = "name.json" in workspace.manifest["parts"][part]["files"]
    return workspace.read_json(part, "name.json") if has_name else "the images that you gave"


def use_other_test(workspace: Workspace, wanted: bool) -> None:
    with draft_of(workspace.name) as draft:
        draft.moves = {_ASIDE: "test"} if wanted else {"test": _ASIDE}
        draft.commit(workspace.manifest)


def other_test_images(workspace: Workspace) -> ImageSet | None:
    """Those that were added later, if they are in use and some still have a class."""

    def load() -> ImageSet | None:
        with workspace.reading("test") as folder:
            images = ImageSet(folder)
        fits = images.embeddings.shape[1] == workspace.width and (images.targets(workspace.tree) >= 0).any()
        return images if fits else None

    return workspace.remember("test", load) if workspace.status("test") == "ready" else None


def scored_images(workspace: Workspace) -> tuple[ImageSet, np.ndarray]:
    """The other test images, or else the dataset's own; and their rows."""
    images = other_test_images(workspace)
    if images is None:
        return workspace.images, np.flatnonzero(workspace.images.split == TEST)
    return images, np.flatnonzero(images.targets(workspace.tree) >= 0)
