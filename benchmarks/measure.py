"""What the benchmarks share: timing, a home of their own, the public data, and printing against a target."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from tests.samples import REAL_DATA


def best_time(work: Callable[[], Any], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def report(what: str, measured: str, target: str = "") -> None:
    print(f"| {what} | {target} | {measured} |", flush=True)


def data_file(name: str) -> Path:
    if not (REAL_DATA / name).exists():
        raise SystemExit(f"This benchmark needs {name} in the folder that HCEP_DATA names.")
    return REAL_DATA / name


@contextmanager
def empty_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HCEP_HOME"] = folder
        yield Path(folder)


@contextmanager
def watching_memory(pid: int | None = None) -> Iterator[list[float]]:
    """A growing list of a process's resident gigabytes, twenty readings a second."""
    process = psutil.Process(pid)
    stop = threading.Event()
    readings = [process.memory_info().rss / 1e9]

    def watch() -> None:
        with suppress(psutil.Error):
            while not stop.wait(0.05):
                readings.append(process.memory_info().rss / 1e9)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield readings
    finally:
        stop.set()


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def run_command(*arguments: str) -> Cost:
    """Of ``hcep`` in a process of its own."""
    started = time.perf_counter()
    command = [str(Path(sys.executable).with_name("hcep")), *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process, watching_memory(process.pid) as memory:
        if process.wait():
            raise SystemExit(f"hcep {arguments[0]} failed")
    return Cost(time.perf_counter() - started, max(memory))
