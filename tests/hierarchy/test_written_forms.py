"""One tree, as people number it and programs export it."""

import json

import pytest

from hcep_core import HcepError
from hcep_core.hierarchy.formats import read_hierarchy

PARENTS = {"apple": "fruit", "pear": "fruit", "bus": "vehicle", "tank": "vehicle"}
FORMS = {
    "gaps.txt": "1 fruit\n1.1 apple\n1.3 pear\n3 vehicle\n3.1 bus\n3.2 tank",
    "zeros.txt": "1.0 fruit\n1.1 apple\n1.2 pear\n2.0 vehicle\n2.1 bus\n2.2 tank",
    "indents.txt": "1 fruit\n  1 apple\n  2 pear\n2 vehicle\n  1 bus\n  2 tank",
    "bullets.txt": "1. fruit\n  - apple\n  - pear\n2. vehicle\n  - bus\n  - tank",
    "headings.md": "# fruit\n1. apple\n2. pear\n# vehicle\n1. bus\n2. tank",
    "parents.json": json.dumps([{"name": name, "parent": group} for name, group in PARENTS.items()]),
    "coco.json": json.dumps(
        [{"id": n, "name": name, "supercategory": PARENTS[name]} for n, name in enumerate(PARENTS)]
    ),
    "names.csv": "class_id,class_name,group_name\n" + "".join(f"7,{name},{group}\n" for name, group in PARENTS.items()),
}


@pytest.mark.parametrize("source", FORMS)
def test_each_class_lies_in_its_group(source):
    nodes = read_hierarchy(FORMS[source].encode(), source).nodes
    assert {node.name: node.parent for node in nodes if node.parent} == PARENTS


def test_arrows_on_every_line_are_paths():
    tree = read_hierarchy(b"fruit > apple\nvehicle > bus", "a.txt")
    assert tree.classes == ["fruit/apple", "vehicle/bus"]


def test_too_long_a_number_gives_a_message():
    with pytest.raises(HcepError, match="too long a number"):
        read_hierarchy(b"[" + b"1" * 5000 + b"]", "a.json")
