"""The tasks that pages run as jobs, and the program that runs one."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from hcep_core.jobs.control import Job as Job
from hcep_core.jobs.control import all_jobs as all_jobs
from hcep_core.jobs.control import await_go, dispatch, launch, prepare, resume, work
from hcep_core.jobs.control import cancel_job as cancel_job
from hcep_core.jobs.control import dismiss_job as dismiss_job
from hcep_core.jobs.control import job_of as job_of
from hcep_core.jobs.control import jobs_ahead as jobs_ahead
from hcep_core.runtime.devices import collect_garbage_rarely
from hcep_core.runtime.progress import Progress
from hcep_core.store.access import check_readable

_PROGRAM = "hcep_core.tasks.jobs"
_DISCOVERY_IMPORTS = ("hcep_core.tasks.discover.discover", "sklearn.decomposition", "sklearn.cluster", "sknetwork")


@dataclass(frozen=True)
class BackgroundTask:
    """Named and not imported, so that a page can start one without loading what it needs."""

    title: str
    """Precedes the workspace's name."""
    module: str
    function: str
    parameter: str = "name"
    """The function's parameter for the workspace's name."""


TASKS = {
    "build": BackgroundTask("Building", "tasks.build.build", "build_workspace"),
    "rearrange": BackgroundTask("Arranging the tree of", "tasks.hierarchy.edit", "rearrange"),
    "evaluate": BackgroundTask("Evaluating", "tasks.evaluate", "store_evaluation"),
    "map": BackgroundTask("Mapping", "tasks.geometry", "store_map"),
    "patches": BackgroundTask("Looking inside the images of", "tasks.discover.patches", "store_patches"),
    "discover": BackgroundTask("Discovering concepts in", "tasks.discover.discover", "discover_with_preview"),
    "retrain": BackgroundTask("Retraining", "tasks.discover.retrain", "retrain"),
    "add": BackgroundTask("Adding images to", "tasks.build.add", "add_images", "workspace"),
    "sort": BackgroundTask("Sorting the images of", "tasks.review.search", "sort_as_job"),
    "audit": BackgroundTask("Auditing a model on", "tasks.audit.audit", "audit_as_job"),
    "repair": BackgroundTask("Repairing the model of", "tasks.audit.repair", "repair_as_job"),
    "baselines": BackgroundTask("Training baselines on", "papers.baselines", "store_baselines"),
    "words": BackgroundTask("Finding names in", "tasks.discover.edit", "suggest_names"),
    "phrases": BackgroundTask("Embedding phrases for", "tasks.embed.words", "prepare_phrases"),
}
_SHORT = {"rearrange", "evaluate", "map", "retrain", "sort", "words", "phrases"}
"""These pass no images through a model. They have a queue of their own, and so never wait for a build."""


def start_job(workspace: str, kind: str, **arguments: Any) -> None:
    """``kind`` is a key of ``TASKS``. Starting a build again resumes it, from the embedding cache."""
    for path in map(arguments.get, ("source", "copy", "test", "hierarchy", "model", "predictions")):
        if path and os.path.exists(os.path.expanduser(path)):  # a job may be resumed by another than who started it
            check_readable(path)
    launch(_PROGRAM, workspace, kind, arguments, "short" if kind in _SHORT else "long")


def resume_jobs() -> None:
    """For a server that starts."""
    resume(_PROGRAM)


def start_due_jobs() -> None:
    dispatch(_PROGRAM)


def prepare_discovery(workspace: str) -> None:
    """Its imports take longer than finding the concepts does, so they are done while the user reads the page."""
    prepare(_PROGRAM, workspace, _DISCOVERY_IMPORTS)


def _perform(job: Job, progress: Progress) -> Mapping[str, Any]:
    task = TASKS[job.kind]
    function = getattr(import_module(f"hcep_core.{task.module}"), task.function)
    return function(**{task.parameter: job.workspace}, **job.arguments, progress=progress)


if __name__ == "__main__":
    collect_garbage_rarely()
    if await_go(sys.argv[2:]):
        work(sys.argv[1], _perform)
