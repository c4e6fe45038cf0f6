"""The results that tasks store and pages read without loading PyTorch.

They are the `evaluation` with any other `test` images, the `map`, the `patches`, the `baselines`, and the reports of
the present concept model and the earlier ones. Each of those is a `concepts-N` with its `edits-N`; 1 is the latest.
"""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from hcep_core.concepts.discovery.edits import Edits
from hcep_core.concepts.reports import Report
from hcep_core.datasets.dataset import TEST, Dataset
from hcep_core.patches.codes import Codebook, PatchCodes
from hcep_core.pursuit.comparison import Curves, MethodScores
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import ASSETS
from hcep_core.store.files import read_arrays, read_json, write_arrays, write_json, write_rows
from hcep_core.store.images import Block, ImageSet, write_images
from hcep_core.store.migrations import upgraded_records, upgraded_report, upgraded_test_name
from hcep_core.store.transactions import Draft
from hcep_core.store.workspace import WEIGHTS, Workspace

MOST_RUNS = 3
_RUN_ARTIFACTS = ("concepts", "edits")
_ASIDE = "test-aside"
_PATCHES = "patches.safetensors"
_CODEBOOK = ("centre", "axes", "words")


class SolverSettings(TypedDict):
    ridge: float
    temperature: float
    shrinkage: float
    beam: int
    name_weight: NotRequired[float]
    """How much the classes' names count in their prototypes."""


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
    """Other test images have an evaluation of their own, so that going back loses neither."""
    name = "evaluation" if other_test_images(workspace) is None else "evaluation-other"
    with workspace.updating() as draft:
        folder = draft.add(name, workspace.stamp("dataset", "labels", "hierarchy", "test"))
        write_json(folder / "report.json", evaluation.report)
        arrays = {"rows": evaluation.rows, "truth": evaluation.truth, **evaluation.answers}
        write_arrays(folder / "answers.safetensors", arrays)
        trained = workspace.method_comparison.weights.items()
        write_arrays(folder / WEIGHTS, {method: np.vstack([layer.weights, layer.bias]) for method, layer in trained})


def read_evaluation(workspace: Workspace, artifact: str) -> Evaluation:
    report = workspace.read_json(artifact, "report.json")
    with workspace.reading(artifact) as folder:
        arrays = read_arrays(folder / "answers.safetensors")
        return Evaluation(report, arrays.pop("rows"), arrays.pop("truth"), arrays)


def save_test_images(workspace: Workspace, dataset: Dataset, blocks: Iterable[Block], source: Path) -> None:
    with workspace.updating() as draft:
        folder = draft.add("test", workspace.stamp("dataset"))
        write_images(folder, dataset, blocks)
        write_json(folder / "name.json", source.name)
        draft.metadata["also_read"] = [*workspace.manifest.get("also_read", []), str(source.resolve())]
        draft.drop(_ASIDE)


def other_test_name(workspace: Workspace) -> str | None:
    """The name of the test images that were added later, whether they are in use or not."""
    artifact = workspace.first_ready("test", _ASIDE)
    if artifact is None:
        return None
    with workspace.reading(artifact) as folder:
        return upgraded_test_name(folder)


def use_other_test(workspace: Workspace, wanted: bool) -> None:
    with workspace.updating() as draft:
        draft.moves = {_ASIDE: "test"} if wanted else {"test": _ASIDE}


def other_test_images(workspace: Workspace) -> ImageSet | None:
    """The test images that were added later, if they are in use and some still have a class."""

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


def save_map(workspace: Workspace, rows: np.ndarray, places: np.ndarray) -> None:
    """``places`` are those of the images at ``rows``, followed by those of the classes in the fit's order."""
    with workspace.updating() as draft:
        folder = draft.add("map", workspace.stamp("dataset", "labels"))
        write_arrays(folder / "map.safetensors", {"rows": rows, "places": places})


def read_map(workspace: Workspace) -> tuple[np.ndarray, np.ndarray]:
    """The images' rows, and the places."""
    with workspace.reading("map") as folder:
        arrays = read_arrays(folder / "map.safetensors")
        return arrays["rows"], arrays["places"]


def write_patches(folder: Path, book: Codebook, rows: np.ndarray, record_of: Callable[[int], np.ndarray]) -> None:
    """The codes of some images, one at a time, so that memory does not grow with them."""
    write_arrays(folder / _PATCHES, {"rows": rows} | {name: array.astype("<f2") for name, array in vars(book).items()})
    with (folder / "codes.npy").open("wb") as file:
        write_rows(file, map(record_of, rows.tolist()), len(rows))


