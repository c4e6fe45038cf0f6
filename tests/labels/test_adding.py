import numpy as np

from hcep_core.store.bundled import EXAMPLES, example_names
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.evaluate import store_evaluation
from tests.samples import COLOURS, image_bytes, photos, planted_embeddings, save_planted, write_folder

X, LABELS = planted_embeddings()
MORE = X[::40] + 0.1


def test_only_new_images_are_embedded_and_get_a_predicted_path(hcep, colours, tmp_path):
    store_evaluation(colours)
    files = {f"{n}.png": image_bytes(colour, 99) for n, colour in enumerate(COLOURS.values())}
    folder = write_folder(tmp_path / "more", files | {"bad.png": b"x", "grey.png": image_bytes((130, 125, 130))})
    report = hcep("add", colours, folder)
    assert (report["n_images"], report["n_classes"], report["n_embedded"], len(report["skipped"])) == (25, 4, 5, 1)
    added = hcep("labels", colours)[20:]
    assert [record["label"] for record in added] == [None] * 5
    assert [record["predicted"] for record in added[:4]] == list(COLOURS)
    assert hcep("review", colours)["unsure"][0]["file"] == "grey.png"
    workspace = read_workspace(colours)
    assert workspace.status("evaluation") == "ready"
    assert all(workspace.images.thumbnail(row).startswith(b"RIFF") for row in range(25))

    assert "nothing was added" in hcep("add", colours, folder)["warnings"][0]
    write_folder(folder, {"last.png": image_bytes(seed=7)})
    assert hcep("add", colours, folder)["n_images"] == 26


def test_labelled_images_join_their_classes_or_make_new_ones(hcep, planted, tmp_path):
    tests = [record["row"] for record in hcep("labels", planted) if record["split"] == "test"]
    x = np.vstack([MORE[:2], -X[:10]])
    np.savez(tmp_path / "more.npz", embeddings=x, labels=["a1x", "", *["B/new"] * 10])
    report = hcep("add", planted, tmp_path / "more.npz")
    assert (report["n_images"], report["n_classes"]) == (332, 9)
    records = hcep("labels", planted)
    assert [record["label"] for record in records[320:323]] == ["A/A1/A1x", None, "B/new"]
    assert records[-1]["predicted"] == "B/new"
    assert [record["row"] for record in records[:320] if record["split"] == "test"] == tests
    assert records[320]["split"] == records[0]["split"] == "test"  # a near-copy joins its original
    assert sum(record["split"] == "test" for record in records[322:]) == 2


def test_another_width_is_refused(hcep, planted, tmp_path):
    np.savez(tmp_path / "more.npz", embeddings=MORE[:, :5])
    assert "5 numbers a row" in hcep("add", planted, tmp_path / "more.npz", status=2)


def test_added_images_and_their_labels_outlast_a_rebuild(hcep, planted, table, tmp_path):
    source = tmp_path / "planted.npz"
    np.savez(tmp_path / "more.npz", embeddings=MORE)
    hcep("add", planted, tmp_path / "more.npz")
    hcep("relabel", planted, table("file,label\nmore.npz[0],B1x\n"))
    (tmp_path / "more.npz").unlink()
    save_planted(source, embeddings=np.vstack([X[5:], MORE[-1:]]), labels=[*LABELS[5:], LABELS[-1]])
    assert hcep("build", source, "--name", planted)["n_images"] == 315 + 8
    assert [record["label"] for record in hcep("labels", planted)[316:318]] == ["B/B1/B1x", None]
    assert "would be lost" in hcep("build", save_planted(source, embeddings=X[:, :9]), "--name", planted, status=2)


def test_blank_labels_build_and_stay_out_of_training(hcep, tmp_path):
    labels = np.where(np.arange(320) % 4, LABELS, "")
    assert hcep("build", save_planted(tmp_path / "a.npz", labels=labels), "--name", "w")["n_images"] == 320
    records = hcep("labels", "w")
    assert [record["label"] or "" for record in records] == labels.tolist()
    assert np.mean([record["predicted"] for record in records[::4]] == LABELS[::4]) > 0.9
    assert hcep("evaluate", "w", "--method", "linear-probe")["n_test"] == 48
    hcep("discover", "w")
    assert [record["concepts"][0] for record in hcep("labels", "w")[::4]] == [label[0] for label in LABELS[::4]]


def test_images_added_to_class_names_are_sorted_by_them(hcep, table, tmp_path):
    report = hcep("add", "imagenet", EXAMPLES / "embeddings.npz")
    assert (report["n_images"], report["n_classes"]) == (len(example_names()), 1000)
    explained = hcep("explain", "imagenet", EXAMPLES / "embeddings.npz")
    assert [record["predicted"] for record in hcep("labels", "imagenet")] == [each["leaf"] for each in explained]
    assert hcep("relabel", "imagenet", table("row,label\n0,polar bear\n"))["changed"] == 1
    assert len(hcep("review", "imagenet")["unsure"]) == len(example_names()) - 1
    assert "by name alone" in hcep("relabel", "imagenet", table("row,label\n0,mine\n"), "--new-classes", status=2)


def test_one_photo_is_added_and_its_waiting_edit_returns(hcep, colours, table, tmp_path, tiny_backbone):
    (tmp_path / "one.png").write_bytes(image_bytes(seed=50))
    hcep("add", colours, tmp_path / "one.png")
    hcep("relabel", colours, table("file,label\none.png,red\n"))
    others = write_folder(tmp_path / "others", {f"{file}.png": data for file, data in photos().items()})
    report = hcep("build", others, "--name", colours, "--replace", "--backbone", tiny_backbone)
    assert any("are gone" in warning for warning in report["warnings"])
    hcep("add", colours, tmp_path / "one.png")
    assert hcep("labels", colours)[20]["label"] == "warm/red"
