import base64
import io
from dataclasses import replace
from xml.etree import ElementTree

import kaleido
import numpy as np
import pytest
from PIL import Image

from hcep_core import Explanation, HcepError, Hierarchy, Step
from hcep_core.figures.charts import exemplars_figure, intervention_figure, line_figure, plot_path
from hcep_core.figures.geometry import cone_figure
from hcep_core.figures.style import BLUE, GREY
from hcep_core.pursuit.dictionary import Dictionary
from hcep_core.pursuit.geometry import Geometry
from tests.browser import require_chromium
from tests.samples import encoded

SVG = "{http://www.w3.org/2000/svg}"
MARKUP = "<b>x<br>&amp; $a$ %{y}"


def explanation(name="cat"):
    steps = (Step("a", name, 1.0, 0.9, 0.5), Step("a/b", name, -0.25, 0.6, 0.125))
    return Explanation(name, "a/b", 0.6, steps, 1, False, ())


def geometry(degrees):
    """Leaves on a circle, each at an angle."""
    tree = Hierarchy.from_paths(list(degrees))
    angles = np.radians([degrees[label] for label in tree.classes])
    return Geometry(Dictionary.from_leaves(tree, np.column_stack([np.sin(angles), np.cos(angles)])))


def solid(colour, size=(40, 30)):
    return encoded(Image.new("RGB", size, colour), "WEBP", lossless=True)


def ray_angles(trace):
    return np.degrees(np.arctan2(trace.x[1::3], trace.y[1::3]))


def test_a_path_has_a_row_for_each_step_even_of_one_name():
    figure = plot_path(explanation())
    assert {bars.name: bars.x for bars in figure.data} == {
        "probability": (0.9, 0.6),
        "coefficient": (1.0, -0.25),
        "energy": (0.5, 0.125),
    }
    assert figure.data[0].y == (0, 1)
    assert figure.data[0].marker.color == (BLUE, GREY)
    assert figure.layout.xaxis2.range[0] < -0.25
    assert figure.layout.title.text == "cat (60%)"


def test_a_path_says_when_it_means_little():
    assert "resembles nothing" in plot_path(replace(explanation(), unfamiliar=True)).layout.title.text
    assert plot_path(Explanation("", "", 0.0, (), 0, False, ())).layout.title.text == "No answer"


def test_a_cones_rays_are_at_their_true_angles():
    measured = geometry({"a/left": -30, "a/right": 30, "inside": 10, "outside": 80})
    figure = cone_figure(measured, measured.tree.index["a"])
    traces = {trace.name: trace for trace in figure.data}
    assert "cone, half-angle 30.0°" in traces
    assert ray_angles(traces["children"]) == pytest.approx([-30, -30])
    assert ray_angles(traces["intruders"]) == pytest.approx([10])
    assert figure.layout.yaxis.scaleanchor == "x"
    assert {label.text for label in figure.layout.annotations} == {"left 30°", "right 30°", "inside 10°"}


def test_a_crowded_cone_says_what_it_leaves_out_and_keeps_its_labels_apart():
    measured = geometry({"a/left": -30, "a/right": 30, "far": 90} | {f"in {n}": n + 1 for n in range(20)})
    figure = cone_figure(measured, measured.tree.index["a"])
    assert figure.data[-1].name == "intruders (12 of 20)"
    assert ray_angles(figure.data[-1]) == pytest.approx(range(1, 13))
    heights = sorted(label.ay for label in figure.layout.annotations if label.ax > 0)
    assert np.diff(heights).min() > 0.07
    assert heights[-1] < figure.layout.yaxis.range[1]


def test_exemplars_fill_rows_in_order_as_squares():
    images = exemplars_figure("reds", [solid((30 * n, 0, 0)) for n in range(8)]).layout.images
    assert [(image.y, image.x) for image in images[5:]] == [(0, 5), (1, 0), (1, 1)]
    last = Image.open(io.BytesIO(base64.b64decode(images[-1].source.partition(",")[2])))
    assert last.size == (30, 30)
    assert last.getpixel((0, 0)) == (210, 0, 0)


def test_no_exemplars_and_a_broken_one():
    assert not exemplars_figure("none", []).layout.images
    with pytest.raises(HcepError, match="Picture 1 cannot be read"):
        exemplars_figure("broken", [solid("red"), b"text"])


def test_each_intervention_curve_is_a_line():
    figure = intervention_figure({"random": [(0, 0.5), (2, 0.6)], "suggested": [(0, 0.5), (1, 0.9)]})
    assert [(line.name, line.x, line.y) for line in figure.data] == [
        ("random", (0, 2), (0.5, 0.6)),
        ("suggested", (0, 1), (0.5, 0.9)),
    ]


def test_a_line_keeps_its_colour_when_another_is_missing():
    both = line_figure({"a": [(1, 0.1)], "b": [(1, 0.2)]}, "x", "y", order="ab")
    alone = line_figure({"b": [(1, 0.2)]}, "x", "y", order="ab")
    assert alone.data[0].line.color == both.data[1].line.color != both.data[0].line.color


def marked_up_cone():
    measured = geometry({f"a/{MARKUP}": -30, "a/right": 30, "other": 10})
    return cone_figure(measured, measured.tree.index["a"])


@pytest.fixture(scope="module")
def as_svg():
    """One Chromium for all the figures."""
    kaleido.start_sync_server(path=require_chromium(), mathjax=False)
    yield lambda figure: ElementTree.fromstring(kaleido.calc_fig_sync(figure, opts={"format": "svg"}))
    kaleido.stop_sync_server()


@pytest.mark.parametrize(
    ("make", "text", "n_pictures"),
    [
        (lambda: plot_path(explanation(MARKUP)), MARKUP, 0),
        (marked_up_cone, f"{MARKUP} 30°", 0),
        (lambda: exemplars_figure(MARKUP, [solid("red"), solid("blue")]), MARKUP, 2),
        (lambda: intervention_figure({MARKUP: [(0, 0.5), (1, 0.9)]}), MARKUP, 0),
    ],
    ids=["path", "cone", "exemplars", "curve"],
)
def test_a_figure_exports_as_vectors_with_users_text_as_text(as_svg, make, text, n_pictures):
    svg = as_svg(make())
    assert text in ["".join(element.itertext()) for element in svg.iter(f"{SVG}text")]
    assert len(list(svg.iter(f"{SVG}image"))) == n_pictures


def test_dollar_signs_are_hidden_from_mathjax():
    assert "$" not in intervention_figure({MARKUP: [(0, 0.5)]}).data[0].name
