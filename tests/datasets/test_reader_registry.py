import json

import numpy as np
import pytest

from hcep_core import HcepError, build_workspace
from hcep_core.datasets.dataset import UNSPLIT
from hcep_core.datasets.labels import labelled
from hcep_core.datasets.readers import registry
from hcep_core.datasets.readers.registry import Reader, has_suffix, read_source
from tests.samples import LABELS, planted_embeddings


def read_json_lines(path, request):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    return labelled(
        [row["label"] for row in rows],
        [UNSPLIT] * len(rows),
        [f"line {number}" for number in range(len(rows))],
        embeddings=np.array([row["vector"] for row in rows]),
    )


@pytest.fixture
def toy_reader(monkeypatch):
    toy = Reader("a .vectors file", has_suffix(".vectors"), read_json_lines)
    monkeypatch.setattr(registry, "READERS", [*registry.READERS, toy])


def test_a_registered_reader_builds_a_workspace(toy_reader, home, tmp_path):
    x, labels = planted_embeddings()
    lines = [json.dumps({"label": label, "vector": row}) for label, row in zip(labels, x.tolist(), strict=True)]
    (tmp_path / "data.VECTORS").write_text("\n".join(lines))
    report = build_workspace(tmp_path / "data.VECTORS", "toy")
    assert report["n_images"] == len(x)
    assert report["n_classes"] == len(LABELS)


def test_an_unknown_file_is_told_what_the_registered_readers_take(toy_reader, tmp_path):
    (tmp_path / "a.pdf").touch()
    with pytest.raises(HcepError) as refusal:
        read_source(tmp_path / "a.pdf")
    assert str(refusal.value) == (
        "'a.pdf' is no kind of dataset. Give a folder, a .zip or .tar.gz, a file of annotations (data.yaml, .json or "
        ".xml), a table (.csv, .tsv, .xlsx, .jsonl or .parquet), an .npz or .npy of embeddings or pixels, a .txt of "
        "class names, or a .vectors file."
    )
