"""Commands that explain and measure."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hcep_core
from hcep_core.cli.terminal import (
    Device,
    Json,
    Name,
    Precision,
    Seed,
    in_terminal,
    print_json,
    print_line,
    print_notes,
    print_table,
)
from hcep_core.patches.heatmaps import FAINT
from hcep_core.pursuit.metrics import WITHOUT_LEAKS
from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD, SOLVERS
from hcep_core.runtime.errors import HcepError

_METHODS = f"One of {', '.join(SOLVERS)}."
_RUNS = "A workspace. RUN is a method, `built` for before any edit of the labels, `concepts`, or `concepts-N`."
_MOST_CONFUSIONS = 20
_MOST_CHANGES = 10


def explain(
    workspace: Name,
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Images, folders or an .npz.")],
    method: Annotated[str, Option(help=f"{_METHODS} The probabilities shown are always exact's.")] = DEFAULT_METHOD,
    beam: Annotated[int | None, Option(min=1, help="The beam of hierarchical-omp.")] = None,
    where: Annotated[bool, Option("--where", help="Add where in the image each step's evidence lies.")] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Save each step's map over its image.")] = None,
    precision: Precision = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Explain images as paths down the workspace's tree."""
    records: Sequence[Mapping[str, Any]] = in_terminal(hcep_core.explain_files)(
        workspace, inputs, method=method, beam=beam, device=device, where=where, out=out, precision=precision
    )
    explained = [record for record in records if "error" not in record]
    failures = [{"file": r["file"], "reason": r["error"].rstrip(".")} for r in records if "error" in r]
    if as_json:
        print_json(records)
    elif explained:
        for record in explained:
            print_line(_explanation_line(record, " → " if SOLVERS[method].gives_path else " + "))
            for step in (step for step in record["path"] if step.get("heatmap")):
                print_line(f"  {step['name']}: {_place(step['heatmap'])}")
        print_notes({"skipped": failures})
    if any(step.get("heatmap", True) is None for record in explained for step in record["path"]):
        print_notes({"notes": ["A map needs the image itself, and a backbone with patch vectors. Some have none."]})
    if not explained:
        raise HcepError(f"'{failures[0]['file']}' cannot be explained: {failures[0]['reason']}.")


def _explanation_line(record: Mapping[str, Any], joint: str) -> str:
    path = joint.join(step["name"] for step in record["path"])
    doubt = ", but it resembles nothing in the tree" if record["unfamiliar"] else ""
    return f"{record['file']}: {path} ({record['confidence']:.0%}{doubt})"


def _place(heatmap: list[list[float]]) -> str:
    """The position of a heatmap's peak, in words."""
    peak, row, column = max((heat, r, c) for r, cells in enumerate(heatmap) for c, heat in enumerate(cells))
    if peak < FAINT:
        return "no one place"
    return f"{(column + 0.5) / len(heatmap[0]):.0%} from the left, {(row + 0.5) / len(heatmap):.0%} from the top"


