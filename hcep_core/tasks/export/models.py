"""Exporting the classifier and the concept model as files that load without a workspace."""

from pathlib import Path
from typing import TypedDict

from hcep_core.backbones.registry import is_known_to_stretch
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


def classifier_of(workspace: Workspace) -> bytes:
    workspace.require_classes("no classifier to save")
    return classifier_bytes(workspace.pursuit, workspace.backbone)


def concept_model_of(workspace: Workspace) -> bytes:
    from hcep_core.concepts.networks.deep_hicem import own_copy  # imported late, as they load PyTorch
    from hcep_core.tasks.discover.model import current_model, named_tree

    model = current_model(workspace)
    with scratch_folder() as folder:
        own_copy(model.network, named_tree(workspace), model.findings.training_labels.classes).save(
            folder / CONCEPT_MODEL
        )
        return (folder / CONCEPT_MODEL).read_bytes()


def usage_example(workspace: Workspace) -> str:
    """Python that embeds a photo as the workspace does, and classifies it with the exported file."""
    preprocessing = workspace.preprocessing
    if not workspace.backbone:
        embed = "...  # your embeddings"
    elif preprocessing.windows or (preprocessing.crop and not is_known_to_stretch(workspace.backbone)):
        embed = f'hcep_core.embed_images(["photo.jpg"], workspace={workspace.name!r})'
    else:
        embed = f'hcep_core.embed_images(["photo.jpg"], backbone={workspace.backbone!r})'
    return f'import hcep_core\nx = {embed}\nhcep_core.load_classifier("{CLASSIFIER}").predict(x)'
