import numpy as np
import pytest

from hcep_core import HcepError
from hcep_core.datasets.dataset import TEST, TRAIN, UNSPLIT
from hcep_core.datasets.readers.registry import read_source
from hcep_core.files.writing import write_table
from tests.samples import image_bytes, write_folder, write_zip

IMAGE = image_bytes()
FLAT = dict.fromkeys(["a.png", "b.png", "c.png"], IMAGE)


@pytest.fixture(params=["folder", "zip"])
def read(request, tmp_path):
    def read_files(files):
        if request.param == "zip":
            return read_source(write_zip(tmp_path / "data.zip", files))
        return read_source(write_folder(tmp_path / "data", files))

    return read_files


def assert_unlabelled(dataset, n_images):
    assert not dataset.is_labelled
    assert dataset.tree.classes == ["Images"]
    assert dataset.labels.tolist() == [0] * n_images
    assert not dataset.skipped


@pytest.mark.parametrize(
    "splits",
    [
        {"1.png": UNSPLIT, "2.png": UNSPLIT},
        {"Train/1.png": TRAIN, "test/1.png": TEST},
        {"train/1.png": TRAIN, "test/1.png": TEST, "1.png": UNSPLIT},
        {"train/1.png": UNSPLIT, "train/2.png": UNSPLIT},
        {"wrapper/train/1.png": UNSPLIT},
    ],
)
def test_images_in_no_class_folder(read, splits):
    dataset = read(dict.fromkeys(splits, IMAGE))
    assert_unlabelled(dataset, len(splits))
    assert dict(zip(dataset.files, dataset.split.tolist(), strict=True)) == splits


@pytest.mark.parametrize("names", [["cats/1.png"], ["train/cats/1.png", "test/cats/1.png"], ["all/cats/1.png"]])
def test_a_lone_class_folder_keeps_its_name(read, names):
    dataset = read(dict.fromkeys(names, IMAGE))
    assert dataset.is_labelled
    assert dataset.tree.classes == ["cats"]


def test_class_folders_beside_bare_splits_are_not_dropped(read):
    with pytest.raises(HcepError, match="No labelled images"):
        read(dict.fromkeys(["train/1.png", "test/1.png", "cat/1.png", "dog/1.png"], IMAGE))


@pytest.mark.parametrize(
    "table",
    [
        "file\na.png\nb.png\n",
        "file,label\na.png,\nb.png, \n",
        "file,label,note\na.png,,dark\nb.png,,\n",
        ",file\n0,a.png\n1,b.png\n",
        "Image\n\nID;File Name\n7;a.png\n8;b.png\n",
    ],
)
def test_tables_with_no_labels(read, table):
    assert_unlabelled(read(FLAT | {"t.csv": table}), 2)


def test_a_table_with_no_labels_keeps_its_splits_and_concepts(read):
    dataset = read(FLAT | {"t.csv": "file,split,Round\na.png,train,yes\nb.png,test,no\n"})
    assert_unlabelled(dataset, 2)
    assert dataset.split.tolist() == [TRAIN, TEST]
    assert dataset.concepts.tolist() == [[1], [0]]


@pytest.mark.parametrize(("header", "named"), [("animal", "animal"), ("id", "id"), ("", "column 2")])
def test_a_column_that_may_hold_labels_is_named(read, header, named):
    with pytest.raises(HcepError, match=f"no column named 'label'. Its columns are 'file', '{named}'"):
        read(FLAT | {"t.csv": f"file,{header}\na.png,cat\nb.png,dog\nc.png,cat\n"})


def test_a_slip_in_a_concept_is_not_taken_for_labels(read):
    with pytest.raises(HcepError, match=r"Row 4 .* 'yse' for the concept 'Round'"):
        read(FLAT | {"t.csv": "file,Round\na.png,yes\nb.png,no\nc.png,yse\n"})


@pytest.mark.parametrize("table", ["file\ncat/1.png\ndog/1.png", "file,label\ncat/1.png,\ndog/1.png,"])
def test_class_folders_win_over_a_table_with_no_labels(read, table):
    dataset = read({"cat/1.png": IMAGE, "dog/1.png": IMAGE, "t.csv": table})
    assert dataset.tree.classes == ["cat", "dog"]
    assert "'t.csv' has no labels" in dataset.warnings[-1]


def test_a_partly_labelled_table_keeps_the_rest(read):
    dataset = read(FLAT | {"t.csv": "file,label\na.png,cat\nb.png,\nc.png,dog\n"})
    assert dataset.is_labelled
    assert dataset.labels.tolist() == [0, -1, 1]


def test_a_column_of_predictions_is_no_concept(read):
    dataset = read(FLAT | {"t.csv": "file,label,Prediction\na.png,0,1\nb.png,1,\nc.png,1,1\n"})
    assert dataset.predictions == ["1", "", "1"]
    assert dataset.concepts is None


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_written_table_reads_back(tmp_path, suffix):
    write_folder(tmp_path, {"-a.png": IMAGE, "b.png": IMAGE})
    write_table(tmp_path / f"t{suffix}", [{"file": "-a.png", "label": "-x"}, {"file": "b.png", "label": "=é"}])
    dataset = read_source(tmp_path / f"t{suffix}")
    assert dataset.files == ["-a.png", "b.png"]
    assert dataset.tree.classes == ["-x", "=é"]


@pytest.mark.parametrize("labels", [None, ["", " ", ""], [b""] * 3, [np.nan] * 3, ["None"] * 3])
def test_embeddings_with_no_labels(tmp_path, labels):
    arrays = {} if labels is None else {"labels": labels}
    np.savez(tmp_path / "a.npz", embeddings=np.eye(3), **arrays)
    assert_unlabelled(read_source(tmp_path / "a.npz"), 3)


def test_embeddings_with_misnamed_labels(tmp_path):
    np.savez(tmp_path / "a.npz", embeddings=np.eye(3), kinds=[0, 1, 2])
    with pytest.raises(HcepError, match="Its columns are 'kinds'"):
        read_source(tmp_path / "a.npz")


@pytest.mark.parametrize("labels", [["a", "", "b"], [0, np.nan, 1], ["None", " ", "b"]])
def test_embeddings_with_some_labels(tmp_path, labels):
    np.savez(tmp_path / "a.npz", embeddings=np.eye(3), labels=labels)
    assert read_source(tmp_path / "a.npz").labels.tolist() == [0, -1, 1]
