"""The audit and the repair against their targets, on planted shortcuts; and an audit of a public model."""

import argparse
from contextlib import nullcontext

from benchmarks.audit import trials
from benchmarks.measure import data_file, empty_home, report
from hcep_core import audit_model, build_workspace
from hcep_core.runtime.paths import home

PARTS = ("planted", "speed", "public")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", action="append", choices=PARTS)
parser.add_argument("--trial", action="append", type=int, help="Run only this one, from 0.")
parser.add_argument("--tuning", action="store_true", help="Run the trials that settings were chosen on.")
parser.add_argument("--backbone", default="dinov2-small")
parser.add_argument("--reuse", action="store_true", help="Keep the workspaces in HCEP_HOME, and use any there.")
options = parser.parse_args()

with nullcontext() if options.reuse else empty_home():
    if "planted" in (options.only or PARTS):
        chosen = trials.TUNING if options.tuning else trials.TRIALS
        for number in options.trial or range(len(chosen)):
            trials.run(chosen[number], home() / "planted", number, options.backbone)
    if "speed" in (options.only or PARTS):
        trials.speed(home() / "planted", 0, options.backbone)
    if "public" in (options.only or PARTS):
        build_workspace(data_file("imagenet-sample"), "sample", backbone=options.backbone, hierarchy="wordnet")
        audit = audit_model("sample", "microsoft/resnet-50")
        report("ResNet-50: accuracy, and candidates tried", f"{audit['accuracy']:.3f}, {audit['n_tried']}")
        for finding in audit["findings"]:
            report(finding["sentence"], f"{finding['effect']:.2f}, in {len(finding['rows'])} images")
