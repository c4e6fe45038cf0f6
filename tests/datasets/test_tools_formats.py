"""Data as labelling tools, shard writers and models save it."""

import io
import json
import tarfile
import zipfile

import numpy as np
import pandas
import pytest
from PIL import Image, ImageDraw
from pycocotools import mask as masks

from hcep_core import HcepError, preview_source
from hcep_core.backbones.images import decode_image
from hcep_core.datasets.dataset import PROBABILITIES, SHAPES, label_texts
from hcep_core.datasets.readers.registry import read_source
from hcep_core.datasets.shapes import read_shapes
from tests import sources
from tests.samples import encoded, image_bytes, write_folder
from tests.sources import CLASSES, WITH_BOXES, photos_of, put

PHOTOS = photos_of([[0], [1, 0], [2], [0, 2, 2], [1], [2, 1]])
Y = np.arange(12) % 3
X = (np.eye(20)[Y] + np.random.default_rng(0).normal(0, 0.1, (12, 20))).astype(np.float32)
FILES = [f"p{n}.jpg" for n in range(12)]
NAMES = [CLASSES[k] for k in Y]


def by_stem(dataset, values):
    return {file.rpartition("/")[2].partition(".")[0]: value for file, value in zip(dataset.files, values, strict=True)}


@pytest.mark.parametrize("format", WITH_BOXES)
def test_objects_become_concepts_and_their_boxes_are_kept(tmp_path, format):
    format(tmp_path / "set", PHOTOS)
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for path in (tmp_path / "set").rglob("*.*"):
            archive.write(path, path.relative_to(tmp_path))
    for dataset in map(read_source, (tmp_path / "set", tmp_path / "set.zip")):
        assert dataset.concept_names == CLASSES
        assert by_stem(dataset, dataset.concepts.tolist())["p3"] == [1, 0, 1]
        first = read_shapes(by_stem(dataset, dataset.facts[SHAPES])["p3"])[0]
        assert first.box == pytest.approx((4 / 80, 6 / 60, 44 / 80, 46 / 60), abs=1e-4)
        passed_over = [warning for warning in dataset.warnings if "passed over" in warning]
        assert len(passed_over) == (format is sources.hugging_face_boxes)  # its dataset_info.json
        if format in (sources.yolo, sources.voc, sources.cvat):
            assert by_stem(dataset, dataset.split.tolist()) == {own.name: 2 * (own.split == "test") for own in PHOTOS}


@pytest.mark.parametrize(
    ("format", "file", "unused"),
    [
        (sources.yolo, "data.yaml", []),
        (sources.coco, "annotations/instances.json", ["info", "by", "iscrowd", "odd"]),
        (sources.cvat, "annotations.xml", ["wet"]),
        (sources.fiftyone, "labels.json", ["confidence"]),
    ],
)
def test_the_annotation_file_is_a_source_too_and_unused_fields_are_named(tmp_path, format, file, unused):
    dataset = read_source(format(tmp_path, PHOTOS) / file)
    assert by_stem(dataset, label_texts(dataset)) == {own.name: own.label for own in PHOTOS}
    assert dataset.reading.unused == unused


def test_a_voc_box_takes_the_mask_that_spans_it_in_any_order(tmp_path):
    sources.voc(tmp_path, PHOTOS)
    picture = Image.new("P", (80, 60))
    picture.putpalette(bytes(range(256)) * 3)
    draw = ImageDraw.Draw(picture)
    draw.polygon([(4, 6), (44, 6), (4, 46)], fill=2, outline=255)
    draw.ellipse((50, 4, 74, 28), fill=1, outline=255)
    put(tmp_path / "SegmentationObject/p3.png", encoded(picture, "PNG"))
    dataset = read_source(tmp_path)
    triangle, disc, unmarked = read_shapes(by_stem(dataset, dataset.facts[SHAPES])["p3"])
    shares = [shape.cover(80).sum() / shape._replace(mask="").cover(80).sum() for shape in (triangle, disc)]
    assert shares == pytest.approx([0.45, 0.72], abs=0.06)
    assert (unmarked.mask, len(dataset)) == ("", len(PHOTOS))
    assert not any("left out" in warning for warning in dataset.warnings)


def test_polygons_and_run_lengths_give_the_same_mask(tmp_path):
    path = sources.coco(tmp_path, PHOTOS[:3]) / "annotations/instances.json"
    covers = []
    for as_runs in (False, True):
        data = json.loads(path.read_text())
        if as_runs:
            (runs,) = masks.frPyObjects(data["annotations"][0]["segmentation"], 60, 80)
            data["annotations"][0]["segmentation"] = {"size": runs["size"], "counts": runs["counts"].decode()}
            del data["images"][0]["width"]
        path.write_text(json.dumps(data))
        covers.append(read_shapes(read_source(tmp_path).facts[SHAPES][0])[0].cover(40))
    assert covers[0].mean() == pytest.approx(40 * 40 / 2 / (80 * 60), abs=0.02)
    assert (covers[0] != covers[1]).mean() < 0.02


