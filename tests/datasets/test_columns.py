"""What columns and arrays come to mean, and what is said of the doubtful ones."""

import numpy as np
import pytest

from hcep_core import HcepError
from hcep_core.datasets.attributes import attribute_labels
from tests.datasets.forms import ALL, LABEL, NAMES, SPLIT, flat, images, labels, of, saved, table

X = np.random.default_rng(0).normal(size=(24, 8))
NUMBERS = np.arange(24) // 6


def texts(dataset):
    return [dataset.tree.classes[label] for label in dataset.labels]


@pytest.mark.parametrize(
    ("yes", "no", "absent"), [("1", "-1", 0), ("x", "", 0), ("✓", "", 0), ("1.0", "0.0", 0), ("1", "", np.nan)]
)
def test_ways_to_write_a_concept(read_files, yes, no, absent):
    dataset = read_files(flat("label,Round", "{label},{mark}", mark=[yes if n % 6 else no for n in ALL]))
    assert np.array_equal(dataset.concepts[:, 0], [1 if n % 6 else absent for n in ALL], equal_nan=True)
    assert ("blank means unknown" in " ".join(dataset.warnings)) == np.isnan(absent)


def test_a_count_is_kept_as_a_fact(read_files):
    counts = ["1" if n % 6 else "2" for n in ALL]
    dataset = read_files(flat("label,n_objects", "{label},{count}", count=counts))
    assert (dataset.concepts, dataset.facts) == (None, {"n_objects": counts})
    assert "'n_objects'" in dataset.warnings[0]


