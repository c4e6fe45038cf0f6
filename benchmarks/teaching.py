"""Teaching concepts from simulated answers: how fast they are learnt, whether the intervals hold, and the wait.

A simulated person knows the true marks of the training images. They start with two yeses and two noes, and then answer
four questions at a time.
"""

import argparse
import shutil
import time
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score, precision_score, recall_score

from benchmarks.measure import data_file, empty_home, report, run_command
from benchmarks.parts import built
from hcep_core import build_workspace, discover_concepts, teach_concept
from hcep_core.concepts import teaching
from hcep_core.concepts.matching import f1_scores
from hcep_core.datasets.dataset import TEST, TRAIN, VAL
from hcep_core.linalg.vectors import unit_rows
from hcep_core.store.answers import Answer, Taught, key_of
from hcep_core.store.parts import write_parts
from hcep_core.store.results import concept_stamp
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.labels import teaching_of
from hcep_core.tasks.parts import edited_parts
from hcep_core.tasks.teach import Teacher, being_taught, teacher_of

SEEDS = 5
AT_A_TIME = 4
COUNTS = (20, 40, 80)


class Simulation:
    """The product's own questions and learner, without its writes to the disk."""

    def __init__(
        self, workspace: Workspace, truth: np.ndarray, seed: int, wrong: float, repaired: str | None = None
    ) -> None:
        self.workspace = workspace
        self.truth = truth
        self.rng = np.random.default_rng(seed)
        self.wrong = wrong
        self.repaired = repaired
        self.answers: list[Answer] = []

    def answer(self, questions: dict[int, float], may_slip: bool = True) -> None:
        for row, weight in questions.items():
            slips = may_slip and self.rng.random() < self.wrong
            self.answers.append(Answer(key_of(self.workspace, row), bool(self.truth[row] != slips), 0, weight))

    def teacher(self, with_parts: bool = True) -> Teacher:
        teacher = Teacher(self.workspace, Taught("", "", "", answers=list(self.answers)), self.repaired)
        teacher.learner = teacher.learner if with_parts else replace(teacher.learner, parts=None)
        return teacher

    def until(self, count: int, with_parts: bool = True, at_random: bool = False) -> Teacher:
        training = np.flatnonzero(self.workspace.images.split == TRAIN)
        if not self.answers and not self.repaired:
            for state in (True, False):
                rows = self.rng.choice(training[self.truth[training] == state], 2, replace=False)
                self.answer(dict.fromkeys(rows.tolist(), 0.0), may_slip=False)
        while (left := count - len(self.answers)) > 0:
            questions = self.teacher(with_parts).questions(min(AT_A_TIME, left), False)
            if not questions:
                break
            self.answer(dict.fromkeys(self.rng.choice(training, AT_A_TIME).tolist(), 0.0) if at_random else questions)
        return self.teacher(with_parts)


def cells(scored_split: int) -> None:
    if not edited_parts(built("cells")):
        discover_concepts("cells", recipe="parts")
    workspace = read_workspace("cells")
    images = workspace.images
    table = pd.read_csv(data_file("cells-attributes.csv"), index_col="file").drop(columns=["split", "label"])
    values = pd.get_dummies(table.loc[images.files()])
    marks = values.loc[:, values.mean().between(0.02, 0.5)].to_numpy().T
    scored = images.split == scored_split
    marks = marks[marks[:, scored].any(1)]

    conditions = {
        "ours": (0.0, True, False),
        "one answer in ten wrong": (0.1, True, False),
        "without the parts": (0.0, False, False),
        "random questions": (0.0, True, True),
        "without the classes": (0.0, True, False),
        "without the classes or the parts": (0.0, False, False),
    }
    shares = teaching._SHARES
    for name, (wrong, with_parts, at_random) in conditions.items():
        teaching._SHARES = shares * [1, "classes" not in name, 1]
        precisions = defaultdict(list)
        covered = []
        for seed, truth in ((seed, truth) for seed in range(SEEDS) for truth in marks):
            person = Simulation(workspace, truth, seed, wrong)
            for count in COUNTS if with_parts and not at_random else COUNTS[:2]:
                teacher = person.until(count, with_parts, at_random)
                precisions[count].append(average_precision_score(truth[scored], teacher.learner.margins[scored]))
            covered += coverage(teacher, truth)
        figures = ", ".join(f"{np.mean(own):.3f} after {count}" for count, own in precisions.items())
        report(f"`cells`, average precision: {name}", figures, "0.75 after 20, 0.80 after 40" if name == "ours" else "")
        if covered:
            hits, widths = np.mean(covered, axis=0)
            report(
                f"Intervals that cover the truth, of {len(covered)}, and their width",
                f"{hits:.2f}, {widths:.2f}",
                "0.9",
            )

    teaching._SHARES = shares

    known = images.split != TEST
    x = unit_rows(unit_rows(images.embeddings) - unit_rows(images.embeddings).mean(0))
    for name, features in (("the class alone", np.eye(images.labels.max() + 1)[images.labels]), ("the embedding", x)):
        scores = [
            LogisticRegression(C=10).fit(features[known], own[known]).decision_function(features) for own in marks
        ]
        figure = average_precision_score(marks.T[scored], np.transpose(scores)[scored])
        report(f"With all the labels, from {name}", f"{figure:.3f}")