@pytest.mark.parametrize(
    ("line", "cause"), [("7 .5 .5 .2 .2", "has no class 7"), ("0 40 30 8 8", "from 0 to 1"), ("0 .5", "four numbers")]
)
def test_a_bad_yolo_line_is_named(tmp_path, line, cause):
    put(sources.yolo(tmp_path, PHOTOS) / "labels/train/p1.txt", f"\n{line}\n")
    with pytest.raises(HcepError, match=rf"p1.txt.* on line 2 .*{cause}"):
        read_source(tmp_path)


def test_inaturalists_ranks_are_the_tree(tmp_path):
    write_folder(tmp_path, {f"{n}/a.jpg": image_bytes(seed=n) for n in range(2)})
    ranks = {"supercategory": "Birds", "kingdom": "Animalia", "class": "Aves", "genus": "Ardea"}
    content = {
        "images": [{"id": n, "file_name": f"{n}/a.jpg"} for n in range(2)],
        "annotations": [{"id": n, "image_id": n, "category_id": n} for n in range(2)],
        "categories": [{"id": n, "name": name, **ranks} for n, name in enumerate(["alba", "cinerea"])],
    }
    put(tmp_path / "train.json", json.dumps(content))
    assert label_texts(read_source(tmp_path)) == ["Animalia/Aves/Ardea/alba", "Animalia/Aves/Ardea/cinerea"]


def test_celebas_lists_give_concepts_splits_and_people(tmp_path):
    write_folder(tmp_path / "img", {file: image_bytes(seed=n) for n, file in enumerate(FILES)})
    marks = [f"{file} {' 1' if n % 2 else '-1'}  {' 1' if n % 3 else '-1'}\n" for n, file in enumerate(FILES)]
    put(tmp_path / "Anno/list_attr_celeba.txt", "12\nHat Smiling \n" + "".join(marks))
    put(tmp_path / "Anno/identity_CelebA.txt", "".join(f"{file} {n // 2}\n" for n, file in enumerate(FILES)))
    put(tmp_path / "Eval/list_eval_partition.txt", "".join(f"{file} {n // 5}\n" for n, file in enumerate(FILES)))
    dataset = read_source(tmp_path)
    assert (dataset.concept_names, dataset.group, dataset.is_labelled) == (["Hat", "Smiling"], "person_id", False)
    assert by_stem(dataset, dataset.concepts.tolist())["p3"] == [1, 0]
    assert np.bincount(dataset.split).tolist() == [5, 5, 2]


def test_a_shard_with_class_numbers(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as shard:
        for n, k in enumerate([0, 1, -1]):
            for suffix, content in {"png": image_bytes(seed=n), "cls": str(k).encode()}.items():
                member = tarfile.TarInfo(f"./s{n}.{suffix}")
                member.size = len(content)
                shard.addfile(member, io.BytesIO(content))
    assert label_texts(read_source(tmp_path / "a.tar")) == ["0", "1", ""]


def test_a_dataset_on_the_hub_is_read_from_its_cache(tmp_path, monkeypatch, home):
    cached = tmp_path / "hub/datasets--lab--birds"
    sources.class_folders(cached / "snapshots" / ("a" * 40), PHOTOS)
    put(cached / "refs/main", "a" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert preview_source("hf:lab/birds")["classes"] == CLASSES
    with pytest.raises(HcepError, match="'lab/other' could not be fetched"):
        preview_source("https://huggingface.co/datasets/lab/other")


@pytest.mark.parametrize(
    ("convention", "numbers"),
    [
        ("a corner and a size", lambda a, b, c, d: [a, b, c - a, d - b]),
        ("two corners", lambda a, b, c, d: [a, b, c, d]),
        ("a centre and a size", lambda a, b, c, d: [(a + c) / 160, (b + d) / 120, (c - a) / 80, (d - b) / 60]),
    ],
)
def test_hugging_faces_boxes_are_read_in_the_convention_that_fits(tmp_path, convention, numbers):
    objects = [[{"bbox": numbers(*box), "label": CLASSES[k], "area": 1} for k, box in own.objects] for own in PHOTOS]
    frame = pandas.DataFrame({"image": [{"bytes": own.data()} for own in PHOTOS], "objects": objects})
    frame[:1].to_parquet(tmp_path / "a.parquet")  # its one box fits two conventions
    frame[1:].to_parquet(tmp_path / "b.parquet", index=False)
    dataset = read_source(tmp_path)
    boxes = [shape.box for text in dataset.facts[SHAPES] for shape in read_shapes(text)]
    expected = [box for photo in PHOTOS for _, box in photo.objects]
    assert np.allclose(np.multiply(boxes, (80, 60, 80, 60)), expected, atol=0.01)
    assert any(convention in warning for warning in dataset.warnings)
    assert dataset.reading.unused == ["area"]


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("a.parquet", {"embedding": [*X]}),
        ("a.parquet", {f"dim_{k}": X[:, k] for k in range(20)}),
        ("a.csv", {k: X[:, k] for k in range(20)}),
        ("a.csv", {"vector": X.tolist()}),
        ("a.csv", {"features": [*X]}),
        ("a.jsonl", {"clip": X.tolist()}),
    ],
)
def test_embeddings_in_a_table(tmp_path, name, columns):
    frame = pandas.DataFrame({"file": FILES, **columns, "label": NAMES})
    savers = {"parquet": frame.to_parquet, "csv": frame.to_csv}
    savers.get(name[2:], lambda path: frame.to_json(path, orient="records", lines=True))(tmp_path / name)
    put(tmp_path / "p1.jpg", image_bytes())
    dataset = read_source(tmp_path / name)
    assert (dataset.files, label_texts(dataset), dataset.read(1)) == (FILES, NAMES, image_bytes())
    assert np.allclose(dataset.embeddings, X, atol=1e-6)


