"""Datasets as they are downloaded: each image must come out with its own label and split."""

import io
import json

import pyarrow
import pyarrow.parquet
import pytest

from hcep_core import HcepError
from tests.datasets.forms import (
    ALL,
    HALVES,
    IMAGES,
    LABEL,
    NAMES,
    NUMBER,
    OTHERS,
    PARTS,
    PATH,
    SPLIT,
    TRAINING,
    WNIDS,
    fill,
    flat,
    images,
    labels,
    of,
    splits,
    table,
)  # fmt: skip
from tests.samples import tarred

NO_SPLIT = [None] * 24
CODES = [max(n % 6 - 3, 0) for n in ALL]
ONE_HOT = [", ".join(str(int(name == label)) for name in NAMES) for label in LABEL]
FOLDERS = images("{label}/{n}.png")


def per_split(name, header, row, **more):
    return {name.format(split): table(header, row, part, **more) for split, part in PARTS.items()}


def parquet(which, label_type):
    pictures = [{"bytes": IMAGES[n], "path": None} for n in which]
    content = pyarrow.table({"image": pictures, "label": [n // 6 if label_type is int else LABEL[n] for n in which]})
    features = json.dumps({"info": {"features": {"label": {"names": NAMES}}}})
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(content.replace_schema_metadata({"huggingface": features}), buffer, row_group_size=5)
    return buffer.getvalue()


def label_studio(n):
    result = {"value": {"choices": [LABEL[n]]}, "type": "choices"}
    return {
        "id": n,
        "data": {"image": f"/data/upload/1/0a1b2c3d-{n}.png"},
        "annotations": [{"id": 7, "result": [result]}],
    }


COCO = {
    "images": [{"id": n, "file_name": f"{n}.png"} for n in ALL],
    "annotations": [{"image_id": n, "category_id": n // 6} for n in [*ALL, 0]],
    "categories": [{"id": number, "name": name} for number, name in enumerate(NAMES)],
}
FORMS = {
    "prefixed splits": (images("seg_{half}/seg_{half}/{label}/{n}.png"), LABEL, HALVES),
    "suffixed splits": (images("{half}_images/{label}/{n}.png"), LABEL, HALVES),
    "splits with a year": (images("{split}2017/{label}/{n}.png"), LABEL, SPLIT),
    "splits in two words": (images("{word}/{label}/{n}.png", word=[f"Pets{s.title()}" for s in SPLIT]), LABEL, SPLIT),
    "doubled splits": (images("{half}/{half}/{label}/{n}.png"), LABEL, HALVES),
    "evaluation": (
        images("{word}/{label}/{n}.png", word=[h.replace("test", "evaluation") for h in HALVES]),
        LABEL,
        HALVES,
    ),
    "eval beside test": (
        images("{word}/{label}/{n}.png", word=[s.replace("val", "eval") for s in SPLIT]),
        LABEL,
        SPLIT,
    ),
    "images in each class": (images("{label}/images/{n}.png"), LABEL, NO_SPLIT),
    "one folder in each class": (images("{split}/{label}/raw/{n}.png"), LABEL, SPLIT),
    "masks beside images": (images("{label}/images/{n}.png") | images("{label}/masks/{n}.png"), LABEL, NO_SPLIT),
    "splits in paths": (
        images("{split}/{label}/{n}.png") | {"a.csv": table("file,label", "{split}/{label}/{n}.png,{label}")},
        LABEL,
        SPLIT,
    ),
    "splits as numbers": (flat("label,split", "{label},{code}", code=CODES), LABEL, SPLIT),
    "splits as 1 and 0": (flat("label,split", "{label},{code}", code=[int(not c) for c in CODES]), LABEL, HALVES),
    "splits as a flag": (flat("label,is_test", "{label},{code}", code=list(map(bool, CODES))), LABEL, HALVES),
    "splits under any heading": (flat("labels,data set", "{label},{split}"), LABEL, SPLIT),
    "split lists": (FOLDERS | per_split("meta/{}.txt", "", "{label}/{n}"), LABEL, SPLIT),
    "lists of numbers beside folders": (FOLDERS | per_split("{}.txt", "", "{label}/{n}.png {number}"), LABEL, SPLIT),
    "a table of splits": (
        flat("label", "{label}") | {"partition.csv": table("image_id,partition", "{n}.png,{code}", code=CODES)},
        LABEL,
        SPLIT,
    ),
    "ids": (images("train/a{n}.png") | {"labels.csv": table("id,breed", "a{n},{label}")}, LABEL, NO_SPLIT),
    "padded ids": (images("train/{n:05}.png") | {"a.csv": table("image,label", "{n},{label}")}, LABEL, NO_SPLIT),
    "ids that the test images have too": (
        images("train/{n}.png")
        | {f"test/{n}.png": b"" for n in ALL}
        | {"trainLabels.csv": table("id,label", "{n},{label}")},
        LABEL,
        NO_SPLIT,
    ),
    "names that each class has": (
        images("{label}/{k}.png", k=[n % 6 for n in ALL])
        | {"a.csv": table("file,label", "{k}.png,{label}", k=[n % 6 for n in ALL])},
        LABEL,
        NO_SPLIT,
    ),
    "files under any heading": (images("{n}.png") | {"a.csv": table("Foto,label", "{n}.png,{label}")}, LABEL, NO_SPLIT),
    "paths from another machine": (
        FOLDERS | {"a.csv": table("path,label", r"C:\Users\me\{label}\{n}.png,{label}")},
        LABEL,
        NO_SPLIT,
    ),
    "folders that are no classes": (
        images("part_{k}/{n}.png", k=[n % 2 for n in ALL]) | {"metadata.csv": table("image_id,dx", "{n},{label}")},
        LABEL,
        NO_SPLIT,
    ),
    "no header": (images("images/{n}.png") | {"a.csv": table("", "images/{n}.png,{label}")}, LABEL, NO_SPLIT),
    "a table a split": (
        images("images/{n}.png") | per_split("{}.csv", "file,label", "images/{n}.png,{label}"),
        LABEL,
        SPLIT,
    ),
    "metadata.csv": (
        images("{split}/{n}.png") | per_split("{}/metadata.csv", "file_name,label", "{n}.png,{label}"),
        LABEL,
        SPLIT,
    ),
    "metadata.jsonl": (
        images("{split}/{n}.png")
        | per_split("{}/metadata.jsonl", "", '{{"file_name": "{n}.png", "label": "{label}"}}'),
        LABEL,
        SPLIT,
    ),
    "parquet": (
        {f"data/{split}-00000-of-00001.parquet": parquet(part, int) for split, part in PARTS.items()},
        LABEL,
        SPLIT,
    ),
    "one-hot": (
        images("{split}/{n}.png")
        | per_split("{}/_classes.csv", "filename, " + ", ".join(NAMES), "{n}.png, {marks}", marks=ONE_HOT),
        LABEL,
        SPLIT,
    ),
    "label studio csv": (
        images("images/{n}.png")
        | {"export.csv": table("annotator,choice,id,image", "1,{label},{n},/data/upload/1/a1b2c3d0-{n}.png")},
        LABEL,
        NO_SPLIT,
    ),
    "label studio json": (
        images("{n}.png") | {"export.json": json.dumps(list(map(label_studio, ALL)))},
        LABEL,
        NO_SPLIT,
    ),
    "coco": (images("images/{n}.png") | {"annotations.json": json.dumps(COCO)}, LABEL, NO_SPLIT),
    "json by file": (images("{n}.png") | {"a.json": json.dumps({f"{n}.png": LABEL[n] for n in ALL})}, LABEL, NO_SPLIT),
    "numbers and names": (flat("label,class_name", "{number},{label}"), LABEL, NO_SPLIT),
    "numbers and a map": (
        flat("label", "{number}") | {"label_map.json": json.dumps(dict(enumerate(NAMES)))},
        LABEL,
        NO_SPLIT,
    ),
    "numbers and a list": (flat("label", "{number}") | {"classes.txt": "\n".join(NAMES)}, LABEL, NO_SPLIT),
    "numbers and a table": (
        flat("label", "{number}") | {"classes.csv": table("ClassId,Name", "{number},{label}", ALL[::6])},
        LABEL,
        NO_SPLIT,
    ),
    "numbers as floats": (flat("label", "{number}.0"), NUMBER, NO_SPLIT),
    "lists of one": (flat("labels", "['{label}']"), LABEL, NO_SPLIT),
    "arrows": (flat("label", "{group} > {label}"), PATH, NO_SPLIT),
    "ranks": (flat("species,class", "{label},{group}"), PATH, NO_SPLIT),
    "ranks and a label": (flat("family,label", "{group},{label}"), PATH, NO_SPLIT),
    "subcategory": (flat("category,subcategory", "{group},{label}"), PATH, NO_SPLIT),
    "levels alone": (flat("level 2,level 1", "{label},{group}"), PATH, NO_SPLIT),
    "a rank that cuts across": (flat("label,species", "{label},s{k}", k=[n % 3 for n in ALL]), LABEL, NO_SPLIT),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_image_gets_its_label_and_split(read_files, form):
    files, expected_labels, expected_splits = FORMS[form]
    dataset = read_files(files)
    assert len(dataset) == 24
    assert labels(dataset) == of(expected_labels)
    assert splits(dataset) == of(expected_splits)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.tar.gz", tarred(FOLDERS)),
        ("a.tar", tarred({f"./pets/{name}": data for name, data in FOLDERS.items()}, "w")),
        ("a.parquet", parquet(ALL, str)),
        ("train.txt", table("", "{label}/{n}.png {number}")),
        ("a.json", json.dumps([{"id": n, "image": f"/data/upload/1/{n}.png", "choice": LABEL[n]} for n in ALL])),
    ],
    ids=lambda value: value[:9] if isinstance(value, str) else "",
)
def test_one_file_as_the_source(read_files, name, data):
    assert labels(read_files(FOLDERS | {name: data}, name)) == of(LABEL)


def test_a_cut_or_escaping_tar(read_files):
    with pytest.raises(HcepError, match="not a readable tar"):
        read_files({"a.tgz": tarred(FOLDERS)[:9000]}, "a.tgz")
    dataset = read_files({"b.tgz": tarred(FOLDERS | {"../x/1.png": IMAGES[0]})}, "b.tgz")
    assert dataset.skipped == [{"file": "../x/1.png", "reason": "its path leads outside the tar"}]


def test_classes_that_only_sound_like_splits(read_files):
    names = ["bullet train", "test tube", "train", "train station"]
    dataset = read_files(images("{name}/{n}.png", name=[names[n // 6] for n in ALL]))
    assert (dataset.tree.classes, len(dataset)) == (names, 24)


@pytest.mark.parametrize("folder", ["test/unknown", "test/test", "test", "test_images/all"])
def test_unlabelled_test_images_are_left_out_and_listed(read_files, folder):
    dataset = read_files(images("train/{label}/{n}.png", TRAINING) | images(folder + "/{n}.png", OTHERS))
    assert labels(dataset) == of(LABEL, TRAINING)
    assert len(dataset.skipped) == 8
    assert folder in " ".join(dataset.warnings)


def test_masks_beside_a_split_are_no_images(read_files):
    dataset = read_files(images("train_images/{n}.png") | images("train_masks/{n}.png"))
    assert len(dataset) == len(dataset.skipped) == 24


def test_tiny_imagenet(read_files):
    files = images("train/{wnid}/images/{n}.png", TRAINING) | images("{split}/images/{n}.png", OTHERS)
    files["val/val_annotations.txt"] = table("", "{n}.png\t{wnid}\t0\t0\t31\t31", PARTS["val"])
    files |= {f"train/{WNIDS[n // 6]}/{WNIDS[n // 6]}_boxes.txt": f"{n}.png\t0\t0\t9\t9\n" for n in ALL[::6]}
    dataset = read_files(files | {"wnids.txt": "\n".join(WNIDS)})
    kept = [*TRAINING, *PARTS["val"]]
    assert labels(dataset) == {n: fill("{wnid}", n) for n in kept}
    assert splits(dataset) == of(SPLIT, kept)
    assert "banana" in dataset.tree.names


def test_waterbirds(read_files):
    rows = table("img_id,img_filename,y,split,place", "{id},{label}/{n}.png,{y},{code},{place}", code=CODES,
                 id=range(1, 25), y=[n // 12 for n in ALL], place=[n % 2 for n in ALL])  # fmt: skip
    dataset = read_files(FOLDERS | {"metadata.csv": rows})
    assert labels(dataset) == {n: str(n // 12) for n in ALL}
    assert splits(dataset) == of(SPLIT)
    assert dataset.concept_names == ["place"]


def test_a_competition_leaves_its_test_images_and_sample_answers_out(read_files):
    files = images("{half}_images/{n}.png") | {
        "train.csv": table("image,label", "{n}.png,{label}", TRAINING),
        "test.csv": table("image", "{n}.png", OTHERS),
        "sample_submission.csv": table("image,label", "{n}.png,apple", OTHERS),
    }
    dataset = read_files(files)
    assert labels(dataset) == of(LABEL, TRAINING)
    assert dataset.reading.unused_tables == ["sample_submission.csv", "test.csv"]
    assert "left out: 8, in 'test_images'" in " ".join(dataset.warnings)


@pytest.mark.parametrize(("name", "advice"), [("a.pt", "torch.load"), ("a.7z", "Unpack it"), ("a.xls", ".xlsx")])
def test_other_kinds_get_a_line_on_converting_them(read_files, name, advice):
    with pytest.raises(HcepError, match=advice):
        read_files({name: b"x"}, name)