def coverage(teacher: Teacher, truth: np.ndarray) -> list[tuple[bool, float]]:
    """For each stated interval: whether it holds the true figure among the images with no answer, and its width."""
    learner = teacher.learner
    pairs = np.delete(truth, learner.rows), np.delete(learner.margins, learner.rows) > 0
    figures = precision_score(*pairs, zero_division=0), recall_score(*pairs)
    intervals = [(own.interval, figure) for own, figure in zip(teacher.estimates, figures, strict=True) if own]
    return [(low <= figure <= high, high - low) for (low, high), figure in intervals]


def repairs(scored_split: int) -> None:
    """Each kind of `supermarket` that matches a product loosely is repaired towards it."""
    workspace = read_workspace("supermarket")
    images = workspace.images
    found = teaching_of(workspace).found
    products = np.asarray(images.concepts).T == 1
    training = images.split == TRAIN
    scored = images.split == scored_split
    matches = f1_scores(found.labels[training].T, products[:, training])
    loose = np.flatnonzero(found.tree.discovered & (matches.max(1) > 0.5) & (matches.max(1) < 0.9))
    figures = defaultdict(list)
    for concept in loose:
        truth = products[matches[concept].argmax()]
        person = Simulation(workspace, truth, 0, 0.0, found.tree.ids[concept])
        for count in (0, 10, 30):
            margins = person.until(count).learner.margins
            figures[count].append(f1_score(truth[scored], margins[scored] > 0, zero_division=1))
    measured = ", ".join(f"{np.mean(own):.2f} after {count}" for count, own in figures.items())
    report(f"`supermarket`: the F1 of {len(loose)} loose kinds, on images with no answer", measured)


def speed(_: int) -> None:
    """With the parts of `shelves`, whose scores are repeated, and generated embeddings."""
    count = 100_000
    rng = np.random.default_rng(0)
    with empty_home() as home:
        edited = edited_parts(read_workspace("shelves"))
        assert edited is not None
        np.savez(
            home / "large.npz", embeddings=rng.standard_normal((count, 768), np.float32), labels=np.arange(count) % 2
        )
        build_workspace(home / "large.npz", "large")
        discover_concepts("large", discovery=False)
        workspace = read_workspace("large")
        folder = workspace.folder_of("concepts")
        write_parts(
            folder, replace(edited.parts, scores=edited.parts.scores[np.arange(count) % len(edited.parts.scores)])
        )
        with workspace.updating() as draft:
            shutil.copytree(folder, draft.add("concepts", concept_stamp(workspace)), dirs_exist_ok=True)

        questions = teach_concept("large", "thing", yes=[0, 1], no=[2, 3])["ask"]
        times = []
        for _ in range(6):
            rows = [question["row"] for question in questions]
            started = time.perf_counter()
            questions = teach_concept("large", "thing", yes=rows[:4], no=rows[4:])["ask"]
            latest = read_workspace("large")
            teacher = teacher_of(latest, next(iter(being_taught(latest))))
            assert teacher is not None
            teacher.report(teacher.asked)
            times.append(time.perf_counter() - started)
        report(
            "100,000 images: saving a grid's answers, and computing the next page",
            f"{np.median(times):.2f} s",
            "≤ 0.5 s",
        )
        seconds = run_command("teach", "large", "thing", "--yes", "7").seconds
        report("`hcep teach` on them, and `hcep list`", f"{seconds:.1f} s, {run_command('list').seconds:.1f} s")


SECTIONS = {section.__name__: section for section in (cells, repairs, speed)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=SECTIONS)
    parser.add_argument("--reuse", action="store_true", help="Keep the workspaces in HCEP_HOME, and use any there.")
    parser.add_argument("--validation", action="store_true", help="Score on the validation images, to tune.")
    options = parser.parse_args()
    with nullcontext() if options.reuse else empty_home():
        for section in options.only or SECTIONS:
            SECTIONS[section](VAL if options.validation else TEST)
