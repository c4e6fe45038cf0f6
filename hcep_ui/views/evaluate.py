"""The Evaluate page."""

from functools import partial

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.pursuit.metrics import mistake_heights
from hcep_core.pursuit.model import METHODS
from hcep_core.workspace.access import check_readable
from hcep_core.workspace.evaluating import Evaluation, current_evaluation, scored_images
from hcep_core.workspace.workspace import Workspace
from hcep_ui.figures import charts
from hcep_ui.job_status import job_button
from hcep_ui.markup import tag
from hcep_ui.uploads import keep_upload
from hcep_ui.widgets import chart, choice, data_table, download, image_tile, lead, panel, views

_MOST_GROUPS = 22
_CURVES = {
    "sparsity": "Sparsity (Figures 7 and 8)",
    "beam": "Beam width (Figure 10)",
    "shots": "Images a class (Table 1)",
}


def draw(workspace: Workspace) -> None:
    if not len(scored_images(workspace)[1]):
        lead("This workspace has no test images. Give it some, labelled with its classes.")
        _add_test_images(workspace)
        return
    evaluation = current_evaluation(workspace)
    shown = {"Methods": _methods, "Curves": _curves, "Mistakes": _mistakes}
    views(
        {label: partial(view, workspace, evaluation) for label, view in shown.items()}
        | {"Concept models": partial(_concepts, workspace)}
    )
    with st.expander("Test on other images"):
        _add_test_images(workspace)


def _add_test_images(workspace: Workspace) -> None:
    file = st.file_uploader("A zip of class folders, or an .npz of embeddings with labels", ["zip", "npz"])
    path = st.text_input("Or a folder or file on the server").strip()
    if file or path:
        source = str(keep_upload(file.name, file.getvalue(), file.file_id)) if file else check_readable(path)
        job_button("Evaluate on these", workspace.name, "evaluate", test=source)


def _offer_full(workspace: Workspace, evaluation: Evaluation) -> None:
    stale = "The stored evaluation no longer fits this workspace. " * (workspace.status("evaluation") != "missing")
    total = len(scored_images(workspace)[1])
    sample = f" on a sample of {len(evaluation.rows):,} of the {total:,} test images" * (len(evaluation.rows) < total)
    st.info(f"{stale}This is a quick look{sample}. The full evaluation adds the trained rivals and the curves.")
    job_button("Run the full evaluation", workspace.name, "evaluate")


def _methods(workspace: Workspace, evaluation: Evaluation) -> None:
    report, methods = evaluation.report, evaluation.report["methods"]
    ours, rival = methods["exact"], max((m for m in methods if m != "exact"), key=lambda m: methods[m]["accuracy"])
    lead(
        f"On {report['n_test']:,} test images the default, ",
        tag("b", "exact"),
        f", names the class {ours['accuracy']:.1%} of the time, "
        f"with {ours['precision']:.1%} of its steps right. Its best rival, "
        f"{rival}, has {methods[rival]['accuracy']:.1%}.",
    )
    chart(charts.method_scores(methods), "methods")
    columns = {
        "accuracy": "accuracy",
        "head_accuracy": "head accuracy",
        "precision": "precision",
        "recall": "recall",
        "mistake_height": "levels up a mistake goes",
        "seconds": "seconds",
    }
    rows = [
        {"method": name}
        | {label: scores[key] for key, label in columns.items()}
        | {"95% interval of accuracy": "{:.3f} to {:.3f}".format(*scores["intervals"]["accuracy"])}
        for name, scores in methods.items()
    ]
    data_table("methods", rows)
    st.caption(
        "Bars are 95% bootstrap intervals. Head accuracy is that of the paper's "
        "linear classifier on the codes. exact uses "
        f"λ = {report['settings']['ridge']:g}, and its expected calibration "
        f"error here is {ours['calibration_error']:.3f}."
    )
    if "curves" not in report:
        _offer_full(workspace, evaluation)


def _curves(workspace: Workspace, evaluation: Evaluation) -> None:
    if "curves" not in evaluation.report:
        return _offer_full(workspace, evaluation)
    curves = {kind: rows for kind in _CURVES if (rows := evaluation.report["curves"][kind])}
    first, last = curves["beam"][0], curves["beam"][-1]
    lead(
        f"Widening Hierarchical OMP's beam from {first['beam']} to {last['beam']} takes its path precision from "
        f"{first['precision']:.1%} to {last['precision']:.1%}."
    )
    measure = choice("Measure", {name: name.capitalize() for name in ("precision", "recall", "accuracy")}, "measure")
    for column, (kind, rows) in zip(st.columns(len(curves)), curves.items(), strict=True):
        with column:
            st.markdown(f"**{_CURVES[kind]}**")
            legend = {"y": -0.25, "yanchor": "top"}
            chart(
                charts.lines(rows, kind, measure, "method", METHODS, height=430, legend=legend, yaxis_tickformat=".0%"),
                kind,
            )
            download("CSV", f"{kind}.csv", rows.copy)
    st.caption(
        "Against sparsity, accuracy is that of the paper's head, where the workspace "
        "allows one. Curves use up to 5,000 test images."
    )


