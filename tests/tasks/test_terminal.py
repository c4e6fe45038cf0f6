import re

import numpy as np
import pytest

from hcep_core.cli.main import run
from hcep_core.cli.terminal import reporting
from tests.samples import LABELS, planted_embeddings, save_planted

ESCAPES = "\x1b]0;title\x07\x9b2J"
CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


@pytest.mark.usefixtures("brief_networks")
def test_no_command_passes_escape_codes_on(home, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x, labels = planted_embeddings([label.replace("A", f"A{ESCAPES}") for label in LABELS], per_class=12)
    x[5] = 0
    np.savez("a.npz", embeddings=x, labels=labels, files=[f"{ESCAPES}{row}.png" for row in range(len(x))])
    (tmp_path / "tree.txt").write_text("one\ntwo\n")
    lines = {
        "build a.npz --name w": 0,
        "build a.npz --name x --hierarchy tree.txt": 2,
        "add w a.npz": 0,
        "explain w a.npz": 0,
        "evaluate w --method nearest --details": 0,
        "discover w --recipe guided --size 2": 0,
        "concepts w": 0,
        "intervene w a.npz --row 1": 0,
        "review w": 0,
        "find w a.npz": 0,
        "labels w": 0,
        f"export w {ESCAPES}.hcep": 0,
        f"reproduce beam-width --workspace w --out {ESCAPES}": 0,
        f"list --{ESCAPES}": 2,
    }
    for line, status in lines.items():
        assert run(line.split()) == status, line
        assert not CONTROL.search("".join(capsys.readouterr())), line


def test_nor_does_a_progress_line(capsys):
    with reporting() as progress:
        progress(f"Splitting {ESCAPES}", 1, 2)
    printed = capsys.readouterr().err
    assert printed.startswith("Splitting")
    assert not CONTROL.search(printed)


def test_geometry_says_why_a_measure_is_missing(hcep, planted, tmp_path, capsys):
    assert "two children" in hcep("geometry", planted)["notes"][0]
    hcep("build", save_planted(tmp_path / "a.npz", labels=np.repeat(list("abcdefgh"), 40)), "--name", "flat")
    assert "no groups" in hcep("geometry", "flat")["notes"][0]
    run(["geometry", "flat"])
    output, errors = capsys.readouterr()
    assert "–" not in output
    assert "--hierarchy induce" in errors
