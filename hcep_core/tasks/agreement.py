"""A score against the machine's own labels is agreement, not accuracy."""

from typing import Literal

import numpy as np

from hcep_core.datasets.dataset import TEST
from hcep_core.store.labels import By
from hcep_core.store.parts.evaluation import scored_images
from hcep_core.store.workspace import Workspace

Measure = Literal["accuracy", "agreement"]
AGREEMENT_NOTE = (
    "Test labels that the machine gave are among these, so the scores say how far a model agrees with them, "
    "not how often it is right. Confirm the labels under Review, or test on images that you have put in these classes."
)


def measure_on(workspace: Workspace, rows: np.ndarray) -> Measure:
    return "agreement" if (workspace.labelling.by[rows] == By.MACHINE).any() else "accuracy"


def pursuit_measure(workspace: Workspace) -> Measure:
    """For the images that Evaluate scores."""
    images, rows = scored_images(workspace)
    return measure_on(workspace, rows) if images is workspace.images else "accuracy"


def concept_measure(workspace: Workspace) -> Measure:
    """For the workspace's own test images, on which concept models are scored."""
    return measure_on(workspace, np.flatnonzero(workspace.images.split == TEST))
