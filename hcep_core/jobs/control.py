"""Long work in a process of its own, which outlives the page that started it. One job a workspace.

Jobs wait their turn in queues, which are their files on the disk. A thread of the server starts each in its turn.
"""

import os
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

from hcep_core.runtime.errors import HcepError, describe_error
from hcep_core.runtime.paths import home
from hcep_core.runtime.progress import Progress
from hcep_core.store.access import Visitor, author, confinement, identify_by
from hcep_core.store.files import read_json, write_json
from hcep_core.store.manifest import check_name
from hcep_core.store.transactions import exclusive, writing

_SECONDS_SPARE = 300
_SECONDS_BETWEEN_SAVES = 0.3
_SECONDS_BETWEEN_TURNS = 0.5
_SECONDS_TO_STOP = 30
"""A service's stop ends a job a little before it ends the server."""
_NICENESS = 10
"""So that pages answer while a job runs."""
# Idle threads would spin, on the cores that the server needs.
_QUIET_THREADS = {"OPENBLAS_THREAD_TIMEOUT": "4"}

_spares: dict[Path, subprocess.Popen[bytes]] = {}
"""A process that was started ahead of its job, by that job's file. There is one at most."""
_spares_lock = threading.Lock()
_dispatching: set[Path] = set()
"""The homes whose queues a thread is watching."""
_found_dead: dict[tuple[int, float], float] = {}
"""When, by the job's process and its start."""


@dataclass(frozen=True)
class Job:
    """``state`` is queued, running, done, failed, cancelled, or interrupted: its process died and recorded nothing."""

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
    author: str = ""
    queue: str = ""
    """One job of each queue runs at a time."""
    queued_at: float = 0.0
    cancelled_by: str = ""

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")

    def save(self) -> None:
        write_json(_path(self.workspace), asdict(self))

    def process(self) -> psutil.Process | None:
        """Its process, if that is alive. The command tells it from a later process with the same number.

        So does the start time, which is known before the command is, but moves when the clock is set.
        """
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                return None
            if abs(process.create_time() - self.started) < 2 or _works_on(process.cmdline(), self.workspace):
                return process
        return None


def launch(module: str, workspace: str, kind: str, arguments: Mapping[str, Any], queue: str = "") -> None:
    """Queue a job. In its turn it gets a process that runs ``module``, which must call ``await_go`` and ``work``."""
    new = Job(workspace, kind, arguments, "queued", confined=bool(confinement()), author=author(), queue=queue)
    with exclusive(workspace), writing():
        if (job := job_of(workspace)) and job.is_active:
            raise HcepError(f"Another job is working on '{workspace}'. Wait for it to finish, or cancel it.")
        _path(workspace).parent.mkdir(parents=True, exist_ok=True)
        last = max((job.queued_at for job in all_jobs()), default=0.0)  # the clock may have been set back
        replace(new, queued_at=max(time.time(), last + 1e-3)).save()
    dispatch(module)


def dispatch(module: str) -> None:
    """Start the jobs whose turn it is, and go on doing so on a thread for as long as any is queued or running."""
    folder = home()

    def keep_going() -> None:
        while home() == folder:
            time.sleep(_SECONDS_BETWEEN_TURNS)
            with suppress(OSError), writing():  # a full disk may pass
                if not _take_turns(module):
                    _dispatching.discard(folder)
                    return
        _dispatching.discard(folder)

    with writing():
        if _take_turns(module) and folder not in _dispatching:
            _dispatching.add(folder)
            threading.Thread(target=keep_going, daemon=True).start()


def resume(module: str) -> None:
    """For a server that starts: the jobs that died with the last one get their places back."""
    with writing():
        for job in all_jobs():
            if _died_unrecorded(job):
                replace(job, state="queued", pid=0, stage="Starting", done=0, total=0, seconds_left=None).save()
    dispatch(module)


def jobs_ahead(job: Job) -> list[Job]:
    """Those that a queued job waits for, the running one first."""
    others = [other for other in all_jobs() if other.is_active and other.queue == job.queue]
    return [other for other in others if other.state == "running" or other.queued_at < job.queued_at]


def _take_turns(module: str) -> bool:
    """Under the lock. False if no job is active."""
    jobs = all_jobs()
    # One that has saved its result holds the device's memory until its process ends.
    busy = {job.queue for job in jobs if job.pid and job.process()}
    dead = list(filter(_died_unrecorded, jobs))
    for job in jobs:
        if job in dead:
            _record_death_when_due(job)
        elif job.state == "queued" and job.queue not in busy:
            busy.add(job.queue)
            _start(module, job)
    return bool(dead) or any(job.is_active for job in jobs)


def _died_unrecorded(job: Job) -> bool:
    """Whether its process is gone while its file says that it runs. A restart queues such a job again."""
    return job.state == "interrupted" and job != _read(job.workspace)


