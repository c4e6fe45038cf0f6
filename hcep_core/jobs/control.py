"""Long work in a process of its own, which outlives the page that started it. One job a workspace."""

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
from hcep_core.store.access import CONFINED, confinement
from hcep_core.store.files import read_json, write_json
from hcep_core.store.manifest import check_name
from hcep_core.store.transactions import exclusive, writing

_SECONDS_SPARE = 300
_SECONDS_BETWEEN_SAVES = 0.3
# Idle threads would spin, on the cores that the server needs.
_QUIET_THREADS = {"OPENBLAS_THREAD_TIMEOUT": "4"}

_spares: dict[Path, subprocess.Popen[bytes]] = {}
"""A process that was started ahead of its job, by that job's file. There is one at most."""
_spares_lock = threading.Lock()


@dataclass(frozen=True)
class Job:
    """``state`` is running, done, failed, cancelled, or interrupted: its process died and recorded nothing."""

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


def launch(module: str, workspace: str, kind: str, arguments: Mapping[str, Any]) -> None:
    """Start a job in a process that runs ``module``, which must call ``await_go`` and then ``work``."""
    with exclusive(workspace), writing():
        if (job := job_of(workspace)) and job.state == "running":
            raise HcepError(f"Another job is working on '{workspace}'. Wait for it to finish, or cancel it.")
        with _spares_lock:
            process = _spares.pop(_path(workspace), None)
        if process is None or process.poll() is not None:
            process = _spawn(module, workspace, ())
        _path(workspace).with_suffix(".log").write_bytes(b"")
        _release(process, b"go\n")
        started = psutil.Process(process.pid).create_time()
        Job(workspace, kind, arguments, pid=process.pid, started=started, confined=bool(confinement())).save()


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
    return [job for path in sorted((home() / "jobs").glob("[!.]*.json")) if (job := job_of(path.stem))]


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


def await_go(modules: Sequence[str]) -> bool:
    """In a job's process: import, and wait for the job. False if none comes, or if the server has ended."""
    for module in modules:
        import_module(module)
    return bool(sys.stdin.readline())


def work(name: str, perform: Callable[[Job, Progress], Mapping[str, Any]]) -> None:
    """In a job's process: do the workspace's job, and record how it ended."""
    with writing():  # whoever started this process holds the lock until the job is on the disk
        job = job_of(name)
    if job is None:
        return
    if job.confined:
        os.environ[CONFINED] = "1"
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
            start_new_session=True,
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
