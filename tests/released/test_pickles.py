"""Estimators that version 1.0 pickled still load, and answer as they did.

Running this file, with that version (commit 1227179) on the path, made the fixture. Never make it with a later one.
"""

import pickle
import subprocess
import sys
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest

from hcep_core import HierarchicalPursuit

FIXTURE = Path(__file__).parents[1] / "fixtures" / "estimators-1.0.pickle"
METHODS = ["exact", "hierarchical-omp", "omp", "hierarchical-nn", "nearest"]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def answers(model, x):
    steps = [step for explanation in model.explain(x) for step in explanation.steps]
    return {
        "labels": model.predict(x).tolist(),
        "steps": [step.id for step in steps],
        "step numbers": [number for step in steps for number in astuple(step)[2:]],
        "probabilities": model.predict_proba(x).ravel().tolist(),
        "codes": model.transform(x).ravel().tolist(),
    }


@pytest.mark.parametrize("state", ["fitted", "used"])
@pytest.mark.parametrize("method", METHODS)
def test_a_released_estimator_answers_as_it_did(method, state):
    stored = pickle.loads(FIXTURE.read_bytes())
    model = pickle.loads(stored[method][state])
    saved_again = pickle.dumps(model)
    assert b"old_pickles" not in saved_again
    for loaded in (model, pickle.loads(saved_again)):
        for name, found in answers(loaded, stored["x"]).items():
            assert found == pytest.approx(stored[method]["answers"][name], abs=1e-4), name


def test_it_loads_with_nothing_imported_first():
    script = """
import pickle, sys
stored = pickle.load(open(sys.argv[1], "rb"))
assert pickle.loads(stored["omp"]["used"]).predict(stored["x"]).tolist() == stored["omp"]["answers"]["labels"]
"""
    subprocess.run([sys.executable, "-c", script, FIXTURE], check=True, cwd=Path(__file__).parents[2])


def make_fixture():
    rng = np.random.default_rng(0)
    labels = np.repeat(["a/b", "a/c", "d/e", "d/f", "g"], 8)
    x = rng.normal(size=(5, 6)).repeat(8, axis=0) + rng.normal(0, 0.7, (40, 6))
    stored = {"x": x[::7].tolist()}
    for method in METHODS:
        model = HierarchicalPursuit(method=method, device="cpu").fit(x, labels)
        stored[method] = {"fitted": pickle.dumps(model)}
        stored[method]["answers"] = answers(model, stored["x"])
        stored[method]["used"] = pickle.dumps(model)
    FIXTURE.write_bytes(pickle.dumps(stored))


if __name__ == "__main__":
    make_fixture()
