"""Small archives in the published layouts, from a loopback server."""

import gzip
import hashlib
import io
import json
import os
import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.io import savemat

from hcep_core import HcepError
from hcep_core.backbones.images import decode_image
from hcep_core.datasets import drawn as generated
from hcep_core.datasets.dataset import TEST, TRAIN
from hcep_core.papers.datasets.catalogue import CATALOGUE, read_named
from hcep_core.papers.datasets.downloads import Download
from tests.samples import image_bytes, serve, tarred, write_folder, write_zip

IMAGE = image_bytes()
TENCH = "n01440764"
BEAR = "n02134084"


def zipped(files):
    return write_zip(io.BytesIO(), files).getvalue()


@pytest.fixture
def fetch(home, monkeypatch):
    def download(name, *archives, spoil=lambda data: data):
        paths = ["/" + published.url.rpartition("/")[2] for published in CATALOGUE[name].downloads]
        files = dict(zip(paths, archives, strict=True))
        with serve(lambda path, _: spoil(files[path])) as url:
            downloads = tuple(
                Download(url + path, f"md5:{hashlib.md5(data).hexdigest()}") for path, data in files.items()
            )
            monkeypatch.setitem(CATALOGUE, name, replace(CATALOGUE[name], downloads=downloads))
            return read_named(name)

    return download


def summary(dataset):
    assert decode_image(dataset.read(len(dataset) - 1)).width > 0
    return [(dataset.tree.classes[label], split) for label, split in zip(dataset.labels, dataset.split, strict=True)]


def concepts_of(dataset, row):
    return {name for name, value in zip(dataset.concept_names, dataset.concepts[row], strict=True) if value}


def test_imagenette_survives_a_cut_download_and_a_wrong_checksum(fetch):
    folders = [f"train/{TENCH}", f"train/{BEAR}", f"val/{BEAR}"]
    archive = tarred({f"imagenette2/{folder}/1.JPEG": IMAGE for folder in folders})
    with pytest.raises(HcepError, match="failed"):
        fetch("imagenette", archive, spoil=lambda data: (data[:99], len(data)))
    with pytest.raises(HcepError, match="wrong checksum"):
        fetch("imagenette", archive, spoil=lambda data: data[::-1])
    assert summary(fetch("imagenette", archive)) == [(TENCH, TRAIN), (BEAR, TRAIN), (BEAR, TEST)]


def test_an_archive_cannot_write_outside_its_folder(fetch, home):
    with pytest.raises(HcepError, match="cannot be unpacked"):
        fetch("imagenette", tarred({"../../escaped": "x"}))
    assert not list(home.rglob("escaped"))


def test_grocery(fetch):
    names = [
        "train/Fruit/Kiwi/1.jpg",
        "train/Packages/Juice/1.jpg",
        "test/Fruit/Kiwi/1.jpg",
        "iconic-images-and-descriptions/Fruit/Kiwi/1.jpg",
    ]
    dataset = fetch(
        "grocery", zipped({f"GroceryStoreDataset-master/dataset/{name}": IMAGE for name in [*names, "classes.csv"]})
    )
    assert summary(dataset) == [("Fruit/Kiwi", TEST), ("Fruit/Kiwi", TRAIN), ("Packages/Juice", TRAIN)]
    assert not dataset.skipped
    assert not dataset.warnings


def test_cifar_and_its_pickles(fetch, tmp_path):
    red = np.repeat(np.uint8([9, 0, 0]), 1024)
    part = pickle.dumps({"data": np.stack([red, red]), "fine_labels": [1, 0], "coarse_labels": [0, 0]}, 2)
    meta = pickle.dumps({"fine_label_names": ["ray", "trout"], "coarse_label_names": ["fish"]}, 2)
    files = {"cifar-100-python/train": part, "cifar-100-python/test": part, "cifar-100-python/meta": meta}
    dataset = fetch("cifar100", tarred(files))
    assert summary(dataset)[1:3] == [("fish/ray", TRAIN), ("fish/trout", TEST)]
    assert decode_image(dataset.read(0)).getpixel((5, 5)) == (9, 0, 0)
    with pytest.raises(HcepError, match="asks to run"):
        read_named("cifar100", write_folder(tmp_path / "copy", {"meta": pickle.dumps(os.getcwd)}))


