"""Correcting a reading, and what a workspace keeps of it."""

import csv

import numpy as np
import pytest

from hcep_core import HcepError
from hcep_core.cli.main import run
from tests.datasets.forms import ALL, GROUP, LABEL, PATH, flat, images, labels, of, splits, table
from tests.samples import planted_embeddings, write_folder

ODD = images("{label}/{n}.png") | {
    "a.csv": table("nr,kind,above,part,shiny,mine", "{n},{label},{group},{split},{k},bus", k=[n % 2 for n in ALL])
}


def test_every_part_can_be_chosen(read_files):
    dataset = read_files(ODD, file="nr", label="Kind", levels=["above"], split="none", prediction="mine", concepts=[])
    assert labels(dataset) == of(PATH)
    assert set(splits(dataset).values()) == {None}
    assert (dataset.predictions[0], dataset.concepts, list(dataset.facts)) == ("bus", None, ["part", "shiny"])
    with pytest.raises(HcepError, match=r"no column 'knid'. Its columns are 'nr', 'kind'"):
        read_files(ODD, file="nr", label="knid")


def test_tables_that_disagree_wait_for_a_choice(read_files):
    files = flat("label", "{label}") | {"coarse.csv": table("file,label", "{n}.png,{group}")}
    with pytest.raises(HcepError, match=r"'coarse.csv', 'labels.csv' give the same images different labels") as refusal:
        read_files(files)
    assert refusal.value.reading.unused_tables == ["coarse.csv", "labels.csv"]
    assert labels(read_files(files, tables=["coarse.csv"])) == of(GROUP)
    assert not read_files(files, tables=["none"]).is_labelled


def test_a_dry_run_prints_the_reading_and_builds_nothing(home, tmp_path, capsys):
    folder = write_folder(tmp_path / "data", ODD)
    assert run(["build", str(folder), "--dry-run", "--file-column", "nr", "--label-column", "kind"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[:4] == ["Table: 'a.csv'", "Files: 'nr'", "Labels: 'kind'", "Splits: 'part'"]
    assert lines[4] == "Concepts: 'above', 'shiny'"
    assert "Images: 24 (16 train, 4 val, 4 test)" in lines
    assert not (home / "workspaces").exists()


def test_a_reading_is_kept_for_rebuilds_and_for_class_folders(hcep, tmp_path, tiny_backbone):
    folder = write_folder(tmp_path / "data", ODD)
    hcep("build", folder, "--name", "w", "--backbone", tiny_backbone, "--file-column", "nr", "--label-column", "above")
    assert hcep("build", folder, "--name", "w")["n_classes"] == 2
    assert hcep("build", folder, "--name", "w", "--label-column", "kind")["n_classes"] == 4
    records = hcep("labels", "w", "--folders", tmp_path / "out")
    assert [record["label"] for record in records] == LABEL
    assert records[0]["facts"] == {"above": "fruit", "mine": "bus"}
    assert len(list((tmp_path / "out").rglob("*.png"))) == 24


def save_patients(path, rows, seed=0):
    x, classes = planted_embeddings(seed=seed)
    patients = np.random.default_rng(0).integers(60, size=len(x))
    files = [f"{seed}-{row}.png" for row in range(len(x))]
    arrays = {"embeddings": x, "labels": classes, "patient": patients, "Dropped": patients, "files": files}
    np.savez(path, **{name: np.asarray(array)[rows] for name, array in arrays.items()})
    return path


def patients_in_splits(hcep):
    return {(record["facts"]["patient"], record["split"]) for record in hcep("labels", "w")}


def test_a_made_split_never_divides_a_group(hcep, tmp_path):
    source = save_patients(tmp_path / "a.npz", slice(None, None, 2))
    hcep("build", source, "--name", "w", "--group-column", "none")
    assert len(patients_in_splits(hcep)) > 80
    assert "made anew" in " ".join(hcep("build", source, "--name", "w", "--group-column", "patient")["warnings"])
    first = patients_in_splits(hcep)
    assert len(first) == len(dict(first))
    shares = np.unique([record["split"] for record in hcep("labels", "w")], return_counts=True)[1] / 160
    assert shares.tolist() == pytest.approx([0.2, 0.72, 0.08], abs=0.05)

    hcep("build", save_patients(source, slice(None)), "--name", "w")
    hcep("add", "w", save_patients(tmp_path / "b.npz", slice(None, None, 3), seed=1))
    later = patients_in_splits(hcep)
    assert first <= later
    assert len(later) == len(dict(later))

    hcep("labels", "w", "--out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert all(row["patient"] == row["Dropped (source)"] != "" for row in rows)
