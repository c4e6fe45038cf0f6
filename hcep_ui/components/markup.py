"""HTML as pure functions. Everything that is not itself markup is escaped, so users' text stays text."""

import base64
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from markupsafe import Markup, escape
from PIL import Image

Send = Mapping[str, Any]
"""What a click reports. By default its items go into the URL; one with a ``page`` goes to that page."""


def markdown(text: object) -> str:
    """Text for a Streamlit label or alert, which would read it as Markdown, emoji codes or links."""
    inert = re.sub(r":(?=[\w+/-]+[:\[])|:(?=//)|(?<=www)(?=\.)|(?<=\w)@", "\\g<0>\u2060", str(text))
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", inert)


def join(*parts: Any) -> Markup:
    """Parts may be nested lists; None and False are dropped."""
    pieces = []
    for part in parts:
        if isinstance(part, Iterable) and not isinstance(part, str):
            pieces.append(join(*part))
        elif part is not None and part is not False:
            pieces.append(part)
    return Markup("").join(pieces)


def tag(selector: str, *children: Any, send: Send | None = None, **attributes: Any) -> Markup:
    """``selector`` is an element and its classes, as ``span.chip``. Attributes that are None are left out."""
    element, *classes = selector.split(".")
    element = element or "div"
    attributes["class"] = " ".join(filter(None, classes)) or None
    attributes["data_send"] = json.dumps(send) if send else None
    written = "".join(
        f' {name.replace("_", "-")}="{escape(value)}"' for name, value in attributes.items() if value is not None
    )
    return Markup(f"<{element}{written}>{join(*children)}</{element}>")


def with_classes(selector: str, **classes: bool) -> str:
    """A selector with those of some more classes that apply, as ``with_classes("button.item", chosen=True)``."""
    applying = [name for name, applies in classes.items() if applies]
    return ".".join([selector, *applying])


def key_button(label: str, key: str | None, send: Send, style: str = "plain") -> Markup:
    """A button that shows a key, if it has one, and answers to it."""
    hint = key and tag("kbd", {"arrowleft": "←", "arrowright": "→"}.get(key, key.upper()))
    return tag(f"button.{style}", label, " ", hint, send=send, data_key=key)


def percent(share: float) -> str:
    """Never rounded to all or nothing."""
    if 0 < share < 0.005:
        return "<1%"
    if 0.995 <= share < 1:
        return ">99%"
    return f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def points(change: float) -> str:
    """A change in a share, in signed percentage points."""
    return f"{100 * change:+z.1f}"


def bar(share: float, muted: bool = False) -> Markup:
    filled = tag("i", style=f"width:{share:.1%}")
    return join(tag(with_classes("span.bar", muted=muted), filled), tag("span.figure", percent(share)))


def bars(shares: Iterable[tuple[Any, float]], muted: bool = False) -> Markup:
    return join(tag(".row", tag("span.grow", name), bar(share, muted)) for name, share in shares)


def words(phrases: Iterable[str]) -> Markup:
    return tag(".wrap", (tag("span.word", phrase) for phrase in phrases))


@lru_cache(4096)
def source(data: bytes, size: int) -> str:
    """A thumbnail as a data URL, shrunk if it is far larger than ``size`` pixels. Empty if it is damaged."""
    try:
        image = Image.open(io.BytesIO(data), formats=("WEBP", "JPEG"))
        if max(image.size) > 3 * size:
            image.thumbnail((2 * size, 2 * size))
            buffer = io.BytesIO()
            image.save(buffer, "WEBP", quality=70, method=0)
            data = buffer.getvalue()
    except (OSError, ValueError, Image.DecompressionBombError):
        return ""
    return "data:image/webp;base64," + base64.b64encode(data).decode()


def picture(data: bytes | None, size: int, name: str = "") -> Markup:
    """A square thumbnail. Without one, as for an embeddings file, the end of its name stands in."""
    if data:
        return tag(
            "img.picture",
            loading="lazy",
            decoding="async",
            src=source(data, size),
            alt=name,
            title=name,
            style=f"--size:{size}px",
        )
    stand_in = name[-30:] if size > 60 else ""
    return tag("span.picture.quiet", stand_in, title=name, style=f"--size:{size}px;overflow:hidden")


def photo(data: bytes | None, name: str) -> Markup:
    shown = tag("img.photo", src=source(data, 300), alt=name, style="height:260px") if data else None
    return join(shown, tag("p.quiet", name))


def tile(image: Markup, size: int, *caption: Any, send: Send | None = None, chosen: bool = False) -> Markup:
    selector = with_classes("button.tile" if send else ".tile", chosen=chosen)
    return tag(selector, image, *caption, send=send, style=f"--size:{size}px")


def table(rows: Sequence[Mapping[str, object]]) -> Markup:
    columns = rows[0] if rows else ()
    head = tag("tr", (tag("th", column) for column in columns))
    body = (tag("tr", map(_cell, row.values())) for row in rows)
    return tag(".scroll", tag("table", head, body))


def _cell(value: object) -> Markup:
    if value is None:
        return tag("td", "–")
    return tag("td", f"{value:.3f}" if isinstance(value, float) else value)
