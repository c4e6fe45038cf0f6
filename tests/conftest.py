import gc
import json
import os
import shutil

import hypothesis
import pytest
from filelock import FileLock

from hcep_core import build_workspace, discover_concepts, export_workspace
from hcep_core.backbones.registry import load_backbone
from hcep_core.cli.main import run
from hcep_core.concepts.discovery.recipes import paper
from hcep_core.concepts.networks import training
from hcep_core.concepts.networks.training import Plan
from hcep_core.papers import baselines
from hcep_core.runtime.devices import collect_garbage_rarely
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.training import Schedule
from tests import samples

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")
collect_garbage_rarely()


def pytest_collection_finish():
    gc.freeze()  # or each renaming of a workspace, which collects garbage, would search all that has been imported


@pytest.fixture(scope="session", autouse=True)
def _apart_from_the_user(tmp_path_factory):
    os.environ["HCEP_HOME"] = str(tmp_path_factory.mktemp("home"))
    os.environ["HCEP_PRECISION"] = "float32"  # so that results do not depend on the processor
    for name in ("HCEP_LLM_URL", "HCEP_DATA_ROOTS", "HCEP_DEBUG"):
        os.environ.pop(name, None)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HCEP_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def hcep(home, capsys):
    """Runs the command, and returns its JSON, or on failure its one line."""

    def call(*arguments, status=0):
        capsys.readouterr()
        flags = ["--json"] if status == 0 else []
        found = run([*map(str, arguments), *flags])
        output, errors = capsys.readouterr()
        assert found == status, errors
        return json.loads(output) if status == 0 else errors.splitlines()[-1]

    return call


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    return samples.save_tiny_clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture(scope="session")
def siglip():
    try:
        return load_backbone("siglip-base", "cpu")
    except HcepError as error:
        if "download failed" not in str(error):
            raise
        pytest.skip(f"The hub refused SigLIP: {error}")


@pytest.fixture(scope="session")
def real_data():
    if not samples.REAL_DATA.is_dir():
        pytest.skip("The public test data is absent; HCEP_DATA names its folder.")
    return samples.REAL_DATA


@pytest.fixture
def planted(home, tmp_path):
    """A workspace from made-up embeddings with a three-level tree."""
    build_workspace(samples.save_planted(tmp_path / "planted.npz"), "planted")
    return "planted"


@pytest.fixture(scope="session")
def trained_export(tmp_path_factory):
    """The export of `trained`, in the home that made it. The first worker to ask trains it for all."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "trained"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "training.lock"), pytest.MonkeyPatch.context() as patch:
        if not (folder / "planted.hcep").exists():
            patch.setenv("HCEP_HOME", str(folder))
            build_workspace(samples.save_planted(folder / "planted.npz"), "planted")
            discover_concepts("planted", recipe="guided", sizes=[3, 5])
            export_workspace("planted", folder / "planted.hcep")
    return folder / "planted.hcep"


@pytest.fixture
def trained(trained_export, home, tmp_path):
    """`planted`, with a model by the guided recipe."""
    copy = shutil.copytree(trained_export.parent / "workspaces/planted", home / "workspaces/planted")
    manifest = json.loads((copy / "manifest.json").read_bytes())
    manifest["source"] = str(samples.save_planted(tmp_path / "planted.npz").resolve())
    for file in copy.glob("manifest*"):
        file.write_text(json.dumps(manifest))
    return "planted"


@pytest.fixture
def shorten_training(monkeypatch):
    """A function after which networks train for two epochs, but for those whose schedule and stage it ``spares``."""

    def shorten(spares):
        train = training.optimise

        def optimise(module, loss, count, schedule, run, stage, *rest):
            schedule = schedule if spares(schedule, stage) else Schedule(2, 256, 1e-2, 2)
            train(module, loss, count, schedule, run, stage, *rest)

        monkeypatch.setattr(training, "optimise", optimise)

    return shorten


@pytest.fixture
def brief_networks(shorten_training):
    """For tests that need a concept model, but nothing of what it has learnt."""
    shorten_training(lambda schedule, stage: False)


@pytest.fixture
def brief_baselines(shorten_training):
    """For tests that need a trained Deep-HiCEM, but nothing of the CEM and the HiCEM beside it."""
    shorten_training(lambda schedule, stage: "Deep-HiCEM" in stage)


@pytest.fixture
def small_paper(monkeypatch):
    """The second paper's recipes at a size that takes seconds."""
    brief = Schedule(30, 100, 1e-2, 30)
    for name, value in {"HISAE_SIZES": (32, 8), "HISAE_KS": (4, 2), "HISAE_SCHEDULE": brief}.items():
        monkeypatch.setattr(paper, name, value)
    for name, value in {"DICTIONARY_SIZE": 32, "ACTIVE_LATENTS": 4, "SCHEDULE": brief}.items():
        monkeypatch.setattr(baselines, name, value)
    for name in ("plan", "cem_plan"):
        monkeypatch.setattr(paper.Paper, name, Plan(Schedule(60, 64, 1e-2, 20)))
