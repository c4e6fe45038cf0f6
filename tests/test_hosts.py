"""What other machines would do, as far as this one can stand in for them."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from torch.overrides import TorchFunctionMode

from hcep_core import add_images, build_workspace, label_images
from hcep_core.concepts.hisae import HiSAE
from hcep_core.pursuit.solving import Pursuit
from hcep_core.runtime import devices as gpu_advice
from hcep_core.runtime import precision
from hcep_core.runtime.devices import Backend
from hcep_core.runtime.training import Run, Schedule, repeatably
from hcep_core.store.transfer import delete_workspace, rename_workspace
from hcep_core.store.workspace import read_workspace
from tests.samples import planted_embeddings, save_planted


@pytest.mark.parametrize(
    ("report", "built_for", "problem"),
    [
        (
            "Driver Version: 535.1  CUDA Version: 12.2",
            "13.0",
            "built for CUDA 13.0, but the GPU's driver runs only up to",
        ),
        ("Driver Version: 535.1  CUDA Version: 12.2", None, "built without CUDA"),
        ("Failed to initialize NVML", "13.0", "no working driver (Failed to initialize NVML)"),
    ],
)
def test_doctor_says_why_a_gpu_is_not_used(hcep, monkeypatch, report, built_for, problem):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpu_advice, "_driver_report", lambda: report)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", built_for)
    monkeypatch.setattr("hcep_core.tasks.doctor.unusable_gpu", gpu_advice.unusable_gpu.__wrapped__)
    monkeypatch.setattr(precision, "time_layers", lambda: dict.fromkeys(precision.PRECISIONS, 1.0))
    found = hcep("doctor")
    assert (found["device"], found["precision"]) == ("cpu", "float32")
    assert problem in found["problem"]
    assert found["command"]


def test_a_hisae_copies_nothing_to_the_cpu_as_it_steps():
    class Counting(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            calls[function.__name__] += 1
            return function(*arguments, **(options or {}))

    calls = Counter()
    x = torch.tensor(planted_embeddings()[0])
    with Counting():
        HiSAE(24, (4, 2), (1, 1)).learn(x, Schedule(30, 256, 2e-3), Run(), "", revive=True)
    assert calls["backward"] >= 30
    assert calls["cpu"] == calls["numpy"] == 0


def test_a_gpu_is_told_to_repeat_itself_only_while_it_trains():
    with repeatably("cuda"):
        assert torch.are_deterministic_algorithms_enabled()
    assert not torch.are_deterministic_algorithms_enabled()


def test_a_solver_halves_its_batch_when_memory_runs_out(planted, monkeypatch):
    workspace = read_workspace(planted)
    x = workspace.images.embeddings
    pursuit = Pursuit(workspace.tree, workspace.pursuit.fit, Backend("cpu:0"))
    solve = pursuit.solver("exact").solve

    def cramped(rows, limits):
        if len(rows) > 200:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return solve(rows, limits)

    monkeypatch.setattr(pursuit.solver("exact"), "solve", cramped)
    assert np.array_equal(pursuit.solve(x).answers, workspace.pursuit.solve(x).answers)


def test_the_compiled_omp_agrees_with_the_batched_one(planted):
    workspace = read_workspace(planted)
    x = workspace.images.embeddings
    compiled = workspace.pursuit.solve(x, "omp", max_steps=4)
    batched = workspace.pursuit.solve(x[::4], "omp", max_steps=4)
    assert np.array_equal(compiled.nodes[::4], batched.nodes)
    assert np.array_equal(compiled.answers[::4], batched.answers)
    assert np.allclose(compiled.coefficients[::4], batched.coefficients, atol=1e-3)


def test_nothing_open_or_mapped_is_moved(home, tmp_path, monkeypatch):
    """Windows refuses that."""
    moved = []

    def as_on_windows(move):
        def checked(source, target):
            mapped = re.findall(r" (/.*)", Path("/proc/self/maps").read_text())  # psutil would count their pages too
            held = [Path(path) for path in {*mapped, *(file.path for file in psutil.Process().open_files())}]
            assert not [path for path in held if path.is_relative_to(source) or path == target]
            moved.append(source)
            return move(source, target)

        return checked

    for name in ("rename", "replace"):
        monkeypatch.setattr(Path, name, as_on_windows(getattr(Path, name)))
    concepts = {"concepts": np.eye(320, 1), "concept_names": ["first"]}
    for _ in range(2):
        build_workspace(save_planted(tmp_path / "a.npz", **concepts), "w")
    add_images("w", save_planted(tmp_path / "b.npz"))
    label_images("w")
    rename_workspace("w", "v")
    label_images("v")
    delete_workspace("v")
    assert len(moved) > 8
