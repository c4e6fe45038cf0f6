"""Training the second paper's baselines on a workspace."""

from hcep_core.backbones.embedding import embed_texts
from hcep_core.backbones.registry import load_backbone
from hcep_core.concepts.baselines.table import run_baselines
from hcep_core.concepts.baselines.text_features import ConceptTexts
from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.loop import Run
from hcep_core.progress import Progress, silent
from hcep_core.store.locks import exclusive
from hcep_core.store.parts.reports import save_baselines
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.concept_data import concept_data, sample_rows
from hcep_core.tasks.outcome import Outcome


def concept_texts(workspace: Workspace, data: ConceptData, progress: Progress) -> ConceptTexts | None:
    if not workspace.has_text:
        return None
    backbone = workspace.require_backbone()
    names = [name.rpartition("/")[2] for name in data.labels]
    typical = load_backbone(backbone, workspace.device, progress).typical_cosine
    return ConceptTexts(embed_texts(backbone, names, workspace.device, progress), typical)


def store_baselines(name: str, progress: Progress = silent) -> Outcome:
    """They are kept for the Evaluate page."""
    with exclusive(name):
        workspace = read_workspace(name)
        data = concept_data(workspace, sample_rows(workspace), workspace.tree)
        texts = concept_texts(workspace, data, progress)
        save_baselines(workspace, list(run_baselines(data, texts, Run(0, workspace.device, progress))))
    return {}
