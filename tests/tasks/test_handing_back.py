"""From a labelling tool's export to a workspace, and back."""

import shutil

import numpy as np
import pandas
import pytest

from hcep_core import build_workspace, label_images
from hcep_core.backbones.images import decode_image
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks import localisation
from hcep_core.tasks.build.photos import photo_around
from tests import sources
from tests.sources import CLASSES, photos_of, put

PHOTOS = photos_of([[n % 3, (n + 1) % 3] for n in range(16)])


@pytest.mark.parametrize("form", ["folder", "zip", "file"])
def test_the_photo_around_a_box_is_found_inside_a_table(home, tmp_path, tiny_backbone, form):
    source = sources.hugging_face_boxes(tmp_path / "set", PHOTOS)
    forms = {"folder": source, "zip": shutil.make_archive(source, "zip", source), "file": next(source.glob("*.arrow"))}
    build_workspace(forms[form], "w", backbone=tiny_backbone, reading={"objects": True})
    photo = decode_image(photo_around(read_workspace("w"), 2))
    assert photo.size == (80, 60)
    assert np.argmax(photo.getpixel((24, 26))) == 1


def test_a_corrected_box_goes_back_and_the_source_stays(hcep, tmp_path, tiny_backbone):
    source = sources.coco(tmp_path / "set", PHOTOS)
    before = (source / "annotations/instances.json").read_bytes()
    assert hcep("build", source, "--name", "w", "--objects", "--backbone", tiny_backbone)["n_images"] == 32
    records = pandas.DataFrame(label_images("w"))
    assert records.groupby(records.file.str.partition("#")[0]).split.nunique().max() == 1
    assert records.facts[0] == {"photo": "p0.jpg"}
    assert decode_image(photo_around(read_workspace("w"), 1)).size == (80, 60)

    hcep("relabel", "w", put(tmp_path / "t.csv", "file,label\np0.jpg#1,otter\np1.jpg#2,(drop)\n"))
    hcep("labels", "w", "--as-source", tmp_path / "out")
    expected = {photo.name: photo.label for photo in PHOTOS} | {"p0": "otter"}
    assert sources.read_with_usual_library(sources.coco, tmp_path / "out") == expected
    assert hcep("build", tmp_path / "out", "--objects", "--dry-run")["n_images"] == 31
    assert (source / "annotations/instances.json").read_bytes() == before
    assert "is there already" in hcep("labels", "w", "--as-source", source, status=2)

    put(source / "annotations/instances.json", before.replace(b'"category_id": 7', b'"category_id": 5', 1))
    assert "The source has changed" in hcep("labels", "w", "--as-source", tmp_path / "again", status=2)
    assert not (tmp_path / "again").exists()


def test_boxes_score_the_heatmaps(hcep, tmp_path, tiny_backbone, planted, monkeypatch):
    build_workspace(sources.yolo(tmp_path / "set", PHOTOS), "w", backbone=tiny_backbone)
    for corner, share in {(1, 1): 1, (3, 3): 0}.items():
        heat = np.zeros((4, 4))
        heat[corner] = 1
        monkeypatch.setattr(localisation.Heatmaps, "of_nodes", lambda self, nodes, heat=heat: [heat])
        found = hcep("evaluate", "w", "--maps", "--method", "exact")["maps"]
        assert (found["n_images"], found["pointing"]) == (4, share)
    assert found["chance"] == pytest.approx(40 * 40 / (80 * 60), abs=0.02)
    assert "no boxes" in hcep("evaluate", planted, "--maps", "--method", "exact", status=2)


def test_a_models_probabilities_find_what_the_embeddings_cannot(hcep, tmp_path):
    rng = np.random.default_rng(0)
    true = np.arange(300) % 3
    labels = np.where(np.arange(300) < 9, (true + 1) % 3, true)
    np.savez(tmp_path / "a.npz", embeddings=rng.normal(size=(300, 8)), labels=labels, class_names=CLASSES[::-1])
    hcep("build", tmp_path / "a.npz", "--name", "w")
    assert not {own["row"] for own in hcep("review", "w")["suspects"][:9]} >= {0, 1, 2}

    pandas.DataFrame({"row": range(300), "pred": true}).to_csv(tmp_path / "p.csv", index=False)
    assert hcep("review", "w", "--predictions", tmp_path / "p.csv")["accuracy"] == pytest.approx(0.97)
    scores = pandas.DataFrame(rng.dirichlet([1, 1, 1], 300) * 0.3 + 0.7 * np.eye(3)[true], columns=CLASSES[::-1])
    scores.to_csv(tmp_path / "p.csv", index_label="row")
    suspects = hcep("review", "w", "--predictions", tmp_path / "p.csv")["suspects"][:9]
    assert {own["row"]: own["suggested"] for own in suspects} == {row: CLASSES[::-1][true[row]] for row in range(9)}


def test_predictions_under_unusual_headings_are_read_or_refused(hcep, tmp_path):
    true, files = np.arange(60) % 3, [f"{number}.jpg" for number in range(60)]
    embeddings = np.eye(8)[true] + np.random.default_rng(0).normal(0, 0.1, (60, 8))
    np.savez(tmp_path / "a.npz", embeddings=embeddings, labels=true, files=files, class_names=CLASSES[::-1])
    hcep("build", tmp_path / "a.npz", "--name", "w")
    pandas.DataFrame(np.eye(3)[true], files, ["p1", "p2", "p3"]).to_csv(tmp_path / "p.csv")
    assert hcep("review", "w", "--predictions", tmp_path / "p.csv")["accuracy"] == 1
    names = np.array(CLASSES[::-1])
    pandas.DataFrame({"file": files, "label": names[true], "net": names[true - 1]}).to_csv(tmp_path / "p.csv")
    assert "could be 'label', 'net'" in hcep("review", "w", "--predictions", tmp_path / "p.csv", status=2)
