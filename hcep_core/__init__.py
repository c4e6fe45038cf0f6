"""HCEP Explorer's engine. The names in ``__all__`` are its whole public surface; each loads when first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hcep_core.version import __version__ as __version__

if TYPE_CHECKING:
    from hcep_core.concepts.hisae import HiSAE as HiSAE
    from hcep_core.concepts.networks.deep_hicem import DeepHiCEM as DeepHiCEM
    from hcep_core.figures.charts import plot_path as plot_path
    from hcep_core.hierarchy.tree import Hierarchy as Hierarchy
    from hcep_core.pursuit.estimator import HierarchicalPursuit as HierarchicalPursuit
    from hcep_core.pursuit.explanation import Alternative as Alternative
    from hcep_core.pursuit.explanation import Explanation as Explanation
    from hcep_core.pursuit.explanation import Step as Step
    from hcep_core.runtime.errors import HcepError as HcepError
    from hcep_core.store.classifier import load_classifier as load_classifier
    from hcep_core.store.manifest import list_workspaces as list_workspaces
    from hcep_core.store.transfer import export_workspace as export_workspace
    from hcep_core.store.transfer import import_workspace as import_workspace
    from hcep_core.tasks.audit.audit import audit_model as audit_model
    from hcep_core.tasks.audit.repair import repair_model as repair_model
    from hcep_core.tasks.build.add import add_images as add_images
    from hcep_core.tasks.build.build import build_workspace as build_workspace
    from hcep_core.tasks.build.sources import preview_source as preview_source
    from hcep_core.tasks.compare import compare_runs as compare_runs
    from hcep_core.tasks.discover.discover import discover_concepts as discover_concepts
    from hcep_core.tasks.discover.edit import rename_concepts as rename_concepts
    from hcep_core.tasks.discover.labels import label_images as label_images
    from hcep_core.tasks.discover.labels import list_concepts as list_concepts
    from hcep_core.tasks.discover.retrain import retrain_concepts as retrain_concepts
    from hcep_core.tasks.discover.runs import restore_concepts as restore_concepts
    from hcep_core.tasks.doctor import check_machine as check_machine
    from hcep_core.tasks.embed.images import embed_images as embed_images
    from hcep_core.tasks.evaluate import evaluate_workspace as evaluate_workspace
    from hcep_core.tasks.explain import explain_files as explain_files
    from hcep_core.tasks.export.labels import export_class_folders as export_class_folders
    from hcep_core.tasks.export.models import export_models as export_models
    from hcep_core.tasks.export.report import export_report as export_report
    from hcep_core.tasks.export.scores import export_scores as export_scores
    from hcep_core.tasks.export.source import export_as_source as export_as_source
    from hcep_core.tasks.geometry import measure_geometry as measure_geometry
    from hcep_core.tasks.intervene import intervene as intervene
    from hcep_core.tasks.intervene import intervene_on_test_set as intervene_on_test_set
    from hcep_core.tasks.intervene import save_corrections as save_corrections
    from hcep_core.tasks.labels.history import label_history as label_history
    from hcep_core.tasks.labels.history import undo_labels as undo_labels
    from hcep_core.tasks.labels.relabel import relabel_images as relabel_images
    from hcep_core.tasks.notebook import open_workspace as open_workspace
    from hcep_core.tasks.review.adopt import adopt_concepts as adopt_concepts
    from hcep_core.tasks.review.review import review_workspace as review_workspace
    from hcep_core.tasks.review.search import find_images as find_images
    from hcep_core.tasks.review.search import sort_images as sort_images
    from hcep_core.tasks.teach import teach_concept as teach_concept

_HOMES = {
    "HcepError": "runtime.errors",
    "Hierarchy": "hierarchy.tree",
    "HierarchicalPursuit": "pursuit.estimator",
    "Explanation": "pursuit.explanation",
    "Step": "pursuit.explanation",
    "Alternative": "pursuit.explanation",
    "HiSAE": "concepts.hisae",
    "DeepHiCEM": "concepts.networks.deep_hicem",
    "open_workspace": "tasks.notebook",
    "embed_images": "tasks.embed.images",
    "plot_path": "figures.charts",
    "list_workspaces": "store.manifest",
    "preview_source": "tasks.build.sources",
    "build_workspace": "tasks.build.build",
    "explain_files": "tasks.explain",
    "evaluate_workspace": "tasks.evaluate",
    "compare_runs": "tasks.compare",
    "measure_geometry": "tasks.geometry",
    "discover_concepts": "tasks.discover.discover",
    "list_concepts": "tasks.discover.labels",
    "label_images": "tasks.discover.labels",
    "rename_concepts": "tasks.discover.edit",
    "teach_concept": "tasks.teach",
    "intervene": "tasks.intervene",
    "intervene_on_test_set": "tasks.intervene",
    "add_images": "tasks.build.add",
    "review_workspace": "tasks.review.review",
    "audit_model": "tasks.audit.audit",
    "repair_model": "tasks.audit.repair",
    "relabel_images": "tasks.labels.relabel",
    "adopt_concepts": "tasks.review.adopt",
    "sort_images": "tasks.review.search",
    "find_images": "tasks.review.search",
    "label_history": "tasks.labels.history",
    "undo_labels": "tasks.labels.history",
    "save_corrections": "tasks.intervene",
    "restore_concepts": "tasks.discover.runs",
    "retrain_concepts": "tasks.discover.retrain",
    "export_as_source": "tasks.export.source",
    "export_class_folders": "tasks.export.labels",
    "export_models": "tasks.export.models",
    "export_report": "tasks.export.report",
    "export_scores": "tasks.export.scores",
    "load_classifier": "store.classifier",
    "export_workspace": "store.transfer",
    "import_workspace": "store.transfer",
    "check_machine": "tasks.doctor",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hcep_core' has no attribute '{name}'")
    return getattr(import_module(f"hcep_core.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
