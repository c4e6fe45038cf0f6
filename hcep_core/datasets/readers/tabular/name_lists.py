"""Files beside a table that give names to the numbers in its label column."""

import posixpath
import re
from contextlib import suppress

from hcep_core.datasets.listings import Listing
from hcep_core.datasets.readers.tabular.choosing import Survey
from hcep_core.datasets.readers.tabular.formats import OPEN_SUFFIXES
from hcep_core.datasets.readers.tabular.roles import are_numerals
from hcep_core.datasets.readers.tabular.table import Table
from hcep_core.datasets.reading import Request
from hcep_core.errors import HcepError
from hcep_core.hierarchy.keyed_names import keyed_names, literal
from hcep_core.tables import clean

_ABOUT_NAMES = re.compile("class|label|cat|name|map")


def name_lists(listing: Listing, found: Survey, request: Request) -> dict[str, dict[str, str]]:
    """By file, the name of each number."""
    labels = {label for table in found.matched for label in table.labels.values()}
    if not are_numerals(labels):
        return {}
    lists = {table.name: _from_table(table) for table in found.unmatched if _is_about_names(table.name)}
    for name in filter(_is_about_names, found.problems):
        if name.lower().endswith(OPEN_SUFFIXES):
            with suppress(HcepError):
                text = request.decoder().text(listing.read(name), name)
                lists[name] = keyed_names(text) or lists.get(name) or _counted(_items(text), labels)
    return lists


def _is_about_names(path: str) -> bool:
    return _ABOUT_NAMES.search(posixpath.basename(path).casefold()) is not None


def _from_table(table: Table) -> dict[str, str]:
    """The first column of numbers and the first of words, of those in which no cell repeats."""
    distinct = {heading: cells for heading, cells in table.columns.items() if len(set(cells)) == len(cells)}
    numbers = [heading for heading, cells in distinct.items() if are_numerals(cells)]
    words = [heading for heading in distinct if heading not in numbers]
    # A second column of numbers may be the one that the labels mean.
    if len(numbers) != 1 or not words:
        return {}
    names = dict(zip(distinct[numbers[0]], distinct[words[0]], strict=True))
    is_header_a_row = are_numerals(numbers)
    return {numbers[0]: words[0]} | names if is_header_a_row else names


def _items(text: str) -> list[str]:
    """Those of a JSON list, or else the lines."""
    data = literal(text)
    if data is None:
        return text.strip().splitlines()
    return data if isinstance(data, list) and all(isinstance(item, str) for item in data) else []


def _counted(names: list[str], labels: set[str]) -> dict[str, str]:
    """From 0 or from 1, if the labels are then exactly those numbers."""
    for start in (0, 1):
        by_number = {str(number): clean(name) for number, name in enumerate(names, start)}
        if by_number.keys() == labels:
            return by_number
    return {}
