"""A made split divides no group, and a given one is scored without its leaks too."""

import re

import numpy as np
import pytest
from PIL import Image

import hcep_core
from hcep_core.datasets.dataset import TEST
from hcep_core.store.workspace import read_workspace
from tests.samples import encoded, planted_embeddings, save_planted, write_folder

X, LABELS = planted_embeddings()


def scene(seed, size=(96, 96)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 255, (6, 6, 3), dtype="uint8")).resize(size)


def splits_by(key, name="w"):
    found = {}
    for record in hcep_core.label_images(name):
        found.setdefault(key(record), set()).add(record["split"])
    return found


def assert_whole_and_tested(found):
    assert {len(splits) for splits in found.values()} == {1}
    assert {"test"} in found.values()


@pytest.mark.parametrize("flags", [[], ["--per-class", 100]])
def test_copies_at_other_qualities_stay_together(hcep, tmp_path, tiny_backbone, flags):
    files = {
        f"{'ab'[n % 2]}/{quality}-{n}x.jpg": encoded(scene(n), "JPEG", quality=quality)
        for n in range(30)
        for quality in (93, 94, 95)
    }
    report = hcep("build", write_folder(tmp_path / "d", files), "--name", "w", "--backbone", tiny_backbone, *flags)
    found = splits_by(lambda record: record["file"].partition("-")[2])
    assert {len(splits) for splits in found.values()} == {1}
    if not flags:
        assert_whole_and_tested(found)
        assert re.search(r"together \(copies.*90 images, in 30 groups", " ".join(report["warnings"]))


@pytest.mark.parametrize("pattern", ["clip{clip}_frame{frame:04}", "{word}-frame-{frame}", "IMG_{serial:04}"])
def test_clips_and_bursts_stay_together(hcep, tmp_path, tiny_backbone, pattern):
    files = {}
    clips = {}
    for serial in range(50):
        clip, frame = divmod(serial, 5)
        name = f"{'ab'[clip // 5]}/{pattern.format(clip=clip, frame=frame, serial=serial, word='xyzuvwrstq'[clip])}.png"
        files[name] = encoded(scene(clip, (260, 240)).crop((4 * frame, 0, 240 + 4 * frame, 240)), "PNG")
        clips[name] = clip
    hcep("build", write_folder(tmp_path / "d", files), "--name", "w", "--backbone", tiny_backbone)
    assert_whole_and_tested(splits_by(lambda record: clips[record["file"]]))


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_drifting_frames_are_clips_and_the_same_frames_out_of_order_are_not(hcep, tmp_path, is_shuffled):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(10, 1, 32)) + rng.normal(0, 0.2, (10, 30, 32)).cumsum(1)).reshape(300, 32)
    order = rng.permutation(30) if is_shuffled else range(30)
    files = [f"{word}_{frame}.jpg" for word in "abcdefghij" for frame in order]
    source = save_planted(tmp_path / "a.npz", embeddings=x, labels=np.repeat(["p", "q"], 150), files=files)
    warnings = " ".join(hcep("build", source, "--name", "w")["warnings"])
    assert ("consecutive frames" in warnings) != is_shuffled
    if not is_shuffled:
        assert_whole_and_tested(splits_by(lambda record: record["file"][0]))


@pytest.mark.parametrize("column", ["patient_id", "Patient ID", "PatientID", "lesion_id", "video", "subject"])
def test_a_patients_rows_stay_together_unasked(hcep, tmp_path, column):
    source = save_planted(tmp_path / "a.npz", **{column: np.arange(320) // 5})
    preview = hcep("build", source, "--dry-run")
    assert preview["reading"]["group"] == column
    assert f"'{column}'" in " ".join(preview["warnings"])
    hcep("build", source, "--name", "w")
    assert_whole_and_tested(splits_by(lambda record: record["row"] // 5))


def test_the_coarsest_column_wins_and_one_that_repeats_the_labels_is_no_group(hcep, tmp_path):
    rows = np.arange(320)
    source = save_planted(tmp_path / "a.npz", lesion_id=rows // 2, patient_id=rows // 4, subject_id=rows // 40)
    assert hcep("build", source, "--dry-run")["reading"]["group"] == "patient_id"


def test_an_added_copy_joins_its_original(hcep, planted, tmp_path):
    row = np.flatnonzero(read_workspace(planted).images.split == TEST)[0]
    hcep("add", planted, save_planted(tmp_path / "more.npz", embeddings=X[[row, row]] * 2, labels=LABELS[[row, row]]))
    assert [record["split"] for record in hcep("labels", planted)[-2:]] == ["test", "test"]


def test_a_rebuild_keeps_splits_that_divide_a_group_and_says_so(hcep, planted, tmp_path):
    before = read_workspace(planted).images.split
    report = hcep("build", save_planted(tmp_path / "planted.npz", patient=np.arange(320) // 5), "--name", planted)
    assert np.array_equal(read_workspace(planted).images.split, before)
    assert "have a close relative" in " ".join(report["warnings"])


@pytest.mark.usefixtures("brief_networks")
def test_every_score_on_a_given_split_comes_without_its_leaks_too(hcep, tmp_path):
    """The clean test images have wrong labels, so that without the leaks nothing is right."""
    x, labels = planted_embeddings(noise=0.1)
    is_test = np.arange(320) % 10 == 0
    copies = np.arange(1, 320, 10)
    labels = np.concatenate([np.where(is_test, np.roll(labels, 160), labels), labels[copies]])
    split = np.concatenate([np.where(is_test, "test", "train"), ["test"] * 32])
    source = save_planted(tmp_path / "a.npz", embeddings=np.vstack([x, x[copies]]), labels=labels, split=split)
    assert "32 test images" in " ".join(hcep("build", source, "--name", "w")["warnings"])
    assert sum(record["split"] == "test" for record in hcep("labels", "w")) == 64

    for flags in ([], ["--test", source]):
        report = hcep("evaluate", "w", "--method", "exact", *flags)
        scores = report["methods"]["exact"]
        assert (report["n_leaked"], scores["accuracy"], scores["accuracy_without_leaks"]) == (32, 0.5, 0)
    assert {point["recall_without_leaks"] for point in hcep("evaluate", "w", "--curves")["curves"]["beam"]} == {0}
    assert hcep("review", "w")["leakage"]["accuracy_without"] == 0
    assert hcep("compare", "w:nearest", "w")["second"]["accuracy_without_leaks"] == 0
    report = hcep("discover", "w", "--no-discovery")
    assert report["without_leaks"]["task_accuracy"] < report["task_accuracy"]
    before = hcep("intervene", "w", "test")["before"]
    assert before["accuracy_without_leaks"] == pytest.approx(report["without_leaks"]["task_accuracy"])
    hcep("report", "w", "--out", tmp_path / "report.html")
    assert re.search("Without leaks the .* is 0.0%", (tmp_path / "report.html").read_text())
