"""Commands that discover, list, name and set concepts."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hcep_core
from hcep_core.cli.terminal import (
    GRANULARITY,
    Device,
    Granularity,
    Json,
    Name,
    Seed,
    in_terminal,
    print_json,
    print_line,
    print_notes,
    print_staleness,
    print_table,
)
from hcep_core.concepts.reports import Controls, Report, rows_of_controls
from hcep_core.runtime.errors import HcepError, name_some

_FIGURES = ("task_accuracy", "cem_accuracy", "provided_auc", "discovered_auc", "n_discovered", "n_matched", "bank_size")
_LEVELS_OF_PARTS = 2


def discover(
    workspace: Name,
    recipe: Annotated[
        str,
        Option(help="default: from the images alone; parts: inside them too; guided: by class; paper: as published."),
    ] = "default",
    under: Annotated[list[str] | None, Option(metavar="NODE", help="Split this, not the top ones. Repeat it.")] = None,
    granularity: Annotated[int, Option(help=GRANULARITY)] = 0,
    no_discovery: Annotated[bool, Option("--no-discovery", help="Train on your own labels alone.")] = False,
    no_bank: Annotated[bool, Option("--no-bank", help="Use known finer labels (the bank) only for scoring.")] = False,
    absent: Annotated[bool, Option("--absent", help="Split the absence of each concept too.")] = False,
    regions: Annotated[
        bool | None, Option(help="Cluster the region that shows each concept. The default for scenes.")
    ] = None,
    max_concepts: Annotated[int | None, Option(min=1, help="The most to keep, unless a bank picks them.")] = None,
    size: Annotated[list[int] | None, Option(min=2, help="Try this many sub-concepts per parent. Repeat it.")] = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Discover finer concepts, and train and store a Deep-HiCEM."""
    report = in_terminal(hcep_core.discover_concepts, as_json)(
        workspace,
        bank=not no_bank,
        recipe=recipe,
        seed=seed,
        absent=absent,
        max_concepts=max_concepts,
        sizes=size or (),
        under=under or (),
        granularity=granularity,
        discovery=not no_discovery,
        regions=regions,
        device=device,
    )
    found = in_terminal(hcep_core.list_concepts)(workspace, device=device)
    print_notes(report)
    shown = [record for record in found if record["origin"] != "part" or record["path"].count("/") < _LEVELS_OF_PARTS]
    _print_tree(shown)
    if len(shown) < len(found):
        print(f"`hcep concepts` lists {len(found) - len(shown):,} finer parts too.")
    _print_report(report)


def _print_tree(records: Sequence[Mapping[str, Any]]) -> None:
    rows = []
    for record in records:
        depth = record["path"].rpartition(record["name"])[0].count("/")
        name = "  " * depth + record["name"]
        rows.append({"concept": name, "images": record["n_images"], "stability": record["stability"]})
    print_table(rows)


def _figures(scores: Mapping[str, Any]) -> dict[str, Any]:
    figures = {key.replace("_", " "): value for key, value in scores.items() if key in _FIGURES}
    corrected = scores.get("intervened_accuracy", {})
    return figures | {f"accuracy with {scope} corrected": value for scope, value in corrected.items()}


def _print_report(report: Report) -> None:
    print_line(f"\nLabels used: {name_some(report['labels_used']) or 'none'}\n")
    figures = _figures(report)
    if len(report["provided"]) == 1 and report["task_accuracy"] == 1:  # one class leaves nothing to get wrong
        figures = {key: value for key, value in figures.items() if "accuracy" not in key}
    without = _figures(report.get("without_leaks") or {})
    print_table(
        {"measure": key.replace("accuracy", report.get("measure", "accuracy")), "value": value}
        | ({"without leaks": without.get(key)} if without else {})
        for key, value in figures.items()
        if value is not None
    )
    if report["controls"]:
        _print_controls(report["controls"])


def _print_controls(controls: Controls) -> None:
    n_bank = controls["bank_size"]
    print(f"\nOf the bank's {n_bank} concepts:" if n_bank else "\nAgainst the controls:")
    print_table(rows_of_controls(controls))


