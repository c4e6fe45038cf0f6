import re
import shutil

import numpy as np
import pytest

import hcep_core
from hcep_core.store.images import ImageSet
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
    assert image_bytes(seed=50) in [path.read_bytes() for name, path in written.items() if "/warm › red/" in name]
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


def test_every_split_has_the_same_classes_for_torchvision(hcep, tmp_path, tiny_backbone):
    from torchvision.datasets import ImageFolder

    sizes = {"fruit/apple": 1, "fruit/pear": 6, "toy/train": 6}
    files = {
        f"{name}/{n}.gif": image_bytes(seed=n + len(name), format="GIF") for name in sizes for n in range(sizes[name])
    }
    hcep("build", write_folder(tmp_path / "d", files), "--name", "w", "--backbone", tiny_backbone)
    assert "allow_empty=True" in hcep_core.export_class_folders("w", tmp_path / "out")["warnings"][0]
    splits = [ImageFolder(split, allow_empty=True) for split in (tmp_path / "out").iterdir()]
    assert len(splits) > 1
    assert all(split.classes == ["Train", "fruit › apple", "fruit › pear"] for split in splits)
    assert np.bincount([target for split in splits for target in split.targets]).tolist() == [6, 1, 6]


@pytest.mark.parametrize("has_hashes", [True, False])
def test_a_replaced_file_is_not_filed_under_the_old_label(hcep, colours, table, tmp_path, monkeypatch, has_hashes):
    if not has_hashes:  # as earlier releases stored it
        monkeypatch.setattr(ImageSet, "contents", np.zeros(20, np.uint64))
    hcep("relabel", colours, table("file,label\nblue/0.png,red\n"))
    write_folder(tmp_path / "colours", {"cool/blue/0.png": image_bytes((9, 9, 9), 99)})
    report = hcep_core.export_class_folders(colours, tmp_path / "out")
    assert report["n_images"] == len(files_in(tmp_path / "out")) == 19
    assert "have changed since they were labelled" in report["warnings"][0]
    for _ in range(2):
        hcep("build", tmp_path / "colours", "--name", colours)
        assert hcep("labels", colours)[0]["label"] == "cool/blue"


def test_a_model_that_fails_on_a_whole_class_is_told_so_and_leads_its_report(hcep, tmp_path):
    x, labels = planted_embeddings(noise=0.15)
    np.savez(
        tmp_path / "a.npz", embeddings=x, labels=labels, prediction=np.where(labels == labels[0], labels[-1], labels)
    )
    hcep("build", tmp_path / "a.npz", "--name", "w")
    (group,) = hcep("review", "w")["weak_groups"]
    assert (group["name"], group["rows"], group["accuracy"], group["others_accuracy"]) == ("A1x", list(range(40)), 0, 1)
    hcep("report", "w", "--out", tmp_path / "report.html")
    lead = re.search(r'class="lead">(.*?)</p>', (tmp_path / "report.html").read_text(), re.DOTALL)[1]
    assert "your model's accuracy is <b>87.5%" in lead
