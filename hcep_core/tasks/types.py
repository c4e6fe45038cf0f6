"""The types that tasks take and return. The app imports them from here, and nothing from below the tasks."""

from collections.abc import Sequence
from typing import TypedDict

from hcep_core.backbones.patches import Patches as Patches
from hcep_core.concepts.parts.model import Parts as Parts
from hcep_core.concepts.reports import Controls as Controls
from hcep_core.concepts.reports import Report as Report
from hcep_core.concepts.reports import rows_of_controls as rows_of_controls
from hcep_core.concepts.tree import ConceptTree as ConceptTree
from hcep_core.datasets.dataset import SHAPES as SHAPES
from hcep_core.datasets.dataset import SPLITS as SPLITS
from hcep_core.datasets.dataset import TEST as TEST
from hcep_core.datasets.dataset import Dataset as Dataset
from hcep_core.datasets.reading import NONE as NONE
from hcep_core.datasets.reading import Choices as Choices
from hcep_core.datasets.reading import Reading as Reading
from hcep_core.datasets.reading import ReadingError as ReadingError
from hcep_core.datasets.reading import describe as describe
from hcep_core.hierarchy.tree import Hierarchy as Hierarchy
from hcep_core.pursuit.comparison import MethodScores as MethodScores
from hcep_core.pursuit.explanation import Step as Step
from hcep_core.pursuit.geometry import Geometry as Geometry
from hcep_core.pursuit.geometry import Misplaced as Misplaced
from hcep_core.pursuit.geometry import Recovery as Recovery
from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD as DEFAULT_METHOD
from hcep_core.store.images import ImageSet as ImageSet
from hcep_core.store.labels import Action as Action
from hcep_core.store.labels import Change as Change
from hcep_core.store.labels import LabelledBy as LabelledBy
from hcep_core.store.manifest import Summary as Summary
from hcep_core.store.results import Evaluation as Evaluation
from hcep_core.store.workspace import OutdatedViewError as OutdatedViewError
from hcep_core.store.workspace import Workspace as Workspace


class Outcome(TypedDict, total=False):
    warnings: Sequence[str]
    summary: str
    """What it has changed."""
