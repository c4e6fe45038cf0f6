"""Starting a job's process, at the click or ahead of it. Importing PyTorch and scikit-learn takes several seconds."""

import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

_SECONDS_SPARE = 300
# Idle threads would spin, on the cores that the server needs.
_QUIET_THREADS = {"OPENBLAS_THREAD_TIMEOUT": "4"}


class Program(NamedTuple):
    module: str
    """It calls ``await_go``, then hands the workspace to ``worker.work``."""
    workspace: str
    log: Path


_spares: dict[Program, subprocess.Popen[bytes]] = {}
_lock = threading.Lock()


def keep_spare(program: Program, modules: Sequence[str]) -> None:
    """Have a process import these and wait, for a few minutes. There is one spare at most."""
    with _lock:
        if program in _spares:
            return
        while _spares:
            _release(_spares.popitem()[1], b"")
        process = _spares[program] = _spawn(program, modules)
    timer = threading.Timer(_SECONDS_SPARE, _expire, (program, process))
    timer.daemon = True
    timer.start()


def _expire(program: Program, process: subprocess.Popen[bytes]) -> None:
    with _lock:
        if _spares.get(program) is process:
            _release(_spares.pop(program), b"")


def start(program: Program) -> subprocess.Popen[bytes]:
    with _lock:
        process = _spares.pop(program, None)
    if process is None or process.poll() is not None:
        process = _spawn(program, ())
    program.log.write_bytes(b"")
    _release(process, b"go\n")
    return process


def await_go(modules: Sequence[str]) -> bool:
    """In the new process. False if it is not needed after all, or if the server has ended."""
    for module in modules:
        import_module(module)
    return bool(sys.stdin.readline())


def _release(process: subprocess.Popen[bytes], word: bytes) -> None:
    if process.stdin:
        with suppress(OSError), process.stdin as pipe:
            pipe.write(word)


def works_on(command: Sequence[str], workspace: str) -> bool:
    """Whether a command line is one that ``_spawn`` makes for the workspace."""
    return any(module.startswith("hcep_core.") and name == workspace for module, name in pairwise(command))


def _spawn(program: Program, modules: Sequence[str]) -> subprocess.Popen[bytes]:
    packages = str(Path(__file__).resolve().parents[2])
    search_path = os.pathsep.join(filter(None, [packages, os.environ.get("PYTHONPATH")]))
    program.log.parent.mkdir(parents=True, exist_ok=True)
    with program.log.open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", program.module, program.workspace, *modules],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=_QUIET_THREADS | dict(os.environ) | {"PYTHONPATH": search_path},
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()
    return process
