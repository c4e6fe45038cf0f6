"""`hcep teach`, on made-up embeddings in which a mark cuts across the classes."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import hcep_core
from hcep_core.concepts.teaching import draw_at_random, precision_and_recall
from hcep_core.store.workspace import read_workspace
from tests.samples import image_bytes, planted_embeddings, save_planted, write_folder
from tests.scenes import own_colours, write_scenes

X, LABELS = planted_embeddings(noise=0.2)
MARKED = np.arange(len(X)) % 5 == 0
X = X + MARKED[:, None] * np.random.default_rng(1).normal(0, 0.45, X.shape[1]).astype(np.float32)
FILES = [f"{row}.jpg" for row in range(len(X))]


@pytest.fixture
def marked(home, tmp_path):
    hcep_core.build_workspace(save_planted(tmp_path / "a.npz", embeddings=X, files=FILES), "w")
    return "w"


def teach(name, truth, rounds, **start):
    report = hcep_core.teach_concept("w", name, **start)
    for _ in range(rounds):
        rows = np.array([question["row"] for question in report["ask"]])
        report = hcep_core.teach_concept("w", name, yes=rows[truth[rows]], no=rows[~truth[rows]])
    return report


def members(path):
    return np.array([path in record["concepts"] for record in hcep_core.label_images("w")])


def test_answers_teach_it_and_random_ones_say_how_well(hcep, marked, tmp_path):
    first = hcep("teach", "w", "mark", "--yes", 0, "--yes", "5.jpg", "--no", 1)
    assert (first["path"], first["n_yes"], first["n_no"], first["precision"]) == ("mark", 2, 1, None)
    assert {hcep("labels", "w")[question["row"]]["split"] for question in first["ask"]} == {"train"}
    early = (members("mark") == MARKED).mean()

    report = teach("mark", MARKED, 6)
    assert (members("mark") == MARKED).mean() > max(early, 0.97)
    assert report["n_images"] == members("mark").sum()
    assert report["precision_interval"][0] < report["precision"] > 0.8
    assert report["recall"] > 0.8
    assert any("unlikely to help" in note for note in report["notes"])
    assert [concept["origin"] for concept in hcep("concepts", "w") if concept["path"] == "mark"] == ["taught"]
    hcep("scores", "w", tmp_path / "scores.npz", "--concept", "mark")
    assert np.array_equal(np.load(tmp_path / "scores.npz")["scores"][:, 0] > 0.5, members("mark"))


def test_a_slip_is_asked_about_again_once_and_answers_can_be_undone(hcep, marked, tmp_path):
    taught = teach("mark", MARKED, 3, yes=[0, 5], no=[1])
    hcep("scores", "w", tmp_path / "scores.npz", "--concept", "mark")
    is_training = read_workspace("w").images.split == 0
    slip = int(
        np.argmax(np.load(tmp_path / "scores.npz")["scores"][:, 0] % 0.95 * is_training)
    )  # sure, but not answered
    assert slip in [question["row"] for question in hcep("teach", "w", "mark", "--no", slip)["ask"]]
    assert not members("mark")[slip]
    assert slip not in [question["row"] for question in hcep("teach", "w", "mark", "--no", slip)["ask"]]
    hcep("teach", "w", "mark", "--undo")
    assert hcep("teach", "w", "mark", "--undo")["n_images"] == taught["n_images"]
    for _ in range(5):
        hcep("teach", "w", "mark", "--undo")
    assert "nothing to undo" in hcep("teach", "w", "mark", "--undo", status=2)


def test_it_keeps_its_place_its_answers_and_its_toggle(hcep, marked, tmp_path, brief_networks):
    teach("mark", MARKED, 3, yes=[0, 5], no=[1], under="A")
    hcep("concepts", "w", "--rename", "mark=spot")
    wanted = MARKED & np.char.startswith(LABELS, "A")
    assert (members("A/spot") == wanted).mean() > 0.97
    hcep("discover", "w", "--no-discovery")
    hcep("teach", "w", "later", "--yes", 1)
    assert "hcep retrain" in hcep("intervene", "w", "1.jpg", "--set", "later=on", status=2)
    before = hcep("teach", "w", "spot")["n_yes"]
    hcep("intervene", "w", "1.jpg", "--set", "spot=on", "--save")
    assert hcep("teach", "w", "spot")["n_yes"] == before + 1
    assert hcep("intervene", "w", "1.jpg", "--set", "spot=on")["after"]["concepts"]["A"] == 1

    turned = X[::-1] @ np.linalg.qr(np.random.default_rng(0).normal(size=(24, 24))).Q  # as from another backbone
    hcep(
        "build",
        save_planted(tmp_path / "a.npz", embeddings=turned, labels=LABELS[::-1], files=FILES[::-1]),
        "--name",
        "w",
    )
    assert (members("A/spot") == wanted[::-1]).mean() > 0.97
    np.savez(tmp_path / "new.npz", embeddings=turned[-10:] + 0.01, labels=LABELS[:10], files=list("abcdefghij"))
    hcep("add", "w", tmp_path / "new.npz")
    assert np.array_equal(members("A/spot")[-10:], wanted[:10][::-1])

    hcep("build", save_planted(tmp_path / "b.npz", embeddings=-X, files=FILES), "--name", "w", "--replace")
    assert "Their answers wait" in " ".join(hcep("teach", "w", "spot")["notes"])


def test_ten_answers_repair_a_whole_discovered_concept(hcep, home, tmp_path, brief_networks):
    x, labels = planted_embeddings(noise=0.1)
    hcep("build", save_planted(tmp_path / "a.npz", embeddings=x, labels=labels.astype("U1")), "--name", "w")
    hcep("discover", "w", "--size", 2)
    path = hcep("labels", "w")[0]["concepts"][1]
    assert members(path).sum() == 80
    hcep("teach", "w", path, "--no", 40, "--no", 41)
    assert members(path)[:40].all()
    teach(path, labels == labels[0], 1)
    assert np.array_equal(members(path), labels == labels[0])
    assert "taught" not in {concept["origin"] for concept in hcep("concepts", "w")}
    assert list(hcep("retrain", "w")["answers"].values()) == [12]
    assert np.array_equal(members(path), labels == labels[0])


def test_a_guided_model_takes_one_that_lies_under_a_deeper_node(hcep, trained, brief_networks):
    first = hcep("teach", trained, "spot", "--under", "A/A1", "--yes", 0, "--no", 50)
    assert hcep("teach", trained, first["path"], "--yes", 1)["n_yes"] == 2
    hcep("retrain", trained)
    assert [concept["path"] for concept in hcep("concepts", trained) if concept["origin"] == "taught"] == ["A/A1/spot"]
    opened = hcep_core.open_workspace(trained)
    assert {path for paths in opened.find_concepts(opened.embeddings) for path in paths} <= set(opened.concepts)


def test_blank_cells_are_filled_in_from_a_few_rows(hcep, home, tiny_backbone, tmp_path):
    colours = {"red": (220, 30, 30), "green": (30, 200, 60), "blue": (30, 40, 220)}
    shown = [list(colours)[row % 3] for row in range(45)]
    cells = [colour if row < 21 else "" for row, colour in enumerate(shown)]
    cells[0] = "blue"
    lines = [f"{row}.png,{'ab'[row % 2]},train,{cell}" for row, cell in enumerate(cells)]
    files = {f"{row}.png": image_bytes(colours[colour], row) for row, colour in enumerate(shown)}
    folder = write_folder(tmp_path / "set", files | {"labels.csv": "\n".join(["file,label,split,colour", *lines])})
    hcep("build", folder / "labels.csv", "--name", "w", "--backbone", tiny_backbone)
    found = {r["file"]: [path for path in r["concepts"] if path.startswith("colour/")] for r in hcep("labels", "w")}
    assert hcep("teach", "w", "dot", "--under", "colour/red", "--yes", "33.png")["n_images"] > 0
    assert [found[f"{row}.png"] for row in range(45)] == [[f"colour/{colour}"] for colour in ["blue", *shown[1:]]]


def test_a_box_or_a_phrase_starts_it(hcep, home, tiny_backbone, brief_networks, tmp_path, monkeypatch):
    monkeypatch.setattr("hcep_core.backbones.openclip.OpenClipBackbone.patch_features", own_colours)
    monkeypatch.setattr("hcep_core.concepts.parts.fit._ATOMS", 24)
    kinds, places = write_scenes(tmp_path / "scenes", 90)
    (tmp_path / "scenes/labels.csv").unlink()
    hcep("build", tmp_path / "scenes", "--name", "w", "--backbone", tiny_backbone)
    row = int(np.argmax(kinds == "red"))
    top, left = np.divmod(places[row], 3)
    hcep("teach", "w", "boxed", "--yes", row, "--box", ",".join(str(n / 3) for n in (left, top, left + 1, top + 1)))
    hcep("teach", "w", "plain", "--yes", row)
    hcep("scores", "w", tmp_path / "maps.npz", "--maps", "--concept", "boxed", "--concept", "plain")
    boxed, plain = (average_precision_score(kinds == "red", own) for own in np.load(tmp_path / "maps.npz")["scores"].T)
    assert boxed > max(0.9, plain + 0.1)
    peak = np.unravel_index(np.load(tmp_path / "maps.npz")["maps"][row, 0].argmax(), (6, 6))
    assert (peak[0] // 2, peak[1] // 2) == (top, left)
    asked = hcep("teach", "w", "worded", "--phrase", "a red square", "--ask", 3)["ask"]
    nearest = [match["row"] for match in hcep("find", "w", "a red square", "--top", 40)]
    assert {question["row"] for question in asked} < set(nearest)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["mark", "--yes", "999"], "no image '999'"),
        (["mark", "--yes", "3", "--no", "3.jpg"], "both a yes and a no"),
        (["A", "--yes", "3"], "your own labels"),
        ([" ", "--yes", "3"], "blank"),
        (["mark", "--under", "Z"], "No concept"),
        (["mark", "--phrase", "spots"], "cannot start from a phrase"),
        (["mark", "--yes", "3", "--box", "0,0,2"], "A box is"),
    ],
)
def test_bad_input_is_named_and_saves_nothing(hcep, marked, arguments, cause):
    assert cause in hcep("teach", "w", *arguments, status=2)
    assert "answers" not in read_workspace("w").manifest["parts"]


def test_the_intervals_cover_the_truth_though_the_draws_favour_what_seems_present():
    rng = np.random.default_rng(0)
    truth = rng.random(5000) < 0.1
    predicted = np.where(truth, rng.random(5000) < 0.6, rng.random(5000) < 0.02)
    wanted = truth[predicted].mean(), predicted[truth].mean()
    covered = []
    for seed in range(60):
        drawn = draw_at_random(predicted - 0.5, np.arange(5000), 150, seed)
        estimates = precision_and_recall(predicted[[*drawn]], truth[[*drawn]], np.array([*drawn.values()]))
        covered.append([own.interval[0] < true < own.interval[1] for own, true in zip(estimates, wanted, strict=True)])
    assert np.mean(covered, axis=0).min() >= 0.9
