"""What resembles a split, a label or a table of images, and is one or is not."""

import json

import numpy as np
import pytest

from hcep_core import HcepError
from tests.datasets.forms import (
    ALL,
    GROUP,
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
    flat,
    images,
    labels,
    of,
    saved,
    splits,
    table,
)

NO_SPLIT = [None] * 24
FOLDERS = images("{label}/{n}.png")
LOOSE = images("images/{n}.png")
NUMBERED = flat("label", "{number}")
CLASSES = ALL[::6]
TRAIN_FOLDERS = images("train/{label}/{n}.png", TRAINING) | images("test/{n}.png", OTHERS)
X = np.random.default_rng(0).normal(size=(24, 8))
NUMBERS = np.arange(24) // 6


def by_split(*cells):
    return [dict(zip(PARTS, cells, strict=True))[split] for split in SPLIT]


def by_class(*cells):
    return [cells[n // 6] for n in ALL]


def as_json(data):
    return {"labels.json": json.dumps(data)}


def classes_named(*names):
    return images("{name}/{n}.png", name=by_class(*names)), by_class(*names), NO_SPLIT


FORMS = {
    "splits with other words": (
        images("{word}/{label}/{n}.png", word=by_split("train_aug", "val", "public_test")),
        LABEL,
        SPLIT,
    ),
    "a folder for each class and split": (images("{label}_{half}/{n}.png"), LABEL, HALVES),
    "a class called photos": classes_named("art/oil", "art/ink", "camera/photos", "web/memes"),
    "class folders and a table of test images": (
        TRAIN_FOLDERS | {"solution.csv": table("file,label", "{n}.png,{label}", OTHERS)},
        LABEL,
        HALVES,
    ),
    "class folders and a table of classes": (
        FOLDERS | {"a.csv": table("id,label", "{number},{label}", CLASSES)},
        LABEL,
        NO_SPLIT,
    ),
    "class folders and checksums": (FOLDERS | as_json({f"{n}.png": f"ab{n % 3}" for n in ALL}), LABEL, NO_SPLIT),
    "class folders and boxes of one kind": (
        FOLDERS | {"a.csv": table("file,class", "{n}.png,object")},
        LABEL,
        NO_SPLIT,
    ),
    "batches and a list": (
        images("batch_{k}/{n}.png", k=[0, 1] * 12) | {"a.txt": table("", "{n}.png {label}")},
        LABEL,
        NO_SPLIT,
    ),
    "ids that masks have too": (
        LOOSE | {f"masks/{n}.png": b"" for n in ALL} | {"a.csv": table("id,label", "{n},{label}")},
        LABEL,
        NO_SPLIT,
    ),
    "a flag for each split": (
        flat("label,is_val,is_test", "{label},{marks}", marks=by_split("0,0", "1,0", "0,1")),
        LABEL,
        SPLIT,
    ),
    "ticks for each split": (
        flat("label,train,test", "{label},{marks}", marks=by_split("x,", ",x", ",x")),
        LABEL,
        HALVES,
    ),
    "splits as 1 and 2": (flat("label,split", "{label},{code}", code=by_split(1, 2, 2)), LABEL, HALVES),
    "public and private tests": (
        flat("label,Usage", "{label},{word}", word=by_split("Training", "PublicTest", "PrivateTest")),
        LABEL,
        HALVES,
    ),
    "a set that is no split": (flat("label,set", "{label},{word}", word=["Base", "Jungle"] * 12), LABEL, NO_SPLIT),
    "train_val and test": (
        LOOSE
        | {
            "train_val.csv": table("file,label", "{n}.png,{label}", TRAINING),
            "test.csv": table("file,label", "{n}.png,{label}", OTHERS),
        },
        LABEL,
        HALVES,
    ),
    "a list with row numbers": (LOOSE | {"a.csv": table("", "{n},{n}.png,{label}")}, LABEL, NO_SPLIT),
    "a list with splits": (LOOSE | {"a.txt": table("", "{n}.png {label} {split}")}, LABEL, SPLIT),
    "y as a coordinate": (flat("x,y,tags", "3,{n},{label}"), LABEL, NO_SPLIT),
    "L1 as a measurement": (flat("label,L1", "{label},{n}.5"), LABEL, NO_SPLIT),
    "json of files by split": (
        FOLDERS | as_json({split: [f"{n}.png" for n in part] for split, part in PARTS.items()}),
        LABEL,
        SPLIT,
    ),
    "json of records by split": (
        LOOSE
        | as_json({split: [{"image": f"{n}.png", "label": LABEL[n]} for n in part] for split, part in PARTS.items()}),
        LABEL,
        SPLIT,
    ),
    "json of columns": (
        LOOSE | as_json({"file": [f"{n}.png" for n in ALL], "label": dict(enumerate(LABEL))}),
        LABEL,
        NO_SPLIT,
    ),
    "json of pairs": (LOOSE | as_json({"labels": [[f"{n}.png", LABEL[n]] for n in ALL]}), LABEL, NO_SPLIT),
    "json by id": (LOOSE | as_json(dict(enumerate(LABEL))), LABEL, NO_SPLIT),
    "names from 1": (flat("label", "{k}", k=NUMBERS + 1) | {"classes.txt": "\n".join(NAMES)}, LABEL, NO_SPLIT),
    "names in a json list": (NUMBERED | {"classes.json": json.dumps(NAMES)}, LABEL, NO_SPLIT),
    "names by id": (
        NUMBERED | {"classes.csv": table("id,label,count", "{number},{label},6", CLASSES)},
        LABEL,
        NO_SPLIT,
    ),
    "names with no header": (NUMBERED | {"classes.csv": table("", "{number},{label}", CLASSES)}, LABEL, NO_SPLIT),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_image_gets_its_label_and_split(read_files, form):
    files, expected_labels, expected_splits = FORMS[form]
    dataset = read_files(files)
    assert labels(dataset) == of(expected_labels)
    assert splits(dataset) == of(expected_splits)


@pytest.mark.parametrize(
    "files",
    [
        TRAIN_FOLDERS | {"test.txt": table("", "test/{n}.png {number}", OTHERS)},
        images("{half}/{n}.png")
        | {"train.csv": table("id,label", "{n},{label}", TRAINING), "test.csv": table("id,label", "{n},apple", OTHERS)},
    ],
    ids=["numbers that nothing names", "one label for all"],
)
def test_test_labels_that_say_nothing_are_not_used(read_files, files):
    dataset = read_files(files)
    assert labels(dataset) == of(LABEL, TRAINING)
    assert len(dataset.reading.unused_tables) == 1


def test_a_missing_training_image_is_not_taken_from_the_test_images(read_files):
    files = images("train/{n}.png", ALL[1:]) | {f"test/{n}.png": IMAGES[0] for n in ALL}
    dataset = read_files(files | {"train.csv": table("id,label", "{n},{label}")})
    assert labels(dataset) == of(LABEL, ALL[1:])
    assert [item["file"] for item in dataset.skipped] == ["0"]


def test_among_many_classes_two_may_be_named_as_splits(read_files):
    names = ["dev", "test", "design", "ops", "sales", "legal"] * 4
    assert labels(read_files(images("{name}/{n}.png", name=names))) == of(names)


def test_a_sign_tells_classes_apart(read_files):
    cells = [NUMBER[n] if n in TRAINING else "-2" for n in ALL]
    assert labels(read_files(flat("label,split", "{cell},{half}", cell=cells))) == of(cells)
    assert not read_files(flat("label", "{cell}", cell=by_class("A+", "A-", "B+", "B-"))).warnings


def test_doubts_name_the_flag(read_files):
    dataset = read_files(FOLDERS | {"a.csv": table("file,category,test", "{n}.png,{k}", k=["free,0", "paid,1"] * 12)})
    assert "not from folders such as 'apple'" in dataset.warnings[-1]
    assert "'test' is taken as a concept" in dataset.warnings[0]


def test_joined_flags_can_be_chosen_together_or_apart(read_files):
    files = FORMS["a flag for each split"][0]
    assert splits(read_files(files, split=read_files(files).reading.split)) == of(SPLIT)
    assert read_files(files, split="is_test").concept_names == ["is_val"]


def test_no_choice_is_ignored(read_files):
    files = FOLDERS | {"a.csv": table("file,a,b", "{n}.png,{group},{label}"), "names.txt": "apple\npear"}
    assert labels(read_files(files, levels=["a"])) == of(PATH)
    assert labels(read_files(files, "a.csv", levels=["a", "b"])) == of(PATH)
    assert "'a' was chosen" in read_files(files, "names.txt", label="a").warnings[0]
    with pytest.raises(HcepError, match="'a' was chosen"):
        read_files(files, tables=["none"], label="a")


@pytest.mark.parametrize(
    ("arrays", "expected_labels", "expected_splits"),
    [
        ({"labels": LABEL, "label": GROUP, "subset": ["a", "b"] * 12}, LABEL, NO_SPLIT),
        ({"targets": np.eye(4)[NUMBERS], "classes": NAMES}, LABEL, NO_SPLIT),
        ({"labels": NUMBERS, "class_names": [*NAMES, *map(str, range(20))]}, LABEL, NO_SPLIT),
        ({"labels": NUMBERS, "class_names": list("abad")}, by_class("a (0)", "b", "a (2)", "d"), NO_SPLIT),
        ({"labels": LABEL, "files": [f"{SPLIT[n]}/{n}.png" for n in ALL]}, LABEL, SPLIT),
        ({"labels": LABEL, "train_mask": np.isin(ALL, TRAINING), "test_mask": np.isin(ALL, OTHERS)}, LABEL, HALVES),
    ],
)
def test_arrays_beside_the_labels(read_files, arrays, expected_labels, expected_splits):
    dataset = read_files({"a.npz": saved(np.savez, embeddings=X, **arrays)}, "a.npz")
    assert [dataset.tree.classes[label] for label in dataset.labels] == expected_labels
    assert [[*PARTS, None][split] for split in dataset.split] == expected_splits


def test_concept_arrays_of_minus_one(read_files):
    marks = np.array([[1], [-1]] * 12)
    data = saved(np.savez, embeddings=X, labels=LABEL, concepts=marks, concept_names=["round"])
    assert np.array_equal(read_files({"a.npz": data}, "a.npz").concepts, marks > 0)


@pytest.mark.parametrize(("vectors", "names"), [("clip_embeddings", "labels"), ("train_data", "train_labels")])
def test_an_npy_under_any_name_finds_its_labels(read_files, vectors, names):
    files = {f"{vectors}.npy": saved(np.save, X), "test_labels.npy": saved(np.save, GROUP[:5])}
    assert "No labels were found" in read_files(files, f"{vectors}.npy").warnings[-1]
    assert read_files({f"{names}.npy": saved(np.save, LABEL)}, f"{vectors}.npy").tree.classes == sorted(NAMES)


@pytest.mark.parametrize(
    "text",
    [
        table("", "{label} {number}", CLASSES),
        table("id,name", "{number},{label}", CLASSES),
        table("names:", "  {number}: {label}", CLASSES),
        table("", '"{label}",', CLASSES),
        str(NAMES),
        str(dict(enumerate(NAMES))),
        json.dumps(list(enumerate(NAMES))),
        json.dumps({"categories": [{"index": number, "label": name} for number, name in enumerate(NAMES)]}),
        json.dumps({"class_to_idx": {name: number for number, name in enumerate(NAMES)}}),
    ],
)
def test_names_as_programs_print_them(read_files, text):
    assert read_files({"a.txt": text}, "a.txt").tree.classes == NAMES


@pytest.mark.parametrize(
    "text", ["stage 1\nstage 2\nstage 3", "1 litre\n1.5 litre\n2 litre", "1 cent\n2 cents\n1 euro\n2 euros"]
)
def test_numbers_that_belong_to_the_names_stay(read_files, text):
    assert read_files({"a.txt": text}, "a.txt").tree.classes == text.splitlines()


def test_greek_needs_no_flag(read_files):
    names = by_class("μήλο", "αχλάδι", "λεωφορείο", "τανκ")
    files = LOOSE | {"a.csv": table("file,label", "{n}.png,{name}", name=names).encode("cp1253")}
    assert labels(read_files(files)) == of(names)
