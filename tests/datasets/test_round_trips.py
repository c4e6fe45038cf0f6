"""Labels go back in the format that they came in, and nothing else changes."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from hcep_core import HcepError
from hcep_core.backbones.images import decode_image
from hcep_core.datasets.dataset import SHAPES, label_texts
from hcep_core.datasets.readers.registry import read_source
from hcep_core.datasets.reading import Request
from hcep_core.datasets.shapes import read_shapes
from hcep_core.datasets.writers.changes import NewLabel
from hcep_core.datasets.writers.copying import write_source
from tests import sources
from tests.sources import CLASSES, FORMATS, WITH_BOXES, photos_of, read_with_usual_library

EVERY_CLASS = [[0], [1, 0], [2], [0, 2, 2], [1], [2, 1]]
NUMBERED = (sources.hugging_face, sources.hugging_face_boxes, sources.one_hot)
sets = some.lists(some.lists(some.integers(0, 2), min_size=1, max_size=3), max_size=4).map(EVERY_CLASS.__add__)


def name_of(file):
    name = file.rpartition("/")[2]
    return name.partition(".")[0] + "".join(name.partition("#")[1:])


def labels_of(dataset):
    return {
        name_of(file): label.rpartition("/")[2] for file, label in zip(dataset.files, label_texts(dataset), strict=True)
    }


def boxes_of(dataset):
    return [[shape[1:] for shape in read_shapes(text)] for text in dataset.facts.get(SHAPES, ())]


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def written(source, out, changes, **choices):
    """The source's place in a copy of it. ``changes`` gives a class or None by name."""
    dataset = read_source(source, choices=choices)
    names, labels = list(labels_of(dataset)), list(labels_of(dataset).values())
    edits = {
        names.index(name): label and NewLabel((label,), labels.index(label) if label in labels else None)
        for name, label in changes.items()
    }
    out.mkdir()
    assert write_source(source, dataset, edits, Request(None, choices), out) == []
    return out if source.is_dir() else out / source.name


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=4, deadline=None, derandomize=True)
@given(sets, some.data())
def test_no_edit_changes_nothing_and_one_edit_changes_one_label(format, classes, data):
    photos = photos_of(classes)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        source = format(root / "in", photos)
        before = read_source(source)
        assert labels_of(before) == {photo.name: photo.label for photo in photos}
        written(source, root / "same", {})
        assert contents(root / "same") == contents(root / "in")

        photo = data.draw(some.sampled_from(photos))
        known = [name for name in CLASSES if name != photo.label]
        label = data.draw(some.sampled_from(known if format in NUMBERED else [*known, "pike"]))
        after = read_source(written(source, root / "out", {photo.name: label}))
        assert labels_of(after) == labels_of(before) | {photo.name: label}
        assert boxes_of(after) == boxes_of(before)
        assert len(contents(root / "out").items() - contents(root / "in").items()) <= (1 if label in CLASSES else 2)


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_with_a_drop_and_a_new_class_opens_in_the_formats_own_library(tmp_path, format):
    photos = photos_of(EVERY_CLASS * 2)
    changes = {"p1": None, "p2": "heron", "p4": "heron" if format in NUMBERED else "pike"}
    copy = written(format(tmp_path / "in", photos), tmp_path / "out", changes)
    expected = {name: label for name, label in ({own.name: own.label for own in photos} | changes).items() if label}
    again = read_source(copy)
    assert (labels_of(again), again.skipped) == (expected, [])
    assert read_with_usual_library(format, tmp_path / "out") in (None, expected)


def test_only_the_category_changes_in_coco(tmp_path):
    source = sources.coco(tmp_path / "in", photos_of(EVERY_CLASS))
    copy = written(source, tmp_path / "out", {"p0": "otter"})
    before, after = ((own / "annotations/instances.json").read_text() for own in (source, copy))
    assert after == before.replace('"category_id": 5', '"category_id": 6', 1)
    assert json.loads(after)["annotations"][0]["odd"] == [{}]


@pytest.mark.parametrize("format", WITH_BOXES)
def test_each_box_is_an_image_whose_label_goes_back_to_it(tmp_path, format):
    photos = photos_of(EVERY_CLASS)
    source = format(tmp_path / "in", photos)
    objects = read_source(source, choices={"objects": True})
    expected = {f"{own.name}#{n}": CLASSES[k] for own in photos for n, (k, _) in enumerate(own.objects, 1)}
    assert labels_of(objects) == expected
    for number, label in enumerate(labels_of(objects).values()):
        crop = np.asarray(decode_image(objects.read(number)))
        assert crop.mean((0, 1)).argmax() == CLASSES.index(label)
    copy = written(source, tmp_path / "out", {"p3#2": "otter", "p3#3": None}, objects=True)
    del expected["p3#3"]
    assert labels_of(read_source(copy, choices={"objects": True})) == expected | {"p3#2": "otter"}


@pytest.mark.parametrize("format", NUMBERED)
def test_a_format_that_has_no_place_for_a_new_class_says_so(tmp_path, format):
    with pytest.raises(HcepError, match="for 'pike'"):
        written(format(tmp_path / "in", photos_of(EVERY_CLASS)), tmp_path / "out", {"p0": "pike"})
