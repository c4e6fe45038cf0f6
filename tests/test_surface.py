"""What is released is promised for good: add to these tables, and never take from them.

The JSON keys are pinned beside each command's test, in workspace/test_commands.py.
"""

import inspect

import typer

import hcep_core
from hcep_core.cli.main import cli

# A star marks an argument that must be named.
ARGUMENTS = {
    "Alternative": "leaf label probability shared_steps",
    "Explanation": "label leaf confidence steps sure_steps unfamiliar alternatives",
    "HierarchicalPursuit": "hierarchy *method *ridge *beam *max_steps *tolerance *device *random_state",
    "Hierarchy": "nodes",
    "Step": "id name coefficient probability energy",
    "build_workspace": "source name *backbone *hierarchy *copy *per_class *seed *replace *device *ray *progress",
    "discover_concepts": "workspace *bank *recipe *seed *absent *max_concepts *sizes *device *progress",
    "evaluate_workspace": "workspace *test *shots *methods *curves *seed *device *progress",
    "explain_files": "workspace inputs *method *beam *device *progress",
    "export_workspace": "workspace file",
    "import_workspace": "file name *trust_backbone",
    "intervene": "workspace image settings *row *device *progress",
    "intervene_on_test_set": "workspace settings *device",
    "list_workspaces": "",
    "measure_geometry": "workspace",
}
FLAGS = {
    "app": "--port --host --device",
    "list": "--json",
    "build": "source --name --backbone --hierarchy --from --per-class --replace --ray --seed --device --json",
    "explain": "workspace inputs --method --beam --device --json",
    "evaluate": "workspace --test --shots --method --curves --seed --device --json",
    "geometry": "workspace --json",
    "discover": "workspace --no-bank --recipe --absent --max-concepts --size --seed --device --json",
    "intervene": "workspace image --set --row --device --json",
    "reproduce": "experiment --workspace --out --seeds --autoencoder-epochs --device --json",
    "export": "workspace file --json",
    "import": "file --name --trust-backbone --json",
}


def test_the_names_and_their_arguments():
    assert {*hcep_core.__all__} == {*ARGUMENTS, "HcepError"}
    assert all(getattr(hcep_core, name).__doc__ for name in hcep_core.__all__)
    for name, expected in ARGUMENTS.items():
        found = inspect.signature(getattr(hcep_core, name)).parameters.values()
        assert " ".join("*" * (each.kind == each.KEYWORD_ONLY) + each.name for each in found) == expected


def test_the_commands_and_their_flags():
    commands = typer.main.get_command(cli).commands
    assert {name: " ".join(each.opts[0] for each in command.params) for name, command in commands.items()} == FLAGS
