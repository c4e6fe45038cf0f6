"""Where in the image: whether the maps point rightly, and what splitting by regions recovers."""

import argparse

from benchmarks.heatmaps import pointing, scenes

PARTS = {"pointing": pointing.main, "clip": pointing.with_clip, "scenes": scenes.main}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", action="append", choices=PARTS)
for part in parser.parse_args().only or PARTS:
    PARTS[part]()
