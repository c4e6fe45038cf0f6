"""A table that went out, was edited, and comes back after the labels have moved on."""

import csv
import errno
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hcep_core
from hcep_core.tasks.labels import history as refitting
from tests.samples import planted_embeddings, save_planted

X, LABELS = planted_embeddings()


def labels(name="planted"):
    return [record["label"] for record in hcep_core.label_images(name)]


@pytest.fixture
def export(hcep, planted, tmp_path):
    """Exports now, and gives the function that edits cells of that table, by row."""

    def write():
        path = tmp_path / "out.csv"
        hcep("labels", planted, "--out", path, "--replace")

        def edit(cells):
            rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
            with path.open("w", newline="") as file:
                writer = csv.DictWriter(file, rows[0])
                writer.writeheader()
                writer.writerows(row | cells.get(number, {}) for number, row in enumerate(rows))
            return path

        return edit

    return write


def test_only_the_edited_cells_count(hcep, planted, table, export):
    hcep("relabel", planted, table("row,label\n8,(drop)\n9,B1y\n"))
    edit = export()
    hcep("relabel", planted, table("row,label\n0,B1x\n1,B1x\n2,B1x\n3,(drop)\n8,B2y\n"))
    hcep("undo", planted, 1)
    expected = labels()
    expected[5] = "B/B2/B2x"
    report = hcep("relabel", planted, edit({5: {"label": "B2x"}}))
    assert (report["changed"], labels()) == (1, expected)


@pytest.mark.parametrize("later", ["B1x", "(drop)"])
@pytest.mark.parametrize("cells", [{"label": "B/B2/B2x"}, {"label": "B/B2/B2x", "path": "B/B2/B2x"}])
def test_a_collision_is_named_and_applied_only_when_asked(hcep, planted, table, export, later, cells):
    path = export()({0: cells, 1: cells})
    hcep("relabel", planted, table(f"row,label\n0,{later}\n"))
    decided = labels()[0]
    assert "'planted.npz[0]'" in hcep("relabel", planted, path)["warnings"][0]
    assert labels()[:2] == [decided, "B/B2/B2x"]
    assert hcep("relabel", planted, path, "--overwrite")["changed"] == 1
    assert labels()[0] == "B/B2/B2x"


def test_an_edit_back_to_an_earlier_label_counts(hcep, planted, table, export):
    hcep("relabel", planted, table("row,label\n0,B1x\n"))
    hcep("relabel", planted, export()({0: {"label": LABELS[0]}}))
    assert labels() == LABELS.tolist()


def test_the_dropped_column_drops_and_restores_and_a_build_heeds_it(hcep, planted, export, colours, tmp_path):
    hcep("relabel", planted, export()({0: {"dropped": "TRUE"}, 1: {"dropped": "True"}}))
    assert labels()[:3] == [None, None, LABELS[2]]
    hcep("relabel", planted, export()({1: {"dropped": "False"}}))
    assert labels()[:2] == [None, LABELS[1]]
    assert "Row 4" in hcep("relabel", planted, export()({2: {"dropped": "perhaps"}}), status=2)

    (tmp_path / "drop.csv").write_text("row,label\n0,(drop)\n")
    hcep("relabel", colours, tmp_path / "drop.csv")
    hcep("labels", colours, "--out", tmp_path / "colours/out.csv")
    preview = hcep("build", tmp_path / "colours/out.csv", "--dry-run")
    assert (preview["n_images"], preview["reading"]["concepts"]) == (19, [])


def test_an_edited_export_is_never_written_over(hcep, planted, export):
    path = export()({0: {"label": "B1x"}})
    edited = path.read_bytes()
    assert "--replace" in hcep("labels", planted, "--out", path, status=2)
    assert path.read_bytes() == edited


def test_control_characters_come_back(hcep, tmp_path):
    files = [f"a\x01{row}\x0b\x1a.jpg" for row in range(320)]
    hcep("build", save_planted(tmp_path / "a.npz", files=files, labels=np.char.add(LABELS, "\x02z")), "--name", "w")
    for suffix in (".csv", ".xlsx", ".parquet"):
        hcep("labels", "w", "--out", tmp_path / f"out{suffix}")
        report = hcep("relabel", "w", tmp_path / f"out{suffix}")
        assert report == {"changed": 0, "confirmed": 0, "new_classes": [], "warnings": []}


def test_an_edit_that_was_saved_is_not_reported_as_failed(hcep, planted, table, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(refitting, "save_refit", full)
    assert hcep("relabel", planted, table("row,label\n0,B1x\n"))["changed"] == 1
    assert labels()[0] == "B/B1/B1x"


def test_tables_on_different_rows_applied_together_all_go_through(planted, table):
    tables = [table(f"row,label\n{row},B1x\n", f"{row}.csv") for row in range(6)]
    with ThreadPoolExecutor(6) as pool:
        reports = list(pool.map(lambda path: hcep_core.relabel_images(planted, path), tables))
    assert [report["changed"] for report in reports] == [1] * 6
    assert labels()[:7] == ["B/B1/B1x"] * 6 + [LABELS[6]]


@pytest.mark.parametrize("word", ["NA", "null", "None"])
def test_a_word_that_sounds_blank_is_a_class_in_an_array(hcep, tmp_path, word):
    names = np.where(np.arange(320) < 40, word, LABELS)
    report = hcep("build", save_planted(tmp_path / "a.npz", labels=names, prediction=names), "--name", "w")
    assert report["n_classes"] == 8
    assert f"'{word}' is taken as a class" in " ".join(report["warnings"])
    assert hcep("review", "w")["n_answered"] == 320
