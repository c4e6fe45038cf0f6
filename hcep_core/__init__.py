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
    "list_workspaces": "workspace.manifest",
    "build_workspace": "workspace.building",
    "explain_files": "workspace.explaining",
    "evaluate_workspace": "workspace.evaluating",
    "measure_geometry": "workspace.measuring",
    "discover_concepts": "workspace.discovering",
    "intervene": "workspace.intervening",
    "intervene_on_test_set": "workspace.intervening",
    "export_workspace": "workspace.transfer",
    "import_workspace": "workspace.transfer",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hcep_core' has no attribute '{name}'")
    return getattr(import_module(f"hcep_core.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
