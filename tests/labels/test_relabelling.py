import numpy as np
import pytest

import hcep_core
from hcep_core.linalg.vectors import unit_rows
from hcep_core.store.labels import Action
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.evaluate import store_evaluation
from hcep_core.tasks.review.weak_groups import errors_of_predictions
from tests.samples import planted_embeddings, record_for, save_planted

X, LABELS = planted_embeddings()


def labels(name):
    return [record["label"] for record in hcep_core.label_images(name)]


@pytest.mark.parametrize(
    "text",
    [
        "row,label\n0,B/B1/B1x\n1,A/A1/A1x\n",
        "File Name;Class\nplanted.npz[0];b1x\n",
        "\ufeffMy fixes\n\nrow\tlabel\r\n0.0\t B1 / B1x \r\n0\tB1x\r\n",
        "row,file,label\n99,planted.npz[0],B1x\n",
    ],
)
def test_a_table_changes_what_it_names(hcep, planted, table, tmp_path, text):
    source = (tmp_path / "planted.npz").read_bytes()
    assert hcep("relabel", planted, table(text))["changed"] == 1
    assert labels(planted) == ["B/B1/B1x", *LABELS[1:]]
    assert (tmp_path / "planted.npz").read_bytes() == source


def test_a_bad_row_refuses_the_whole_table(hcep, planted, table):
    bad_rows = [
        ("320,,B1x", "no image in row '320'"),
        ("-1,,B1x", "no image in row '-1'"),
        (",absent.jpg,B1x", "no image 'absent.jpg'"),
        (",,B1x", "names no image"),
        ("5,,", "has no label"),
        ("5,,#N/A", "has no label"),
        ("5,,B1xx", "Did you mean 'B/B1/B1x'"),
        ("5,,zebra", "no class 'zebra'"),
        ("5,,B1", "a group of classes"),
        ("0,,B2x", "row 2 says 'B/B1/B1x'"),
    ]
    for line, message in bad_rows:
        error = hcep("relabel", planted, table(f"row,file,label\n0,,B1x\n{line}\n"), status=2)
        assert "Row 3 of 'table.csv'" in error
        assert message in error
    assert "'photo', 'kind'" in hcep("relabel", planted, table("photo,kind\na,b\n"), status=2)
    assert labels(planted) == LABELS.tolist()


def test_the_exported_table_reads_back_unchanged(hcep, planted, table, tmp_path):
    hcep("relabel", planted, table("row,label\n0,(drop)\n1,=1+1\n2,=1+1\n"))
    for suffix in (".csv", ".xlsx", ".parquet"):
        hcep("labels", planted, "--out", tmp_path / f"out{suffix}")
        assert hcep("relabel", planted, tmp_path / f"out{suffix}")["changed"] == 0


def test_classes_come_and_go_and_undo_restores_everything(hcep, planted, table):
    before = read_workspace(planted)
    store_evaluation(planted)
    rows = [{"row": row, "label": "A2/new" if row < 30 else "(drop)"} for row in range(40)]
    assert hcep("relabel", planted, table(rows)) == {
        "changed": 40,
        "confirmed": 0,
        "new_classes": ["A/A2/new"],
        "warnings": [],
    }
    after = read_workspace(planted)
    assert set(after.tree.classes) ^ set(before.tree.classes) == {"A/A1/A1x", "A/A2/new"}
    assert after.status("evaluation") == "stale"
    assert not after.needs_refit
    assert hcep_core.open_workspace(planted).explain(X[:1])[0].leaf == "A/A2/new"
    assert hcep("evaluate", planted, "--method", "exact")["n_test"] == np.sum(
        before.images.split[np.r_[:30, 40:320]] == 2
    )

    assert hcep("undo", planted)["step"] == 1
    assert read_workspace(planted).tree == before.tree
    assert read_workspace(planted).status("evaluation") == "ready"
    assert "no edit of labels to undo" in hcep("undo", planted, status=2)
    hcep("undo", planted, "--redo")
    assert read_workspace(planted).tree == after.tree


def test_an_earlier_step_is_undone_alone(hcep, planted, table):
    hcep("relabel", planted, table("row,label\n0,B1x\n"))
    hcep("relabel", planted, table("row,label\n1,B1y\n"))
    hcep("undo", planted, 1)
    assert labels(planted)[:2] == ["A/A1/A1x", "B/B1/B1y"]
    assert [step["undone"] for step in hcep("history", planted)] == [True, False]


@pytest.mark.parametrize("count", [1, 20])
def test_a_fit_is_never_older_than_the_labels(planted, count):
    training = np.flatnonzero(read_workspace(planted).images.split == 0)
    record_for(read_workspace(planted), "Moved", training[:count], Action.CHECK, "B/B1/B1x")
    workspace = read_workspace(planted)
    assert workspace.needs_refit
    rows = (workspace.labelling.texts == "B/B1/B1x") & (workspace.images.split != 2)
    mean = workspace.pursuit.means[workspace.tree.classes.index("B/B1/B1x")]
    assert np.allclose(mean, unit_rows(X[rows]).mean(0), atol=1e-5)


def test_few_edits_reuse_a_tuning_and_undo_brings_each_fit_back(planted, table):
    training = np.flatnonzero(read_workspace(planted).images.split == 0)

    def relabel(rows):
        """Whether it tuned, and the probabilities afterwards."""
        stages = []
        edits = table([{"row": row, "label": "B1x"} for row in rows])
        hcep_core.relabel_images(planted, edits, progress=lambda stage, *_: stages.append(stage))
        return "Tuning the solver" in stages, probabilities()

    def probabilities():
        return [answer.confidence for answer in hcep_core.open_workspace(planted).explain(X)]

    # In so small a set, a tuning serves for one changed label and not for two.
    edits = [relabel([row]) for row in training[:4]]
    assert [tuned for tuned, _ in edits] == [False, True, False, True]
    for _, before in reversed(edits[:-1]):
        assert probabilities() != before
        hcep_core.undo_labels(planted)
        assert probabilities() == before


