"""Loading estimators that version 1.0 pickled.

Those hold the solvers that they had used, under module names that are gone. A solver is only a cache, so it is read
into a placeholder and dropped. They also look for ``Fit`` in ``fitting``, which imports it.
"""

import sys
from types import ModuleType
from typing import Any

from hcep_core.pursuit.model import Pursuit

_OLD_SOLVERS = {"exact": "PathSolver", "beam": "BeamSolver", "flat": "FlatSolver", "neighbours": "NeighbourSolver"}


class _Placeholder:
    pass


def without_old_solvers(state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's pickled attributes, with its pursuit made anew from what was learnt."""
    if "_pursuit" not in state:
        return state
    old = state["_pursuit"]
    return state | {"_pursuit": Pursuit(old.tree, old.fit, old.backend)}


# This runs in time, because a pickle imports the estimator's module, and so this one, before it reads any attribute.
for _name, _solver in _OLD_SOLVERS.items():
    _module = ModuleType(f"hcep_core.pursuit.{_name}")
    setattr(_module, _solver, _Placeholder)
    sys.modules[_module.__name__] = _module
