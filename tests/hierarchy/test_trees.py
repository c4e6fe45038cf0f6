import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from hcep_core import HcepError, Hierarchy
from hcep_core.hierarchy import edits, language_model, wordnet
from hcep_core.hierarchy.formats import read_hierarchy, write_hierarchy
from hcep_core.hierarchy.induction import induce_hierarchy
from hcep_core.hierarchy.matching import attach_classes
from hcep_core.hierarchy.senses import choose_senses
from hcep_core.store.workspace import read_workspace
from tests.samples import LABELS, planted_embeddings, random_tree, serve

PETS = Hierarchy.from_paths(["mammal/cat", "mammal/dog", "bird/owl", "bird/hen"])


def shape(tree):
    return {tuple(tree.names[n] for n in tree.path(leaf)) for leaf in tree.leaves}


def test_chains_collapse_and_keep_their_names():
    tree = Hierarchy.from_paths(["all/a/b/c", "all/d/e", "all/d/f"])
    assert shape(tree) == {("c",), ("d", "e"), ("d", "f")}
    assert tree.nodes[tree.index["all/a/b/c"]].via == ("a", "b")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "mammal\n  cat\n  dog\nbird\n\towl\n\then"),
        ("a.txt", "1. mammal\r\n1.1 cat\r\n1.2 dog\r\n2. bird\r\n2.1 owl\r\n2.2 hen"),
        ("a.md", "# mammal\n- cat\n- dog\n\n# bird\n* owl\n* hen"),
        ("a.csv", "\ufeffMy tree\nChild;Parent\ncat;mammal\ndog ;Mammal\nowl;bird\nhen;bird"),
        ("a.json", '{"mammal": ["cat", "dog"], "bird": {"owl": {}, "hen": null}}'),
    ],
)
def test_file_formats(name, text):
    assert shape(attach_classes(read_hierarchy(text.encode(), name), PETS)) == shape(PETS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\nb,a\na,cat", "cycle: 'b' → 'a' → 'b'"),
        ("a,cat\nb,cat", "'cat' has two parents"),
        ("a,cat\na,dog\nb,owl", "lacks the class 'hen'"),
        ("a,cat\na,dog\nb,owl\nb,hen\nb,emu", "leaf 'emu'"),
    ],
)
def test_faulty_trees_are_named(text, message):
    with pytest.raises(HcepError, match=message):
        attach_classes(read_hierarchy(f"parent,child\n{text}".encode(), "a.csv"), PETS)


@given(some.integers(0, 10**6), some.sampled_from([".txt", ".csv", ".json"]))
def test_exports_read_back(seed, suffix):
    tree = random_tree(np.random.default_rng(seed))
    read_back = read_hierarchy(write_hierarchy(tree, suffix).encode(), f"a{suffix}")
    assert shape(attach_classes(read_back, tree)) == shape(tree)


PIECES = [*'ab1.,;/-#"[]{}: \t\n', "parent,child\n", '"id"']
NOISE = some.binary(max_size=40) | some.lists(some.sampled_from(PIECES), max_size=30).map("".join).map(str.encode)


@pytest.mark.parametrize("suffix", [".txt", ".csv", ".json"])
def test_any_file_gives_a_tree_or_a_message(suffix):
    """Noise alone is seldom a table or JSON, so it is also put into a sound file."""
    sound = write_hierarchy(PETS, suffix).encode()
    spoiled = some.builds(lambda at, noise: sound[:at] + noise + sound[at:], some.integers(0, len(sound)), NOISE)
    outcomes = Counter()

    @settings(max_examples=200)
    @given(NOISE | spoiled)
    def read(data):
        try:
            tree = read_hierarchy(data, f"a{suffix}")
        except HcepError:
            outcomes["refused"] += 1
            return
        outcomes["read"] += 1
        assert 1 not in tree.n_children

    read()
    assert outcomes["read"] >= 5
    assert outcomes["refused"] >= 5


@given(NOISE)
def test_noise_is_no_workbook(data):
    with pytest.raises(HcepError, match="not a readable xlsx"):
        read_hierarchy(data, "a.xlsx")


def test_edits():
    moved = edits.move(PETS, "bird/owl", "mammal")
    assert shape(moved) == {("hen",), ("mammal", "cat"), ("mammal", "dog"), ("mammal", "owl")}
    assert ("mammal", "pets", "cat") in shape(edits.group(moved, ["mammal/cat", "mammal/dog"], "pets"))
    assert edits.rename(PETS, "bird", "fowl").fingerprint == PETS.fingerprint != moved.fingerprint
    with pytest.raises(HcepError, match="inside itself"):
        edits.move(PETS, "bird", "bird")


def test_the_wordnet_tree_is_the_bundled_one_under_any_hash_seed(monkeypatch):
    tree = read_workspace("imagenet").tree
    assert (len(tree), tree.depth) == (1374, 16)
    assert {"animal", "carnivore", "bear", "polar bear"} <= {tree.names[n] for n in tree.path(tree.index["n02134084"])}
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    code = "import sys; from hcep_core.datasets.labels import wnid_tree; print(wnid_tree(sys.argv[1:]).fingerprint)"
    assert subprocess.check_output([sys.executable, "-c", code, *tree.classes], text=True).strip() == tree.fingerprint


def test_senses_follow_the_other_classes_and_unknown_names_follow_their_looks():
    means = planted_embeddings(per_class=1, noise=0)[0]
    for others, kind in ((["heron", "stork", "egret"], "bird"), (["derrick", "hoist", "winch"], "device")):
        wnids, borrowed = choose_senses(["crane", *others, "apple", "pear", "zzqx", "plum"], means)
        assert kind in [wordnet.sense(wnid).name for wnid in wordnet.lineage(wnids[0])]
        assert borrowed == {6: 7}


def test_induction_recovers_planted_groups():
    tree = induce_hierarchy(LABELS, LABELS, planted_embeddings(per_class=1, noise=0)[0])
    groups = [{tree.ids[leaf] for leaf in tree.leaves if tree.subtree(node)[leaf]} for node in range(len(tree))]
    assert all({*LABELS[n : n + 2]} in groups for n in range(0, 8, 2))
    assert all(len({label[0] for label in group}) == 1 for group in groups)


def test_a_language_models_tree_is_checked_and_asked_for_again(monkeypatch):
    lacking = '{"a": ["cat", "dog"], "b": ["owl"]}'
    whole = 'Here: {"furry": ["cat", "dog"], "winged": ["owl", "hen"]}'
    replies = iter([lacking, whole, "A round face\nand more"])
    asked = []

    def answer(path, body):
        asked.append(json.loads(body)["messages"][-1]["content"])
        return json.dumps({"choices": [{"message": {"content": next(replies)}}]}).encode()

    with pytest.raises(HcepError, match="No language model"):
        language_model.ask_for_hierarchy(PETS)
    with serve(answer) as url:
        monkeypatch.setenv("HCEP_LLM_URL", f"{url}/v1")
        assert ("winged", "hen") in shape(language_model.ask_for_hierarchy(PETS))
        assert "lacks the class 'hen'" in asked[1]
        assert language_model.summarise_step("bird", "owl", ["round face"]) == "A round face"
