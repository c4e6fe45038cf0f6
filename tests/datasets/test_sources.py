import io
import unicodedata
from collections import Counter

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from hcep_core import HcepError
from hcep_core.datasets import listings
from hcep_core.datasets.dataset import SPLITS, TRAIN
from hcep_core.datasets.readers.registry import read_source
from hcep_core.datasets.splits import complete_splits
from tests.samples import COLOURS, image_bytes, photos, planted_embeddings, save_planted, write_folder, write_zip

IMAGE = image_bytes()
TABLE = """file,label,split,level 1,Round,Round/Oval
a.png,cat,train,mammal,yes,
b.png,dog,test,mammal,0,FALSE
c.png,owl,train,bird,1,1
"""


def labels_of(dataset):
    return [dataset.tree.classes[n] for n in dataset.labels]


def zipped(tmp_path, names):
    return read_source(write_zip(tmp_path / "data.zip", dict.fromkeys(names, IMAGE)))


@pytest.mark.parametrize("write", [lambda p, f: write_folder(p / "data", f), lambda p, f: write_zip(p / "data.zip", f)])
@pytest.mark.parametrize("prefix", ["", "wrapper/", "my data/inner/TRAIN/"])
def test_wrappers_and_litter_change_nothing(tmp_path, write, prefix):
    litter = dict.fromkeys(
        ["__MACOSX/warm/._0.png", f"{prefix}.DS_Store", f"{prefix}warm/red/Thumbs.db", "README.txt"], b"x"
    )
    dataset = read_source(write(tmp_path, photos(2, prefix) | litter))
    assert sorted(labels_of(dataset)) == sorted([*COLOURS] * 2)
    assert not dataset.skipped


def test_accents_backslashes_and_old_zip_names(tmp_path):
    names = [
        "train\\café\\1.jpg",
        unicodedata.normalize("NFD", "Test/café/2.jpg"),
        "train/cafX/3.jpg",
        "train/ tea /4.JPG",
    ]
    path = write_zip(tmp_path / "data.zip", dict.fromkeys(names, IMAGE))
    path.write_bytes(path.read_bytes().replace(b"cafX", "café".encode("cp437")))
    assert sorted(labels_of(read_source(path))) == ["café", "café", "café", "tea"]


def test_a_class_filed_in_two_places_is_one_but_namesakes_stay_two(tmp_path):
    both = [f"{split}/{kind}/crane/1.jpg" for split in ("train", "test") for kind in ("bird", "machine")]
    dataset = zipped(tmp_path, [*both, "train/veg/cap/1.jpg", "test/veg/fungi/cap/1.jpg", "extras/logo/1.jpg"])
    assert sorted(dataset.tree.classes) == ["bird/crane", "machine/crane", "veg/cap"]
    assert "'veg/fungi/cap' is filed as 'veg/cap'" in " ".join(dataset.warnings)
    assert [item["file"] for item in dataset.skipped] == ["extras/logo/1.jpg"]


def test_grocery_as_published(real_data):
    dataset = read_source(real_data / "grocery")
    assert (len(dataset), len(dataset.tree.leaves)) == (5125, 81)
    assert "Brown-Cap-Mushroom" in dataset.warnings[-1]


def test_images_beside_sub_folders_and_wnid_folders(tmp_path):
    assert "dog (other)" in zipped(tmp_path, ["dog/1.jpg", "dog/pug/1.jpg", "cat/1.jpg"]).tree.names
    tree = zipped(tmp_path, ["n02134084/1.jpg", "n02132136/1.jpg", "n01440764/1.jpg"]).tree
    assert [tree.names[n] for n in tree.path(tree.index["n02132136"])] == ["bear", "brown bear"]


def test_missing_splits_are_stratified_and_seeded(tmp_path):
    dataset = zipped(tmp_path, [*photos(10), "lone/1.jpg"])
    first = complete_splits(dataset, seed=0)
    again = complete_splits(dataset, seed=0)
    other = complete_splits(dataset, seed=1)
    assert first.split.tolist() == again.split.tolist() != other.split.tolist()
    counts = {label: np.bincount(first.split[first.labels == n]).tolist() for n, label in enumerate(first.tree.classes)}
    assert counts == dict.fromkeys(COLOURS, [7, 1, 2]) | {"lone": [1]}  # noqa: RUF024
    assert "'lone' has one image" in first.warnings[0]


def test_zips_that_escape_or_are_too_large(tmp_path, monkeypatch):
    dataset = zipped(tmp_path, ["../../a/1.jpg", "a/1.jpg", "b/1.jpg"])
    assert dataset.skipped[0]["reason"] == "its path leads outside the zip"
    for limit, message in (("MAX_BYTES", "unpacks to"), ("MAX_FILES", "holds over")):
        monkeypatch.setattr(listings, limit, 1)
        with pytest.raises(HcepError, match=message):
            zipped(tmp_path, ["a/1.jpg", "b/1.jpg"])


