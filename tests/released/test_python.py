"""What is released is promised for good: add to these tables, and never take from them."""

import inspect

import pytest

import hcep_core
from tests.samples import planted_embeddings

# A star marks an argument that must be named. `progress` defaults to a function that reports nothing.
SIGNATURES = {
    "Alternative": "leaf label probability shared_steps",
    "DeepHiCEM": "concepts width n_classes *size=16 *capped=True *normalise=False *seed=0",
    "DeepHiCEM.fit": "self x y concepts *epochs=90 *progress=silent",
    "DeepHiCEM.forward": "self x interventions=None",
    "DeepHiCEM.load": "file",
    "DeepHiCEM.save": "self file",
    "HiSAE": "width sizes ks seed=0",
    "HiSAE.activations": "self x level=0",
    "HiSAE.fit": "self x *epochs=30 *batch_size=256 *learning_rate=0.01 *progress=silent",
    "HiSAE.forward": "self x",
    "HiSAE.load": "file",
    "HiSAE.save": "self file",
    "Explanation": "label leaf confidence steps sure_steps unfamiliar alternatives",
    "HierarchicalPursuit": "hierarchy=None *method='exact' *ridge=None *beam=None *max_steps=None *tolerance=0.0 "
    "*device=None *random_state=0",
    "HierarchicalPursuit.fit": "self X y sample_weight=None",
    "HierarchicalPursuit.predict": "self X",
    "HierarchicalPursuit.predict_proba": "self X",
    "HierarchicalPursuit.transform": "self X",
    "HierarchicalPursuit.explain": "self X n_alternatives=4",
    "Hierarchy.from_paths": "labels",
    "Hierarchy.from_records": "records",
    "Hierarchy.to_records": "self",
    "Step": "id name coefficient probability energy",
    "add_images": "workspace source *reading=None *device=None *progress=silent",
    "adopt_concepts": "workspace concepts=() *granularity=None *device=None *progress=silent",
    "export_as_source": "workspace folder *source=None *progress=silent",
    "export_class_folders": "workspace folder *copy=False *source=None *progress=silent",
    "export_models": "workspace folder",
    "export_report": "workspace file *replace=False *device=None *progress=silent",
    "export_scores": "workspace file *maps=False *concepts=() *replace=False *device=None *progress=silent",
    "find_images": "workspace query *top=20 *device=None *progress=silent",
    "label_history": "workspace",
    "load_classifier": "file *device=None",
    "relabel_images": "workspace table *new_classes=False *confirm=False *overwrite=False *encoding=None "
    "*device=None *progress=silent",
    "restore_concepts": "workspace run=1",
    "retrain_concepts": "workspace *device=None *progress=silent",
    "review_workspace": "workspace *predictions=None *encoding=None *device=None *progress=silent",
    "save_corrections": "workspace image settings *row=0 *device=None *progress=silent",
    "sort_images": "workspace names *device=None *progress=silent",
    "teach_concept": "workspace name *yes=() *no=() *phrase=None *box=() *under=None *ask=10 *measure=False "
    "*undo=False *device=None *progress=silent",
    "audit_model": "workspace model=None *predictions=None *architecture=None *classes=() *match=None *size=None "
    "*crop=None *mean=() *std=() *preprocess=None *labels=() *anyway=False *encoding=None *seed=0 *device=None "
    "*progress=silent *on_finding=None",
    "repair_model": "workspace ignore out *model=None *preprocess=None *seed=0 *device=None *progress=silent",
    "undo_labels": "workspace step=None *redo=False *device=None *progress=silent",
    "build_workspace": "source name *backbone=None *hierarchy=None *copy=None *per_class=None *seed=None "
    "*replace=False *device=None *ray=None *precision=None *reading=None *progress=silent",
    "check_machine": "*device=None *again=False *full=False *progress=silent",
    "discover_concepts": "workspace *bank=True *recipe='default' *seed=0 *absent=False *max_concepts=None *sizes=() "
    "*under=() *granularity=0 *discovery=True *regions=None *device=None *progress=silent",
    "embed_images": "images *backbone='siglip-base' *workspace=None *device=None *precision=None *progress=silent",
    "compare_runs": "first second *test=None *device=None *progress=silent",
    "evaluate_workspace": "workspace *test=None *shots=None *methods=() *curves=False *maps=False *seed=0 *device=None "
    "*progress=silent",
    "explain_files": "workspace inputs *method='exact' *beam=None *device=None *progress=silent *where=False *out=None "
    "*precision=None",
    "export_workspace": "workspace file *replace=False",
    "import_workspace": "file name=None *trust_backbone=False",
    "intervene": "workspace image settings=() *row=0 *device=None *progress=silent",
    "intervene_on_test_set": "workspace settings=() *device=None",
    "label_images": "workspace *granularity=None *device=None *progress=silent",
    "list_concepts": "workspace *granularity=None *device=None *progress=silent",
    "list_workspaces": "",
    "measure_geometry": "workspace",
    "open_workspace": "name *device=None",
    "preview_source": "source name=None *hierarchy=None *copy=None *per_class=None *seed=0 *reading=None "
    "*progress=silent",
    "plot_path": "explanation",
    "rename_concepts": "workspace names *granularity=None",
}


def written(parameter):
    star = "*" if parameter.kind == parameter.KEYWORD_ONLY else ""
    if parameter.default is parameter.empty:
        return star + parameter.name
    default = getattr(parameter.default, "__name__", repr(parameter.default))
    return f"{star}{parameter.name}={default}"


def test_nothing_is_public_by_accident():
    assert {*hcep_core.__all__} == {"HcepError", *(name.partition(".")[0] for name in SIGNATURES)}
    assert all(getattr(hcep_core, name).__doc__ for name in hcep_core.__all__)


@pytest.mark.parametrize("name", SIGNATURES)
def test_signatures(name):
    owner, _, method = name.partition(".")
    function = getattr(getattr(hcep_core, owner), method) if method else getattr(hcep_core, owner)
    assert " ".join(map(written, inspect.signature(function).parameters.values())) == SIGNATURES[name]


def test_documented_attributes():
    x, labels = planted_embeddings(["a/b", "a/c", "d"])
    model = hcep_core.HierarchicalPursuit().fit(x, labels)
    tree = hcep_core.Hierarchy.from_records(hcep_core.Hierarchy.from_paths(labels).to_records())
    assert tree.ids == ["a", "d", "a/b", "a/c"]
    assert tree.names == ["a", "d", "b", "c"]
    assert tree.classes == ["d", "a/b", "a/c"]
    assert model.classes_.tolist() == ["a/b", "a/c", "d"]
    assert issubclass(hcep_core.HcepError, ValueError)