@pytest.mark.parametrize("spell", [lambda row: row, lambda row: [row]])
def test_a_long_quantised_embedding_is_read_whole(tmp_path, spell):
    values = np.random.default_rng(0).integers(-128, 128, (12, 100))
    pandas.DataFrame({"embedding": [*map(spell, values.tolist())], "label": NAMES}).to_parquet(tmp_path / "a.parquet")
    assert np.array_equal(read_source(tmp_path / "a.parquet").embeddings, values)


@pytest.mark.parametrize("shape", [(12, 1, 20), (12, 20, 1, 1)])
def test_axes_of_length_one_are_ignored(tmp_path, shape):
    np.savez(tmp_path / "a.npz", X=X.reshape(shape), y=Y)
    assert np.array_equal(read_source(tmp_path / "a.npz").embeddings, X)


def test_a_folder_of_arrays_with_row_numbers(tmp_path):
    arrays = {"embeddings": X, "labels": Y, "train_idx": range(9), "val_idx": [7, 8], "test_idx": range(9, 12)}
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    dataset = read_source(tmp_path)
    assert dataset.split.tolist() == [0] * 7 + [1] * 2 + [2] * 3
    assert any("held out from training: 2" in warning for warning in dataset.warnings)


def test_numbers_without_a_header_and_volumes_are_refused_as_that(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.column_stack([X, Y]), delimiter=",")
    with pytest.raises(HcepError, match="Add a header row"):
        read_source(tmp_path / "a.csv")
    np.savez(tmp_path / "a.npz", images=np.ones((12, 9, 9, 9), np.uint8), labels=Y)
    with pytest.raises(HcepError, match="Of volumes"):
        read_source(tmp_path / "a.npz")


