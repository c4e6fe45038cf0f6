"""Auditing and repairing a model that has taken a planted shortcut, beside one that has not."""

import shutil

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

import hcep_core
from hcep_core.backbones.openclip import OpenClipBackbone
from hcep_core.concepts.parts import fit
from hcep_core.datasets.dataset import TEST
from hcep_core.store.audit import read_audit, read_verdicts, save_verdict
from hcep_core.store.labels import Action
from hcep_core.store.workspace import read_workspace
from tests.baited import BAITED, CLEAN, save_onnx, write_baited
from tests.samples import record_for
from tests.scenes import own_colours


@pytest.fixture
def marked(home, tiny_backbone, brief_networks, tmp_path, monkeypatch):
    monkeypatch.setattr(OpenClipBackbone, "patch_features", own_colours)
    monkeypatch.setattr(fit, "_ATOMS", 12)
    hcep_core.build_workspace(write_baited(tmp_path / "photos"), "w", backbone=tiny_backbone)
    return np.array(["marked" in file for file in read_workspace("w").images.files()])


def like(marked, findings):
    return [own for own in findings if f1_score(marked, np.isin(np.arange(len(marked)), own["rows"])) > 0.9]


def test_the_shortcut_is_found_shown_everywhere_and_repaired(hcep, marked, tmp_path):
    model = save_onnx(tmp_path / "net.onnx", BAITED)
    report = hcep("audit", "w", "--model", model)
    found = next(own for own in report["findings"] if own["label"] == "blue" and own["concept"].startswith("Part"))
    assert like(marked, [found]) and report["accuracy"] == 0.5
    assert 0.5 < found["interval"][0] < found["effect"] < found["interval"][1]
    assert found["removal"]["after"] < 0.2 and found["removal"]["control"] > 0.8
    assert found["concept"] in [own["path"] for own in hcep("concepts", "w") if own["origin"] == "part"]

    records = hcep("labels", "w")
    assert [own["prediction"] == "blue" for own in records] == marked.tolist()
    assert all(own["confidence"] > 0.8 for own in records)
    assert hcep("compare", "w:model", "w")["first"]["accuracy"] == 0.5
    save_verdict("w", found["key"], "shortcut")
    hcep_core.export_report("w", tmp_path / "report.html")
    assert "Judged a shortcut" in (tmp_path / "report.html").read_text()
    assert "hardly vary" in hcep("audit", "w", "--std", "255")["problem"]
    record_for(read_workspace("w"), "Dropped", found["rows"][:1], Action.DROP)
    again = hcep("audit", "w", "--class", "blue")["findings"]
    assert read_verdicts(read_workspace("w")).keys() == {found["key"]} <= {own["key"] for own in again}
    assert found["key"] in [own["key"] for own in hcep("audit", "w", "--class", "green")["findings"]]
    hcep("undo", "w", "2")

    original = model.read_bytes()
    assert "there already" in hcep("repair", "w", "--ignore", found["concept"], "--out", tmp_path, status=2)
    assert "No concept" in hcep(
        "repair", "w", "--ignore", found["concept"], "wheel", "--out", tmp_path / "out", status=2
    )
    repair = hcep("repair", "w", "--ignore", found["concept"], "--out", tmp_path / "out")
    assert repair["before"] == {"accuracy": 0.5, "worst_group": 0} and repair["after"]["worst_group"] == 1
    assert {(own["label"], bool(own["has"])) for own in repair["collect"]} == {("blue", False), ("green", True)}
    assert model.read_bytes() == original and repair["files"] == [str(tmp_path / "out/net.onnx")]

    repaired = hcep("audit", "w", "--model", repair["files"][0])
    assert repaired["accuracy"] == 1 and repaired["findings"] and not like(marked, repaired["findings"][:1])
    save_onnx(repair["files"][0], BAITED)
    assert "has changed" in hcep("repair", "w", "--ignore", found["concept"], "--out", tmp_path / "again", status=2)


def test_a_workspace_that_cannot_train_a_concept_model_is_audited_by_parts_alone(hcep, marked, tmp_path):
    record_for(
        read_workspace("w"), "No test images", np.flatnonzero(read_workspace("w").images.split == TEST), Action.DROP
    )
    report = hcep("audit", "w", "--model", save_onnx(tmp_path / "net.onnx", BAITED))
    is_kept = ~read_workspace("w").labelling.dropped
    assert any(own["concept"].startswith("Part") for own in like(marked & is_kept, report["findings"]))
    assert report["split"] == "all" and "this audit alone" in report["notes"][-1]
    hcep("undo", "w", "1")
    assert "Audit the model again" in hcep("repair", "w", "--ignore", "Part 1", "--out", tmp_path / "out", status=2)


