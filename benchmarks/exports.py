"""Edited CVAT and FiftyOne sets, read back by Datumaro (CVAT's own library) and by FiftyOne.

Neither installs beside this product's packages, so give the Python of an environment that has each.
"""

import argparse
import json
import os
import subprocess
from pathlib import Path

from benchmarks.measure import empty_home, report
from tests import sources
from tests.datasets.test_round_trips import EVERY_CLASS, written

_DATUMARO = """
import datumaro
read = datumaro.Dataset.import_from(folder, "cvat")
classes = read.categories()[datumaro.AnnotationType.label]
found = {item.id: [classes[own.label].name for own in item.annotations] for item in read}
"""
_FIFTYONE = """
from fiftyone.utils.data import FiftyOneImageDetectionDatasetImporter
with FiftyOneImageDetectionDatasetImporter(folder) as read:
    found = {Path(file).stem: [own.label for own in labels.detections] for file, _, labels in read}
"""
_CHANGES = {"p1": None, "p2": "heron", "p4": "pike"}
"""A drop, a known class and a new one."""


def read_back(python: str, code: str, folder: Path) -> dict[str, list[str]]:
    program = f"import json, sys\nfrom pathlib import Path\nfolder = sys.argv[1]{code}print(json.dumps(found))"
    environment = os.environ | {"FIFTYONE_DO_NOT_TRACK": "true", "FIFTYONE_DISABLE_SERVICES": "1"}
    return json.loads(subprocess.check_output([python, "-c", program, folder], env=environment).splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datumaro", metavar="PYTHON", required=True)
    parser.add_argument("--fiftyone", metavar="PYTHON", required=True)
    options = parser.parse_args()
    photos = sources.photos_of(EVERY_CLASS * 2)
    before = {photo.name: [sources.CLASSES[number] for number, _ in photo.objects] for photo in photos}
    changes = {photo.name: photo.label for photo in photos} | _CHANGES
    expected = {name: [label, *before[name][1:]] for name, label in changes.items() if label}
    readers = (sources.cvat, options.datumaro, _DATUMARO), (sources.fiftyone, options.fiftyone, _FIFTYONE)
    with empty_home() as home:
        for format, python, code in readers:
            source = format(home / format.__name__, photos)
            copy = written(source, home / f"{format.__name__}-edited", _CHANGES)
            are_right = read_back(python, code, source) == before, read_back(python, code, copy) == expected
            report(f"{format.__name__}: every box's class, before and after", str(are_right), "(True, True)")


if __name__ == "__main__":
    main()