def test_keeping_a_label_makes_nothing_stale(planted):
    store_evaluation(planted)
    record_for(read_workspace(planted), "Kept", [0], Action.CHECK, LABELS[0])
    assert read_workspace(planted).status("evaluation") == "ready"


def test_dropping_everything_is_refused(hcep, planted, table):
    assert "every image" in hcep(
        "relabel", planted, table([{"row": n, "label": "(drop)"} for n in range(320)]), status=2
    )


def test_edits_follow_their_images_through_rebuilds_and_export(hcep, planted, table, tmp_path):
    source = tmp_path / "planted.npz"
    hcep("relabel", planted, table("row,label\n0,B1x\n1,(drop)\n"))
    save_planted(source, embeddings=X[::-1], labels=LABELS[::-1])
    hcep("build", source, "--name", planted)
    assert labels(planted) == [*LABELS[:1:-1], None, "B/B1/B1x"]

    save_planted(source, embeddings=X[1:], labels=LABELS[1:])
    assert "not in the source now: 1" in hcep("build", source, "--name", planted)["warnings"][-1]
    assert labels(planted) == [None, *LABELS[2:]]
    hcep("relabel", planted, table("row,label\n1,B2y\n"))

    save_planted(source)
    hcep("build", source, "--name", planted)
    hcep("export", planted, tmp_path / "out.hcep")
    hcep("import", tmp_path / "out.hcep", "--name", "copy")
    assert labels("copy") == ["B/B1/B1x", None, "B/B2/B2y", *LABELS[3:]]
    hcep("undo", "copy", 1)
    assert labels("copy")[:2] == LABELS[:2].tolist()


def test_an_edit_follows_a_moved_file_and_a_new_embedding(hcep, home, table, tmp_path):
    files = [f"{row}.jpg" for row in range(320)]
    source = save_planted(tmp_path / "a.npz", files=files)
    hcep("build", source, "--name", "w")
    hcep("relabel", "w", table("file,label\nC:\\photos\\0.JPG,B1x\n"))
    moved = [f"moved/x{file}" for file in files]
    for changes in ({"files": moved}, {"files": moved, "embeddings": X + 0.01}):
        hcep("build", save_planted(source, **changes), "--name", "w")
        assert labels("w") == ["B/B1/B1x", *LABELS[1:]]


def test_namesakes_need_their_path_or_row(hcep, colours, table):
    assert "could be 'cool/blue/0.png'" in hcep("relabel", colours, table("file,label\n0.png,red\n"), status=2)
    assert hcep("relabel", colours, table("file,label\nblue/0.png,red\n"))["changed"] == 1
    assert hcep("relabel", colours, table("row,file,label\n5,0.png,red\n"))["changed"] == 1


def test_another_dataset_with_the_same_file_names_takes_no_edit(hcep, table, tmp_path):
    files = [f"{row}.jpg" for row in range(320)]
    hcep("build", save_planted(tmp_path / "a.npz", files=files), "--name", "w")
    hcep("relabel", "w", table("row,label\n0,B1x\n"))
    hcep("build", save_planted(tmp_path / "b.npz", files=files, embeddings=X + 1), "--name", "w", "--replace")
    assert labels("w") == LABELS.tolist()


def test_a_new_class_goes_under_a_group_from_wordnet(hcep, table, tmp_path):
    names = np.repeat(["cat", "dog", "horse", "cow", "car", "truck", "chair", "table"], 40)
    hcep("build", save_planted(tmp_path / "a.npz", labels=names), "--name", "w", "--hierarchy", "wordnet")
    group = hcep("labels", "w")[0]["path"].removesuffix("/cat")
    name = group.rpartition("/")[2]
    rows = [{"row": row, "label": f"{name}/fox" if row < 5 else "cat/siamese"} for row in range(40)]
    hcep("relabel", "w", table(rows))
    records = hcep("labels", "w")
    assert (records[0]["label"], records[0]["path"], records[9]["path"]) == (
        f"{name}/fox",
        f"{group}/fox",
        f"{group}/siamese",
    )

    answers = [{"row": row, "prediction": name} for row in range(40, 120)]
    hcep("review", "w", "--predictions", table(answers))
    assert errors_of_predictions(read_workspace("w")).wrong.tolist() == [False] * 40 + [True] * 40


def test_whole_numbers_with_a_decimal_point_are_those_classes(hcep, table, tmp_path):
    numbers = np.arange(320) // 40
    hcep("build", save_planted(tmp_path / "a.npz", labels=numbers, prediction=numbers * 1.0), "--name", "w")
    assert not errors_of_predictions(read_workspace("w")).wrong.any()
    assert hcep("relabel", "w", table("row,label\n0,5.0\n1,5.0\n"))["new_classes"] == []


def test_an_exported_table_carries_its_drops_to_another_workspace(hcep, planted, table, tmp_path):
    hcep("relabel", planted, table("row,label\n0,(drop)\n"))
    hcep("labels", planted, "--out", tmp_path / "out.xlsx")
    hcep("build", tmp_path / "planted.npz", "--name", "fresh")
    hcep("relabel", "fresh", tmp_path / "out.xlsx")
    assert hcep("labels", "fresh") == hcep("labels", planted)
