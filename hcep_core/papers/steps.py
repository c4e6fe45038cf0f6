"""What a running experiment is given. Each finished step is kept, so that a rerun resumes."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hcep_core.runtime.progress import Progress
from hcep_core.store.files import write_json
from hcep_core.store.workspace import Workspace
from hcep_core.version import __version__

Rows = list[dict[str, Any]]
"""A table. Each experiment has columns of its own, of which the first is ``dataset``."""


@dataclass(frozen=True)
class Steps:
    workspaces: list[Workspace]
    folder: Path
    seeds: int
    device: str
    progress: Progress
    autoencoder_epochs: int | None = None

    def once(self, workspace: Workspace | None, step: str, compute: Callable[[], Any]) -> Any:
        """The result of a step, computed only if this release has not had it on this data and tree."""
        name = workspace.name if workspace else "synthetic"
        stamp = workspace.stamp("dataset", "labels", "hierarchy") if workspace else None
        digest = hashlib.sha256(json.dumps([__version__, stamp]).encode()).hexdigest()
        path = self.folder / "steps" / f"{name}-{step}-{digest[:8]}.json"
        if not path.exists():
            self.progress(f"{name}: {step}", 0, 0)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_json(path, compute())
        return json.loads(path.read_bytes())


def dataset_of(workspace: Workspace) -> str:
    """The catalogue's name for a workspace built by name, or else the workspace's own."""
    source = workspace.manifest.get("source") or ""
    return source if source and not Path(source).is_absolute() else workspace.name
