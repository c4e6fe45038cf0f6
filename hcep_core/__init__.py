"""HCEP Explorer's engine. The names in ``__all__`` are its whole public surface; each loads when first used."""

from importlib import import_module
from typing import Any

_HOMES = {
    "HcepError": "errors",
    "Hierarchy": "hierarchy.tree",
    "HierarchicalPursuit": "pursuit.estimator",
    "Explanation": "pursuit.explanation",
    "Step": "pursuit.explanation",
    "Alternative": "pursuit.explanation",
    "list_workspaces": "store.manifest",
    "build_workspace": "tasks.building",
    "explain_files": "tasks.explaining",
    "evaluate_workspace": "tasks.evaluating",
    "measure_geometry": "tasks.measuring",
    "discover_concepts": "tasks.discovering",
    "intervene": "tasks.intervening",
    "intervene_on_test_set": "tasks.intervening",
    "export_workspace": "store.transfer",
    "import_workspace": "store.transfer",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hcep_core' has no attribute '{name}'")
    return getattr(import_module(f"hcep_core.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
