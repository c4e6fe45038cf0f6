"""A workspace's models as files of their own."""

from pathlib import Path
from typing import TypedDict

from hcep_core.files.writing import write_file
from hcep_core.runtime.errors import HcepError
from hcep_core.store.classifier import classifier_bytes
from hcep_core.store.transactions import scratch_folder
from hcep_core.store.workspace import Workspace, read_workspace

CLASSIFIER = "classifier.safetensors"
CONCEPT_MODEL = "deep-hicem.safetensors"


class ModelFiles(TypedDict):
    files: list[str]
    notes: list[str]


def classifier_of(workspace: Workspace) -> bytes:
    workspace.require_classes("no classifier to save")
    return classifier_bytes(workspace.pursuit, workspace.backbone)


def concept_model_of(workspace: Workspace) -> bytes:
    from hcep_core.concepts.networks.deep_hicem import own_copy  # only now, as they load PyTorch
    from hcep_core.tasks.discover.model import current_model, named_tree

    model = current_model(workspace)
    with scratch_folder() as folder:
        own_copy(model.network, named_tree(workspace), model.findings.training_labels.classes).save(
            folder / CONCEPT_MODEL
        )
        return (folder / CONCEPT_MODEL).read_bytes()


def export_models(workspace: str, folder: str | Path) -> ModelFiles:
    """Write the classifier, and the Deep-HiCEM if it is up to date, into a folder, as ``hcep models`` does."""
    opened = read_workspace(workspace)
    folder = Path(folder).expanduser()
    contents = {CLASSIFIER: classifier_of(opened)}
    notes = []
    try:
        contents[CONCEPT_MODEL] = concept_model_of(opened)
    except HcepError as error:
        left = " The one in the folder is from before." if (folder / CONCEPT_MODEL).exists() else ""
        notes.append(f"No Deep-HiCEM was written.{left} {error}")
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        write_file(folder / name, content)
    return ModelFiles(files=[str(folder / name) for name in contents], notes=notes)
