"""A workspace through any order of ordinary commands, beside a plain record of what its user has done."""

import os
import shutil
import tempfile
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import hcep_core
from hcep_core.hierarchy import edits
from hcep_core.store import transfer
from hcep_core.store.labels import Action
from hcep_core.store.results import can_open_concepts
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.hierarchy import edit as hierarchies
from tests.samples import planted_embeddings, record_for

X, KINDS = planted_embeddings([f"{top}/{kind}" for top in "ABC" for kind in "xy"], per_class=30, noise=0.05, width=16)
TOPS = [kind[0] for kind in KINDS]
SPARE = range(0, 180, 10)
PICK = st.integers(0, 10_000)


class Lifetime(RuleBasedStateMachine):
    """An image is known by its place in X, which is also its file's name."""

    @initialize(discovered=st.booleans())
    def build(self, discovered):
        self.folder = Path(tempfile.mkdtemp())
        os.environ["HCEP_HOME"] = str(self.folder / "home")
        self.name = "w"
        self.numbers = count()
        self.in_source = [image for image in range(120) if image not in SPARE]
        self.added = []
        self.steps = []  # for each, the labels that a person gave, and whether it is in force
        self.node_names = {}
        self.splits = {}
        self.concept_name = None
        self.rebuild_from(self.in_source)
        if discovered:
            self.discover(0)

    def teardown(self):
        shutil.rmtree(self.folder)

    @property
    def workspace(self):
        return read_workspace(self.name)

    def save(self, name, images):
        labels = [TOPS[image] for image in images]
        np.savez(self.folder / name, embeddings=X[images], labels=labels, files=[str(image) for image in images])
        return self.folder / name

    def rebuild_from(self, images):
        hcep_core.build_workspace(self.save("source.npz", images), self.name, replace=True)
        self.in_source = images
        self.added = [image for image in self.added if image not in images]
        if self.name != "w":
            transfer.delete_workspace("w")
            transfer.rename_workspace(self.name, "w")
            self.name = "w"

    @precondition(lambda self: self.name == "w")
    @rule()
    def rebuild_unchanged(self):
        before = {part: self.workspace.status(part) for part in self.workspace.manifest["parts"] if part != "refit"}
        self.rebuild_from(self.in_source)
        assert {part: self.workspace.status(part) for part in before} == before

    @rule(seed=PICK, with_third=st.booleans())
    def rebuild_changed(self, seed, with_third):
        images = [image for image in range(180 if with_third else 120) if image not in SPARE]
        self.rebuild_from(np.random.default_rng(seed).permutation(images)[3:].tolist())

    @precondition(lambda self: len(self.added) < 6)
    @rule(pick=PICK)
    def add(self, pick):
        free = [image for image in SPARE[:12] if image not in self.added]
        self.added.append(free[pick % len(free)])
        hcep_core.add_images(self.name, self.save("more.npz", self.added[-1:]))

    @rule(top=st.sampled_from("AB"))
    def rename_node(self, top):
        self.node_names[top] = f"node {next(self.numbers)}"
        hierarchies.set_tree(self.workspace, edits.rename(self.workspace.tree, top, self.node_names[top]))

    @rule(pick=PICK, label=st.sampled_from(["A", "B", "A/mine", "(drop)"]))
    def relabel(self, pick, label):
        images = [*self.in_source, *self.added]
        image = images[pick % len(images)]
        (self.folder / "table.csv").write_text(f"file,label\n{image},{label}\n")
        if hcep_core.relabel_images(self.name, self.folder / "table.csv", new_classes=True)["changed"]:
            self.steps.append([{image: label}, True])

    @rule(pick=PICK)
    def decide_on_the_page(self, pick):
        row = pick % len(self.workspace.images)
        record_for(self.workspace, "Checked", [row], Action.CHECK, "B")
        self.steps.append([{int(self.workspace.images.file(row)): "B"}, True])

    @rule(seed=st.integers(0, 2))
    def discover(self, seed):
        report = hcep_core.discover_concepts(self.name, seed=seed)
        names = [concept["name"] for concept in hcep_core.list_concepts(self.name)]
        if self.concept_name and self.concept_name not in names:
            assert self.concept_name in report["notes"][-1] or self.concept_name in self.edited_names()
        if self.concept_name not in names:
            found = [concept["path"] for concept in hcep_core.list_concepts(self.name) if concept["discovered"]]
            self.concept_name = f"concept {next(self.numbers)}" if found else None
            if found:
                hcep_core.rename_concepts(self.name, {found[0]: self.concept_name})

    def edited_names(self):
        return self.workspace.read_json("edits", "edits.json")["names"].values()

    @precondition(lambda self: self.concept_name and can_open_concepts(self.workspace))
    @rule()
    def adopt(self):
        try:
            changed = hcep_core.adopt_concepts(self.name)["changed"]
        except hcep_core.HcepError as error:
            assert "would gain nothing" in str(error)
            return
        if changed:
            self.steps.append([{}, True])

    @precondition(lambda self: self.steps)
    @rule(pick=PICK)
    def undo_or_redo(self, pick):
        number = pick % len(self.steps)
        hcep_core.undo_labels(self.name, number + 1, redo=not self.steps[number][1])
        self.steps[number][1] ^= True

    @precondition(lambda self: self.name == "w")
    @rule()
    def export_and_import(self):
        before = hcep_core.label_images(self.name)
        hcep_core.export_workspace(self.name, self.folder / "out.hcep")
        self.name = hcep_core.import_workspace(self.folder / "out.hcep")
        assert hcep_core.label_images(self.name) == before

    @invariant()
    def nothing_is_lost(self):
        records = {int(record["file"]): record for record in hcep_core.label_images(self.name)}
        assert list(records) == [*self.in_source, *self.added]
        said = {image: label for labels, in_force in self.steps if in_force for image, label in labels.items()}
        for image, record in records.items():
            label = said.get(image, TOPS[image])
            assert record["dropped"] == (label == "(drop)")
            if record["labelled_by"] == "machine":
                assert record["label"].startswith(f"{label}/")
            elif not record["dropped"]:
                assert record["label"] == label
        assert [not step["undone"] for step in hcep_core.label_history(self.name)] == [step[1] for step in self.steps]

        tree = self.workspace.tree
        assert set(tree.classes) == {record["label"] for record in records.values()} - {None}
        assert set(self.workspace.pursuit.fit.classes) == set(tree.classes)
        assert all(tree.names[tree.index[id]] == name for id, name in self.node_names.items())

        splits = dict(zip(records, self.workspace.source_images.split.tolist(), strict=True))
        assert all(splits[image] == self.splits[image] for image in splits.keys() & self.splits.keys())
        self.splits = splits
        if self.concept_name and can_open_concepts(self.workspace):
            assert self.concept_name in [concept["name"] for concept in hcep_core.list_concepts(self.name)]


@pytest.mark.usefixtures("home", "brief_networks")
def test_nothing_is_lost_in_any_order():
    limits = settings(
        max_examples=7, stateful_step_count=16, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
    )
    run_state_machine_as_test(Lifetime, settings=limits)