def workbook(text):
    book = openpyxl.Workbook()
    for line in ["Pets", *text.splitlines()]:
        book.active.append([int(cell) if cell.isdigit() else cell for cell in line.split(",")])
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def as_excel_saves_it(text):
    """With a byte order mark, a title, semicolons and Windows line ends."""
    body = text.replace(",", " ; ").replace("file", "File Name")
    return f"\ufeffMy pets\n\n{body}".replace("\n", "\r\n")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        pytest.param("t.csv", TABLE, id="csv"),
        pytest.param("t.tsv", TABLE.replace(",", "\t").encode("utf-16"), id="tsv"),
        pytest.param("t.xlsx", workbook(TABLE), id="xlsx"),
        pytest.param("t.csv", as_excel_saves_it(TABLE), id="excel"),
    ],
)
def test_tables(tmp_path, name, data):
    files = dict.fromkeys(["a.png", "b.png", "images/C.png"], IMAGE) | {name: data}
    for source in (write_folder(tmp_path / "data", files) / name, write_zip(tmp_path / "data.zip", files)):
        dataset = read_source(source)
        assert labels_of(dataset) == ["mammal/cat", "mammal/dog", "bird/owl"]
        assert [SPLITS[n] for n in dataset.split] == ["train", "test", "train"]
        assert np.array_equal(dataset.concepts, [[1, np.nan], [0, 0], [1, 1]], equal_nan=True)
        assert dataset.read(2) == IMAGE


def test_a_note_beside_a_sheets_table_is_a_fact(read_files):
    sheet = workbook("file,label\na.png,cat\nb.png,dog,blurred")
    dataset = read_files({"a.png": IMAGE, "b.png": IMAGE, "t.xlsx": sheet})
    assert dataset.facts == {"column 3": ["", "blurred"]}


def test_a_table_names_its_faulty_row(tmp_path):
    write_folder(tmp_path, dict.fromkeys(["a.png", "b.png"], IMAGE) | {"t.csv": TABLE.replace("test", "tset")})
    with pytest.raises(HcepError, match=r"Row 3 .* 'tset'"):
        read_source(tmp_path / "t.csv")


def test_embeddings_files_skip_bad_rows_and_never_unpickle_or_leave_their_folder(tmp_path):
    x, labels = planted_embeddings()
    x[0] = np.nan
    x[1] = 0
    (tmp_path / "secret.png").write_bytes(IMAGE)
    (tmp_path / "data").mkdir()
    dataset = read_source(save_planted(tmp_path / "data/a.npz", embeddings=x, files=["../secret.png"] * len(x)))
    assert [item["reason"] for item in dataset.skipped] == [
        "its embedding holds NaN or infinity",
        "its embedding is all zero",
    ]
    with pytest.raises(HcepError, match="outside the folder"):
        dataset.read(2)
    with pytest.raises(HcepError, match="Python objects"):
        read_source(save_planted(tmp_path / "b.npz", labels=labels.astype(object)))


def test_a_large_embeddings_file_is_mapped(tmp_path, monkeypatch):
    monkeypatch.setattr("hcep_core.datasets.readers.arrays._MIN_MAPPED_BYTES", 1_000_000)
    x = np.random.default_rng(0).random((320, 1000), np.float32)
    embeddings = read_source(save_planted(tmp_path / "a.npz", embeddings=x)).embeddings
    assert isinstance(embeddings, np.memmap)
    assert np.array_equal(embeddings, x)


FOLDERS = some.lists(some.sampled_from(["train", "Test", "a", "b", " ", "..", "é"]), max_size=3)
MEMBERS = some.builds(
    lambda folders, file: "/".join([*folders, file]), FOLDERS, some.sampled_from(["1.png", "t.csv", "a"])
)
NOISE = some.sampled_from([*',;"\n1 /\x00', "file,label\n", "1.png", "a", "split", "level1", "yes"])
SOUND_ROWS = some.sampled_from(["\n1.png,a,1\n", "\n1.png,b,\n"])
TABLES = some.lists(NOISE | SOUND_ROWS, max_size=20).map("".join)
DAMAGE = some.none() | some.tuples(some.integers(0, 999), some.integers(0, 255))


def test_any_archive_or_table_gives_a_dataset_or_a_message(tmp_path):
    outcomes = Counter()

    @settings(max_examples=200)
    @given(some.lists(MEMBERS, max_size=6), TABLES, DAMAGE)
    def read_both(names, table, damage):
        members = {name: table if name.endswith("csv") else b"x" for name in names}
        data = bytearray(write_zip(io.BytesIO(), members).getvalue())
        if damage:
            place, value = damage
            data[place % len(data)] = value
        write_folder(tmp_path, {"a.zip": bytes(data), "1.png": IMAGE, "t.csv": f"file,label,x\n{table}"})
        for source in ("a.zip", "t.csv"):
            try:
                dataset = complete_splits(read_source(tmp_path / source))
            except HcepError:
                outcomes[source, "refused"] += 1
                continue
            outcomes[source, "read"] += 1
            assert len(dataset.files) == len(dataset) > 0
            assert set(dataset.labels[dataset.split == TRAIN]) - {-1} == set(range(len(dataset.tree.leaves)))

    read_both()
    for source in ("a.zip", "t.csv"):
        assert outcomes[source, "read"] >= 10
        assert outcomes[source, "refused"] >= 10