def test_mnist(fetch):
    images = gzip.compress(bytes(16 + 2 * 784))
    labels = gzip.compress(bytes(8) + bytes([1, 8]))
    assert summary(fetch("mnist", images, labels, images, labels))[1:3] == [
        ("Curved digits/8", TRAIN),
        ("Straight digits/1", TEST),
    ]


def test_mnist_as_kaggle_has_it(tmp_path):
    files = {}
    for part in ("train", "t10k"):
        for name, data in ((f"{part}-images-idx3-ubyte", bytes(800)), (f"{part}-labels-idx1-ubyte", bytes(9))):
            files[f"{name}/{name}"] = data
    assert [split for _, split in summary(read_named("mnist", write_folder(tmp_path, files)))] == [TRAIN, TEST]


def test_cub(fetch):
    files = {
        "images.txt": "1 a/1.jpg\n2 b/2.jpg\n",
        "classes.txt": "1 001.Black_Tern\n2 002.Least_Tern\n",
        "image_class_labels.txt": "1 1\n2 2\n",
        "train_test_split.txt": "1 1\n2 0\n",
        "images/b/2.jpg": IMAGE,
        "attributes/class_attribute_labels_continuous.txt": "90 10 50\n90 60 49.9\n",
    }
    attributes = {"attributes.txt": "1 has_bill_shape::cone\n2 has_wing_color::blue\n3 has_wing_color::black\n"}
    dataset = fetch("cub", tarred({f"CUB_200_2011/{name}": data for name, data in files.items()} | attributes))
    assert summary(dataset) == [("Terns/Black Tern", TRAIN), ("Terns/Least Tern", TEST)]
    assert [concepts_of(dataset, n) for n in (0, 1)] == [
        {"dark wing", "dark wing/black wing"},
        {"light wing", "light wing/blue wing"},
    ]


def test_awa2(fetch):
    def matrix_row(present):
        return " ".join("1" if n in present else "0" for n in range(85)) + "\n"

    files = {
        "classes.txt": "     1\tzebra\n     2\tgrizzly+bear\n",
        "predicates.txt": "".join(f"{n + 1} p{n}\n" for n in range(85)),
        "predicate-matrix-binary.txt": matrix_row({10, 60}) + matrix_row({0, 31}),
        "JPEGImages/zebra/zebra_1.jpg": IMAGE,
        "JPEGImages/grizzly+bear/bear_1.jpg": IMAGE,
    }
    dataset = fetch("awa2", zipped({f"Animals_with_Attributes2/{name}": data for name, data in files.items()}))
    assert [label for label, _ in summary(dataset)] == ["grizzly bear", "zebra"]
    assert [concepts_of(dataset, n) for n in (0, 1)] == [
        {"p0", "weapons", "weapons/p31"},
        {"patterned", "patterned/p10"},
    ]
    assert np.bincount([name.count("/") for name in dataset.concept_names]).tolist() == [25, 15]


def devkit():
    synsets = np.array([(1, BEAR), (2, TENCH)], [("ILSVRC2012_ID", int), ("WNID", object)])
    buffer = io.BytesIO()
    savemat(buffer, {"synsets": synsets})
    return {
        "ILSVRC2012_devkit_t12/data/meta.mat": buffer.getvalue(),
        "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt": "1\n",
    }


@pytest.mark.parametrize(
    ("base", "labels"),
    [
        ("", devkit()),
        ("", {"val.txt": "ILSVRC2012_val_00000001.JPEG 1\n"}),
        (
            "ILSVRC/Data/CLS-LOC/",
            {"LOC_val_solution.csv": f"ImageId,PredictionString\nILSVRC2012_val_00000001,{BEAR} 1 2 3 4\n"},
        ),
    ],
)
def test_imagenet_layouts(tmp_path, base, labels):
    images = {
        f"train/{TENCH}.tar": tarred({"1.JPEG": IMAGE}, "w"),
        f"train/{BEAR}/1.JPEG": IMAGE,
        "val/ILSVRC2012_val_00000001.JPEG": IMAGE,
    }
    dataset = read_named(
        "imagenet-1k", write_folder(tmp_path, {base + name: data for name, data in images.items()} | labels)
    )
    assert summary(dataset) == [(TENCH, TRAIN), (BEAR, TRAIN), (BEAR, TEST)]
    assert dataset.read(0) == IMAGE