def concepts(
    workspace: Name,
    rename: Annotated[list[str] | None, Option(metavar="CONCEPT=NAME", help="Repeat it.")] = None,
    suggest: Annotated[bool, Option("--suggest", help="Try WordNet's kinds of each label as names.")] = False,
    words: Annotated[Path | None, Option(help="Try these names too, one a line.")] = None,
    ask: Annotated[
        list[str] | None, Option(metavar="CONCEPT", help="Send its pictures to HCEP_LLM_URL for a name. Repeat it.")
    ] = None,
    granularity: Granularity = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """List the concepts, or name them."""
    names = dict(_pairs("--rename", rename, "CONCEPT=NAME"))
    if suggest or words:
        _suggest(workspace, words, granularity)
    for concept in ask or ():
        _ask(workspace, concept, granularity)
    if names:
        hcep_core.rename_concepts(workspace, names, granularity=granularity)
    print_staleness(workspace)
    _print_tree(in_terminal(hcep_core.list_concepts, as_json)(workspace, granularity=granularity, device=device))


def _suggest(workspace: str, words: Path | None, granularity: int | None) -> None:
    from hcep_core.tasks.discover.edit import read_word_lists, suggest_names

    own_words, warnings = read_word_lists([words.expanduser().read_bytes()] if words else [])
    print_notes({"warnings": warnings})
    print_notes(in_terminal(suggest_names)(workspace, own_words, granularity))


def _ask(workspace: str, text: str, granularity: int | None) -> None:
    from hcep_core.store.workspace import read_workspace
    from hcep_core.tasks.discover.edit import Editor, sending_notice

    editor = Editor(read_workspace(workspace), granularity)
    concept = editor.find(text)
    print_line(sending_notice(), sys.stderr)
    name = editor.ask_vision_model(concept)
    print_line(f"For '{text}' it suggests '{name}'. Take that with --rename.", sys.stderr)


def retrain(workspace: Name, device: Device = None, as_json: Json = False) -> None:
    """Train the concept model again, on the concepts and labels as they now stand."""
    _print_report(in_terminal(hcep_core.retrain_concepts, as_json)(workspace, device=device))


def restore(
    workspace: Name,
    run: Annotated[int, Argument(min=1, help="1 is the model before this one, and 3 the oldest kept.")] = 1,
    as_json: Json = False,
) -> None:
    """Bring back an earlier concept model, with its edits."""
    hcep_core.restore_concepts(workspace, run)
    print_staleness(workspace)
    if as_json:
        return print_json({"name": workspace, "run": run})
    print(f"Restored it. The one that it replaced is number {run} now.")


def _pairs(flag: str, texts: Sequence[str] | None, form: str) -> list[tuple[str, str]]:
    pairs = []
    for text in texts or ():
        concept, sign, value = text.rpartition("=")
        if not sign:
            raise HcepError(f"'{flag} {text}' has no value. Write {flag} {form}.")
        pairs.append((concept.strip(), value.strip()))
    return pairs


def intervene(
    workspace: Name,
    image: Annotated[str, Argument(metavar="INPUT", help="An image, an .npz, a stored image's name, or 'test'.")],
    settings: Annotated[
        list[str] | None, Option("--set", metavar="CONCEPT=on|off", help="Repeat it. With 'test', also =correct.")
    ] = None,
    row: Annotated[int, Option(min=0, help="Which row of an .npz.")] = 0,
    save: Annotated[bool, Option("--save", help="Keep the settings for this image, for `hcep retrain`.")] = False,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Set concepts, and see the prediction change, or with 'test' the accuracy."""
    pairs = _pairs("--set", settings, "CONCEPT=on or --set CONCEPT=off")
    if image == "test" and not Path(image).is_file():
        if save:
            raise HcepError("--save keeps corrections for one image. Name it in place of 'test'.")
        return _intervene_on_test_set(workspace, pairs, device, as_json)
    if save:
        in_terminal(hcep_core.save_corrections)(workspace, image, pairs, row=row, device=device)
    report = in_terminal(hcep_core.intervene, as_json)(workspace, image, pairs, row=row, device=device)
    for when, prediction in (("before", report["before"]), ("after", report["after"])):
        print_line(f"{when}: {prediction['label']} ({max(prediction['probabilities'].values()):.0%})")


def _intervene_on_test_set(workspace: str, pairs: list[tuple[str, str]], device: str | None, as_json: bool) -> None:
    report = hcep_core.intervene_on_test_set(workspace, pairs, device=device)
    if as_json:
        return print_json(report)
    for when, scores in (("before", report["before"]), ("after", report["after"])):
        without = scores.get("accuracy_without_leaks")
        ending = "" if without is None else f", and {without:.3f} without the leaked images"
        print(f"{when}: {report['measure']} {scores['accuracy']:.3f}{ending}")
    print(f"{len(report['fixed'])} images fixed, {len(report['broken'])} broken")
