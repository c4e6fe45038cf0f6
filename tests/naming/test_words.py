import io
import subprocess
import sys

import numpy as np
import openpyxl
import pytest

from benchmarks.names import is_false, is_related, judge, names_given, two_levels
from hcep_core import HcepError, build_workspace
from hcep_core.backbones.registry import load_backbone
from hcep_core.linalg.vectors import to_unit
from hcep_core.naming.shortlist import shortlist
from hcep_core.naming.vocabulary import Entry, Vocabulary, caption
from hcep_core.store import words as stored
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.embed import words
from hcep_core.tasks.embed.words import embed_vocabulary, hyponyms_of, look_up, read_words, vocabulary_for
from tests import samples


@pytest.fixture
def bundled(home):
    return vocabulary_for(read_workspace("fashion"))


def forget_vocabularies():
    stored._extended.cache_clear()


@pytest.fixture
def colours(home, tmp_path, tiny_backbone, monkeypatch):
    """A workspace on another backbone, for which the general vocabulary is two words."""
    entries = {word: Entry(word) for word in ("apple", "lemon")}
    general = Vocabulary([*entries], np.eye(2, 768, dtype=np.float32), entries=entries)
    for module in (stored, words):
        monkeypatch.setattr(module, "bundled_vocabulary", lambda: general)
    monkeypatch.setattr(words, "bundled_entries", entries.values)
    monkeypatch.setattr(words, "MOST_HYPONYMS", 6)
    build_workspace(samples.write_folder(tmp_path / "photos", samples.photos()), "colours", backbone=tiny_backbone)
    forget_vocabularies()
    yield read_workspace("colours")
    forget_vocabularies()


def test_the_bundled_vectors_are_the_models(bundled, siglip):
    some = bundled.words[::2000]
    expected = siglip.embed_texts([caption(word) for word in some])
    assert np.abs(bundled.vectors[::2000] - expected).max() < 0.003


def test_the_bundled_links_are_wordnets(bundled):
    assert all(bundled.entry(word) == look_up(word) for word in bundled.words[::50])


@pytest.mark.parametrize(
    ("label", "kind", "other"),
    [
        ("Fruit", "apple", "bus"),
        ("aquatic_mammals", "whale", "trout"),
        ("vehicles_1", "tank", "apple"),
        ("people", "girl", "cow"),
    ],
)
def test_labels_find_their_kinds(bundled, label, kind, other):
    kinds = bundled.kinds_of(label)
    assert kinds[bundled.positions[kind]]
    assert not kinds[bundled.positions[other]]
    assert not bundled.kinds_of("x_17").any()


def test_hyponyms_leave_out_people_and_slurs():
    assert "sandal" in hyponyms_of("Footwear")
    assert not list(hyponyms_of("person"))
    assert {"bale", "fagot"} & set(hyponyms_of("Packages")) == {"bale"}
    assert not list(hyponyms_of("x_17"))


