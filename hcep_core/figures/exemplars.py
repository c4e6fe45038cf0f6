"""A concept's exemplars as a grid of pictures."""

import base64
import io
import math
from collections.abc import Sequence

import plotly.graph_objects as go
from PIL import Image, ImageOps

from hcep_core.figures.style import HIDDEN_AXIS, PRINT_TEMPLATE, finish, heading
from hcep_core.runtime.errors import HcepError

_COLUMNS = 6
_CELL_PIXELS = 112
_FILLED = 0.95
_FEWEST_PIXELS_WIDE = 360  # so that the title fits over one picture


def exemplars_figure(title: str, pictures: Sequence[bytes]) -> go.Figure:
    """Encoded pictures in rows of six, in order, each cropped to its central square."""
    rows = max(math.ceil(len(pictures) / _COLUMNS), 1)
    width = max(_CELL_PIXELS * min(len(pictures), _COLUMNS), _FEWEST_PIXELS_WIDE)
    images = []
    for number, picture in enumerate(pictures):
        row, column = divmod(number, _COLUMNS)
        source = _square_png(picture, number)
        images.append(go.layout.Image(source=source, x=column, y=row, sizex=_FILLED, sizey=_FILLED, xref="x", yref="y"))
    return finish(
        [],
        height=_CELL_PIXELS * rows + 55,
        width=width + 20,
        template=PRINT_TEMPLATE,
        title=heading(title),
        images=images,
        margin={"t": 45},
        xaxis=HIDDEN_AXIS | {"range": [0, width / _CELL_PIXELS]},
        yaxis=HIDDEN_AXIS | {"range": [rows, 0]},
    )


def _square_png(picture: bytes, number: int) -> str:
    """A data URL. Thumbnails are WebP, which many programs cannot show inside an SVG."""
    try:
        image = Image.open(io.BytesIO(picture), formats=("WEBP", "JPEG", "PNG")).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise HcepError(f"Picture {number} cannot be read. Give the bytes of a WebP, JPEG or PNG file.") from error
    side = min(*image.size, 4 * _CELL_PIXELS)
    buffer = io.BytesIO()
    ImageOps.fit(image, (side, side)).save(buffer, "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