def test_a_few_values_are_an_attribute_and_stay_a_fact(read_files):
    cells = ["light blue", "Light-Blue", "light blue", "nil", "red/pink", "", "N/A", "unknown"] * 3
    dataset = read_files(flat("label,colour", "{label},{cell}", cell=cells))
    assert dataset.attributes == {"colour": ["light blue", "nil", "red/pink"]}
    assert (dataset.reading.concepts, dataset.facts, dataset.warnings) == (["colour"], {"colour": cells}, ())
    found = attribute_labels("colour", dataset.attributes["colour"], cells[:8])
    assert list(found) == ["colour", "colour/light blue", "colour/nil", "colour/red∕pink"]
    assert np.array_equal(found["colour/light blue"], [1, 1, 1, 0, 0, *[np.nan] * 3], equal_nan=True)
    assert np.array_equal(found["colour"], [1] * 5 + [np.nan] * 3, equal_nan=True)


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        *[(name, ["Ann", "Bo"] * 12) for name in ("Photographer", "siteName", "licence", "labelled_by", "patient")],
        ("taken", ["3 May 2024", "4 May 2024"] * 12),
        ("width", ["12 mm", "15 mm"] * 12),
        ("grade", ["1", "2", "3"] * 8),
        ("seen", ["it lies on a wooden table", "it is held up to the light"] * 12),
        ("word", list("abcdefghijkl") * 2),
        ("latin", [label[::-1] for label in LABEL]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_columns_are_attributes_only_if_chosen(read_files, heading, cells):
    files = flat(f"label,{heading}", "{label},{cell}", cell=cells)
    assert not read_files(files).reading.concepts
    assert read_files(files, concepts=[heading]).attributes == {heading: sorted(set(cells))}


def test_a_third_answer_is_a_value_and_a_slip_is_refused(read_files):
    def read(cells, **choices):
        return read_files(flat("label,ripe", "{label},{cell}", cell=cells), **choices)

    assert read(["yes", "no", "partly"] * 8).attributes == {"ripe": ["no", "partly", "yes"]}
    with pytest.raises(HcepError, match="has 'yse' for the concept 'ripe'"):
        read(["yse", "no", *["yes", "no"] * 11])
    with pytest.raises(HcepError, match="'ripe' cannot be a concept, as it holds 'very'"):
        read(["very"] * 24, concepts=["ripe"])


def test_a_slash_in_a_name_stays(read_files):
    names = ["T-shirt/top", "Trouser", "F/A-18", "F-16A/B"]
    assert sorted(read_files(flat("label", "{name}", name=np.repeat(names, 6))).tree.names) == sorted(names)
    tree = read_files(flat("label", "Audio/Video > {group} > {name}", name=np.repeat(names, 6))).tree
    assert sorted(tree.names) == sorted([*names, "fruit", "vehicle"])


def test_a_failed_formula_is_skipped_and_a_word_for_nothing_is_no_label(read_files):
    dataset = read_files(flat("label", "{cell}", cell=["#N/A", "#REF!", "N/A", "NULL", *LABEL[4:]]))
    assert labels(dataset) == {2: None, 3: None} | of(LABEL, ALL[4:])
    assert [item["file"] for item in dataset.skipped] == ["images/0.png", "images/1.png"]
    assert "'N/A', 'NULL'" in " ".join(dataset.warnings)


def test_predictions_follow_labels_from_numbers_to_names(read_files):
    assert read_files(flat("label,label_name,pred", "{number},{label},{number}")).predictions == LABEL


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        (flat("labels", "{label}{more}", more=["", "|outdoor"] * 12), "several labels"),
        (flat("labels", '"{label}{more}"', more=["", ", outdoor"] * 12), "several labels"),
        (flat("labels", "{label}{more}", more=["", " bus"] * 12), "several labels"),
        (flat("label", "{label}\nimages/{n}.png,{group}"), "one file has two labels or more: 'images/0.png'"),
        (flat("label", "{label}\nimages/{n}.png,{label}"), "counts once"),
        (flat("label", "{name}", name=["Apple", *LABEL[1:]]), "letter case"),
        (flat("label", "photo {n}"), "ids or captions"),
        (images("batch{k}/{label}/{n}.png", k=[n % 2 for n in ALL]), "as in 'batch0/apple', 'batch1/apple'"),
        (images("{label}/{n}.png") | {"notes.csv": "a,b\n1,2\n"}, "Its columns are 'a', 'b'"),
        (images("{label}/{n}.png") | {"a.csv": table("file,kind", "{n}.png,{group}")}, "columns are 'file', 'kind'"),
        (flat("label", "{label}") | {"README.md": "Hello"}, "passed over: 'README.md'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_doubtful_outcomes_are_named(read_files, files, warning):
    assert warning in " ".join(read_files(files).warnings)


def test_plain_names_raise_no_doubt(read_files):
    names = ["polar bear", "bear", "tench, Tinca tinca", "salt & pepper"]
    assert not read_files(flat("label", '"{name}"', name=np.repeat(names, 6))).warnings


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": X, "y": LABEL},
        {"features": X, "labels": np.array(LABEL)[:, None]},
        {"embeddings": X, "labels": NUMBERS, "class_names": NAMES},
        {"embeddings": X, "labels": NUMBERS + 1.0, "classes": NAMES},
        {"embeddings": X, "labels": np.eye(4)[NUMBERS], "label_names": NAMES},
    ],
    ids=" ".join,
)
def test_arrays_under_other_names(read_files, arrays):
    dataset = read_files({"a.npz": saved(np.savez, **arrays, splits=SPLIT)}, "a.npz")
    assert texts(dataset) == LABEL
    assert dataset.split.tolist() == [0, 0, 0, 0, 1, 2] * 4
    assert np.array_equal(dataset.embeddings, X)
    assert not dataset.warnings


def test_other_arrays_are_kept_or_named(read_files):
    data = saved(np.savez, embeddings=X, labels=np.where(NUMBERS, NUMBERS, np.nan), age=range(24), tokens=X)
    dataset = read_files({"a.npz": data}, "a.npz")
    assert dataset.tree.classes == ["1", "2", "3"]
    assert dataset.facts["age"][5] == "5"
    assert "'tokens' is not used" in dataset.warnings[-1]


@pytest.mark.parametrize(("vectors", "names"), [("embeddings", "labels"), ("X_train", "y_train")])
def test_an_npy_takes_the_labels_beside_it(read_files, vectors, names):
    files = {f"{vectors}.npy": saved(np.save, X), f"{names}.npy": saved(np.save, LABEL)}
    files["y_test.npy"] = saved(np.save, LABEL[::-1])
    assert texts(read_files(files, f"{vectors}.npy")) == LABEL


def test_a_refusal_lists_what_there_is(read_files):
    with pytest.raises(HcepError, match="no array named 'embeddings', but has 'a', 'b'"):
        read_files({"a.npz": saved(np.savez, a=X, b=X)}, "a.npz")
    with pytest.raises(HcepError, match="Its columns are 'photo no', 'kind'"):
        read_files(images("{n}.png") | {"a.csv": table("photo no,kind", "{n},{label}")}, "a.csv")