def test_naming_loads_neither_a_model_nor_wordnet(home):
    script = """
import sys
from hcep_core.naming.groups import Group, name_groups
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.embed.words import vocabulary_for
workspace = read_workspace("fashion", "cpu")
groups = [Group("", -1, workspace.images.labels == label, True) for label in range(10)]
namings = name_groups(workspace.images.embeddings, groups, vocabulary_for(workspace))
assert "dress" in [naming.name for naming in namings.values()], namings
assert not {"nltk", "transformers"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=samples.ROOT)


def test_real_classes_are_named_and_shuffled_ones_are_not(bundled, real_data):
    data = np.load(real_data / "cifar100.npz")
    x = data["embeddings"] / np.linalg.norm(data["embeddings"], axis=1, keepdims=True)
    groups = two_levels(np.array([path.partition("/")[0] for path in data["labels"]]), data["labels"])
    assert sum(judge(name, group.name) for name, group in names_given(x, groups, bundled)) >= 55
    assert len(names_given(np.random.default_rng(0).permutation(x), groups, bundled)) <= 2


def test_the_judge_takes_synonyms_only():
    assert judge("sofa", "furniture/couch")
    assert judge("oak", "oak_tree")
    for name, true_class in [("tree", "maple_tree"), ("maple", "maple_tree"), ("pepper", "sweet_pepper"), ("x", "y")]:
        assert not judge(name, true_class)
    assert not judge("dining table", "table")
    assert is_related("dining table", "table")
    assert is_false("lion", ["lion", "tiger"])
    assert not is_false("big cat", ["lion", "tiger"])


def test_a_few_embedded_words_lead_to_those_that_suit_the_images():
    """The second encoder is the bundled one, rotated and with noise of its own."""
    rng = np.random.default_rng(0)
    reference = stored.bundled_vocabulary().vectors
    rotation = np.linalg.qr(rng.normal(size=(768, 768)))[0]
    vectors = to_unit((reference + rng.normal(0, 0.005, reference.shape)) @ rotation).astype(np.float32)
    shown = rng.choice(len(vectors), 50, replace=False)
    known = shortlist(vectors[np.repeat(shown, 4)], reference, vectors.__getitem__)
    assert len(set(known)) == len(known) <= 1500
    assert np.isin(shown, known).mean() >= 0.9


def test_a_slow_text_encoder_embeds_only_a_shortlist(home, tmp_path, tiny_backbone, monkeypatch):
    build_workspace(samples.write_folder(tmp_path / "photos", samples.photos()), "w", backbone=tiny_backbone)
    workspace, model = read_workspace("w"), load_backbone(tiny_backbone)
    texts = ["a cat", "a photo of a big red dog."]
    unpadded = model.embed_texts(texts)
    monkeypatch.setattr(model, "reads_padding", True)
    assert np.allclose(model.embed_texts(texts), unpadded, atol=1e-5)
    forget_vocabularies()
    found = words.vocabulary_to_name(workspace, workspace.images.embeddings[:])
    (*_, word) = added = [entry.word for entry in stored.read_additions(workspace).entries]
    assert len(added) <= 1500 < len(found.words)
    assert np.allclose(found.vectors[found.positions[word]], model.embed_texts([caption(word)])[0], atol=1e-5)
    forget_vocabularies()


def test_another_backbone_has_words_once_they_are_embedded(colours, home):
    assert vocabulary_for(colours) is None
    embed_vocabulary(
        colours, colours.images.embeddings[:], ["Footwear", "citrus", "x_17"], ["Pink Lady", "Apple", "pink lady", " "]
    )
    found = vocabulary_for(colours)
    assert found.own == {"Pink Lady", "Apple"}
    assert "apple" not in found.words
    assert found.vectors.shape == (9, 16)
    assert found.kinds_of("Footwear").sum() == found.kinds_of("citrus").sum() == 3
    assert embed_vocabulary(colours, colours.images.embeddings[:], [], ["Gala"]).own == {"Pink Lady", "Apple", "Gala"}
    assert not vocabulary_for(read_workspace("fashion")).own
    next((home / "vocabulary").iterdir()).write_text("{")
    assert vocabulary_for(colours).words == ["apple", "lemon"]


@pytest.mark.parametrize(("backbone", "message"), [(None, "no backbone"), ("dinov2-small", "images only")])
def test_without_a_text_model_there_are_no_words(planted, monkeypatch, backbone, message):
    workspace = read_workspace(planted)
    monkeypatch.setattr(workspace, "backbone", backbone)
    assert vocabulary_for(workspace) is None
    with pytest.raises(HcepError, match=message):
        embed_vocabulary(workspace, workspace.images.embeddings[:], [], ["apple"])


def test_words_of_another_width_are_not_offered(planted, monkeypatch):
    workspace = read_workspace(planted)
    monkeypatch.setattr(workspace, "backbone", "siglip-base")
    assert vocabulary_for(workspace) is None


def test_a_heading_further_down_a_plain_list_is_a_word():
    assert read_words(b"cap\nlabel\ncork") == ["cap", "label", "cork"]


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        "Pink Lady\ncrème fraîche\nkiwi".encode(),
        "Pink Lady\r\n\r\ncrème fraîche \r\nkiwi\r\nKiwi\r\n".encode("cp1252"),
        "Pink_Lady\ncrème fraîche\nkiwi\n".encode("utf-16"),
        "Pink Lady, crème fraîche, kiwi".encode("utf-8-sig"),
        "# mine\n- Pink Lady\n* crème fraîche\n3. kiwi".encode(),
        'Stock\n\nid;Name;shelf\n1;"Pink Lady";top\n2;crème fraîche;low\n3;kiwi;top\n;Total;'.encode(),
        workbook(["Word"], ["Pink Lady", 4], ["crème fraîche"], ["kiwi"]),
    ],
    ids=["plain", "windows", "utf-16", "one line", "bullets", "table", "xlsx"],
)
def test_word_lists_as_people_save_them(data):
    assert read_words(data) == ["Pink Lady", "crème fraîche", "kiwi"]


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"", "no words"), (b"1\n2\n", "no words"), (b"word " * 30, "too long"), (samples.image_bytes(), "not a text")],
    ids=["empty", "numbers", "prose", "picture"],
)
def test_what_is_no_word_list_is_refused(data, message):
    with pytest.raises(HcepError, match=message):
        read_words(data)
