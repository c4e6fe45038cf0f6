"""What a recipe, a way of finding concepts, must offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

from hcep_core.concepts.data import ConceptData, ConceptLabels
from hcep_core.concepts.discovery.clustering.result import Clusterings
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.networks.layers import ConceptNetwork
from hcep_core.concepts.networks.training import FOR_CEM, NOISY_LABELS, Plan
from hcep_core.runtime.training import Run


@dataclass(frozen=True)
class DiscoveryResult:
    found: ConceptLabels
    """The provided and the discovered concepts, with their labels."""
    notes: list[str] = field(default_factory=list)
    clusterings: Clusterings | None = None
    """From a recipe that keeps its autoencoders, and so can label new images and give other granularities."""
    cem: ConceptNetwork | None = None
    """From a recipe that trained one, so that it need not be trained again."""
    untrained: Callable[[], ConceptLabels] | None = None
    """The control of a recipe with autoencoders: what it finds when they are not trained."""


class Recipe(ABC):
    """A way of splitting the provided concepts, with the training that suits its labels."""

    summary: ClassVar[str]
    reads_finer_labels: ClassVar[bool] = True
    """The classes shape its concepts, and so does the bank unless that is withheld."""
    has_granularity: ClassVar[bool] = False
    splits_regions: ClassVar[bool] = False
    finds_parts: ClassVar[bool | None] = False
    """Whether the discovery goes on to parts. None leaves that to what it has found."""
    plan: ClassVar[Plan] = NOISY_LABELS
    cem_plan: ClassVar[Plan] = FOR_CEM

    @abstractmethod
    def find(self, data: ConceptData, options: DiscoveryOptions, run: Run) -> DiscoveryResult: ...

    def uses_bank(self, data: ConceptData, options: DiscoveryOptions) -> bool:
        return self.reads_finer_labels and options.bank and bool(data.bank)

    def plan_for(self, found: ConceptLabels, use_bank: bool) -> Plan:
        """How to train the Deep-HiCEM and the HiCEM."""
        return self.plan
