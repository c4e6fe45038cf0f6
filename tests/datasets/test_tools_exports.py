"""Sets in several files, as CVAT, Datumaro and FiftyOne export them: all are read, and all follow an edit."""

import json

import numpy as np
import pandas
import pytest
import yaml
from lxml import etree

from hcep_core import HcepError
from hcep_core.datasets.dataset import SHAPES, label_texts
from hcep_core.datasets.readers.registry import read_source
from hcep_core.datasets.reading import Request
from hcep_core.datasets.shapes import read_shapes
from hcep_core.datasets.writers.copying import write_source
from tests import sources
from tests.datasets.test_round_trips import EVERY_CLASS, contents, labels_of, written
from tests.datasets.test_tools_formats import FILES, NAMES, X, Y
from tests.sources import photos_of, put

PHOTOS = photos_of(EVERY_CLASS)


@pytest.mark.parametrize("spell", [str, lambda folder: [str(folder)]])
def test_a_yolo_copy_does_not_point_at_the_source(tmp_path, spell):
    source = sources.yolo(tmp_path / "in", PHOTOS)
    settings = {
        "path": str(source),
        "train": spell("./images/train/"),
        "test": spell(source / "images/test"),
        "kept": 1,
    }
    put(source / "data.yaml", yaml.safe_dump(settings | {"names": sources.CLASSES}))
    assert contents(written(source, tmp_path / "same", {})) == contents(source)
    after = yaml.safe_load((written(source, tmp_path / "out", {"p0": "otter"}) / "data.yaml").read_text())
    assert after == {"train": spell("images/train"), "test": spell("images/test"), "kept": 1, "names": sources.CLASSES}


@pytest.mark.parametrize("lists", [("a", "b"), ("train", "valid")])
def test_yolos_lists_give_the_splits_and_follow_a_drop_into_the_copy(tmp_path, lists):
    source = sources.yolo(tmp_path / "in", PHOTOS)
    images = sorted(source.glob("images/*/*"), key=lambda path: path.name)
    for name, own in zip(lists, (images[:4], images[4:]), strict=True):
        put(source / f"{name}.txt", "".join(f"{path}\n" for path in own))
    stated = {"train": "a.txt", "val": "b.txt"} if "a" in lists else {}
    put(source / "data.yaml", yaml.safe_dump(stated | {"names": sources.CLASSES}))
    dataset = read_source(source)
    assert sorted(np.array(list(labels_of(dataset)))[dataset.split == 1]) == ["p4", "p5"]
    copy = written(source, tmp_path / "out", {"p4": None})
    assert (copy / f"{lists[1]}.txt").read_text() == "./images/train/p5.jpg\n"


def test_voc_sets_that_share_their_ids_stay_apart(tmp_path):
    sources.voc(tmp_path / "in/a", PHOTOS)
    sources.voc(tmp_path / "in/b", [own._replace(split="test" if own.name == "p1" else "train") for own in PHOTOS])
    put(tmp_path / "in/b/ImageSets/Main/test.txt", "p1.jpg\n")
    dataset = read_source(tmp_path / "in")
    tested = np.array(dataset.files)[dataset.split == 2].tolist()
    assert sorted(tested) == ["a/JPEGImages/p0.jpg", "a/JPEGImages/p4.jpg", "b/JPEGImages/p1.jpg"]
    write_source(tmp_path / "in", dataset, {dataset.files.index(tested[-1]): None}, Request(None, {}), tmp_path / "out")
    assert contents(tmp_path / "out/a") == contents(tmp_path / "in/a")
    assert (tmp_path / "out/b/ImageSets/Main/test.txt").read_text() == ""


def test_a_copy_of_a_hub_dataset_loads_without_a_dropped_image(tmp_path):
    import datasets

    rows = datasets.load_from_disk(sources.hugging_face_boxes(tmp_path / "saved", PHOTOS))
    rows.to_parquet(tmp_path / "in/data/train-0.parquet")
    counts = {"splits": [{"name": "train", "num_bytes": 1, "num_examples": 6}], "dataset_size": 1}
    put(tmp_path / "in/README.md", f"---\n{yaml.safe_dump({'dataset_info': counts})}---\nKept.\n")
    copy = written(tmp_path / "in", tmp_path / "out", {"p0": None})
    assert len(datasets.load_dataset(str(copy), cache_dir=tmp_path / "cache", split="train")) == 5
    assert (copy / "README.md").read_text().endswith("Kept.\n")


