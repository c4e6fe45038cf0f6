"""What the process of a job does around its task."""

import os
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from hcep_core.jobs.control import Job, job_of
from hcep_core.runtime.errors import describe_error
from hcep_core.runtime.progress import Progress
from hcep_core.store.access import CONFINED
from hcep_core.store.files import writing

_SECONDS_BETWEEN_SAVES = 0.3


class Reporter:
    """Saves progress a few times a second, with the time left in the stage at its pace so far."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._saved_at = 0.0
        self._stage_started_at = 0.0
        self._done_at_start = 0

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if stage != self._job.stage:
            self._stage_started_at = now
            self._done_at_start = done
        elif now - self._saved_at < _SECONDS_BETWEEN_SAVES:
            return
        left = None
        if total and done > self._done_at_start:
            left = (now - self._stage_started_at) * (total - done) / (done - self._done_at_start)
        self._job = replace(self._job, stage=stage, done=done, total=total, seconds_left=left)
        self._saved_at = now
        self._job.save()


def work(name: str, perform: Callable[[Job, Progress], Mapping[str, Any]]) -> None:
    """Do the job of a workspace, and record how it ended."""
    with writing():  # whoever started this process holds the lock until the job is on the disk
        job = job_of(name)
    if job is None:
        return
    if job.confined:
        os.environ[CONFINED] = "1"
    try:
        replace(job, state="done", result=perform(job, Reporter(job))).save()
    except Exception as error:
        traceback.print_exc()  # to the job's log
        replace(job, state="failed", error=describe_error(error)).save()
