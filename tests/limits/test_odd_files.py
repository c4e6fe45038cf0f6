import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given, strategies

import hcep_core
from hcep_core.datasets import listings
from hcep_core.files import tables
from hcep_core.files.text import clean
from hcep_core.hierarchy import formats as reading
from hcep_core.hierarchy import tree
from hcep_core.hierarchy.formats import write_hierarchy
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.runtime.errors import HcepError
from tests.samples import planted_embeddings

X, Y = planted_embeddings(per_class=10)


def workbook(rows, formatted):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for place in formatted:
        book.active[place].font = openpyxl.styles.Font(bold=True)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def test_formatted_empty_cells_are_not_read():
    data = workbook([["a", "b"], [], [0, None, "note"]], ["XFD1", "XFD3", "XFD900"])
    assert list(tables.read_sheets(data, "a.xlsx").values()) == [[["a", "b", ""], [], ["0", "", "note"]]]


def test_a_sheet_of_too_many_cells_is_refused(monkeypatch):
    monkeypatch.setattr(tables, "_MAX_SHEET_CELLS", 20_000)
    with pytest.raises(HcepError, match=r"^A sheet of 'a\.xlsx' spans"):
        tables.read_sheets(workbook([{"XFD": "stray"}, ["a"]], ["XFD2"]), "a.xlsx")


def ladder(depth):
    return "".join(f"{' ' * level}leaf{level}\n{' ' * level}group{level}\n" for level in range(depth))


@pytest.mark.parametrize(
    "text",
    [ladder(300), "/".join("a" * 300), '{"a": ' * 300 + '["b", "c"]' + "}" * 300],
    ids=["outline", "path", "json"],
)
def test_a_deep_file_is_refused_before_any_node_is_made(monkeypatch, text):
    monkeypatch.delattr(reading, "Node")
    with pytest.raises(HcepError, match="more than 100 levels"):
        reading.read_hierarchy(text.encode(), "tree.txt")


def test_so_is_a_deep_label(monkeypatch):
    monkeypatch.delattr(tree, "Node")
    with pytest.raises(HcepError, match="more than 100 levels"):
        Hierarchy.from_paths(["/".join("a" * 300), "b"])


def test_the_deepest_outline_is_read():
    text = "title\n" + "".join(f" {line}\n" for line in ladder(100).splitlines())
    assert reading.read_hierarchy(text.encode(), "tree.txt").depth == 100


@given(strategies.text("'=+-@ a", min_size=1).map(clean))
def test_any_name_survives_csv_and_starts_no_formula(name):
    text = tables.to_csv([{"name": name, "other": "x"}])
    cell = tables.read_sheets(text.encode(), "a.csv")[""][1][0]
    assert not cell.startswith(("=", "+", "-", "@"))
    assert tables.unguard(cell) == name


NAMES = ["'=a", "=a", "''-b", "'c"]


def test_apostrophes_survive_the_tree_as_csv():
    written = write_hierarchy(Hierarchy.from_paths(NAMES), ".csv")
    assert sorted(reading.read_hierarchy(written.encode(), "tree.csv").names) == sorted(NAMES)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_apostrophes_survive_the_labels_table(hcep, tmp_path, suffix):
    np.savez(tmp_path / "a.npz", embeddings=X, labels=np.repeat(NAMES, 20))
    hcep("build", tmp_path / "a.npz", "--name", "a")
    hcep("labels", "a", "--out", tmp_path / f"labels{suffix}")
    assert hcep("relabel", "a", tmp_path / f"labels{suffix}")["changed"] == 0


def outcomes(hcep, folder, scale):
    folder.mkdir()
    x = X.astype(np.float64) * scale
    np.savez(folder / "a.npz", embeddings=x[::2], labels=Y[::2])
    np.savez(folder / "b.npz", embeddings=x[1::2], labels=Y[1::2])
    hcep("build", folder / "a.npz", "--name", folder.name)
    assert hcep("add", folder.name, folder / "b.npz")["n_images"] == len(X)
    assert hcep("add", folder.name, folder / "b.npz")["n_images"] == len(X)
    explained = hcep("explain", folder.name, folder / "b.npz")
    scores = hcep("evaluate", folder.name, "--test", folder / "b.npz", "--method", "nearest")["methods"]["nearest"]
    estimated = hcep_core.HierarchicalPursuit().fit(x, Y).predict_proba(x).max(1)
    return [*(record["confidence"] for record in explained), scores["accuracy"], *estimated]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_size_of_embeddings_does_not_matter(hcep, tmp_path):
    expected = outcomes(hcep, tmp_path / "plain", 1)
    for number, scale in enumerate([1e20, 1e-25, 1e200, 1e-200]):
        assert outcomes(hcep, tmp_path / f"scaled{number}", scale) == pytest.approx(expected, abs=2e-3), scale


def test_a_large_compressed_file_is_told_to_be_saved_uncompressed(hcep, tmp_path, monkeypatch):
    monkeypatch.setattr(listings, "_ALWAYS_FINE", 1000)
    np.savez_compressed(tmp_path / "a.npz", embeddings=np.ones((4000, 64)))
    assert hcep("build", tmp_path / "a.npz", "--name", "a", status=2).endswith("np.savez, or save fewer rows.")


def test_a_file_too_large_for_memory_is_not_called_damaged(hcep, tmp_path, monkeypatch):
    def exhausted(*arguments, **options):
        raise MemoryError

    np.savez_compressed(tmp_path / "a.npz", embeddings=X)
    monkeypatch.setattr(np.lib.format, "read_array", exhausted)
    assert "does not fit in memory" in hcep("build", tmp_path / "a.npz", "--name", "a", status=2)
