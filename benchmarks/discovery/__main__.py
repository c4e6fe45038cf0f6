"""Discovery against its targets: what it recovers, whether correcting it hurts, and how long it takes."""

import argparse

from benchmarks.discovery import corrections, recovery, speed, taught

PARTS = ("recovery", "corrections", "speed")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", action="append", choices=PARTS)
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--workspace", action="append", help="To correct: also grocery, cifar100, or one of your own.")
options = parser.parse_args()

if "corrections" in (options.only or PARTS):
    corrections.main(options.workspace or corrections.WORKSPACES, options.seeds)
    if not options.workspace:
        taught.main(options.seeds)
if "recovery" in (options.only or PARTS):
    recovery.main(options.seeds)
if "speed" in (options.only or PARTS):
    speed.main()
