"""Commands that explain, measure, discover and intervene."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import hcep_core
from hcep_core.cli.terminal import Device, Json, Name, Seed, print_json, print_notes, print_table, reporting
from hcep_core.errors import HcepError
from hcep_core.pursuit.solvers.registry import SOLVERS

_METHODS = "exact, hierarchical-omp, omp, hierarchical-nn, nearest, cbm or linear-probe."


def explain(
    workspace: Name,
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Images, folders or an .npz.")],
    method: Annotated[str, Option(help=_METHODS)] = "exact",
    beam: Annotated[int | None, Option(min=1, help="The beam of hierarchical-omp.")] = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Explain images as paths down the workspace's tree."""
    with reporting() as progress:
        records = hcep_core.explain_files(workspace, inputs, method=method, beam=beam, device=device, progress=progress)
    good = [record for record in records if "error" not in record]
    if as_json:
        print_json(records)
    elif good:
        for record in good:
            path = (" + " if not SOLVERS[method].gives_path else " → ").join(step["name"] for step in record["path"])
            doubt = ", but it resembles nothing in the tree" * record["unfamiliar"]
            print(f"{record['file']}: {path} ({record['confidence']:.0%}{doubt})")
        print_notes(
            {"skipped": [{"file": r["file"], "reason": r["error"].rstrip(".")} for r in records if "error" in r]}
        )
    if not good:
        raise HcepError(f"'{records[0]['file']}' cannot be explained: {records[0]['error'].rstrip('.')}.")


def evaluate(
    workspace: Name,
    test: Annotated[Path | None, Option(metavar="SOURCE", help="Labelled images or an .npz to test on.")] = None,
    shots: Annotated[int | None, Option(min=1, help="Train on only this many images a class.")] = None,
    method: Annotated[list[str] | None, Option(help=f"{_METHODS} Repeat it; by default all.")] = None,
    curves: Annotated[bool, Option("--curves", help="Add the sparsity, beam and few-shot curves.")] = False,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Score the methods on test images."""
    options = {"test": test, "shots": shots, "methods": method or (), "curves": curves, "seed": seed}
    with reporting() as progress:
        report = hcep_core.evaluate_workspace(workspace, **options, device=device, progress=progress)
    if as_json:
        return print_json(report)
    print_notes(report)
    print(f"{report['n_test']} test images")
    columns = ("accuracy", "head_accuracy", "precision", "recall", "seconds")
    print_table({"method": name} | {key: scores[key] for key in columns} for name, scores in report["methods"].items())
    for points in report.get("curves", {}).values():
        print_table(points)


def geometry(workspace: Name, as_json: Json = False) -> None:
    """Measure the tree's geometry beside a control with shuffled leaves."""
    report = hcep_core.measure_geometry(workspace)
    if as_json:
        return print_json(report)
    print_table(
        {"view": view, "measure": key.replace("_", " "), "real": report[view][key], "shuffled": shuffled}
        for view in ("orthogonality", "cones", "simplex", "coherence")
        for key, shuffled in report[view]["shuffled"].items()
    )


def discover(
    workspace: Name,
    no_bank: Annotated[bool, Option("--no-bank", help="Use the bank only to score the outcome.")] = False,
    recipe: Annotated[str, Option(help="default or paper.")] = "default",
    absent: Annotated[bool, Option("--absent", help="Split the absence of each concept too.")] = False,
    max_concepts: Annotated[int | None, Option(min=1, help="The most to keep without a bank.")] = None,
    size: Annotated[list[int] | None, Option(min=2, help="A number of top latents to try. Repeat it.")] = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Discover sub-concepts, and train and store a Deep-HiCEM."""
    options = {
        "bank": not no_bank,
        "recipe": recipe,
        "absent": absent,
        "max_concepts": max_concepts,
        "sizes": size or (),
    }
    with reporting() as progress:
        report = hcep_core.discover_concepts(workspace, **options, seed=seed, device=device, progress=progress)
    if as_json:
        return print_json(report)
    print_notes(report)
    keys = ("task_accuracy", "cem_accuracy", "provided_auc", "discovered_auc", "n_discovered", "n_matched", "bank_size")
    figures = {key.replace("_", " "): report[key] for key in keys}
    figures |= {f"accuracy with {scope} corrected": value for scope, value in report["intervened_accuracy"].items()}
    print_table({"measure": key, "value": value} for key, value in figures.items())


def intervene(
    workspace: Name,
    image: Annotated[str, Argument(metavar="INPUT", help="An image, an .npz, a stored image's name, or 'test'.")],
    settings: Annotated[
        list[str] | None, Option("--set", metavar="CONCEPT=on|off", help="Repeat it. With 'test', also =correct.")
    ] = None,
    row: Annotated[int, Option(min=0, help="Which row of an .npz.")] = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Set concepts, and see the prediction change, or with 'test' the accuracy."""
    if wrong := [setting for setting in settings or () if "=" not in setting]:
        raise HcepError(f"'--set {wrong[0]}' has no value. Write --set CONCEPT=on or --set CONCEPT=off.")
    pairs = [(concept.strip(), value.strip()) for concept, _, value in (s.rpartition("=") for s in settings or ())]
    if image == "test" and not Path(image).is_file():
        report = hcep_core.intervene_on_test_set(workspace, pairs, device=device)
        lines = [f"{when}: accuracy {report[when]['accuracy']:.3f}" for when in ("before", "after")]
        lines.append(f"{len(report['fixed'])} images fixed, {len(report['broken'])} broken")
    else:
        with reporting() as progress:
            report = hcep_core.intervene(workspace, image, pairs, row=row, device=device, progress=progress)
        lines = [
            f"{w}: {report[w]['label']} ({max(report[w]['probabilities'].values()):.0%})" for w in ("before", "after")
        ]
    print_json(report) if as_json else print("\n".join(lines))


def reproduce(
    experiment: Annotated[str, Argument(help="Its name; 'list' shows them all.")],
    workspace: Annotated[list[str] | None, Option(help="Repeat it. By default all that suit the experiment.")] = None,
    out: Annotated[Path, Option(help="The folder for the reports and for finished steps.")] = Path("reports"),
    seeds: Annotated[int, Option(min=1, help="How many seeds to average.")] = 3,
    autoencoder_epochs: Annotated[int | None, Option(min=1, help="Stop the paper's autoencoders early.")] = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Rerun an experiment of either paper. Running it again resumes."""
    from hcep_core.experiments.runner import EXPERIMENTS, run_experiment

    if experiment == "list":
        rows = [{"experiment": name, "what": entry.title} for name, entry in EXPERIMENTS.items()]
        return print_json(rows) if as_json else print_table(rows)
    with reporting() as progress:
        report = run_experiment(experiment, workspace or (), out, seeds, device, progress, autoencoder_epochs)
    if as_json:
        return print_json(report)
    print_table(report["rows"])
    print(f"Wrote {', '.join(report['files'])}")
