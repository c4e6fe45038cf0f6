"""What a way of splitting is given, and what it must offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar

from hcep_core.concepts.data import ConceptData, Labelled
from hcep_core.concepts.discovery.clustering.result import Clusterings, ParentClustering
from hcep_core.concepts.discovery.options import Splitting
from hcep_core.concepts.discovery.regions import Regions
from hcep_core.concepts.networks.layers import ConceptNetwork
from hcep_core.concepts.networks.training import LIGHT, NOISY_LABELS, Plan
from hcep_core.runtime.progress import silent
from hcep_core.runtime.training import Run


@dataclass(frozen=True)
class Request:
    data: ConceptData
    how: Splitting
    cem: Callable[[], ConceptNetwork]
    """A CEM on the provided concepts. It is trained, on the classes, when first asked for."""
    run: Run
    regions: Regions | None = None

    @property
    def uses_bank(self) -> bool:
        return self.how.use_bank and bool(self.data.bank)


@dataclass(frozen=True)
class Split:
    found: Labelled
    notes: list[str] = field(default_factory=list)
    clusterings: Clusterings | None = None
    """From a recipe that keeps its autoencoders, and so can label new images and be cut anew."""
    grown: list[ParentClustering] = field(default_factory=list)
    """The forest's groves in the space that they were grown in, for the control."""


class Recipe(ABC):
    """A way of splitting, with the training that suits it."""

    summary: ClassVar[str]
    reads_finer_labels: ClassVar[bool] = True
    """The classes reach its concepts, and so does the bank unless that is withheld."""
    has_granularity: ClassVar[bool] = False
    splits_regions: ClassVar[bool] = False
    plan: ClassVar[Plan] = NOISY_LABELS
    cem_plan: ClassVar[Plan] = LIGHT

    @abstractmethod
    def split(self, request: Request) -> Split: ...

    def untrained(self, request: Request, split: Split) -> Labelled:
        """The control: what it finds when its autoencoders are not trained."""
        return self.split(replace(request, run=replace(request.run, untrained=True, progress=silent))).found

    def plan_for(self, found: Labelled, use_bank: bool) -> Plan:
        """For the Deep-HiCEM and the HiCEM."""
        return self.plan