def _mistakes(workspace: Workspace, evaluation: Evaluation) -> None:
    tree, images, top = workspace.tree, scored_images(workspace)[0], st.container()
    with st.container(horizontal=True):
        method = choice("Method", {name: name for name in evaluation.report["methods"]}, "method", menu=True, width=220)
        levels = {str(n): f"Level {n}" for n in range(1, tree.depth + 1)}
        level = int(choice("Level", levels, "level", menu=True, default=str(min(2, tree.depth)), width=220))
    answers, truth = evaluation.answers[method], evaluation.truth
    said, meant, heights = (
        tree.at_level(answers, level),
        tree.at_level(truth, level),
        mistake_heights(tree, answers, truth),
    )
    with top:
        lead(
            f"{method} makes {(heights > 0).sum():,} mistakes, of which "
            f"{(heights == 1).sum():,} confuse a class with its sibling. "
            f"At level {level} it is right {(said == meant).mean():.1%} of the time."
        )
    cell = st.query_params.get("cell", "")
    opened = np.flatnonzero([f"{m}-{s}" == cell for m, s in zip(meant, said, strict=True)] if cell else [])
    rows = opened if len(opened) else np.argsort(-heights, kind="stable")[: (heights > 0).sum()]
    title = (
        f"{tree.names[meant[rows[0]]]} taken for {tree.names[said[rows[0]]]}" if len(opened) else "The worst mistakes"
    )
    tiles = (
        image_tile(
            images,
            evaluation.rows[n],
            92,
            tree.names[truth[n]],
            tag(".bad", f"→ {tree.names[answers[n]]}") if heights[n] else None,
            send={"page": "Explain", "test": int(evaluation.rows[n])},
        )
        for n in rows[:16]
    )
    left, right = st.columns([1.4, 1], gap="medium")
    with left:
        panel("confusion", _confusion(workspace, meant, said, cell))
        pairs, counts = np.unique(np.column_stack([meant, said]), axis=0, return_counts=True)
        cells = [
            {"true": tree.titles[m], "answer": tree.titles[s], "images": int(n)}
            for (m, s), n in zip(pairs, counts, strict=True)
        ]
        download("CSV", "confusion.csv", cells.copy)
        by_level = [
            {"level": n, "accuracy": value, "method": name}
            for name, scores in evaluation.report["methods"].items()
            for n, value in enumerate(scores["by_level"], 1)
        ]
        chart(charts.lines(by_level, "level", "accuracy", "method", METHODS, yaxis_tickformat=".0%"), "by-level")
    with right:
        panel("mistakes", tag("h4", title, tag("span.quiet", " · click one to explain it")), tag(".gallery", tiles))


def _confusion(workspace: Workspace, meant: np.ndarray, said: np.ndarray, chosen: str) -> Markup:
    names, everyone = workspace.tree.names, np.union1d(meant, said)
    trouble = np.bincount(np.concatenate([meant[meant != said], said[meant != said]]), minlength=len(names))
    groups = np.sort(everyone[np.argsort(-trouble[everyone], kind="stable")[:_MOST_GROUPS]]).tolist()

    def cell(true: int, answer: int) -> Markup:
        count, key = int((said[meant == true] == answer).sum()), f"{true}-{answer}"
        if not count:
            return tag("td", tag("span", style="background:var(--wash)"))
        strength = 15 + 60 * (count / (meant == true).sum()) ** 0.5
        colour = (
            f"background:color-mix(in srgb,var(--{'blue' if true == answer else 'orange'}) {strength:.0f}%,transparent)"
        )
        hint = f"{names[true]} taken for {names[answer]}"
        return tag(
            "td", tag("button" + ".chosen" * (key == chosen), count, send={"cell": key}, style=colour, title=hint)
        )

    head = tag("thead", tag("tr", tag("td"), (tag("th", names[group][:20]) for group in groups)))
    body = tag(
        "tbody", (tag("tr", tag("th", names[true][:20]), (cell(true, answer) for answer in groups)) for true in groups)
    )
    note = f" The {len(groups)} most confused of {len(everyone)} are shown." * (len(groups) < len(everyone))
    matrix = tag("table.matrix", head, body, style=f"--cell:{min(46, 400 // len(groups))}px")
    return tag(
        ".scroll",
        tag("p.quiet", f"Rows are true and columns are answers; click a cell.{note}"),
        matrix,
        style="max-height:none",
    )


def _concepts(workspace: Workspace) -> None:
    if not workspace.manifest["n_images"]:
        return lead("Concept models are trained on images, and this workspace has none of its own.")
    rows = workspace.read_json("baselines", "baselines.json") if workspace.status("baselines") == "ready" else []
    if workspace.status("concepts") == "ready":
        report = workspace.read_json("concepts", "report.json")
        rows.append({"model": f"Deep-HiCEM ({report['recipe']} recipe)"} | report)
    if scored := [row for row in rows if row["task_accuracy"] is not None]:
        best = max(scored, key=lambda row: row["task_accuracy"])
        lead("The most accurate concept model here is ", tag("b", best["model"]), f", at {best['task_accuracy']:.1%}.")
        columns = {
            "model": "model",
            "task_accuracy": "task accuracy",
            "provided_auc": "provided AUC",
            "discovered_auc": "discovered AUC",
        }
        data_table("concept-models", [{label: row[key] for key, label in columns.items()} for row in rows])
    if workspace.status("baselines") != "ready":
        st.info(
            "The second paper's baselines have not been trained on this workspace as "
            "it now is. On a CPU they take several minutes."
        )
        job_button("Train the baselines", workspace.name, "baselines")
    if not workspace.has_text:
        st.caption("LF-CBM, PCBM and PCBM-h are off, as this workspace's backbone has no text encoder.")
