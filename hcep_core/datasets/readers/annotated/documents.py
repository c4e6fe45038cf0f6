"""Annotation files, parsed once and written again only if they were changed; and what every format makes of them."""

import io
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hcep_core.backbones.images import ImageError, upright_size
from hcep_core.datasets.listings import Listing, has_image_suffix
from hcep_core.datasets.readers.tabular.matching import Locator
from hcep_core.datasets.reading import Request
from hcep_core.datasets.shapes import Shape
from hcep_core.files.tables import reading_json
from hcep_core.files.text import Decoder
from hcep_core.runtime.errors import HcepError

Relabel = Callable[[str, Mapping[str, str]], None]
"""Takes a class's name and the groups above it."""


@dataclass(frozen=True)
class Annotation:
    """An object in an image or, without a shape, a tag on the whole of it."""

    label: str
    shape: Shape | None
    relabel: Relabel
    remove: Callable[[], object]
    above: Mapping[str, str] = field(default_factory=dict)
    """By rank."""


@dataclass(frozen=True)
class AnnotatedImage:
    file: str
    annotations: Sequence[Annotation]
    remove: Callable[[], object]
    add_tag: Relabel | None = None
    """None where a label needs a box."""
    facts: Mapping[str, str] = field(default_factory=dict)

    @property
    def main(self) -> Annotation | None:
        """The one that gives the image its class: a tag, or else the largest object."""

        def rank(own: Annotation) -> tuple[float, str]:
            left, top, right, bottom = own.shape.box if own.shape else (0, 0, 2, 2)
            return -round((right - left) * (bottom - top), 4), own.label

        return min(self.annotations, key=rank, default=None)


@dataclass(frozen=True)
class AnnotatedSet:
    name: str
    """The file or pattern by which the reading lists it. The images' paths start from its folder."""
    files: Sequence[str]
    """All that it was read from."""
    images: Sequence[AnnotatedImage]
    class_numbers: Mapping[str, str] = field(default_factory=dict)
    unused: Sequence[str] = ()
    """Fields."""
    warnings: Sequence[str] = ()
    read_held: Callable[[int], bytes] | None = None
    """Reads an image by its position, if the file holds the images themselves."""

    @property
    def has_file_for_each(self) -> bool:
        """Such files also lie beside images that something else labels."""
        return self.files[0] != self.name


def stem_of(name: str) -> str:
    return posixpath.splitext(name)[0]


@contextmanager
def reading(name: str, format: str) -> Iterator[None]:
    """Turns a field that is missing or of the wrong kind into a message."""
    try:
        yield
    except HcepError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise HcepError(f"'{name}' is not valid {format} ({cause}). Correct it, or export it again.") from error


