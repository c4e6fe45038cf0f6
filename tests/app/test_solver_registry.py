"""A solver is one class and one line in the registry.

The pages run in this process, through Streamlit's test runner, since a server would not see the new line.
"""

import json

import numpy as np
import pytest
from streamlit.testing.v1 import AppTest

from hcep_core.pursuit.dictionary import Codes
from hcep_core.pursuit.solvers.base import Solver
from hcep_core.pursuit.solvers.registry import SOLVERS
from tests.samples import ROOT


class LastLeaf(Solver):
    """Whatever the image, the path to the last leaf: B, B2, B2y in the planted workspace."""

    def __init__(self, problem):
        self.tree = problem.tree

    def solve(self, x, limits):
        return Codes.along(self.tree, np.full(len(x), self.tree.leaves[-1]))


@pytest.fixture(autouse=True)
def toy_solver(monkeypatch):
    monkeypatch.setitem(SOLVERS, "toy", LastLeaf)


def open_page(page, **parameters):
    app = AppTest.from_file(str(ROOT / "app.py"), default_timeout=120).switch_page(f"pages/{page}.py")
    app.query_params.update(parameters)
    app.run()
    assert [problem.value for problem in [*app.error, *app.exception]] == []
    return app


def html_of(app, key):
    (panel,) = [element for element in app.get("bidi_component") if element.proto.id.endswith(f"-{key}")]
    return json.loads(panel.proto.json)["html"]


def test_it_explains_on_the_command_line(hcep, planted, tmp_path):
    first, *_ = hcep("explain", planted, tmp_path / "planted.npz", "--method", "toy")
    assert [step["name"] for step in first["path"]] == ["B", "B2", "B2y"]


def test_it_is_evaluated_on_the_command_line(hcep, planted):
    assert hcep("evaluate", planted)["methods"]["toy"]["accuracy"] == pytest.approx(1 / 8)


def test_it_is_on_the_evaluate_page(planted):
    assert "<td>toy</td><td>0.125</td>" in html_of(open_page("Evaluate", ws=planted), "table-methods")
    mistakes = open_page("Evaluate", ws=planted, view="mistakes", method="toy")
    assert "toy makes" in html_of(mistakes, "lead")


def test_it_is_picked_on_the_explain_page_and_kept_in_the_url(planted):
    app = open_page("Explain", ws=planted, row="0")
    assert "This is <b>A1x</b>" in html_of(app, "path")
    app.selectbox(key="method-choice").select("toy").run()
    assert "The best guess is <b>B2y</b>" in html_of(app, "path")
    reopened = open_page("Explain", **app.query_params)
    assert "The best guess is <b>B2y</b>" in html_of(reopened, "path")


@pytest.mark.parametrize("method", list(SOLVERS))
def test_every_method_explains_on_the_page_as_a_path_only_if_it_gives_one(planted, method):
    html = html_of(open_page("Explain", ws=planted, row="0", method=method), "path")
    assert "This is <b>A1x</b>" in html
    assert ('class="step' in html) == SOLVERS[method].gives_path
