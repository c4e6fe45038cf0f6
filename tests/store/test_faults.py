import json
import resource
import shutil
import signal
import subprocess
import sys

import pytest

import hcep_core
from hcep_core import HcepError
from hcep_core.store import workspace as workspace_module
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.hierarchy import edit as hierarchies
from tests.samples import photos, write_folder

KILLER = """
import os, pathlib, hcep_core
def die(*arguments): os.kill(os.getpid(), 9)
def die_at(wanted, after): return lambda stage, done, total: stage == wanted and done >= after and die()
"""


def killed(code):
    assert subprocess.run([sys.executable, "-c", KILLER + code]).returncode == -signal.SIGKILL


def test_a_build_killed_halfway_resumes(home, tmp_path, tiny_backbone):
    source = str(write_folder(tmp_path / "data", photos(10)))
    killed(
        f"hcep_core.build_workspace({source!r}, 'w', backbone={tiny_backbone!r}, "
        "progress=die_at('Embedding images', 24))"
    )
    assert "w" not in [row["name"] for row in hcep_core.list_workspaces()]
    assert hcep_core.build_workspace(source, "w", backbone=tiny_backbone)["n_embedded"] == 16
    shutil.rmtree(source)  # the source images move away
    assert read_workspace("w").images.thumbnail(39).startswith(b"RIFF")
    assert hcep_core.evaluate_workspace("w", methods=["exact"])["methods"]["exact"]["accuracy"] == 1


@pytest.mark.parametrize(
    "code",
    [
        "hcep_core.discover_concepts('planted', progress=die_at('Training the CEM', 3))",
        "os.fsync = die; hcep_core.build_workspace(source, 'planted')",
        "swap = pathlib.Path.replace\n"
        "pathlib.Path.replace = lambda a, b: die() if b.name == 'manifest.json' else swap(a, b)\n"
        "hcep_core.build_workspace(source, 'planted')",
    ],
    ids=["training", "writing", "swapping"],
)
def test_a_kill_leaves_the_last_good_state(trained, tmp_path, home, code):
    before = hcep_core.intervene_on_test_set(trained)
    killed(f"source = {str(tmp_path / 'planted.npz')!r}\n{code}")
    workspace_module._shared.cache_clear()
    assert hcep_core.intervene_on_test_set(trained) == before
    hcep_core.build_workspace(tmp_path / "planted.npz", trained)
    assert not list((home / "workspaces/.drafts").iterdir())
    assert len(list((home / "workspaces/planted").glob("dataset-*"))) == 2


def test_a_full_disk(hcep, planted, tmp_path):
    before = read_workspace(planted).manifest
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        message = hcep("build", tmp_path / "planted.npz", "--name", planted, status=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "disk is full" in message
    assert read_workspace(planted).manifest == before


def test_any_file_cut_short_or_missing_is_named(trained, home):
    files = [path for path in (home / "workspaces/planted").rglob("*.*") if path.stat().st_size]
    assert len(files) > 12
    for path in files:
        data = path.read_bytes()
        for spoil in (path.unlink, lambda path=path, data=data: path.write_bytes(data[:-1])):
            spoil()
            workspace_module._shared.cache_clear()
            with pytest.raises(HcepError, match=path.name):
                hcep_core.measure_geometry(trained), hcep_core.intervene_on_test_set(trained)
                hierarchies.set_tree(read_workspace(trained), read_workspace(trained).tree)
            assert trained in [own["name"] for own in hcep_core.list_workspaces()]
        path.write_bytes(data)


def test_a_newer_format_is_refused_and_left_alone(hcep, planted, home, tmp_path):
    (manifest := home / "workspaces/planted/manifest.json").write_text(json.dumps({"format": 99}))
    assert "newer version" in hcep("geometry", planted, status=2)
    assert "newer version" in hcep("build", tmp_path / "planted.npz", "--name", planted, "--replace", status=2)
    assert json.loads(manifest.read_text()) == {"format": 99}


def test_two_jobs_on_one_workspace(hcep, planted):
    with exclusive(planted):
        assert "Another job" in hcep("discover", planted, status=2)
