"""Files beside a table that give names to the numbers in its label column."""

import posixpath
import re
from contextlib import suppress

from hcep_core.datasets.listings import Listing
from hcep_core.datasets.readers.tabular.choosing import Survey
from hcep_core.datasets.readers.tabular.formats import OPEN_SUFFIXES
from hcep_core.datasets.readers.tabular.roles import are_numerals
from hcep_core.datasets.reading import Request
from hcep_core.errors import HcepError
from hcep_core.hierarchy.keyed_names import keyed_names

_ABOUT_NAMES = re.compile("class|label|cat|name|map")


def name_lists(listing: Listing, found: Survey, request: Request) -> dict[str, dict[str, str]]:
    """By file. Lines with no numbers count from 0, if the labels are then exactly those numbers."""
    labels = {label for table in found.matched for label in table.labels.values()}
    if not are_numerals(labels):
        return {}
    lists = {}
    for table in found.unmatched:
        columns = sorted(table.columns.values(), key=are_numerals, reverse=True)
        if list(map(are_numerals, columns)) == [True, False]:
            lists[table.name] = dict(zip(*columns, strict=True))
    for name in found.problems:
        if name.lower().endswith(OPEN_SUFFIXES):
            with suppress(HcepError):
                text = request.decoder().text(listing.read(name), name)
                lines = {str(number): line.strip() for number, line in enumerate(text.strip().splitlines())}
                is_plain = name.lower().endswith(".txt") and lines.keys() == labels
                lists[name] = keyed_names(text) or lists.get(name) or (lines if is_plain else {})
    return {name: names for name, names in lists.items() if _ABOUT_NAMES.search(posixpath.basename(name).casefold())}
