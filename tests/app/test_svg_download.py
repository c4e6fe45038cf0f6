from xml.etree import ElementTree

import pytest

from tests.browser import errors, press, visit

SVG = "{http://www.w3.org/2000/svg}"


@pytest.mark.parametrize(
    ("address", "filename", "label"),
    [
        ("/Explain?ws=fashion", "path.svg", "coefficient"),
        ("/Geometry?ws=fashion&view=cones", "cone.svg", "children"),
        ("/Intervene?ws=kitchens&view=curves", "curves-by-model.svg", "Deep-HiCEM"),
    ],
)
def test_a_figure_downloads_as_vectors_on_white_even_from_the_dark_theme(page, address, filename, label):
    page.emulate_media(color_scheme="dark")
    visit(page, address)
    press(page, "SVG")
    with page.expect_download() as saved:
        press(page, "Save as SVG")
    assert not errors(page)
    assert saved.value.suggested_filename == filename
    svg = ElementTree.parse(saved.value.path()).getroot()
    assert svg.tag == f"{SVG}svg"
    assert not list(svg.iter(f"{SVG}image"))
    assert "fill: rgb(255, 255, 255)" in svg.find(f"{SVG}rect").get("style")
    texts = {"".join(text.itertext()): text for text in svg.iter(f"{SVG}text")}
    assert "fill: rgb(34, 34, 34)" in texts[label].get("style")
