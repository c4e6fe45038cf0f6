"""An experiment's results as CSV, as JSON, and as one HTML file that needs no network."""

import json
from html import escape
from itertools import product
from pathlib import Path
from typing import TypedDict

import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from hcep_core.figures.charts import line_figure
from hcep_core.figures.style import PERCENT_AXIS, PRINT_TEMPLATE, heading
from hcep_core.files.tables import to_csv
from hcep_core.papers.steps import Rows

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


def save_report(report: Report, across: str | None, out: Path) -> list[str]:
    """Returns the paths of the three files."""
    texts = {"csv": to_csv(report["rows"]), "json": json.dumps(report, indent=1), "html": to_html(report, across)}
    out.mkdir(parents=True, exist_ok=True)
    files = []
    for suffix, text in texts.items():
        path = out / f"{report['experiment']}.{suffix}"
        path.write_text(text, encoding="utf-8", newline="")
        files.append(str(path))
    return files


def to_html(report: Report, across: str | None) -> str:
    """With a column to put ``across``, each dataset's measures are charted above the table."""
    setting = "".join(f"<li>{escape(line)}</li>" for line in report["setting"])
    charts = _charts(report["rows"], across) if across else ""
    return (
        f'<!doctype html><meta charset="utf-8"><title>{report["experiment"]}</title><style>{_STYLE}</style>'
        f"<h1>{escape(report['title'])}</h1>"
        f"<p><b>The paper:</b> {escape(report['paper'])}</p>"
        f"<p><b>This run:</b></p><ul>{setting}</ul>"
        f"{charts}{_table(report['rows'])}"
    )


def _charts(rows: Rows, across: str) -> str:
    """A chart for each dataset and measure, with one copy of Plotly's script, which is nearly 5 MB."""
    charts: list[str] = []
    for dataset, measure in product(dict.fromkeys(row["dataset"] for row in rows), _MEASURES):
        if measured := [row for row in rows if row["dataset"] == dataset and row.get(measure) is not None]:
            figure = _figure(measured, across, measure, title=dataset)
            id = f"chart-{len(charts)}"
            charts.append(figure.to_html(full_html=False, include_plotlyjs=False, div_id=id, config=_CHART_CONFIG))
    return f'<script>{get_plotlyjs()}</script><div class="charts">{"".join(charts)}</div>' if charts else ""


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
