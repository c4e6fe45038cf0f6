import csv
import json

import pytest

from hcep_core.concepts.discovery.recipes import guided, paper
from hcep_core.papers import concepts_paper, pursuit_paper
from hcep_core.pursuit.synthetic import Construction
from tests.samples import save_planted

CHART = 'id="chart-0"'


def test_reproduce_writes_reports_and_resumes(hcep, planted, tmp_path):
    command = ("reproduce", "beam-width", "--workspace", planted, "--out", tmp_path)
    assert [row["beam"] for row in hcep(*command)["rows"]] == [1, 2, 4, 8, 16, 32]
    assert CHART in (tmp_path / "beam-width.html").read_text(encoding="utf-8")
    assert (tmp_path / "beam-width.csv").read_text().startswith("dataset,method,beam")
    (step,) = (tmp_path / "steps").iterdir()
    step.write_text(json.dumps(json.loads(step.read_text())[:1]))
    assert len(hcep(*command)["rows"]) == 1


def test_reproduce_marks_what_was_not_run(hcep, planted, tmp_path):
    rows = hcep("reproduce", "few-shot", "--workspace", planted, "--out", tmp_path, "--seeds", 1)["rows"]
    assert all((row["accuracy"] is None) == ("not run" in row["dataset"]) == (row["paper"] is not None) for row in rows)


def test_the_synthetic_experiment_needs_no_workspace(hcep, tmp_path, monkeypatch):
    monkeypatch.setattr(pursuit_paper, "_CONSTRUCTIONS", [Construction(depth=2)])
    rows = hcep("reproduce", "synthetic", "--out", tmp_path)["rows"]
    assert {row["dataset"] for row in rows} == {"svd orientation, noise 1e-05"}
    assert max(row["recall"] for row in rows) > 0.9


def test_sparsity_and_geometry(hcep, planted, tmp_path):
    options = ("--workspace", planted, "--out", tmp_path)
    recalls = [row["recall"] for row in hcep("reproduce", "sparsity", *options)["rows"] if row["method"] == "exact"]
    assert recalls[0] <= 1 / 3 < recalls[1] <= 2 / 3 < recalls[2]
    rows = {row["measure"]: row for row in hcep("reproduce", "geometry", *options)["rows"]}
    assert rows["cones: half angle"]["ours"] < rows["cones: half angle"]["shuffled"]


def test_the_second_papers_five_experiments_share_their_models(
    hcep, tmp_path, monkeypatch, small_paper, shorten_training
):
    shorten_training(lambda schedule, stage: schedule == paper.Paper.plan.schedule)  # only the paper's scores are read
    monkeypatch.setattr(guided, "SIZES", (3,))
    hcep("build", save_planted(tmp_path / "a.npz"), "--name", "cub")
    options = ("--workspace", "cub", "--out", tmp_path, "--seeds", 1, "--autoencoder-epochs", 5)
    rows = {(row["dataset"], row["model"]): row for row in hcep("reproduce", "table-2", *options)["rows"]}
    assert rows["cub", "CEM"]["ours"] > 0.7
    assert rows["cub", "CEM"]["paper"] == 0.76
    assert rows["cub", "PCBM"]["note"] == "not run: needs a text encoder"
    assert rows["awa2", "CEM"].items() >= {"ours": None, "paper": 0.98, "note": "not run"}.items()

    monkeypatch.setattr(concepts_paper, "_train", lambda *arguments: 1 / 0)  # nothing may train again
    for name in ("table-1", "table-5"):
        found = hcep("reproduce", name, *options)["rows"]
        assert next(row["ours"] for row in found if row["model"] == concepts_paper.DEEP_HICEM) > 0.7
        assert len([*csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines())]) == len(found)
        assert "stopped at 5 epochs" in (tmp_path / f"{name}.html").read_text()
    for name in ("figure-2", "figure-3"):
        starts = {r["method"]: r["accuracy"] for r in hcep("reproduce", name, *options)["rows"] if not r["corrected"]}
        assert starts[concepts_paper.DEEP_HICEM] == rows["cub", concepts_paper.DEEP_HICEM]["ours"]
        assert CHART in (tmp_path / f"{name}.html").read_text(encoding="utf-8")


def test_curves_give_the_deviation_over_seeds(hcep, planted, tmp_path, monkeypatch):
    def train(workspace, what, seed, steps):
        return [{"model": what, "curves": {"discovered": [[0, 0.5], [2, 0.6 + seed / 5]]}}]

    monkeypatch.setattr(concepts_paper, "_train", train)
    start, end = hcep("reproduce", "figure-2", "--workspace", planted, "--out", tmp_path, "--seeds", 2)["rows"][:2]
    assert [start["deviation"], end["accuracy"], end["deviation"]] == pytest.approx([0, 0.7, 0.1])
