"""The process that does a job: ``python -m hcep_core.jobs.worker WORKSPACE``."""

import sys
import time
import traceback
from dataclasses import replace
from importlib import import_module

from hcep_core.errors import describe_error
from hcep_core.jobs.control import Job, job_of
from hcep_core.store.drafts import writing

# For each kind of job: its module, its function, and the argument that takes the workspace's name.
TASKS = {
    "build": ("building", "build_workspace", "name"),
    "rearrange": ("hierarchies", "rearrange", "name"),
    "evaluate": ("evaluating", "store_evaluation", "name"),
    "map": ("maps", "store_map", "name"),
    "discover": ("discovering", "discover_concepts", "workspace"),
    "retrain": ("discovering", "retrain", "name"),
    "baselines": ("discovering", "store_baselines", "name"),
    "phrases": ("phrases", "prepare_phrases", "name"),
}


class Reporter:
    """Saves progress a few times a second, with the time left in the stage at its pace so far."""

    def __init__(self, job: Job) -> None:
        self._job, self._saved, self._since, self._first = job, 0.0, 0.0, 0

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if stage != self._job.stage:
            self._saved, self._since, self._first = 0.0, now, done
        if now - self._saved > 0.3:
            left = (now - self._since) * (total - done) / (done - self._first) if total and done > self._first else None
            self._job, self._saved = replace(self._job, stage=stage, done=done, total=total, seconds_left=left), now
            self._job.save()


def work(name: str) -> None:
    with writing():  # whoever started this process holds the lock until the job is on the disk
        job = job_of(name)
    if job is None:
        return
    try:
        module, function, parameter = TASKS[job.kind]
        task = getattr(import_module(f"hcep_core.tasks.{module}"), function)
        replace(job, state="done", result=task(**{parameter: name}, **job.arguments, progress=Reporter(job))).save()
    except Exception as error:
        traceback.print_exc()  # to the job's log
        replace(job, state="failed", error=describe_error(error)).save()


if __name__ == "__main__":
    work(sys.argv[1])
