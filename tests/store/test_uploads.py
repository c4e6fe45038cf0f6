"""Uploads and cached images last as long as a workspace needs them, and no longer."""

import os

import pytest

import hcep_core
from hcep_core.store.access import keep_upload
from hcep_core.store.transfer import delete_workspace, rename_workspace
from hcep_core.store.workspace import read_workspace
from tests.samples import image_bytes, photos, write_folder, write_zip


@pytest.fixture
def upload(home, tmp_path):
    return lambda files, name="a.zip": keep_upload(name, write_zip(tmp_path / name, files).read_bytes())


def test_added_images_last_through_a_new_upload_of_the_same_set(upload, tiny_backbone):
    hcep_core.build_workspace(upload(photos()), "w", backbone=tiny_backbone)
    hcep_core.add_images("w", upload({"new.png": image_bytes(seed=77)}, "more.zip"))
    for count in (5, 6):
        report = hcep_core.build_workspace(upload(photos(count)), "w", backbone=tiny_backbone, replace=True)
        assert report["n_images"] == 4 * count + 1
        assert read_workspace("w").images.find("new.png") == 4 * count


def test_an_old_upload_goes_only_if_no_workspace_names_it(upload, tiny_backbone, tmp_path):
    used, unused = upload(photos()), upload(photos(2))
    hcep_core.build_workspace(used, "w", backbone=tiny_backbone)
    for path in (used, unused):
        os.utime(path.parent, (0, 0))
    upload(photos(3))
    assert not unused.exists()
    assert hcep_core.export_class_folders("w", tmp_path / "out")["n_images"] == 20


def test_deleting_leaves_only_what_another_workspace_has(upload, home, tiny_backbone):
    mine, shared = upload(photos(5)), upload(photos(2))
    hcep_core.build_workspace(mine, "first", backbone=tiny_backbone)
    hcep_core.build_workspace(shared, "other", backbone=tiny_backbone)
    hcep_core.build_workspace(mine, "first", precision="bfloat16")
    rename_workspace("first", "w")
    images = read_workspace("w").images
    thumbnail = images.thumbnail(images.find("cool/blue/4.png"))

    delete_workspace("w")
    assert not any(thumbnail[:200] in path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert (mine.exists(), shared.exists()) == (False, True)
    assert hcep_core.build_workspace(shared, "other")["n_embedded"] == 0
    assert hcep_core.build_workspace(upload(photos(5)), "again", backbone=tiny_backbone)["n_embedded"] == 12


def test_a_cache_of_another_layout_goes_with_its_thumbnails(planted, home):
    outdated = write_folder(home, {"cache/0123.sqlite": "thumbnails"}) / "cache/0123.sqlite"
    delete_workspace(planted)
    assert not outdated.exists()