def test_a_refusal_lists_every_column(tmp_path):
    pandas.DataFrame({"embedding": [*X], "kind": NAMES, "box": [{"x": 1}] * 12}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(HcepError, match=r"'kind'.*'embedding'.*'box'"):
        read_source(tmp_path / "a.parquet")


@pytest.mark.parametrize("names", ["X_train y_train X_test y_test", "trainFeatures trainLabels testFeatures no"])
def test_arrays_by_split(tmp_path, names):
    arrays = dict(zip(names.split(), (X[:9], Y[:9], X[9:], Y[9:]), strict=True))
    arrays.pop("no", None)
    np.savez(tmp_path / "a.npz", **arrays)
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    for dataset in (read_source(tmp_path / "a.npz"), read_source(tmp_path / f"{names.split()[0]}.npy")):
        assert dataset.split.tolist() == [0] * 9 + [2] * 3
        assert np.array_equal(dataset.embeddings, X)
        assert label_texts(dataset)[8:10] == ["2", "0" if len(arrays) == 4 else ""]
    assert len(read_source(tmp_path / f"{names.split()[2]}.npy")) == 3


@pytest.mark.parametrize("shape", [(10, 14), (10, 14, 3), (3, 10, 14), (1, 10, 14)])
@pytest.mark.parametrize("scale", [np.uint8(255), np.float32(1)])
def test_arrays_of_pixels(tmp_path, shape, scale):
    pixels = (np.random.default_rng(0).random((12, *shape)) * scale).astype(scale.dtype)
    np.savez(tmp_path / "a.npz", train_images=pixels[:9], train_labels=Y[:9, None], test_images=pixels[9:])
    dataset = read_source(tmp_path / "a.npz")
    assert dataset.embeddings is None
    picture = decode_image(dataset.read(10))
    assert picture.size == (14, 10)
    assert np.asarray(picture).std() > 30


def test_the_marks_that_tools_use_for_no_label(tmp_path):
    write_folder(tmp_path, {f"{name}/a.png": image_bytes() for name in ("Unlabeled", "cat", "dog", "no_label")})
    assert label_texts(read_source(tmp_path)) == ["", "cat", "dog", ""]
    for labels, expected in {(0, 1, -1): ["0", "1", ""], (1, 1, -1): ["1", "1", "-1"]}.items():
        np.savez(tmp_path / "a.npz", embeddings=X[:3], labels=labels)
        assert label_texts(read_source(tmp_path / "a.npz")) == expected


def test_several_labels_in_a_cell_are_concepts_in_any_order(tmp_path):
    write_folder(tmp_path, {file: image_bytes() for file in FILES[:4]})
    pandas.DataFrame({"Image Index": FILES[:4], "Finding Labels": ["a|b", "b|a", "b", ""]}).to_csv(tmp_path / "t.csv")
    dataset = read_source(tmp_path)
    assert label_texts(dataset) == ["a|b", "a|b", "b", ""]
    assert np.array_equal(dataset.concepts, [[1, 1], [1, 1], [0, 1], [np.nan] * 2], equal_nan=True)


SCORES = 0.7 * np.eye(3)[Y[::-1]] + 0.1


@pytest.mark.parametrize(
    "columns",
    [
        {f"prob_{name}": SCORES[:, k] for k, name in enumerate(CLASSES)},
        {name: np.log(SCORES[:, k]) for k, name in enumerate(CLASSES)},
        {f"p{k}": 100 * SCORES[:, k] for k in range(3)},
        {"probabilities": SCORES.tolist()},
        {"y_pred": Y[::-1], "confidence": 0.8},
    ],
)
def test_predictions_as_models_write_them(tmp_path, columns):
    write_folder(tmp_path, {file: image_bytes() for file in FILES})
    pandas.DataFrame({"file": FILES, **columns, "true_label": NAMES}).to_csv(tmp_path / "t.csv", index=False)
    dataset = read_source(tmp_path)
    assert (label_texts(dataset), dataset.predictions) == (NAMES, NAMES[::-1])
    assert json.loads(dataset.facts[PROBABILITIES][0])[NAMES[-1]] == pytest.approx(0.8)


def test_the_likeliest_few_classes_as_timm_writes_them(tmp_path):
    write_folder(tmp_path, {file: image_bytes() for file in FILES})
    ranked = {f"index_{k}": (Y + k) % 3 for k in range(3)} | {"prob_0": 0.7, "prob_1": 0.2, "prob_2": 0.1}
    pandas.DataFrame({"filename": FILES, "label": NAMES, **ranked}).to_csv(tmp_path / "t.csv", index=False)
    assert read_source(tmp_path).predictions == NAMES


@pytest.mark.parametrize(
    "strays",
    [
        {"heron/p0.xml": ""},
        {"heron/p0.json": '{"x": 3, "y": 10}', "otter/p1.json": '{"x": 3, "y": 0}'},
        {f"{name}/p{n}.txt": f"{int(name == 'heron')} .5 .5 .2 .2" for n, name in enumerate(NAMES)},
        {"t.csv": "file,score_1,score_2,score_3\n" + "".join(f"{file},1.5,4,2\n" for file in FILES)},
    ],
)
def test_other_files_leave_class_folders_as_they_are(tmp_path, strays):
    write_folder(tmp_path, {f"{name}/{file}": image_bytes() for name, file in zip(NAMES, FILES, strict=True)})
    for name, content in strays.items():
        put(tmp_path / name, content)
    dataset = read_source(tmp_path)
    assert (dataset.tree.classes, len(dataset), dataset.predictions) == (CLASSES, 12, None)


def test_cocos_keypoints_and_a_second_yolo_set_are_kept_apart(tmp_path):
    instances = sources.coco(tmp_path / "coco", PHOTOS) / "annotations/instances.json"
    put(instances.with_stem("person_keypoints"), instances.read_text().replace('"category_id": 6', '"category_id": 5'))
    assert read_source(tmp_path / "coco").reading.tables == ["annotations/instances.json"]
    sources.yolo(tmp_path / "both/a", PHOTOS)
    put(sources.yolo(tmp_path / "both/b", PHOTOS) / "data.yaml", "names: [car, no, van]")
    assert set(read_source(tmp_path / "both").tree.classes) == {*CLASSES, "car", "no", "van"}