@pytest.mark.parametrize("given", ["", "ILSVRC2012_img_train.tar"])
def test_imagenet_as_its_three_downloads(home, tmp_path, given):
    images = {TENCH: IMAGE, BEAR: image_bytes(seed=1)}
    tars = {f"{wnid}.tar": tarred({f"{wnid}_1.JPEG": image}, "w") for wnid, image in images.items()}
    files = {
        "ILSVRC2012_img_train.tar": tarred(tars, "w"),
        "ILSVRC2012_img_val.tar": tarred({"ILSVRC2012_val_00000001.JPEG": IMAGE}, "w"),
        "ILSVRC2012_devkit_t12.tar.gz": tarred(devkit()),
    }
    dataset = read_named("imagenet-1k", write_folder(tmp_path / "copy", files) / given)
    assert summary(dataset) == [(TENCH, TRAIN), (BEAR, TRAIN), (BEAR, TEST)]
    assert [dataset.read(0), dataset.read(1)] == [*images.values()]
    assert not (home / "downloads").exists()


@pytest.mark.parametrize("given", ["", "ILSVRC"])
@pytest.mark.parametrize("has_solution", [True, False])
def test_imagenet_as_kaggle_has_it(tmp_path, given, has_solution):
    box = f"<annotation><object><name>{BEAR}</name></object></annotation>"
    files = {
        f"ILSVRC/Annotations/CLS-LOC/train/{TENCH}/1.xml": box,
        f"ILSVRC/Data/CLS-LOC/train/{TENCH}/1.JPEG": IMAGE,
        f"ILSVRC/Data/CLS-LOC/train/{BEAR}/1.JPEG": IMAGE,
        "ILSVRC/Data/CLS-LOC/val/ILSVRC2012_val_00000001.JPEG": IMAGE,
        "ILSVRC/ImageSets/CLS-LOC/val.txt": "ILSVRC2012_val_00000001 1\n",
    }
    if has_solution:
        files["LOC_val_solution.csv"] = f"ImageId,PredictionString\nILSVRC2012_val_00000001,{BEAR} 1 2 3 4\n"
    else:
        files["ILSVRC/Annotations/CLS-LOC/val/ILSVRC2012_val_00000001.xml"] = box
    dataset = read_named("imagenet-1k", write_folder(tmp_path, files) / given)
    assert summary(dataset) == [(TENCH, TRAIN), (BEAR, TRAIN), (BEAR, TEST)]


def test_pseudokitchens_concepts_are_what_is_visible(tmp_path):
    exr = pytest.importorskip("OpenEXR")
    counts = {"ingredient_counts": {"Apple": 2, "Pear": 1, "Milk": 1}}
    info = {
        "recipes": {"Smoothie": [], "Crumble": []},
        "ingredient_groups": {"Fruit": ["Apple", "Pear"]},
        "object_counts": counts,
    }
    write_folder(tmp_path, {"info.json": json.dumps(info), "train/01.png": IMAGE, "train/01.json": '{"recipe_idx": 1}'})
    header = {
        "cryptomatte/f42029d/manifest": json.dumps({"Apple 2": "3f800000", "Milk 1": "40000000", "Pear 1": "40400000"})
    }
    planes = {
        f"CryptoAsset00.{plane}": np.full((2, 2), value, np.float32) for plane, value in (("r", 1), ("b", 2), ("g", 3))
    }
    exr.File(header, planes).write(str(tmp_path / "train/01.exr"))
    dataset = read_named("pseudokitchens-2", tmp_path)
    assert summary(dataset) == [("Smoothie", TRAIN)]
    assert concepts_of(dataset, 0) == {"Fruit", "Fruit/Apple", "Fruit/Apple/Apple 2", "Milk"}


def test_generated_datasets():
    shapes = generated.shapes((96, 0, 0))
    assert len(shapes.tree.leaves) == 48
    assert len([name for name in shapes.concept_names if "/" not in name]) == 5
    assert decode_image(shapes.read(0)).size == (256, 256)
    pytest.importorskip("mlxtend")
    sums = read_named("mnist-add")
    for row in range(50):
        digits = [int(name[-1]) for name in concepts_of(sums, row) if "/" in name]
        assert sums.tree.classes[sums.labels[row]].endswith(f"/{sum(digits)}")
