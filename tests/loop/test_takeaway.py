import re
import shutil

import numpy as np
import pytest

import hcep_core
from tests.samples import image_bytes, photos, planted_embeddings, write_folder, write_zip

X, _ = planted_embeddings(noise=0.15)


def files_in(folder):
    return {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}


@pytest.mark.usefixtures("brief_networks")
def test_the_models_give_the_workspaces_answers_without_it(hcep, coarse, home, tmp_path):
    hcep("adopt", coarse)
    hcep("retrain", coarse)
    opened = hcep_core.open_workspace(coarse)
    explained = opened.explain(X)
    corrected = opened.intervene(X, {"A": 0})
    classifier, concept_model = hcep("models", coarse, "--out", tmp_path / "out")["files"]
    shutil.rmtree(home)

    estimator = hcep_core.load_classifier(classifier)
    assert estimator.predict(X).tolist() == [each.leaf for each in explained]
    assert estimator.explain(X) == explained
    model = hcep_core.DeepHiCEM.load(concept_model)
    logits = model(X, {"A": 0}).logits
    assert [model.classes[number] for number in logits.argmax(1)] == corrected.labels
    assert np.allclose(logits.softmax(1).detach(), corrected.probabilities, atol=1e-5)
    with pytest.raises(hcep_core.HcepError, match="holds DeepHiCEM"):
        hcep_core.load_classifier(concept_model)


@pytest.mark.parametrize("flags", [[], ["--copy"]])
def test_class_folders_build_into_the_same_labels(hcep, colours, table, tmp_path, tiny_backbone, flags):
    hcep(
        "add", colours, write_folder(tmp_path / "more", {"0.png": image_bytes(seed=50), "1.png": image_bytes(seed=51)})
    )
    hcep("relabel", colours, table("row,label\n0,red\n1,(drop)\n20,red\n"))
    records = hcep("labels", colours, "--folders", tmp_path / "out", *flags)
    written = files_in(tmp_path / "out")
    assert len(written) == 20
    assert {path.is_symlink() for path in written.values()} == {not flags}
    assert image_bytes(seed=50) in [path.read_bytes() for name, path in written.items() if "/warm/red/" in name]
    hcep("build", tmp_path / "out", "--name", "again", "--backbone", tiny_backbone)
    again = sorted((record["label"], record["split"] == "test") for record in hcep("labels", "again"))
    assert again == sorted((record["label"], record["split"] == "test") for record in records if record["label"])
    assert "is there already" in hcep("labels", colours, "--folders", tmp_path / "out", status=2)


def test_no_class_name_leads_outside_the_folder(hcep, colours, table, tmp_path):
    hcep("relabel", colours, table("row,label\n0,../../up\n1,..\n2,a:b*\n"), "--new-classes")
    hcep("labels", colours, "--folders", tmp_path / "deep/out")
    assert len(files_in(tmp_path / "deep/out")) == 20


def test_folders_need_the_originals(hcep, tmp_path, tiny_backbone):
    source = write_zip(tmp_path / "a.zip", photos())
    hcep("build", source, "--name", "w", "--backbone", tiny_backbone)
    moved = source.rename(tmp_path / "moved.zip")
    assert "--from" in hcep("labels", "w", "--folders", tmp_path / "out", status=2)
    assert not list(tmp_path.glob(".*")) + list(tmp_path.glob("out"))
    hcep("labels", "w", "--folders", tmp_path / "out", "--from", moved)
    assert sorted(path.read_bytes() for path in files_in(tmp_path / "out").values()) == sorted(photos().values())


def test_the_report_is_self_contained_and_text_stays_text(hcep, colours, table, tmp_path):
    hcep("relabel", colours, table("row,label\n0,<script>x {{ 7*7 }}\n"), "--new-classes")
    hcep("report", colours, "--out", tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    assert "<script" not in html
    assert "&lt;script&gt;x {{ 7*7 }}" in html
    assert "20 images in 5 classes" in html
    assert {link[:16] for link in re.findall(r'(?:src|href)="([^"]*)', html)} == {"data:image/webp;"}
    assert str(tmp_path) not in html