def test_an_objects_number_changes_with_its_name(tmp_path):
    source = sources.image_folder_boxes(tmp_path / "in", PHOTOS)
    frame = pandas.read_json(source / "metadata.jsonl", lines=True)
    for objects in frame.objects:
        objects["category_id"] = list(map(sources.CLASSES.index, objects["category"]))
    frame.to_json(source / "metadata.jsonl", orient="records", lines=True)
    after = pandas.read_json(written(source, tmp_path / "out", {"p0": "otter"}) / "metadata.jsonl", lines=True)
    assert (after.objects[0]["category"], after.objects[0]["category_id"]) == (["otter"], [1])


def test_arrays_of_row_numbers_give_the_splits_and_follow_a_drop(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, labels=NAMES, files=FILES, train_idx=np.arange(2, 11), test_idx=[11, 0, 1])
    assert read_source(tmp_path / "a.npz").split.tolist() == [2, 2, *[0] * 9, 2]
    copy = np.load(written(tmp_path / "a.npz", tmp_path / "out", {"p1": None, "p5": None}))
    assert copy["files"][copy["test_idx"]].tolist() == [FILES[11], FILES[0]]
    assert copy["files"][copy["train_idx"]].tolist() == [*FILES[2:5], *FILES[6:11]]


@pytest.fixture
def coco_in_parts(tmp_path):
    """Each split's boxes twice, its tags, and its bare images."""
    whole = sources.coco(tmp_path / "in", PHOTOS) / "annotations/instances.json"
    data = json.loads(whole.read_text())
    whole.unlink()
    data["categories"].append({"id": 9, "name": "wet"})
    for split, images in {"train": data["images"][:4], "val": data["images"][4:]}.items():
        boxes = [own for own in data["annotations"] if own["image_id"] in [image["id"] for image in images]]
        tags = [{"id": 99, "image_id": float(images[0]["id"]), "category_id": "9"}]
        for kind, annotations in {"instances": boxes, "stuff": boxes, "labels": tags, "image_info": []}.items():
            put(
                whole.with_name(f"{kind}_{split}.json"),
                json.dumps(data | {"images": images, "annotations": annotations}),
            )
    return tmp_path / "in"


def test_cocos_tags_and_repeated_boxes_are_one_set(coco_in_parts, tmp_path):
    expected = {photo.name: photo.label for photo in PHOTOS} | {"p0": "wet", "p4": "wet"}
    assert labels_of(read_source(coco_in_parts)) == expected
    copy = written(coco_in_parts, tmp_path / "boxes", {"p1#1": "pike", "p3#2": None}, objects=True)
    files = {path.stem: json.loads(path.read_text()) for path in copy.glob("annotations/*")}
    assert files["instances_train"] == files["stuff_train"]
    assert files["instances_val"]["categories"][-1] == {"id": 10, "name": "pike"}
    assert labels_of(read_source(copy)) == expected | {"p1": "pike"}
    copy = written(coco_in_parts, tmp_path / "whole", {"p0": None})
    assert not any("p0.jpg" in path.read_text() for path in copy.glob("annotations/*"))


def test_cvats_splits_all_gain_a_new_class_and_a_mask_of_the_whole_image_is_tightened(tmp_path):
    source = sources.cvat(tmp_path / "in", PHOTOS)
    text = (source / "annotations.xml").read_text()
    mask = f'<mask label="otter" left="0" top="0" width="80" height="60" rle="{6 * 80 + 8}, 8, {54 * 80 - 16}"/>'
    start, rest = text.split("\n", 1)
    first, others = rest.split("\n", 1)
    put(source / "annotations.xml", start + others)
    put(source / "more.xml", f"{start}{first.replace('</image>', mask)}</image></annotations>")
    dataset = read_source(source)
    shapes = dict(zip(labels_of(dataset), dataset.facts[SHAPES], strict=True))
    assert read_shapes(shapes["p0"])[1].box == pytest.approx((0.1, 0.1, 0.2, 7 / 60), abs=1e-4)
    copy = written(source, tmp_path / "out", {"p1": "pike"})
    assert etree.parse(copy / "more.xml").xpath("//label/name/text()")[-1] == "pike"


