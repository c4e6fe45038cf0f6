"""An experiment's results as one HTML file that needs no network."""

from html import escape
from typing import Any

from hcep_core.experiments.steps import Rows

_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#777777")
_STYLE = (
    "body{font:15px/1.5 system-ui,sans-serif;max-width:66em;margin:2em auto;padding:0 1em}"
    "table{border-collapse:collapse}td,th{padding:.2em .8em;border-bottom:1px solid #ddd;text-align:left}"
    "svg{font-size:12px;margin:0 1em 1em 0}"
)


def _cell(value: Any) -> str:
    return "–" if value is None else f"{value:.3f}" if isinstance(value, float) else escape(str(value))


def _chart(rows: Rows, across: str, up: str) -> str:
    """Lines of ``up`` against ``across``, one for each method. Beams and shots, which double, are spaced evenly."""
    ticks = list(dict.fromkeys(sorted((row[across] for row in rows), key=lambda v: v if isinstance(v, int) else 1e9)))
    places = range(len(ticks)) if across in ("beam", "shots") else [tick - ticks[0] for tick in ticks]
    left = {tick: 40 + 240 * place / max(places[-1], 1) for tick, place in zip(ticks, places, strict=True)}
    floor = min(int(5 * min(row[up] for row in rows)) / 5, 0.8)

    def height(value: float) -> float:
        return 230 - 200 * (value - floor) / (1 - floor)

    parts = [f'<text x="40" y="14" font-weight="bold">{escape(rows[0]["dataset"])}: {up} by {across}</text>']
    parts += [f'<text x="{left[t]}" y="246" text-anchor="middle">{t}</text>' for t in ticks[:: len(ticks) // 8 + 1]]
    for level in (floor + (1 - floor) * quarter / 4 for quarter in range(5)):
        parts.append(f'<text x="4" y="{height(level) + 4}">{level:.2f}</text>')
        parts.append(f'<path d="M40 {height(level)}h240" stroke="#ddd"/>')
    for n, method in enumerate(dict.fromkeys(row["method"] for row in rows)):
        points = " ".join(f"{left[r[across]]},{height(r[up])}" for r in rows if r["method"] == method)
        colour = _COLOURS[n % len(_COLOURS)]
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(f'<text x="290" y="{40 + 16 * n}" fill="{colour}">{escape(method)}</text>')
    return f'<svg width="470" height="255">{"".join(parts)}</svg>'


def to_html(report: dict[str, Any], across: str | None) -> str:
    rows, charts = report["rows"], []
    for dataset in dict.fromkeys(row["dataset"] for row in rows):
        for up in ("accuracy", "precision", "recall"):
            if across and (points := [row for row in rows if row["dataset"] == dataset and row.get(up) is not None]):
                charts.append(_chart(points, across, up))
    head = "".join(f"<th>{key.replace('_', ' ')}</th>" for key in (rows[0] if rows else ()))
    body = "".join("<tr>" + "".join(f"<td>{_cell(value)}</td>" for value in row.values()) + "</tr>" for row in rows)
    differences = "".join(f"<li>{escape(line)}</li>" for line in report["setting"])
    return (
        f'<!doctype html><meta charset="utf-8"><title>{report["experiment"]}</title><style>{_STYLE}</style>'
        f"<h1>{escape(report['title'])}</h1><p><b>The paper:</b> {escape(report['paper'])}</p>"
        f"<p><b>This run:</b></p><ul>{differences}</ul>{''.join(charts)}<table><tr>{head}</tr>{body}</table>"
    )
