"""The tasks that pages run as jobs, and the program that runs one."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from hcep_core.jobs.control import Job, launch, prepare
from hcep_core.jobs.processes import await_go
from hcep_core.jobs.worker import work
from hcep_core.progress import Progress
from hcep_core.store.access import check_readable

_PROGRAM = "hcep_core.tasks.background"
_DISCOVERY_IMPORTS = ("hcep_core.tasks.discovering", "sklearn.decomposition", "sklearn.neighbors", "sknetwork")


@dataclass(frozen=True)
class BackgroundTask:
    """Named and not imported, so that a page can start one without loading what it needs."""

    title: str
    """Precedes the workspace's name."""
    module: str
    function: str


TASKS = {
    "build": BackgroundTask("Building", "building", "build_workspace"),
    "rearrange": BackgroundTask("Arranging the tree of", "hierarchies", "rearrange"),
    "evaluate": BackgroundTask("Evaluating", "evaluating", "store_evaluation"),
    "map": BackgroundTask("Mapping", "maps", "store_map"),
    "patches": BackgroundTask("Looking inside the images of", "patches", "store_patches"),
    "discover": BackgroundTask("Discovering concepts in", "discovering", "discover_with_preview"),
    "retrain": BackgroundTask("Retraining", "retraining", "retrain"),
    "add": BackgroundTask("Adding images to", "adding", "add_as_job"),
    "sort": BackgroundTask("Sorting the images of", "sorting", "sort_as_job"),
    "baselines": BackgroundTask("Training baselines on", "baselines", "store_baselines"),
    "words": BackgroundTask("Finding names in", "concept_editing", "suggest_names"),
    "phrases": BackgroundTask("Embedding phrases for", "phrases", "prepare_phrases"),
}


def start_job(workspace: str, kind: str, **arguments: Any) -> None:
    """``kind`` is a key of ``TASKS``. Starting a build again resumes it, from the embedding cache."""
    for path in map(arguments.get, ("source", "copy", "test", "hierarchy")):
        if path and os.path.exists(os.path.expanduser(path)):  # a job may be resumed by another than who started it
            check_readable(path)
    launch(_PROGRAM, workspace, kind, arguments)


def prepare_discovery(workspace: str) -> None:
    """Its imports take longer than finding the concepts does, so they are done while the user reads the page."""
    prepare(_PROGRAM, workspace, _DISCOVERY_IMPORTS)


def _perform(job: Job, progress: Progress) -> Mapping[str, Any]:
    task = TASKS[job.kind]
    function = getattr(import_module(f"hcep_core.tasks.{task.module}"), task.function)
    return function(name=job.workspace, **job.arguments, progress=progress)


if __name__ == "__main__" and await_go(sys.argv[2:]):
    work(sys.argv[1], _perform)