def _record_death_when_due(job: Job) -> None:
    """A job that the server outlives has died by itself, so a restart is not to run it again."""
    found_at = _found_dead.setdefault((job.pid, job.started), time.monotonic())
    if time.monotonic() - found_at >= _SECONDS_TO_STOP:
        job.save()
        del _found_dead[job.pid, job.started]


def _start(module: str, job: Job) -> None:
    path = _path(job.workspace)
    with _spares_lock:
        process = _spares.pop(path, None)
    try:
        if process is None or process.poll() is not None:
            process = _spawn(module, job.workspace, ())
        path.with_suffix(".log").write_bytes(b"")
        _release(process, b"go\n")
        replace(job, state="running", pid=process.pid, started=psutil.Process(process.pid).create_time()).save()
    except (OSError, psutil.Error) as error:
        replace(job, state="failed", error=describe_error(error)).save()


def prepare(module: str, workspace: str, imports: Sequence[str]) -> None:
    """Start the process of a job that is likely to be launched soon, as its ``imports`` take several seconds.

    It waits for a few minutes. If it cannot start, launching the job will say why.
    """
    path = _path(workspace)
    with _spares_lock, suppress(OSError):
        if path in _spares:
            return
        while _spares:
            _release(_spares.popitem()[1], b"")
        _spares[path] = _spawn(module, workspace, imports)
        timer = threading.Timer(_SECONDS_SPARE, _expire, (path, _spares[path]))
        timer.daemon = True
        timer.start()


def job_of(name: str) -> Job | None:
    job = _read(name)
    if job and job.state == "running" and job.process() is None:
        job = _read(name)  # it may have finished this instant
        return replace(job, state="interrupted") if job and job.state == "running" else job
    return job


def all_jobs() -> list[Job]:
    """In the order in which they were queued."""
    jobs = [job for path in sorted((home() / "jobs").glob("[!.]*.json")) if (job := job_of(path.stem))]
    return sorted(jobs, key=lambda job: job.queued_at)


def cancel_job(name: str) -> None:
    """Every write is atomic, so the process is simply ended."""
    with writing():
        if (job := job_of(name)) and job.is_active:
            with suppress(psutil.Error):
                if job.state == "running" and (process := job.process()):
                    process.kill()
                    process.wait(5)
            if (job := job_of(name)) and job.state in ("queued", "interrupted"):
                replace(job, state="cancelled", cancelled_by=author()).save()


def dismiss_job(name: str) -> None:
    with writing():
        if (job := job_of(name)) and not job.is_active:
            _path(name).unlink(missing_ok=True)


def await_go(modules: Sequence[str]) -> bool:
    """In a job's process: import, and wait for the job. False if none comes, or if the server has ended."""
    for module in modules:
        import_module(module)
    return bool(sys.stdin.readline())


def work(name: str, perform: Callable[[Job, Progress], Mapping[str, Any]]) -> None:
    """In a job's process: do the workspace's job, and record how it ended."""
    with writing():  # whoever started this process holds the lock until the job is on the disk
        job = job_of(name)
    if job is None or job.state != "running":
        return
    identify_by(lambda: Visitor(job.author, job.confined))
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    try:
        replace(job, state="done", result=perform(job, _Reporter(job))).save()
    except Exception as error:
        traceback.print_exc()  # to the job's log
        replace(job, state="failed", error=describe_error(error)).save()


class _Reporter:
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


def _path(name: str) -> Path:
    return home() / "jobs" / f"{check_name(name)}.json"


def _read(name: str) -> Job | None:
    try:
        return Job(**read_json(_path(name)))
    except (OSError, ValueError, TypeError):
        return None


def _spawn(module: str, workspace: str, imports: Sequence[str]) -> subprocess.Popen[bytes]:
    packages = str(Path(__file__).resolve().parents[2])
    search_path = os.pathsep.join(filter(None, [packages, os.environ.get("PYTHONPATH")]))
    _path(workspace).parent.mkdir(parents=True, exist_ok=True)
    with _path(workspace).with_suffix(".log").open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, workspace, *imports],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=_QUIET_THREADS | dict(os.environ) | {"PYTHONPATH": search_path},
            process_group=0,  # apart from the terminal's keys; in a session of its own, Linux would ignore its niceness
        )
    threading.Thread(target=process.wait, daemon=True).start()
    return process


def _works_on(command: Sequence[str], workspace: str) -> bool:
    """Whether a command line is one that ``_spawn`` makes for the workspace."""
    return any(module.startswith("hcep_core.") and name == workspace for module, name in pairwise(command))


def _release(process: subprocess.Popen[bytes], word: bytes) -> None:
    """End a process's wait in ``await_go``. With an empty word, it exits."""
    if process.stdin:
        with suppress(OSError), process.stdin as pipe:
            pipe.write(word)


def _expire(path: Path, process: subprocess.Popen[bytes]) -> None:
    with _spares_lock:
        if _spares.get(path) is process:
            _release(_spares.pop(path), b"")
