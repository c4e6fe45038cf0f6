"""The files that give names to labels which are numbers."""

import posixpath
import re
from contextlib import suppress

from hcep_core.datasets.listings import Listing
from hcep_core.datasets.readers.tabular.assembling import NameLists
from hcep_core.datasets.readers.tabular.formats import TEXT_SUFFIXES, Table
from hcep_core.datasets.readers.tabular.matching import (
    FoundTables,
)
from hcep_core.datasets.readers.tabular.roles import are_distinct, are_numerals
from hcep_core.datasets.reading import Request
from hcep_core.files.text import clean
from hcep_core.hierarchy.keyed_names import is_list_of_names, keyed_names, literal
from hcep_core.runtime.errors import HcepError

_CLASS_LIST_NAME = re.compile("class|label|cat|name|map|synset")


def find_name_lists(found: FoundTables, listing: Listing, request: Request) -> NameLists:
    """The files such as ``classes.txt``, where the tables' labels are numbers."""
    labels = {label for table in found.matched for label in table.labels.values()}
    if not are_numerals(labels):
        return {}
    files = [name for name in found.problems if _CLASS_LIST_NAME.search(posixpath.basename(name).casefold())]
    lists = {table.name: _names_in_table(table) for table in found.unmatched if table.name in files}
    for name in files:
        if name.lower().endswith(TEXT_SUFFIXES):
            with suppress(HcepError):
                text = request.decoder().text(listing.read(name), name)
                lists[name] = keyed_names(text) or lists.get(name) or _names_in_order(text, labels)
    return lists


def _names_in_table(table: Table) -> dict[str, str]:
    """From the one column of numbers and the first of words, of those in which no cell repeats."""
    distinct = [name for name, column in table.cells.items() if are_distinct(column)]
    numbers = [name for name in distinct if are_numerals(table.cells[name])]
    words = [name for name in distinct if name not in numbers]
    if len(numbers) != 1 or not words:  # a second column of numbers may be the one that the labels mean
        return {}
    names = dict(zip(table.cells[numbers[0]], table.cells[words[0]], strict=True))
    is_header_a_row = are_numerals(numbers)
    return {numbers[0]: words[0]} | names if is_header_a_row else names


def _names_in_order(text: str, labels: set[str]) -> dict[str, str]:
    """The items of a list, or else the lines, counted from 0 or from 1 if the labels are exactly those numbers."""
    names = literal(text)
    if names is None:
        names = text.strip().splitlines()
    if is_list_of_names(names):
        for start in (0, 1):
            by_number = {str(number): clean(name) for number, name in enumerate(names, start)}
            if by_number.keys() == labels:
                return by_number
    return {}
