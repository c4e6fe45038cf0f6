"""HCEP Explorer's engine. The names in ``__all__`` are its whole public surface; each loads when first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hcep_core.version import __version__ as __version__

if TYPE_CHECKING:
    from hcep_core.concepts.autoencoders.hisae import HiSAE as HiSAE
    from hcep_core.concepts.networks.deep_hicem import DeepHiCEM as DeepHiCEM
    from hcep_core.errors import HcepError as HcepError
    from hcep_core.figures.path import plot_path as plot_path
    from hcep_core.hierarchy.tree import Hierarchy as Hierarchy
    from hcep_core.notebook import open_workspace as open_workspace
    from hcep_core.pursuit.estimator import HierarchicalPursuit as HierarchicalPursuit
    from hcep_core.pursuit.explanation import Alternative as Alternative
    from hcep_core.pursuit.explanation import Explanation as Explanation
    from hcep_core.pursuit.explanation import Step as Step
    from hcep_core.store.manifest import list_workspaces as list_workspaces
    from hcep_core.store.transfer import export_workspace as export_workspace
    from hcep_core.store.transfer import import_workspace as import_workspace
    from hcep_core.tasks.building import build_workspace as build_workspace
    from hcep_core.tasks.concept_editing import rename_concepts as rename_concepts
    from hcep_core.tasks.discovering import discover_concepts as discover_concepts
    from hcep_core.tasks.embedding import embed_images as embed_images
    from hcep_core.tasks.evaluating import evaluate_workspace as evaluate_workspace
    from hcep_core.tasks.explaining import explain_files as explain_files
    from hcep_core.tasks.intervening import intervene as intervene
    from hcep_core.tasks.intervening import intervene_on_test_set as intervene_on_test_set
    from hcep_core.tasks.labelling import label_images as label_images
    from hcep_core.tasks.labelling import list_concepts as list_concepts
    from hcep_core.tasks.measuring import measure_geometry as measure_geometry

_HOMES = {
    "HcepError": "errors",
    "Hierarchy": "hierarchy.tree",
    "HierarchicalPursuit": "pursuit.estimator",
    "Explanation": "pursuit.explanation",
    "Step": "pursuit.explanation",
    "Alternative": "pursuit.explanation",
    "HiSAE": "concepts.autoencoders.hisae",
    "DeepHiCEM": "concepts.networks.deep_hicem",
    "open_workspace": "notebook",
    "embed_images": "tasks.embedding",
    "plot_path": "figures.path",
    "list_workspaces": "store.manifest",
    "build_workspace": "tasks.building",
    "explain_files": "tasks.explaining",
    "evaluate_workspace": "tasks.evaluating",
    "measure_geometry": "tasks.measuring",
    "discover_concepts": "tasks.discovering",
    "list_concepts": "tasks.labelling",
    "label_images": "tasks.labelling",
    "rename_concepts": "tasks.concept_editing",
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
