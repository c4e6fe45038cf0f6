"""The training images that show what each concept means."""

import numpy as np
import torch

from hcep_core.concepts.projections import leading_axes
from hcep_core.store.parts.concepts import ConceptModel, load_model
from hcep_core.store.workspace import Workspace

_MOST_IMAGES, _MOST_POINTS = 5000, 1200


class Exemplars:
    """Rows are the workspace's. They are all training images, so marking them cannot leak into test scores."""

    def __init__(self, model: ConceptModel) -> None:
        chosen = model.data.train[:: len(model.data.train) // _MOST_IMAGES + 1]
        self._model, self._tree, self._rows, self._y = (
            model,
            model.network.tree,
            model.rows[chosen],
            model.data.y[chosen],
        )
        self._labels = model.discovery.found.labels[chosen] == 1
        state = model.network.encode(torch.tensor(model.data.x[chosen], device=model.network.entry.device))
        self._logits, self._top = state[0].T.cpu().numpy(), state[1].cpu().numpy()
        self._chances = model.network.decide(state)[1].T.cpu().numpy()

    def position(self, row: int) -> int:
        """Where an image is in the model's data, which is how edits name it."""
        return int(np.searchsorted(self._model.rows, row))

    def _ranked(self, concept: int, labelled: bool) -> np.ndarray:
        members = np.flatnonzero(self._labels[:, concept] == labelled)
        return members[np.argsort(-self._logits[members, concept], kind="stable")]

    def strongest(self, concept: int, count: int) -> list[int]:
        return self._rows[self._ranked(concept, True)[:count]].tolist()

    def galleries(self, concept: int, count: int) -> dict[str, list[int]]:
        """Its own images by the model's confidence, and the others that come nearest to firing."""
        own, others = self._ranked(concept, True), self._ranked(concept, False)
        others = others[np.argsort(-self._chances[others, concept], kind="stable")]
        groups = {
            "Strongest prototypes": own[:count],
            "Weak and borderline": own[count:][-count:],
            "Near misses": others[:count],
        }
        return {title: self._rows[members].tolist() for title, members in groups.items()}

    def firing_rate(self, concept: int) -> float:
        return float((self._chances[:, concept] > 0.5).mean())

    def classes(self, concept: int, count: int = 4) -> list[tuple[int, float]]:
        """The commonest classes of its images, with their shares."""
        sizes = np.bincount(self._y[self._labels[:, concept]], minlength=1)
        return [(int(n), float(sizes[n] / sizes.sum())) for n in np.argsort(-sizes)[:count] if sizes[n]]

    def places(self, concept: int) -> tuple[np.ndarray, np.ndarray]:
        """Points (·, 2) of the parent's other images and of its own, by PCA of the provided ancestor's embeddings."""
        path, tree = self._tree.path(concept), self._tree
        inside = self._labels[:, path[-2]] == tree.positive[concept] if path[1:] else np.ones(len(self._rows), bool)
        members = np.flatnonzero(inside)[:: int(inside.sum()) // _MOST_POINTS + 1]
        if not len(members):
            return np.zeros((0, 2)), np.zeros((0, 2))
        points = self._top[path[0] + len(self._top) // 2 * bool(path[1:] and not tree.positive[path[1]]), members]
        points = points - points.mean(0)
        points = np.pad(points @ leading_axes(points, 2), ((0, 0), (0, 1)))[:, :2]
        own = self._labels[members, concept]
        return points[~own], points[own]


def exemplars_of(workspace: Workspace) -> Exemplars:
    return workspace.remember("exemplars", lambda: Exemplars(load_model(workspace)))
