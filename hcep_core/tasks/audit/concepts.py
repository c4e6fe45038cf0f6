"""The concepts that an audit can try: which images have each, and how to move one from picture to picture."""

from functools import lru_cache
from itertools import count
from threading import Lock

import numpy as np
from PIL import Image

from hcep_core.audit.edits import Edits, move_region
from hcep_core.audit.experiments import overlap
from hcep_core.audit.properties import Split
from hcep_core.backbones.images import ImageError
from hcep_core.concepts.data import node_paths
from hcep_core.concepts.tree import find_concept
from hcep_core.runtime.progress import Progress
from hcep_core.store.audit import StoredSplit
from hcep_core.store.results import can_open_concepts
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.data import has_pictures
from hcep_core.tasks.discover.heatmaps import heatmaps_by_id
from hcep_core.tasks.discover.labels import teaching_of
from hcep_core.tasks.discover.model import Cut
from hcep_core.tasks.discover.parts import parts_alone
from hcep_core.tasks.discover.patches import complete_codes
from hcep_core.tasks.heatmaps import patches_of_row
from hcep_core.tasks.parts import part_maps

WHOLE_PICTURE = "Whole picture"
_SAME_SPLIT = 0.9


class AuditedConcepts:
    """Those of the workspace but for its classes, and then any properties of whole pictures. Each has a number."""

    def __init__(self, workspace: Workspace, progress: Progress) -> None:
        self._cut = Cut(workspace) if can_open_concepts(workspace) else None
        self._codes = complete_codes(workspace, progress) if has_pictures(workspace) else None
        self._workspace = read_workspace(workspace.name, workspace.device)  # the one that has those codes
        self._teaching = teaching_of(self._workspace, None, progress)
        found = self._teaching.labels()
        self._parts = parts_alone(self._workspace, progress) if self._codes and not self._cut else None
        found = found.joined(self._parts.labels(self._parts.scores) if self._parts else None)
        tree = found.tree
        classes = {*node_paths(workspace.tree), *node_paths(workspace.source_images.tree)}
        kept = [n for n in range(len(tree)) if tree.discovered[n] or not {tree.ids[n], tree.titles[n]} & classes]
        self.ids = [tree.ids[n] for n in kept]
        self.paths = [tree.titles[n] for n in kept]
        self.names = [tree.names[n] for n in kept]
        numbers = {old: new for new, old in enumerate(kept)}
        self.parents = np.array([numbers.get(tree.parents[n], -1) for n in kept])
        self.present: np.ndarray = found.labels[:, kept] == 1
        """(n, concepts)."""
        self.splits: dict[int, Split] = {}
        self._lock = Lock()
        self._heatmaps = lru_cache(256)(self._heatmaps_of)

    def has_map(self, concept: int) -> bool:
        """A provided concept's is learnt with the concept model."""
        is_known = self._cut is not None or self.ids[concept].startswith("/")
        return self._codes is not None and concept not in self.splits and is_known

    def add_split(self, split: Split, path: str | None = None) -> int:
        """Its number. One that has been added already is not added again."""
        for number, other in self.splits.items():
            if other.key == split.key and overlap(other.present, split.present) > _SAME_SPLIT:
                return number
        paths = (f"{WHOLE_PICTURE}/{split.name}" + (f" {number}" if number > 1 else "") for number in count(1))
        path = path or next(own for own in paths if own not in self.paths)
        self.splits[len(self.ids)] = split
        self.ids.append(path)
        self.paths.append(path)
        self.names.append(path.rpartition("/")[2])
        self.present = np.column_stack([self.present, split.present])
        return len(self.ids) - 1

    def stored_splits(self) -> dict[str, StoredSplit]:
        return {
            self.paths[number]: StoredSplit(
                key=own.key,
                rows=np.flatnonzero(own.present).tolist(),
                inside=own.inside.tolist(),
                outside=own.outside.tolist(),
            )
            for number, own in self.splits.items()
        }

    def add_stored_splits(self, splits: dict[str, StoredSplit]) -> None:
        for path, own in splits.items():
            present = np.isin(np.arange(len(self.present)), own["rows"])
            self.add_split(Split(own["key"], present, np.array(own["inside"]), np.array(own["outside"])), path)

    def find(self, text: str) -> int:
        return find_concept(text, self.paths, self.ids, self.names)

    def _heatmaps_of(self, row: int) -> dict[str, np.ndarray]:
        patches = patches_of_row(self._workspace, self._codes, row) if self._codes else None
        if patches is None:
            raise ImageError("it has no patch vectors")
        maps = heatmaps_by_id(self._workspace, self._cut, self._teaching, patches)
        if self._parts:
            maps |= zip(self._parts.tree.ids, part_maps(self._workspace, self._parts, patches), strict=True)
        return maps

    def heat(self, concept: int, row: int) -> np.ndarray | None:
        """Its map (rows, columns) in an image. None for a property of the whole picture."""
        with self._lock:
            return None if concept in self.splits else self._heatmaps(row)[self.ids[concept]]

    def swap(
        self, concept: int, row: int, has: Image.Image, lacks: Image.Image, seed: int, blurs: bool = True
    ) -> Edits:
        """``row`` is that of the picture that has it."""
        heat = self.heat(concept, row)
        if heat is None:
            return self.splits[concept].swap(has, lacks)
        return move_region(has, lacks, heat, np.random.default_rng([seed, row]), blurs)
