"""An experiment's results: each finished step, kept so that a rerun resumes, and all as one HTML file."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, TypedDict

import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from hcep_core.figures.charts import line_figure
from hcep_core.figures.style import PERCENT_AXIS, PRINT_TEMPLATE, heading
from hcep_core.runtime.progress import Progress
from hcep_core.store.files import write_json
from hcep_core.store.workspace import Workspace
from hcep_core.version import __version__

# MERGED The context of a running experiment, which keeps each finished step so that a rerun resumes.
Rows = list[dict[str, Any]]
"""A table. Each experiment has columns of its own, of which the first is ``dataset``."""


@dataclass(frozen=True)
class Steps:
    workspaces: list[Workspace]
    folder: Path
    seeds: int
    device: str
    progress: Progress
    autoencoder_epochs: int | None = None

    def once(self, workspace: Workspace | None, step: str, compute: Callable[[], Any]) -> Any:
        """The result of a step, computed only if this release has not had it on this data and tree."""
        name = workspace.name if workspace else "synthetic"
        stamp = workspace.stamp("dataset", "labels", "hierarchy") if workspace else None
        digest = hashlib.sha256(json.dumps([__version__, stamp]).encode()).hexdigest()
        path = self.folder / "steps" / f"{name}-{step}-{digest[:8]}.json"
        if not path.exists():
            self.progress(f"{name}: {step}", 0, 0)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_json(path, compute())
        return json.loads(path.read_bytes())


def dataset_of(workspace: Workspace) -> str:
    """The catalogue's name for a workspace built by name, or else the workspace's own."""
    source = workspace.manifest.get("source") or ""
    return source if source and not Path(source).is_absolute() else workspace.name


# MERGED An experiment's results as one HTML file that needs no network.
_MEASURES = ("accuracy", "precision", "recall")
_DOUBLING = ("beam", "shots")
_CHART_CONFIG = {"displaylogo": False, "toImageButtonOptions": {"format": "svg"}}
_STYLE = (
    "body{font:15px/1.5 system-ui,sans-serif;max-width:76em;margin:2em auto;padding:0 1em}"
    "table{border-collapse:collapse}td,th{padding:.2em .8em;border-bottom:1px solid #ddd;text-align:left}"
    ".charts{display:flex;flex-wrap:wrap;gap:1em;margin-bottom:1em}"
)


class Report(TypedDict):
    experiment: str
    title: str
    paper: str
    """What the paper reports."""
    setting: list[str]
    rows: Rows


def to_html(report: Report, across: str | None) -> str:
    """With a column to put ``across``, each dataset's measures are charted above the table."""
    setting = "".join(f"<li>{escape(line)}</li>" for line in report["setting"])
    figures = _figures(report["rows"], across) if across else []
    return (
        f'<!doctype html><meta charset="utf-8"><title>{report["experiment"]}</title><style>{_STYLE}</style>'
        f"<h1>{escape(report['title'])}</h1>"
        f"<p><b>The paper:</b> {escape(report['paper'])}</p>"
        f"<p><b>This run:</b></p><ul>{setting}</ul>"
        f"{_charts(figures)}{_table(report['rows'])}"
    )


def _figures(rows: Rows, across: str) -> list[go.Figure]:
    figures = []
    for dataset in dict.fromkeys(row["dataset"] for row in rows):
        for measure in _MEASURES:
            measured = [row for row in rows if row["dataset"] == dataset and row.get(measure) is not None]
            if measured:
                figures.append(_figure(measured, across, measure, title=dataset))
    return figures


def _figure(rows: Rows, across: str, up: str, title: str) -> go.Figure:
    """A line for each method. Beams and shots, which double, are spaced evenly, in the order that they come."""
    ticks = list(dict.fromkeys(row[across] for row in rows))
    lines: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        place = ticks.index(row[across]) if across in _DOUBLING else row[across]
        lines.setdefault(row["method"], []).append((place, row[up]))
    figure = line_figure(
        lines,
        across,
        up,
        width=560,
        template=PRINT_TEMPLATE,
        title=heading(title),
        margin={"t": 45},
        legend={"orientation": "v", "y": 1, "yanchor": "top"},
        yaxis=PERCENT_AXIS,
    )
    if across in _DOUBLING:
        figure.update_xaxes(tickvals=list(range(len(ticks))), ticktext=[str(tick) for tick in ticks])
    return figure


def _charts(figures: list[go.Figure]) -> str:
    """With one copy of Plotly's script, which is nearly 5 MB."""
    if not figures:
        return ""
    charts = "".join(
        figure.to_html(full_html=False, include_plotlyjs=False, div_id=f"chart-{number}", config=_CHART_CONFIG)
        for number, figure in enumerate(figures)
    )
    return f'<script>{get_plotlyjs()}</script><div class="charts">{charts}</div>'


def _table(rows: Rows) -> str:
    columns = rows[0] if rows else ()
    lines = ["".join(f"<th>{column.replace('_', ' ')}</th>" for column in columns)]
    for row in rows:
        lines.append("".join(f"<td>{_cell(value)}</td>" for value in row.values()))
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def _cell(value: object) -> str:
    if value is None:
        return "–"
    return f"{value:.3f}" if isinstance(value, float) else escape(str(value))
