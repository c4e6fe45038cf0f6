"""The experiments' HTML reports, in a browser."""

from playwright.sync_api import expect

from hcep_core.papers.report import Report, to_html

MARKUP = "</script><b>x</b>"
ROWS = [
    {"dataset": MARKUP, "method": method, "shots": shots, "accuracy": accuracy, "precision": 0.5, "recall": None}
    for shots, accuracy in ((5, 0.25), (50, 0.5), ("all", 0.75))
    for method in ("exact", MARKUP)
]
REPORT = Report(experiment="few-shot", title="Images a class", paper="a plot.", setting=[], rows=ROWS)


def test_a_report_draws_its_charts_offline_and_keeps_text_as_text(browser, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(to_html(REPORT, "shots"), encoding="utf-8")
    requests = []
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        expect(page.locator(".ytitle")).to_have_text(["accuracy", "precision"])
        chart = page.locator("#chart-0")
        expect(chart.locator(".gtitle")).to_have_text(MARKUP)
        expect(chart.locator(".legendtext")).to_have_text(["exact", MARKUP])
        expect(chart.locator(".xtick")).to_have_text(["5", "50", "all"])
        assert chart.evaluate("chart => chart.data[0].y") == [0.25, 0.5, 0.75]
        expect(page.locator("td").first).to_have_text(MARKUP)
    assert requests == [path.as_uri()]


def test_a_report_without_charts_carries_no_script():
    assert "<script>" not in to_html(REPORT, None)
