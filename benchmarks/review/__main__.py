"""Review and adoption against their targets, each beside its control."""

import argparse

from benchmarks.measure import empty_home
from benchmarks.review import adoption, copies, speed, weak_groups, wrong_labels

PARTS = {"labels": wrong_labels, "copies": copies, "weak": weak_groups, "adoption": adoption, "speed": speed}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", action="append", choices=PARTS)
parser.add_argument("--seeds", type=int, default=3)
options = parser.parse_args()

for part in options.only or PARTS:
    with empty_home() as home:
        PARTS[part].main(home, options.seeds)
