"""The networks by the names under which they are stored."""

from hcep_core.concepts.networks.base import ConceptNetwork
from hcep_core.concepts.networks.cbm import CBM
from hcep_core.concepts.networks.deep import DeepNetwork
from hcep_core.concepts.networks.hicem import HiCEM

NETWORKS: dict[str, type[ConceptNetwork]] = {network.kind: network for network in (DeepNetwork, HiCEM, CBM)}
