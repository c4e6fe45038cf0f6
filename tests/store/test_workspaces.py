import json
import zipfile

import pytest

import hcep_core
from hcep_core import HcepError
from hcep_core.concepts.discovery.edits import Edits
from hcep_core.hierarchy import edits
from hcep_core.store import access, transfer
from hcep_core.store.results import read_report, save_edits
from hcep_core.store.words import phrase_bank
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.discover.model import load_edits, named_tree
from hcep_core.tasks.discover.retrain import retrain
from hcep_core.tasks.embed.words import prepare_phrases
from hcep_core.tasks.evaluate import store_evaluation
from hcep_core.tasks.hierarchy import edit as hierarchies
from tests.samples import photos, planted_embeddings, save_planted, write_folder


def edit(name, change, *arguments):
    workspace = read_workspace(name)
    hierarchies.set_tree(workspace, change(workspace.tree, *arguments))
    return read_workspace(name)


def test_the_first_edit_of_a_bundled_workspace_makes_a_copy(home):
    original = read_workspace("fashion")
    copy = edit("fashion", edits.rename, "Tops", "Upper body")
    assert (original.bundled, copy.bundled, copy.status("concepts")) == (True, False, "ready")
    transfer.delete_workspace("fashion")
    assert "Tops" in read_workspace("fashion").tree.names
    with pytest.raises(HcepError, match="bundled"):
        transfer.delete_workspace("fashion")


def test_a_new_tree_makes_results_stale_and_undo_revives_them(trained):
    store_evaluation(trained)
    moved = edit(trained, edits.move, "A/A1", "B")
    assert moved.status("concepts") == moved.status("evaluation") == "stale"
    assert moved.pursuit.solve(moved.images.embeddings[:1]).nodes[0, 0] == moved.tree.index["B"]
    with pytest.raises(HcepError, match="changed since"):
        hcep_core.intervene_on_test_set(trained)
    hierarchies.undo(moved)
    assert read_workspace(trained).status("concepts") == "ready"


def test_an_edit_from_an_outdated_tab_is_refused(planted):
    outdated = read_workspace(planted)
    edit(planted, edits.rename, "A", "First")
    with pytest.raises(HcepError, match="changed elsewhere"):
        hierarchies.set_tree(outdated, outdated.tree)


@pytest.mark.usefixtures("brief_networks")
def test_retraining_uses_the_edits(trained):
    save_edits(read_workspace(trained), Edits({"A/A1": "mine"}, ["B/B1/B1x"]))
    assert "mine" in named_tree(read_workspace(trained)).names
    retrain(trained)
    assert read_report(read_workspace(trained))["n_discovered"] == 11
    assert "mine" in named_tree(read_workspace(trained)).names
    assert load_edits(read_workspace(trained)) == Edits()


def test_export_import_and_rename(trained, tmp_path):
    expected = hcep_core.intervene_on_test_set(trained, {"A": "on"})
    hcep_core.export_workspace(trained, tmp_path / "file")
    transfer.rename_workspace(hcep_core.import_workspace(tmp_path / "file"), "copy")
    assert hcep_core.intervene_on_test_set("copy", {"A": "on"}) == expected
    with pytest.raises(HcepError, match="exists already"):
        transfer.rename_workspace("copy", trained)


@pytest.mark.parametrize("trick", ["folder", "file", "backbone"])
def test_an_import_stays_in_its_folder_and_loads_no_model(planted, tmp_path, trick):
    hcep_core.export_workspace(planted, tmp_path / "good")
    with zipfile.ZipFile(tmp_path / "good") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        manifest = json.loads(good.read("manifest.json")) | {"backbone": f"hf:{tmp_path}", "backbone_trusted": True}
        part = manifest["parts"]["pursuit"]
        part.update({"folder": {"folder": "../.."}, "file": {"files": {"../../escaped": 1}}}.get(trick, {}))
        bad.writestr("manifest.json", json.dumps(manifest))
        bad.writestr("../../escaped", "x")
        for name in good.namelist()[1:]:
            bad.writestr(name, good.read(name))
    with pytest.raises(HcepError, match="until you confirm" if trick == "backbone" else "damaged"):
        read_workspace(hcep_core.import_workspace(tmp_path / "bad")).require_backbone()
    assert not list(tmp_path.rglob("escaped"))


def test_an_open_server_reads_only_under_its_roots(home, tmp_path, monkeypatch, tiny_backbone):
    outside, inside = (write_folder(tmp_path / name, photos(2)) for name in ("outside", "inside"))
    (inside / "link").symlink_to(outside)
    monkeypatch.setenv("HCEP_CONFINED", "1")
    monkeypatch.setenv("HCEP_DATA_ROOTS", str(inside))
    for path in (outside, inside / "link", inside / ".." / "outside"):
        with pytest.raises(HcepError, match="only under"):
            access.check_readable(str(path))
    report = hcep_core.build_workspace(access.check_readable(str(inside)), "w", backbone=tiny_backbone)
    assert (report["n_images"], report["skipped"][0]["file"]) == (8, "link")


def test_users_can_add_phrases(home, siglip):
    workspace = read_workspace("imagenet")
    prepare_phrases("imagenet", "a polar bear on pack ice")
    bank = phrase_bank("siglip-base")
    assert bank.phrases[-1] in bank.nearest(workspace.pursuit.dictionary.atoms[workspace.tree.index["n02134084"]])


def test_odd_embeddings(home, tmp_path, planted):
    x, _ = planted_embeddings(noise=0.05)
    x[40:80] = x[:40]
    assert (
        "identical"
        in hcep_core.build_workspace(save_planted(tmp_path / "a.npz", embeddings=x), "twins")["warnings"][-1]
    )
    assert hcep_core.evaluate_workspace("twins", methods=["exact", "omp"])["methods"]["exact"]["accuracy"] == 7 / 8
    assert (
        "5 numbers a row"
        in hcep_core.explain_files(planted, [save_planted(tmp_path / "c.npz", embeddings=x[:, :5])])[0]["error"]
    )
