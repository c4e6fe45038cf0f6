"""Every released command, flag and JSON key. Add to these tables, and never take from them."""

import pytest
import typer

from hcep_core.cli.main import cli
from tests.samples import ROOT, save_planted

_READING = (
    "--table --file-column --label-column --level-column --split-column --group-column --prediction-column "
    "--concept-column --encoding --objects"
)
FLAGS = {
    "app": "--port --host --allow-host --token --device",
    "list": "--json",
    "build": "source --name --backbone --hierarchy --from --per-class --replace --ray --seed --dry-run "
    f"{_READING} --precision --device --json",
    "explain": "workspace inputs --method --beam --where --out --precision --device --json",
    "compare": "first second --test --device --json",
    "evaluate": "workspace --test --shots --method --curves --details --maps --seed --device --json",
    "geometry": "workspace --json",
    "discover": "workspace --recipe --under --granularity --no-discovery --no-bank --absent --regions "
    "--max-concepts --size --seed --device --json",
    "concepts": "workspace --rename --suggest --words --ask --granularity --device --json",
    "labels": "workspace --out --folders --as-source --copy --from --replace --granularity --device --json",
    "intervene": "workspace image --set --row --save --device --json",
    "teach": "workspace name --yes --no --phrase --box --under --ask --measure --undo --device --json",
    "audit": "workspace --model --predictions --architecture --classes --match --size --crop --mean --std --class "
    "--anyway --encoding --seed --device --json",
    "repair": "workspace --ignore --out more --seed --device --json",
    "retrain": "workspace --device --json",
    "restore": "workspace run --json",
    "add": f"workspace source {_READING} --device --json",
    "review": "workspace --predictions --top --encoding --device --json",
    "relabel": "workspace table --new-classes --confirm --overwrite --encoding --device --json",
    "adopt": "workspace concepts --granularity --device --json",
    "sort": "workspace names --encoding --device --json",
    "find": "workspace query --top --device --json",
    "history": "workspace --json",
    "undo": "workspace step --redo --device --json",
    "scores": "workspace out --maps --concept --replace --device --json",
    "models": "workspace --out --json",
    "report": "workspace --out --replace --device --json",
    "reproduce": "experiment --workspace --out --seeds --autoencoder-epochs --device --json",
    "export": "workspace file --replace --json",
    "import": "file --name --trust-backbone --json",
    "doctor": "--again --full --device --json",
}
EXPERIMENTS = "synthetic sparsity few-shot beam-width geometry table-1 table-2 table-5 figure-2 figure-3"
METHODS = "exact hierarchical-omp omp hierarchical-nn nearest whitened-mean cbm linear-probe"
_SCORES = "accuracy precision recall"
_GEOMETRY = {
    "orthogonality": "mean_cosine mean_absolute_cosine non_parent_mean_absolute_cosine",
    "cones": "half_angle share_inside violation sibling_margin",
    "simplex": "irregularity",
    "coherence": "largest typical",
}
# For each command line: the keys of each object in its JSON, by the path to that object. Lists are passed through.
KEYS = {
    "doctor": {"": "device precision speeds problem command versions home"},
    "list": {"": "name backbone n_images n_classes description bundled"},
    "build data.npz --name other": {"": "name n_images n_classes n_nodes n_embedded skipped warnings"},
    "build data.npz --dry-run": {
        "": "n_images n_classes n_nodes classes splits reading skipped warnings",
        "reading": "tables columns file label levels split group prediction concepts facts labels_from splits_from "
        "unused_tables unused",
    },
    "explain w data.npz": {
        "": "file label leaf confidence sure_steps unfamiliar path alternatives",
        "path": "id name coefficient probability energy",
        "alternatives": "leaf label probability shared_steps",
    },
    "explain w absent.jpg data.npz": {"": "file error"},
    "evaluate w --test data.npz --curves": {
        "": "n_test methods settings skipped warnings curves",
        "methods": METHODS,
        "methods.exact": f"{_SCORES} seconds head_accuracy mistake_height by_level intervals calibration_error",
        "methods.exact.intervals": _SCORES,
        "settings": "ridge temperature shrinkage beam",
        "curves.beam": f"method beam {_SCORES}",
        "curves.shots": f"method shots {_SCORES}",
        "curves.sparsity": f"method sparsity {_SCORES}",
    },
    "geometry w": {
        "": "sampled",
        "dimension": "needed present",
        "recovery": "flat restricted",
        **_GEOMETRY,
        **{f"{view}.shuffled": keys for view, keys in _GEOMETRY.items()},
    },
    "discover w --no-bank --absent --max-concepts 4 --size 3 --seed 1": {
        "": "recipe seed used_bank absent task_accuracy cem_accuracy provided_auc discovered_auc n_discovered "
        "n_matched bank_size notes labels_used controls provided granularity",
        "controls": "bank_size ours kmeans untrained_hisae",
        "intervened_accuracy": "provided discovered all",
    },
    "intervene w data.npz --row 1 --set A=on": {
        "": "settings",
        "before": "label probabilities concepts",
        "after": "label probabilities concepts",
    },
    "intervene w test --set A=correct": {"": "n_test fixed broken", "before": "accuracy", "after": "accuracy"},
    "add w data.npz": {"": "name n_images n_classes n_nodes n_embedded skipped warnings"},
    "labels w": {"": "row file split label predicted concepts path labelled_by decided_by dropped facts"},
    "review w": {"": "suspects duplicates outliers weak_groups answers leakage unsure notes"},
    "relabel w table.csv": {"": "changed confirmed new_classes warnings"},
    "find w data.npz": {"": "row file score"},
    "models w --out models": {"": "files notes"},
    "report w --out report.html": {"": "name file"},
    "reproduce list": {"": "experiment what"},
    "reproduce beam-width --workspace w": {"": "experiment title paper setting rows files"},
    "export w copy.hcep": {"": "name file"},
    "import stored.hcep": {"": "name"},
}


def test_the_commands_and_their_flags():
    commands = typer.main.get_command(cli).commands
    assert {name: " ".join(each.opts[0] for each in command.params) for name, command in commands.items()} == FLAGS


def test_the_experiments(hcep):
    assert {row["experiment"] for row in hcep("reproduce", "list")} >= {*EXPERIMENTS.split()}


def first(value):
    return value[0] if isinstance(value, list) else value


@pytest.mark.parametrize("line", KEYS)
@pytest.mark.usefixtures("brief_networks")
def test_json_keys(hcep, tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    save_planted(tmp_path / "data.npz")
    (tmp_path / "table.csv").write_text("row,label\n0,B1x\n")
    (tmp_path / "stored.hcep").symlink_to(ROOT / "tests/fixtures/format-1.hcep")
    hcep("import", "stored.hcep", "--name", "w")
    printed = hcep(*line.split())
    for path, keys in KEYS[line].items():
        found = first(printed)
        for key in filter(None, path.split(".")):
            found = first(found[key])
        assert found.keys() >= {*keys.split()}, path
