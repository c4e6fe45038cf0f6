"""What pages read and write of an audit. It loads no PyTorch."""

from hcep_core.store.audit import Audit as Audit
from hcep_core.store.audit import AuditReport as AuditReport
from hcep_core.store.audit import Finding as Finding
from hcep_core.store.audit import GroupScores as GroupScores
from hcep_core.store.audit import Picture as Picture
from hcep_core.store.audit import RepairReport as RepairReport
from hcep_core.store.audit import forget_attempt as forget_attempt
from hcep_core.store.audit import read_attempt as read_attempt
from hcep_core.store.audit import read_audit as read_audit
from hcep_core.store.audit import read_repair as read_repair
from hcep_core.store.audit import read_verdicts as read_verdicts
from hcep_core.store.audit import repaired_model as repaired_model
from hcep_core.store.audit import save_verdict as save_verdict
from hcep_core.store.workspace import Workspace

EXAMPLE = "example"
"""Names the bundled model, which was trained to take a planted shortcut."""


def model_spec(workspace: Workspace) -> str | None:
    """What the audited model can be loaded again by, if anything."""
    record = workspace.manifest.get("model")
    return record["spec"] if record else None


def images_of(report: AuditReport) -> str:
    """Those that its accuracy is measured on."""
    return f"{report['n_images']:,} {'test images' if report['split'] == 'test' else 'images'}"
