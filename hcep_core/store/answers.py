"""The concepts that a person has taught, with their answers. Nothing makes them stale: they are that person's work."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import numpy as np

from hcep_core.concepts.data import node_paths
from hcep_core.store.files import read_json, write_json
from hcep_core.store.images import is_position
from hcep_core.store.workspace import Workspace


class ImageKey(NamedTuple):
    """What finds an image again, after a rebuild or with another backbone."""

    row: int
    file: str
    digest: int
    content: int
    """0 if its file was never seen."""


class Answer(NamedTuple):
    image: ImageKey
    yes: bool
    step: int
    """Answers that were given together share one, and are undone together."""
    weight: float = 0.0
    """For an image that was drawn at random, as ``draw_at_random`` gives it."""


@dataclass(frozen=True)
class Taught:
    id: str
    name: str
    source: str
    """That of the workspace when it was first taught."""
    under: str = ""
    """The path of the concept column or node that it lies under."""
    node: str = ""
    """That node's id, which outlasts a new name."""
    phrase: str = ""
    box: Sequence[float] = ()
    """Where it is in the image of the first answer: left, top, right and bottom, as shares."""
    answers: list[Answer] = field(default_factory=list)
    """In order. A later one about the same image replaces an earlier one."""
    asked: list[tuple[ImageKey, float]] = field(default_factory=list)
    """The images that were last asked about, with the weight that an answer about each will have."""

    @property
    def path(self) -> str:
        return f"{self.under}/{self.name}" if self.under else self.name


def read_taught(workspace: Workspace) -> dict[str, Taught]:
    """By id."""
    if "answers" not in workspace.manifest["parts"]:
        return {}
    taught = {}
    with workspace.reading("answers") as folder:
        for stored in read_json(folder / "answers.json"):
            answers = [Answer(ImageKey(*image), *rest) for image, *rest in stored.pop("answers")]
            asked = [(ImageKey(*image), weight) for image, weight in stored.pop("asked")]
            if stored["node"] in workspace.tree.index:
                stored["under"] = node_paths(workspace.tree)[workspace.tree.index[stored["node"]]]
            taught[stored["id"]] = Taught(**stored, answers=answers, asked=asked)
    return taught


def save_taught(workspace: Workspace, taught: dict[str, Taught]) -> None:
    with workspace.updating("answers") as draft:
        write_json(draft.add("answers") / "answers.json", [asdict(own) for own in taught.values()])


def key_of(workspace: Workspace, row: int) -> ImageKey:
    images = workspace.source_images
    return ImageKey(int(row), images.file(row), int(images.digests[row]), int(images.contents[row]))


def row_of(workspace: Workspace, key: ImageKey, source: str) -> int:
    """An image's present row, or -1 while it is not in the workspace.

    It is known by its file's content or its embedding. Where neither can tell, its name will do within one ``source``.
    """
    images = workspace.source_images
    row = key.row if key.row < len(images) and images.file(key.row) == key.file else images.find(key.file)
    if row >= 0:
        _, _, digest, content = key_of(workspace, row)
        is_named = source == workspace.manifest.get("source", "") and not is_position(key.file)
        if digest == key.digest or (content == key.content if content and key.content else is_named):
            return row
    is_same = images.digests == np.uint64(key.digest)
    if key.content:
        is_same |= images.contents == np.uint64(key.content)
    return int(is_same.argmax()) if is_same.any() else -1
