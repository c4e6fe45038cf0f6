"""Saving what a person changes: the `hierarchy` with its history, the log of `labels`, and the `refit` to them."""

from dataclasses import dataclass, field
from typing import Any, TypedDict

from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.parameters import Fit
from hcep_core.pursuit.refitting import PastTuning
from hcep_core.runtime.errors import HcepError
from hcep_core.store.classifier import write_fit, write_tunings
from hcep_core.store.files import write_json
from hcep_core.store.labels import LabelLog, replay
from hcep_core.store.transactions import Draft
from hcep_core.store.workspace import Workspace

_UNDO_STEPS = 30


class TreeRecord(TypedDict):
    """An arrangement as the history keeps it."""

    tree: list[Any]
    senses: dict[str, str]


@dataclass(frozen=True)
class TreeWithSenses:
    """A tree, and for one from WordNet, each class's chosen wnid."""

    tree: Hierarchy
    senses: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    def to_record(self) -> TreeRecord:
        return {"tree": self.tree.to_records(), "senses": self.senses}


def write_arrangement(draft: Draft, arrangement: TreeWithSenses, history: list[TreeRecord]) -> None:
    folder = draft.add("hierarchy")
    write_json(folder / "tree.json", arrangement.tree.to_records())
    write_json(folder / "senses.json", arrangement.senses)
    write_json(folder / "history.json", history[-_UNDO_STEPS:])


def save_arrangement(workspace: Workspace, arrangement: TreeWithSenses, history: list[TreeRecord]) -> None:
    with workspace.updating("hierarchy") as draft:
        write_arrangement(draft, arrangement, history)


def read_senses(workspace: Workspace) -> dict[str, str]:
    return workspace.remember("senses", lambda: workspace.read_json("hierarchy", "senses.json"))


def read_tree_history(workspace: Workspace) -> list[TreeRecord]:
    return workspace.read_json("hierarchy", "history.json")


def save_log(workspace: Workspace, log: LabelLog) -> None:
    labelling = replay(workspace.source_images, log)
    if labelling.dropped.all():
        raise HcepError("That would drop every image. Keep at least one, or delete the workspace.")
    with workspace.updating("labels") as draft:
        log.write(draft.add("labels"))
        draft.metadata["n_classes"] = len(labelling.tree.leaves)


def save_refit(workspace: Workspace, fit: Fit, tunings: list[PastTuning]) -> None:
    """Even if the labels have changed meanwhile, as its tunings then still serve the next fit."""
    with workspace.updating() as draft:
        folder = draft.add("refit", workspace.stamp("dataset", "labels"))
        write_fit(folder, fit)
        write_tunings(folder, tunings)