@pytest.mark.parametrize("has_boxes", [False, True])
def test_vocs_lists_of_classes_are_tags(tmp_path, has_boxes):
    source = sources.voc(tmp_path / "in", PHOTOS)
    for path in [] if has_boxes else source.glob("Annotations/*"):
        path.unlink()
    tags = {photo.name: ["day", "night"][number % 2] for number, photo in enumerate(PHOTOS)}
    for tag in ("day", "night"):
        for split in ("train", "test"):
            lines = [f"{own.name} {1 if tags[own.name] == tag else -1:2d}\n" for own in PHOTOS if own.split == split]
            put(source / f"ImageSets/Main/{tag}_{split}.txt", "".join(lines))
    put(source / "labelmap.txt", "day:1,2,3::\nnight:4,5,6::")
    dataset = read_source(source)
    assert (labels_of(dataset), sorted(dataset.split)) == (tags, [0, 0, 0, 0, 2, 2])
    copy = written(source, tmp_path / "out", {"p0": "dusk", "p1": "day", "p2": None})
    assert labels_of(read_source(copy)) == {"p0": "dusk", "p1": "day", "p3": "night", "p4": "day", "p5": "night"}
    assert (copy / "labelmap.txt").read_text().splitlines()[2].startswith("dusk:")
    if has_boxes:
        copy = written(source, tmp_path / "boxes", {"p0#1": "pike"}, objects=True)
        assert (copy / "ImageSets/Main/pike_test.txt").read_text() == "p0 -1\np4 -1\n"


def test_a_shards_number_and_name_of_a_class_change_together(tmp_path):
    for photo in PHOTOS:
        put(tmp_path / f"in/{photo.name}.jpg", photo.data())
        put(tmp_path / f"in/{photo.name}.cls", str(photo.objects[0][0]))
        put(tmp_path / f"in/{photo.name}.json", json.dumps({"label": photo.objects[0][0], "class_name": photo.label}))
    copy = written(tmp_path / "in", tmp_path / "out", {"p0": "otter"})
    assert (copy / "p0.cls").read_text() == "1"
    assert json.loads((copy / "p0.json").read_text()) == {"label": 1, "class_name": "otter"}


def test_datumaros_own_format_is_refused_and_not_misread(tmp_path):
    items = [{"image": {"path": f"{own.name}.jpg"}, "annotations": [{"label_id": 1}]} for own in PHOTOS]
    source = sources.fiftyone(tmp_path, PHOTOS)
    put(source / "labels.json", json.dumps({"dm_format_version": "1.0", "items": items}))
    with pytest.raises(HcepError, match="Datumaro's own format"):
        read_source(source)


@pytest.mark.parametrize("training", ["train.npz", "train/features.npy"])
def test_a_folder_of_arrays_by_split(tmp_path, training):
    for split, rows in {"train": slice(9), "test": slice(9, None)}.items():
        path = put(tmp_path / "in" / training.replace("train", split), b"")
        if path.suffix == ".npz":
            np.savez(path, features=X[rows], labels=Y[rows], files=FILES[rows])
        else:
            for name, array in {"features": X, "labels": Y, "files": FILES}.items():
                np.save(path.with_stem(name), array[rows])
    assert read_source(tmp_path / "in").split.tolist() == [0] * 9 + [2] * 3
    assert any("give the folder" in warning for warning in read_source(tmp_path / "in" / training).warnings)
    copy = written(tmp_path / "in", tmp_path / "out", {"p10": "0", "p0": None})
    assert label_texts(read_source(copy)) == [*map(str, [*Y[1:10], 0, Y[11]])]


def test_arrays_without_a_split_train_beside_those_for_testing(tmp_path):
    np.savez(tmp_path / "a.npz", X=X[:9], y=Y[:9], X_test=X[9:], y_test=Y[9:])
    assert read_source(tmp_path / "a.npz").split.tolist() == [0] * 9 + [2] * 3


def test_labels_in_the_folders_of_a_partitioned_table_and_files_in_its_index(tmp_path):
    frame = pandas.DataFrame(X, FILES).add_prefix("embedding[").add_suffix("]").assign(label=NAMES)
    frame.to_parquet(tmp_path / "set", partition_cols=["label"])
    frame.to_csv(tmp_path / "set.csv")
    for source in ("set", "set.csv"):
        dataset = read_source(tmp_path / source)
        assert dict(zip(dataset.files, label_texts(dataset), strict=True)) == dict(zip(FILES, NAMES, strict=True))