def test_a_clean_module_relies_on_its_squares_and_on_a_taught_concept_alike(marked, tmp_path):
    model = torch.nn.Sequential(
        torch.nn.ReLU(), torch.nn.AdaptiveMaxPool2d(1), torch.nn.Flatten(), torch.nn.Linear(3, 2)
    )
    model[3].load_state_dict({"weight": torch.tensor(CLEAN)[:, :3], "bias": torch.zeros(2)})
    report = hcep_core.audit_model("w", model, size=48, classes=["Blue", "Green"])
    is_blue = np.array([own["label"] == "blue" for own in hcep_core.label_images("w")])
    assert {own["label"] for own in report["findings"]} == {"blue", "green"}
    assert like(is_blue, report["findings"]) and not like(marked, report["findings"])

    with pytest.raises(hcep_core.HcepError, match="pass that again"):
        hcep_core.repair_model("w", report["findings"][0]["concept"], tmp_path / "out")
    rows = np.arange(0, 120, 3)
    hcep_core.teach_concept("w", "red", yes=rows[marked[rows]].tolist(), no=rows[~marked[rows]].tolist())
    model[3].load_state_dict({"weight": torch.tensor(BAITED)[:, :3], "bias": torch.tensor(BAITED)[:, 3]})
    assert hcep_core.audit_model("w", model, size=48, labels=["blue"])["findings"][0]["effect"] > 0.5
    assert hcep_core.repair_model("w", "red", tmp_path / "out", model=model)["after"]["worst_group"] == 1


def test_what_looks_like_a_mistake_is_no_finding_and_a_table_gives_candidates(hcep, marked, tmp_path, monkeypatch):
    def audit(layer, *options, status=0):
        return hcep("audit", "w", "--model", save_onnx(tmp_path / "net.onnx", layer), *options, status=status)

    untrained = audit(np.random.default_rng(0).normal(0, 0.001, (2, 4)))
    assert "hardly vary" in untrained["problem"] and not untrained["findings"]
    assert "fewer than two match" in audit([*CLEAN, CLEAN[0]], status=2)
    assert "no one class" in audit(CLEAN, "--match", "0=grey", status=2)
    assert "0=green, 1=blue" in audit(CLEAN[::-1])["problem"]
    assert "prediction" not in hcep("labels", "w")[0] and read_workspace("w").status("concepts") == "missing"
    matched = hcep("audit", "w", "--match", "0=green", "--match", "1=Blue")
    assert matched["accuracy"] == 1 and [own["label"] for own in matched["matching"]] == ["green", "blue"]

    hcep_core.build_workspace(tmp_path / "photos", "w")
    assert read_workspace("w").manifest["model"]["match"] and read_audit(read_workspace("w"))
    hcep_core.export_workspace("w", tmp_path / "w.hcep")
    assert read_workspace(hcep_core.import_workspace(tmp_path / "w.hcep")).manifest["model"] is None
    with monkeypatch.context() as patch:
        patch.setenv("HCEP_CONFINED", "1")
        for model in (tmp_path / "net.onnx", "microsoft/resnet-50"):
            assert "visitors from the network" in hcep("audit", "w", "--model", model, status=2)
    shutil.rmtree(tmp_path / "photos")
    assert "not where they were" in hcep("audit", "w", status=2)

    lines = [f"{row},{int(has)}" for row, has in enumerate(marked) if row]
    (tmp_path / "answers.csv").write_text("\n".join(["row,prediction", *lines]))
    assert "--match" in hcep("audit", "w", "--predictions", tmp_path / "answers.csv", "--match", "7=blue", status=2)
    report = hcep("audit", "w", "--predictions", tmp_path / "answers.csv", "--match", "0=green", "--match", "1=blue")
    assert hcep("labels", "w")[0]["prediction"] is None
    assert (
        report["accuracy"] == pytest.approx(0.5, abs=0.02)
        and not report["findings"]
        and "nothing can be proved" in report["notes"][-1]
    )
    assert like(marked, report["candidates"])[0]["label"] == "blue"

    accuracy = hcep("compare", "w:model", "w")["first"]["accuracy"]
    blue = [own["row"] for own in hcep("labels", "w") if own["label"] == "blue"]
    for half in (0, 1):
        record_for(read_workspace("w"), "Split", blue[half::2], Action.LABEL, f"blue/{half}")
    assert hcep("compare", "w:model", "w")["first"]["accuracy"] == accuracy
