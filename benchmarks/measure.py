"""What the benchmarks share: timing, a home of their own, the public data, and printing against a target."""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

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
    process, stop = psutil.Process(pid), threading.Event()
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
