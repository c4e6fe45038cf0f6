"""The phrases with which steps are put in words, and adding to them."""

from hcep_core.backbones.embedding import embed_texts
from hcep_core.backbones.registry import DEFAULT_BACKBONE
from hcep_core.naming.phrases import PhraseBank
from hcep_core.progress import Progress, silent
from hcep_core.store.phrases import bundled_phrases, parse_phrases, phrase_bank, save_user_phrases, user_phrases
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.outcome import Outcome


def bank_for(workspace: Workspace) -> PhraseBank | None:
    """The phrase bank in this workspace's space, if there is one."""
    bank = phrase_bank(workspace.backbone) if workspace.backbone and workspace.has_text else None
    return bank if bank and bank.vectors.shape[1] == workspace.width else None


def prepare_phrases(name: str, text: str = "", progress: Progress = silent) -> Outcome:
    """Embed what this workspace's backbone has not yet, then add the lines of ``text`` for all workspaces."""
    workspace = read_workspace(name)
    backbone = workspace.require_backbone()
    own = parse_phrases("\n".join([*user_phrases(), text]))
    unbundled = own if backbone == DEFAULT_BACKBONE else [*bundled_phrases(), *own]
    if unbundled:
        embed_texts(backbone, unbundled, workspace.device, progress)
    if text.strip():
        save_user_phrases(own)
    return {}