def _read_codes(folder: Path) -> PatchCodes:
    arrays = read_arrays(folder / _PATCHES)
    book = Codebook(*(arrays[name].astype(np.float32) for name in _CODEBOOK))
    return PatchCodes(book, arrays["rows"], upgraded_records(folder, arrays))


def read_patches(workspace: Workspace) -> PatchCodes | None:
    """None if they are missing, stale or damaged: they can be made again."""
    if workspace.status("patches") == "ready":
        with suppress(HcepError), workspace.reading("patches") as folder:
            return _read_codes(folder)
    return None


def bundled_codes_folder(workspace: Workspace) -> Path:
    """Coarse codes, enough for maps, of a demo that has no `patches`. A copy of the demo finds them too."""
    return ASSETS / "patches" / workspace.stamp("dataset")["dataset"]


def patches_to_show(workspace: Workspace) -> PatchCodes | None:
    if patches := read_patches(workspace):
        return patches
    folder = bundled_codes_folder(workspace)
    return _read_codes(folder) if folder.is_dir() else None


def concept_stamp(workspace: Workspace) -> dict[str, str]:
    """What concepts are made from. The tree counts only where the dataset has no concept columns."""
    if workspace.images.concepts is None:
        return workspace.stamp("dataset", "labels", "hierarchy")
    return workspace.stamp("dataset", "labels")


def can_open_concepts(workspace: Workspace) -> bool:
    """A model still opens, as stale, after edits to the labels or the tree, but not after the images change."""
    return "concepts" in workspace.manifest["parts"] and "dataset" not in workspace.changes_under("concepts")


def stale_notice(workspace: Workspace) -> str:
    return (
        f"The labels or the tree of '{workspace.name}' have changed since its concept model was trained. "
        f"Run `hcep retrain {shlex.quote(workspace.name)}`, or `hcep discover` if the top of the tree is new."
    )


def read_report(workspace: Workspace, artifact: str = "concepts") -> Report:
    with workspace.reading(artifact) as folder:
        return upgraded_report(folder)


def read_edits(workspace: Workspace) -> Edits | None:
    """The edits that were saved since the model was trained, if any."""
    if workspace.status("edits") in ("missing", "stale"):
        return None
    with workspace.reading("edits") as folder:
        return Edits(**read_json(folder / "edits.json"))


def saved_or_applied_edits(workspace: Workspace) -> Edits:
    """Those saved since the model was trained, or else those that it was trained with. Empty without a model."""
    model = workspace.manifest["parts"].get("concepts")
    has_applied = model is not None and "findings.json" in model["files"]
    return read_edits(workspace) or Edits(
        **workspace.read_json("concepts", "findings.json")["applied"] if has_applied else {}
    )


def save_edits(workspace: Workspace, edits: Edits) -> None:
    with workspace.updating("concepts", "edits") as draft:
        write_json(draft.add("edits", workspace.stamp("concepts")) / "edits.json", asdict(edits))


def save_baselines(workspace: Workspace, rows: Sequence[Mapping[str, Any]]) -> None:
    with workspace.updating() as draft:
        write_json(draft.add("baselines", concept_stamp(workspace)) / "baselines.json", rows)


def earlier_runs(workspace: Workspace) -> list[int]:
    return [run for run in range(1, MOST_RUNS + 1) if f"concepts-{run}" in workspace.manifest["parts"]]


def set_run_aside(workspace: Workspace, draft: Draft) -> None:
    """For a draft that brings a new model. The oldest run makes room."""
    if "concepts" not in workspace.manifest["parts"]:
        return
    for artifact in _RUN_ARTIFACTS:
        names = [artifact, *(f"{artifact}-{run}" for run in range(1, MOST_RUNS + 1))]
        draft.moves |= dict(zip(names, [*names[1:], None], strict=True))


def swap_run(workspace: Workspace, run: int) -> None:
    """The present model takes the earlier one's place, so doing it again undoes it."""
    runs = earlier_runs(workspace)
    if run not in runs:
        kept = f"It keeps {len(runs)}." if runs else "Discovering again keeps one."
        raise HcepError(f"'{workspace.name}' has no earlier concept model number {run}. {kept}")
    if "dataset" in workspace.changes_under(f"concepts-{run}"):
        raise HcepError("That model was found in other images. Build the workspace from those again first.")
    with workspace.updating("concepts") as draft:
        for artifact in _RUN_ARTIFACTS:
            draft.moves |= {artifact: f"{artifact}-{run}", f"{artifact}-{run}": artifact}
