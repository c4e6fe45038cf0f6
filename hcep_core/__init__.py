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
    from hcep_core.store.classifier_file import load_classifier as load_classifier
    from hcep_core.store.manifest import list_workspaces as list_workspaces
    from hcep_core.store.transfer import export_workspace as export_workspace
    from hcep_core.store.transfer import import_workspace as import_workspace
    from hcep_core.tasks.adding import add_images as add_images
    from hcep_core.tasks.adopting import adopt_concepts as adopt_concepts
    from hcep_core.tasks.building import build_workspace as build_workspace
    from hcep_core.tasks.checkup import check_machine as check_machine
    from hcep_core.tasks.comparing.comparison import compare_runs as compare_runs
    from hcep_core.tasks.concept_editing import rename_concepts as rename_concepts
    from hcep_core.tasks.concept_runs import restore_concepts as restore_concepts
    from hcep_core.tasks.corrections import save_corrections as save_corrections
    from hcep_core.tasks.discovering import discover_concepts as discover_concepts
    from hcep_core.tasks.embedding import embed_images as embed_images
    from hcep_core.tasks.evaluating import evaluate_workspace as evaluate_workspace
    from hcep_core.tasks.explaining import explain_files as explain_files
    from hcep_core.tasks.finding import find_images as find_images
    from hcep_core.tasks.intervening import intervene as intervene
    from hcep_core.tasks.intervening import intervene_on_test_set as intervene_on_test_set
    from hcep_core.tasks.label_edits import label_history as label_history
    from hcep_core.tasks.label_edits import undo_labels as undo_labels
    from hcep_core.tasks.labelling import label_images as label_images
    from hcep_core.tasks.labelling import list_concepts as list_concepts
    from hcep_core.tasks.measuring import measure_geometry as measure_geometry
    from hcep_core.tasks.reading import preview_source as preview_source
    from hcep_core.tasks.relabelling import relabel_images as relabel_images
    from hcep_core.tasks.retraining import retrain_concepts as retrain_concepts
    from hcep_core.tasks.reviewing.reviewer import review_workspace as review_workspace
    from hcep_core.tasks.sorting import sort_images as sort_images
    from hcep_core.tasks.takeaway.class_folders import export_class_folders as export_class_folders
    from hcep_core.tasks.takeaway.models import export_models as export_models
    from hcep_core.tasks.takeaway.report import export_report as export_report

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
    "preview_source": "tasks.reading",
    "build_workspace": "tasks.building",
    "explain_files": "tasks.explaining",
    "evaluate_workspace": "tasks.evaluating",
    "compare_runs": "tasks.comparing.comparison",
    "measure_geometry": "tasks.measuring",
    "discover_concepts": "tasks.discovering",
    "list_concepts": "tasks.labelling",
    "label_images": "tasks.labelling",
    "rename_concepts": "tasks.concept_editing",
    "intervene": "tasks.intervening",
    "intervene_on_test_set": "tasks.intervening",
    "add_images": "tasks.adding",
    "review_workspace": "tasks.reviewing.reviewer",
    "relabel_images": "tasks.relabelling",
    "adopt_concepts": "tasks.adopting",
    "sort_images": "tasks.sorting",
    "find_images": "tasks.finding",
    "label_history": "tasks.label_edits",
    "undo_labels": "tasks.label_edits",
    "save_corrections": "tasks.corrections",
    "restore_concepts": "tasks.concept_runs",
    "retrain_concepts": "tasks.retraining",
    "export_class_folders": "tasks.takeaway.class_folders",
    "export_models": "tasks.takeaway.models",
    "export_report": "tasks.takeaway.report",
    "load_classifier": "store.classifier_file",
    "export_workspace": "store.transfer",
    "import_workspace": "store.transfer",
    "check_machine": "tasks.checkup",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hcep_core' has no attribute '{name}'")
    return getattr(import_module(f"hcep_core.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
