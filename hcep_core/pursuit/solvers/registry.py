"""Every method by name. A line here puts a solver in the estimator, the commands and the pages."""

from collections.abc import Collection

from hcep_core.pursuit.solvers.base import Solver
from hcep_core.pursuit.solvers.cbm import Bottleneck
from hcep_core.pursuit.solvers.exact import Exact
from hcep_core.pursuit.solvers.hierarchical_nn import HierarchicalNN
from hcep_core.pursuit.solvers.hierarchical_omp import HierarchicalOMP
from hcep_core.pursuit.solvers.linear_probe import LinearProbe
from hcep_core.pursuit.solvers.nearest import Nearest
from hcep_core.pursuit.solvers.omp import OMP
from hcep_core.pursuit.solvers.whitened_mean import WhitenedMean
from hcep_core.runtime.errors import HcepError

SOLVERS: dict[str, type[Solver]] = {
    "exact": Exact,
    "hierarchical-omp": HierarchicalOMP,
    "omp": OMP,
    "hierarchical-nn": HierarchicalNN,
    "nearest": Nearest,
    "whitened-mean": WhitenedMean,
    "cbm": Bottleneck,
    "linear-probe": LinearProbe,
}
DEFAULT_METHOD = "exact"


def untrained_methods() -> list[str]:
    """Those that need only prototypes."""
    return [name for name, solver in SOLVERS.items() if not solver.needs_training]


def check_method(method: str, known: Collection[str] = SOLVERS) -> str:
    if method not in known:
        raise HcepError(f"Unknown method '{method}'. Use one of {', '.join(known)}.")
    return method
