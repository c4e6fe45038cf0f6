"""``open_workspace``: a workspace as arrays, models and figures, for notebooks."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from plotly.graph_objects import Figure

from hcep_core.concepts.data import node_paths
from hcep_core.concepts.discovery.options import ParentSubset
from hcep_core.concepts.hisae import HiSAE
from hcep_core.concepts.interventions import intervention_curve
from hcep_core.concepts.networks.deep_hicem import DeepHiCEM, own_copy
from hcep_core.concepts.tree import find_concept
from hcep_core.datasets.dataset import SPLITS
from hcep_core.figures.charts import exemplars_figure, intervention_figure
from hcep_core.figures.geometry import cone_figure
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.vectors import check_shape, unit_rows
from hcep_core.pursuit.explanation import Explanation
from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD, check_method
from hcep_core.runtime.errors import HcepError
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.heatmaps import outlined_thumbnail
from hcep_core.tasks.discover.model import Cut, current_model, named_tree, saved_edits
from hcep_core.tasks.explain import explain_embeddings
from hcep_core.tasks.geometry import geometries


@dataclass(frozen=True)
class Predictions:
    """The columns are those of ``OpenedWorkspace.classes`` and ``OpenedWorkspace.concepts``."""

    labels: list[str]
    probabilities: np.ndarray
    """(n, classes)."""
    concepts: np.ndarray
    """(n, concepts)."""


class OpenedWorkspace:
    """What ``open_workspace`` returns: the workspace as it was at that moment. Nothing here changes it."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.name = workspace.name
        self.backbone = workspace.backbone
        with suppress(HcepError):  # damage is reported when the concepts are asked for
            saved_edits(workspace)  # read at once, as a few more edits in the app would replace their file

    def __repr__(self) -> str:
        return f"<workspace '{self.name}': {len(self._workspace.images):,} images, {len(self.classes):,} classes>"

    @property
    def tree(self) -> Hierarchy:
        return self._workspace.tree

    @property
    def embeddings(self) -> np.ndarray:
        """(n, d) float32, not normalised, in a new array."""
        return np.array(self._workspace.images.embeddings, np.float32)

    @property
    def classes(self) -> list[str]:
        """The label of each class."""
        return list(self._workspace.images.tree.classes)

    @property
    def labels(self) -> np.ndarray:
        """(n,): each image's class, or an empty text if it is dropped or has none."""
        return np.array([*self.classes, ""])[self._workspace.images.labels]

    @property
    def split(self) -> np.ndarray:
        """(n,): ``train``, ``val`` or ``test``, or an empty text if the image is dropped or has no label."""
        return np.array([*SPLITS, ""])[self._workspace.images.split]

    @property
    def files(self) -> list[str]:
        return self._workspace.images.files()

    @property
    def concepts(self) -> list[str]:
        """The paths of the concept model's concepts."""
        return list(named_tree(self._workspace).titles)

    @property
    def concept_model(self) -> DeepHiCEM:
        """A new copy of the trained Deep-HiCEM, the hierarchical concept embedding model, to train on or move."""
        return own_copy(current_model(self._workspace).network, named_tree(self._workspace), self.classes)

    def autoencoder(self, concept: str) -> tuple[HiSAE, Callable[[ArrayLike], np.ndarray]]:
        """A copy of the hierarchical sparse autoencoder (HiSAE) that split a provided concept.

        With it comes the function from embeddings to its inputs.
        """
        clusterings = current_model(self._workspace).findings.clusterings
        tree = named_tree(self._workspace)
        subset = ParentSubset(tree.ids[tree.find(concept)])
        by_subset = {clustering.subset: clustering for clustering in clusterings.per_subset} if clusterings else {}
        if subset not in by_subset:
            raise HcepError(f"No HiSAE is kept for '{concept}'. The default recipe keeps one for each that it splits.")
        autoencoder = copy.deepcopy(by_subset[subset].autoencoder).requires_grad_(True)
        return autoencoder, lambda x: by_subset[subset].projection(self._unit(x))

    def _unit(self, embeddings: ArrayLike) -> np.ndarray:
        x = check_shape(np.asarray(embeddings), self._workspace.pursuit.width)
        if not len(x):
            raise HcepError("There are no embeddings. Give at least one row.")
        return unit_rows(x)

    def explain(
        self, embeddings: ArrayLike, *, method: str = DEFAULT_METHOD, beam: int | None = None
    ) -> list[Explanation]:
        """One for each row of (n, d)."""
        return explain_embeddings(self._workspace, np.asarray(embeddings), check_method(method), beam)

    def score_concepts(self, embeddings: ArrayLike) -> np.ndarray:
        """(n, concepts): the Deep-HiCEM's probability of each concept."""
        return self.intervene(embeddings).concepts

    def intervene(self, embeddings: ArrayLike, settings: Mapping[str, ArrayLike] | None = None) -> Predictions:
        """Predict with concepts set, in order, to a value from 0 to 1 or to one for each row. NaN sets nothing."""
        x = self._unit(embeddings)
        with torch.no_grad():
            output = self.concept_model(x, settings)
        probabilities = output.logits.softmax(1).cpu().numpy()
        classes = self.classes
        return Predictions([classes[n] for n in probabilities.argmax(1)], probabilities, output.concepts.cpu().numpy())

    def find_concepts(self, embeddings: ArrayLike) -> list[list[str]]:
        """For each row of new images, the paths of the concepts present, as the kept HiSAEs label them."""
        found = Cut(self._workspace).label_new(self._unit(embeddings))
        order = found.tree.subtree(-1)
        return [[found.tree.titles[concept] for concept in order if labels[concept] == 1] for labels in found.labels]

    def plot_cone(self, node: str) -> Figure:
        """A node's cone, with its descendants. ``node`` is its id, or a name that only one node has."""
        tree = self.tree
        real, _ = geometries(self._workspace)
        return cone_figure(real, find_concept(node, node_paths(tree), tree.ids, tree.names))

    def plot_exemplars(self, concept: str, count: int = 8) -> Figure:
        """Typical training images of one of ``concepts``."""
        tree = named_tree(self._workspace)
        number = tree.find(concept)
        exemplars = current_model(self._workspace).exemplars
        rows = exemplars.typical(number, max(count, 1))
        pictures = [picture for row in rows if (picture := outlined_thumbnail(self._workspace, exemplars, number, row))]
        if not pictures:
            raise HcepError(f"'{self.name}' holds no pictures of '{concept}'. Build it from images.")
        return exemplars_figure(tree.titles[number], pictures)

    def plot_intervention_curve(self, scope: str = "all", orders: Sequence[str] = ("suggested", "random")) -> Figure:
        """Test accuracy as more of the ``provided``, ``discovered`` or ``all`` concepts are corrected."""
        model = current_model(self._workspace)
        test = (model.intervener, model.test_truth, model.test_classes)
        return intervention_figure({order: list(intervention_curve(*test, scope, order).items()) for order in orders})


def open_workspace(name: str, *, device: str | None = None) -> OpenedWorkspace:
    """A workspace's embeddings, labels, tree and concept model."""
    return OpenedWorkspace(read_workspace(name, device))
