import io
import json
import os

import pytest

from hcep_core import HcepError, Hierarchy
from hcep_core.datasets.readers.class_names import read_class_names
from hcep_core.datasets.readers.registry import read_source
from hcep_core.hierarchy.formats import read_hierarchy
from hcep_core.hierarchy.matching import attach_classes
from tests.datasets.forms import ALL, GROUP, IMAGES, NAMES, WNIDS, flat, table
from tests.samples import write_zip

RUSSIAN = ["яблоко", "груша", "автобус", "танк"]
JAPANESE = ["りんご", "梨", "バス", "戦車"]
POLISH = ["jabłko", "gruszka", "autobus", "czołg"]
WESTERN = ["Äpfel", "pêche", "niño", "crème brûlée"]


def leaves(tree):
    return sorted(tree.names[leaf] for leaf in tree.leaves)


@pytest.mark.parametrize(
    "text",
    [
        table("", "{number}: {label}", ALL[::6]),
        table("", "{number},{label}", ALL[::6]),
        table("", "{number} {label}", ALL[::6]),
        table("", "{wnid} {label}, a synonym", ALL[::6]),
        "{0: 'apple',\n 1: 'pear',\n 2: 'bus',\n 3: 'tank'}",
        "apple\n pear\nbus\ntank\n",
        json.dumps(dict(enumerate(NAMES))),
        json.dumps({"id2label": dict(enumerate(NAMES))}),
        json.dumps(dict(zip(NAMES, range(4), strict=True))),
        json.dumps(dict(enumerate(zip(WNIDS, NAMES, strict=True)))),
    ],
)
def test_lists_of_names(text):
    tree, warnings = read_class_names(text, "classes.txt")
    assert (leaves(tree), warnings) == (sorted(NAMES), [])


@pytest.mark.parametrize(
    "names",
    [
        ["1 euro coin", "2 euro coin"],
        ["1 cent", "2 cent", "5 cent", "1 euro"],
        ["0.5 l bottle", "1.5 l bottle", "2 l jug"],
        ["4:3", "16:9"],
        ["T-shirt/top", "Trouser", "Bag"],
    ],
)
def test_numbers_and_slashes_in_names_stay(names):
    assert leaves(read_class_names("\n".join(names), "the names")[0]) == sorted(names)


@pytest.mark.parametrize(
    ("text", "warning"),
    [("apple\ncrane\nbus\ncrane\n", "'crane' is repeated"), ("apple\n   pear\nbus\n", "'apple' has one name indented")],
)
def test_a_line_that_gives_no_class_is_named(text, warning):
    assert warning in read_class_names(text, "classes.txt")[1][0]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("class,superclass", "{label},{group}"),
        ("superclass,class", "{group},{label}"),
        ("label,parent", "{label},{group}"),
        ("label,parent\nfruit,\nvehicle,", "{label},{group}"),
        ("level 1,level 2,label", "{group},{label} kind,{label}"),
        ("class,superclass", "{label},{shouted}"),
        ("superclass,class\nfruit,apple\n,pear\nvehicle,bus\n,tank", ""),
        ("species,family", "{label},{group}"),
        ("", "{label},{group}"),
        ("id,name,parent_id\n1,fruit,\n2,vehicle,", "1{n},{label},{parent}.0"),
    ],
)
def test_tables_of_trees(header, row):
    text = table(
        header, row, ALL[::6], parent=[n // 12 + 1 for n in ALL], shouted=[*GROUP[:6], *["FRUIT"] * 6, *GROUP[12:]]
    )
    tree = attach_classes(read_hierarchy(text.encode(), "tree.csv"), Hierarchy.from_paths(NAMES))
    assert [tree.names[tree.parents[leaf]] for leaf in tree.leaves_of(NAMES)] == [
        "fruit",
        "fruit",
        "vehicle",
        "vehicle",
    ]


def encoded_table(names, encoding):
    files = flat("label", "{name}", name=[names[n // 6] for n in ALL])
    return files | {"labels.csv": files["labels.csv"].encode(encoding)}


def encoded_zip(names, encoding):
    """zipfile writes no other encoding, so placeholders are replaced."""
    marks = {chr(81 + number) * len(name.encode(encoding)): name for number, name in enumerate(names)}
    data = write_zip(io.BytesIO(), {f"{mark}/image.png": IMAGES[0] for mark in marks}).getvalue()
    for mark, name in marks.items():
        data = data.replace(f"{mark}/image".encode(), f"{name}/image".encode(encoding))
    return {"a.zip": data}


@pytest.mark.parametrize(
    ("write", "source", "names", "encoding", "is_guessed"),
    [
        (encoded_table, "", WESTERN, "cp1252", True),
        (encoded_table, "", RUSSIAN, "cp1251", True),
        (encoded_table, "", JAPANESE, "cp932", True),
        (encoded_table, "", POLISH, "cp1250", True),
        (encoded_table, "", WESTERN, "mac_roman", False),
        (encoded_zip, "a.zip", WESTERN, "cp850", True),
        (encoded_zip, "a.zip", WESTERN, "cp1252", True),
        (encoded_zip, "a.zip", RUSSIAN, "cp866", True),
        (encoded_zip, "a.zip", JAPANESE, "cp932", True),
        (encoded_zip, "a.zip", ["苹果", "梨", "公交车", "坦克"], "gbk", False),
    ],
)
def test_a_guess_is_named_and_a_choice_settles_it(read_files, write, source, names, encoding, is_guessed):
    guessed = read_files(write(names, encoding), source)
    assert "is not UTF-8, and was guessed to be" in guessed.warnings[-1]
    assert leaves(guessed.tree) == sorted(names) or not is_guessed
    told = read_files({}, source, encoding=encoding)
    assert (leaves(told.tree), told.warnings) == (sorted(names), ())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("chosen", [None, "cp1251"])
def test_unicode_needs_no_guess_and_heeds_no_choice(read_files, encoding, chosen):
    dataset = read_files(encoded_table(POLISH, encoding), encoding=chosen)
    assert (leaves(dataset.tree), dataset.warnings) == (sorted(POLISH), ())


def test_folders_named_in_another_encoding(tmp_path):
    for name in POLISH:
        folder = tmp_path / os.fsdecode(name.encode("cp1250"))
        folder.mkdir()
        (folder / "1.png").write_bytes(IMAGES[0])
    assert leaves(read_source(tmp_path, choices={"encoding": "cp1250"}).tree) == sorted(POLISH)


@pytest.mark.parametrize(("encoding", "message"), [("klingon", "no encoding 'klingon'"), ("ascii", "is not ascii")])
def test_a_wrong_encoding_is_named(read_files, encoding, message):
    with pytest.raises(HcepError, match=message):
        read_files(encoded_table(POLISH, "cp1250"), "labels.csv", encoding=encoding)


def test_a_stray_nul_is_ignored_and_a_binary_file_is_refused(read_files):
    padded = flat("label", "{label}{end}", end=["\x00", *[""] * 23])
    assert leaves(read_files(padded).tree) == sorted(NAMES)
    for encoding in (None, "cp1251"):
        with pytest.raises(HcepError, match="not a text file"):
            read_files({"names.txt": IMAGES[0]}, "names.txt", encoding=encoding)
