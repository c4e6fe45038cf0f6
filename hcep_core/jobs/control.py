"""Long work in a process of its own, which outlives the page that started it. One job a workspace."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil

from hcep_core.errors import HcepError
from hcep_core.jobs.processes import Program, keep_spare, start, works_on
from hcep_core.locations import home
from hcep_core.store.access import confinement
from hcep_core.store.files import write_json
from hcep_core.store.locks import exclusive, writing
from hcep_core.store.manifest import check_name


@dataclass(frozen=True)
class Job:
    """``state`` is running, done, failed, cancelled, or interrupted: its process died without a word."""

    workspace: str
    kind: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    state: str = "running"
    pid: int = 0
    started: float = 0.0
    stage: str = "Starting"
    done: int = 0
    total: int = 0
    seconds_left: float | None = None
    error: str = ""
    result: Mapping[str, Any] = field(default_factory=dict)
    """Whatever the task returned, as JSON."""
    confined: bool = False
    """It reads only what a visitor from the network may."""

    def save(self) -> None:
        write_json(_path(self.workspace), asdict(self))

    def process(self) -> psutil.Process | None:
        """Its command tells it from a later process with the same number.

        So does its start time, which is there before the command is, but moves when the clock is set.
        """
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                return None
            if abs(process.create_time() - self.started) < 2 or works_on(process.cmdline(), self.workspace):
                return process
        return None


def _path(name: str) -> Path:
    return home() / "jobs" / f"{check_name(name)}.json"


def _read(name: str) -> Job | None:
    try:
        return Job(**json.loads(_path(name).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def job_of(name: str) -> Job | None:
    job = _read(name)
    if job and job.state == "running" and job.process() is None:
        job = _read(name)  # it may have finished this instant
        return replace(job, state="interrupted") if job and job.state == "running" else job
    return job


def all_jobs() -> list[Job]:
    return [job for path in sorted((home() / "jobs").glob("[!.]*.json")) if (job := job_of(path.stem))]


def _program(module: str, workspace: str) -> Program:
    return Program(module, workspace, _path(workspace).with_suffix(".log"))


def prepare(module: str, workspace: str, imports: Sequence[str]) -> None:
    """For a job that is likely to be launched soon. If this fails, launching it will say why."""
    with suppress(OSError):
        keep_spare(_program(module, workspace), imports)


def launch(module: str, workspace: str, kind: str, arguments: Mapping[str, Any]) -> None:
    with exclusive(workspace), writing():
        if (job := job_of(workspace)) and job.state == "running":
            raise HcepError(f"Another job is working on '{workspace}'. Wait for it to finish, or cancel it.")
        process = start(_program(module, workspace))
        started = psutil.Process(process.pid).create_time()
        Job(workspace, kind, arguments, pid=process.pid, started=started, confined=bool(confinement())).save()


def cancel_job(name: str) -> None:
    """Every write is atomic, so the process is simply ended."""
    if (job := job_of(name)) and job.state == "running":
        with suppress(psutil.Error):
            if process := job.process():
                process.kill()
                process.wait(5)
        if (job := job_of(name)) and job.state == "interrupted":
            replace(job, state="cancelled").save()


def dismiss_job(name: str) -> None:
    if (job := job_of(name)) and job.state != "running":
        _path(name).unlink(missing_ok=True)