class Documents:
    """A listing's files as Python values. Change one in place, and call ``touch``."""

    def __init__(self, listing: Listing, locator: Locator, decoder: Decoder, request: Request) -> None:
        self.listing = listing
        self.request = request
        self.names = set(listing.names)
        """Those that no format has taken yet."""
        self.n_empty_boxes = 0
        self.with_any_change: list[Callable[[], None]] = []
        """What must change too if anything does."""
        self._locator = locator
        self._decoder = decoder
        self._parsed: dict[str, Any] = {}
        self._encoders: dict[str, Callable[[], bytes]] = {}
        self._changed: dict[str, Callable[[], bytes] | None] = {}

    def ending_in(self, *suffixes: str) -> list[str]:
        return [name for name in self.listing.names if name.lower().endswith(suffixes) and name in self.names]

    def first_of(self, *names: str) -> str | None:
        """The first that is there and not taken, in any letter case."""
        found = (name if name in self.names else self._by_folded.get(name.casefold()) for name in names)
        return next((name for name in found if name in self.names), None)

    @cached_property
    def _by_folded(self) -> dict[str, str]:
        return {name.casefold(): name for name in self.listing.names}

    @cached_property
    def images_by_stem(self) -> dict[str, list[str]]:
        """By their names without folder or suffix."""
        found = defaultdict(list)
        for name in filter(has_image_suffix, self._locator.listing.names):
            found[stem_of(posixpath.basename(name))].append(name)
        return dict(found)

    def find(self, path: str, base: str) -> list[str]:
        return self._locator.find(path, base)

    def size_of(self, file: str, base: str, width: Any, height: Any) -> tuple[float, float]:
        """The stated size, or else the image's own."""
        if float(width or 0) > 0 and float(height or 0) > 0:
            return float(width), float(height)
        with suppress(ImageError, IndexError):  # such an image is reported later
            return upright_size(self._locator.read(self._locator.find(file, base)[0]))
        return 1, 1

    def shape(self, label: str, box: Sequence[float], size: Sequence[float], mask: str = "") -> Shape | None:
        """From a box in an image of this width and height. None if nothing of the box lies in the image."""
        left, top, right, bottom = (round(min(max(edge / size[n % 2], 0), 1), 5) for n, edge in enumerate(box))
        if left < right and top < bottom:
            return Shape(label, (left, top, right, bottom), mask)
        self.n_empty_boxes += 1
        return None

    def read(self, name: str) -> bytes:
        with self.listing.open(name) as file:
            return file.read()

    def as_ascii(self, name: str) -> bytes:
        """To look for a format's keys in, even in UTF-16."""
        return self.read(name).replace(b"\x00", b"")

    def _parse(self, name: str, parse: Callable[[str], Any], dump: Callable[[Any, str], str]) -> Any:
        if name not in self._parsed:
            text = self._decoder.text(self.read(name), name)
            encode, start = self._decoder.encoder(), text[:200]
            value = self._parsed[name] = parse(text)
            self._encoders[name] = lambda: encode(dump(value, start))
        return self._parsed[name]

    def lines(self, name: str) -> list[str]:
        """With their ends."""
        return self._parse(name, lambda text: text.splitlines(keepends=True), lambda lines, _: "".join(lines))

    def json(self, name: str) -> Any:
        """A record that is emptied is left out of a list at the top."""
        with reading_json(name):
            return self._parse(name, json.loads, dump_json)

    def yaml(self, name: str) -> Any:
        """Its comments are kept."""
        from ruamel.yaml import YAML, YAMLError

        def dump(value: Any, _start: str) -> str:
            YAML().dump(value, text := io.StringIO())
            return text.getvalue()

        try:
            return self._parse(name, YAML().load, dump)
        except (YAMLError, RecursionError) as error:
            raise HcepError(f"'{name}' is not valid YAML ({' '.join(str(error).split())}). Correct it.") from error

    def xml(self, name: str) -> Any:
        """Its root. No entity is expanded."""
        from lxml import etree

        if name not in self._parsed:
            try:
                root = self._parsed[name] = etree.fromstring(self.read(name), etree.XMLParser(resolve_entities=False))
            except etree.XMLSyntaxError as error:
                raise HcepError(f"'{name}' is not valid XML ({error.msg}). Correct it, or remove it.") from error
            self._encoders[name] = lambda: etree.tostring(root.getroottree(), encoding="utf-8", xml_declaration=True)
        return self._parsed[name]

    def touch(self, name: str) -> None:
        self._changed.setdefault(name, self._encoders[name])

    def create(self, name: str, content: bytes) -> None:
        self._changed[name] = lambda: content

    def create_later(self, name: str, encode: Callable[[], bytes]) -> None:
        """For a file that is costly to encode, and may change many times."""
        self._changed[name] = encode

    def create_lines(self, name: str, lines: list[str]) -> None:
        """A new text file, which ``lines`` then gives like any other."""
        self._parsed[name] = lines
        self._encoders[name] = self._changed[name] = lambda: "".join(lines).encode()

    def delete(self, *names: str) -> None:
        self._changed |= dict.fromkeys(names)

    def changes(self) -> dict[str, bytes | None]:
        for change in self.with_any_change if self._changed else ():
            change()
        return {name: encode() if encode else None for name, encode in self._changed.items()}


def dump_json(value: Any, start: str) -> str:
    """Indented like the text that had this start."""
    if isinstance(value, dict):
        value = {
            key: [item for item in own if item != {}] if isinstance(own, list) else own for key, own in value.items()
        }
    indent = re.match(r"\s*[\[{]\r?\n([ \t]*)", start)
    return json.dumps(value, indent=indent[1] if indent else None)