def evaluate(
    workspace: Name,
    test: Annotated[Path | None, Option(metavar="SOURCE", help="Labelled images or an .npz to test on.")] = None,
    shots: Annotated[int | None, Option(min=1, help="Train on only this many images a class.")] = None,
    method: Annotated[list[str] | None, Option(help=f"{_METHODS} Repeat it; by default all.")] = None,
    curves: Annotated[bool, Option("--curves", help="Add the sparsity, beam and few-shot curves.")] = False,
    details: Annotated[
        bool, Option("--details", help="Add each class's scores, the confusions and each image's answer.")
    ] = False,
    maps: Annotated[bool, Option("--maps", help="Score the heatmaps and parts against the boxes and masks.")] = False,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Score the methods on test images."""
    report: Mapping[str, Any] = in_terminal(hcep_core.evaluate_workspace, as_json)(
        workspace, test=test, shots=shots, methods=method or (), curves=curves, maps=maps, seed=seed, device=device
    )
    print_notes(report)
    print(f"{report['n_test']} test images")
    _print_measure(report)
    keys = ("accuracy", "head_accuracy", "precision", "recall")
    _print_scores(report, {key: key for key in (*keys, "seconds")})
    if report["n_leaked"]:
        print(f"Without the {report['n_leaked']:,} leaked images")
        _print_scores(report, {key: key + WITHOUT_LEAKS for key in keys})
    print("Seconds are for answering the test images. They leave out all training, of a method or of its head.")
    for points in report.get("curves", {}).values():
        print_table(points)
    if maps:
        print("How often a heatmap's peak lies on an object of the image's class")
        print_table([{key: value for key, value in report["maps"].items() if key != "parts"}])
        if report["maps"]["parts"]:
            print_table(report["maps"]["parts"])
    if details:
        _print_details(report)


def _print_measure(report: Mapping[str, Any]) -> None:
    from hcep_core.tasks.held_out import AGREEMENT_NOTE

    if report["measure"] == "agreement":
        print(AGREEMENT_NOTE)


def _print_scores(report: Mapping[str, Any], columns: Mapping[str, str]) -> None:
    print_table(
        {"method": name} | {title.replace("accuracy", report["measure"]): scores[key] for title, key in columns.items()}
        for name, scores in report["methods"].items()
    )


def _print_details(report: Mapping[str, Any]) -> None:
    for method, scores in report["methods"].items():
        print(f"\nEach class, by {method}")
        print_table(scores["classes"])
        if scores["confusions"]:
            print(f"\nThe commonest confusions, by {method}")
            print_table(scores["confusions"][:_MOST_CONFUSIONS])
    print("\nEach image")
    print_table({"file": image["file"], "label": image["label"], **image["answers"]} for image in report["images"])


def compare(
    first: Annotated[str, Argument(metavar="WS[:RUN]", help=_RUNS)],
    second: Annotated[str, Argument(metavar="WS[:RUN]", help="The other. Its labels are the ones that count.")],
    test: Annotated[Path | None, Option(metavar="SOURCE", help="Labelled images or an .npz to test on.")] = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Set two workspaces or runs side by side on the same images: fixed, broken, and a paired test."""
    from hcep_core.tasks.compare import verdict

    report = in_terminal(hcep_core.compare_runs, as_json)(first, second, test=test, device=device)
    print_notes(report)
    _print_measure(report)
    runs = {"first": report["first"], "second": report["second"]}
    print_table(
        {"": name, "workspace": run["workspace"], "run": run["run"], report["measure"]: run["accuracy"]}
        for name, run in runs.items()
    )
    print(
        f"On {report['n_images']:,} images, the second fixes {report['n_fixed']:,} and breaks {report['n_broken']:,}."
    )
    print(verdict(report))
    for title, changes in (("Fixed", report["fixed"]), ("Broken", report["broken"])):
        if changes:
            more = f", the first {_MOST_CHANGES}; --json lists all" if len(changes) > _MOST_CHANGES else ""
            print(f"\n{title}{more}")
            print_table(changes[:_MOST_CHANGES])


def geometry(workspace: Name, as_json: Json = False) -> None:
    """Measure the tree's geometry beside a control with shuffled leaves."""
    report: Mapping[str, Any] = hcep_core.measure_geometry(workspace)
    if as_json:
        return print_json(report)
    print_table(
        {"view": view, "measure": key.replace("_", " "), "real": report[view][key], "shuffled": shuffled}
        for view in ("orthogonality", "cones", "simplex", "coherence")
        for key, shuffled in report[view]["shuffled"].items()
        if shuffled is not None
    )
    print_notes(report)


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
    from hcep_core.papers.runner import EXPERIMENTS, run_experiment

    if experiment == "list":
        rows = [{"experiment": name, "what": entry.title} for name, entry in EXPERIMENTS.items()]
        return print_json(rows) if as_json else print_table(rows)
    report = in_terminal(run_experiment, as_json)(
        experiment, workspace or (), out, seeds, device, autoencoder_epochs=autoencoder_epochs
    )
    print_table(report["rows"])
    print_line(f"Wrote {', '.join(report['files'])}")
