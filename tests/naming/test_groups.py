import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from hcep_core.naming.candidates import agreement, auc, null_auc_deviation
from hcep_core.naming.groups import Group, name_groups
from hcep_core.naming.vocabulary import Entry, Vocabulary

WIDTH = 96
SIZE = 24
ENTRIES = [
    Entry("fruit"),
    Entry("apple", kind_of=("fruit",)),
    Entry("citrus", kind_of=("fruit",)),
    Entry("lemon", kind_of=("citrus", "fruit")),
    Entry("lime", kind_of=("citrus", "fruit")),
    Entry("ball"),
    Entry("aubergine", synonyms=("eggplant",)),
    Entry("eggplant", synonyms=("aubergine",)),
    Entry("turtle"),
    Entry("sea turtle", kind_of=("turtle",)),
    *(Entry(f"filler{number}") for number in range(70)),
]
WORDS = [entry.word for entry in ENTRIES]


def words(own=()):
    """Each word has an axis of its own."""
    vectors = np.eye(len(WORDS), WIDTH, dtype=np.float32)
    return Vocabulary(WORDS, vectors, frozenset(own), {entry.word: entry for entry in ENTRIES})


def images(*looks, noise=0.01):
    """A block of images for each mixture of words."""
    means = np.zeros((len(looks), WIDTH))
    for row, look in enumerate(looks):
        means[row, [WORDS.index(word) for word in look]] = list(look.values())
    x = means.repeat(SIZE, axis=0)
    return normalize(x + np.random.default_rng(0).normal(0, noise, x.shape))


def tree(x, *groups, label="Things"):
    """One provided label over groups that are given as (parent, blocks)."""
    blocks = np.arange(len(x)) // SIZE
    below = [Group("", parent, np.isin(blocks, own), True) for parent, own in groups]
    return [Group(label, -1, np.ones(len(x), bool), False), *below]


def flat(x, **options):
    return tree(x, *((0, [block]) for block in range(len(x) // SIZE)), **options)


def names(x, groups, own=()):
    return [naming.name for naming in name_groups(x, groups, words(own)).values()]


def test_the_checks_match_their_definitions():
    rng = np.random.default_rng(0)
    inside = rng.integers(0, 6, (9, 3)).astype(float)
    outside = rng.integers(0, 5, (14, 3)).astype(float)
    expected = [roc_auc_score([1] * 9 + [0] * 14, scores) for scores in np.vstack([inside, outside]).T]
    assert auc(inside, outside) == pytest.approx(expected)
    by_chance = auc(rng.normal(size=(9, 5000)), rng.normal(size=(14, 5000)))
    assert null_auc_deviation(9, 14) == pytest.approx(by_chance.std(), rel=0.05)
    rivals = rng.integers(0, 6, (9, 7))
    conflicts = rng.random((3, 7)) < 0.7
    for word, share in enumerate(agreement(inside, rivals, conflicts, 2)):
        beaten_by = [sum(rivals[image, conflicts[word]] > inside[image, word]) for image in range(9)]
        assert share == np.mean([count < 2 for count in beaten_by])


def test_groups_are_named_and_shuffled_ones_are_not():
    x = images({"apple": 1}, {"lemon": 1}, {"ball": 1})
    assert names(x, flat(x)) == ["apple", "lemon", "ball"]
    assert names(np.random.default_rng(0).permutation(x), flat(x)) == [None] * 3


def test_noise_is_not_named():
    x = images(*[{"ball": 0}] * 30)
    assert names(x, flat(x)) == [None] * 30


def test_a_word_must_hold_on_the_images_that_did_not_choose_it():
    x = images({"apple": 1}, {"lemon": 1})
    x[1:SIZE:2] = images({"ball": 0.1, "apple": -0.1})[::2]
    assert names(x, flat(x)) == [None, "lemon"]


def test_a_word_that_suits_the_siblings_as_well_is_no_name():
    x = images({"apple": 1}, {"apple": 1})
    assert names(x, flat(x)) == [None, None]


def test_a_word_that_tells_the_group_apart_must_also_suit_it():
    x = images({"apple": 1}, {"lemon": 1})
    rng = np.random.default_rng(0)
    for image in x[:SIZE]:
        image[WORDS.index("filler0") + rng.choice(40, 8, replace=False)] = 1.2
    assert names(x, flat(x)) == [None, "lemon"]


@pytest.mark.parametrize(("first", "second"), [("apple", "apple"), ("aubergine", "eggplant")])
def test_siblings_differ_and_the_loser_is_offered_the_word(first, second):
    x = images({first: 1}, {second: 1}, *({f"filler{number}": 1} for number in range(8)))
    namings = name_groups(x, flat(x), words())
    loser, word = (2, second) if namings[1].name else (1, first)
    assert namings[3 - loser].name in (first, second)
    assert namings[loser].name is None
    assert namings[loser].runners_up[0] == word


def test_a_name_that_a_sibling_was_given_is_kept_for_it():
    x = images({"apple": 1}, {"lemon": 1})
    groups = flat(x)
    groups[2] = groups[2]._replace(name="Apples", needs_name=False)
    assert names(x, groups) == [None]


@pytest.mark.parametrize(("label", "word"), [("Apples", "apple"), ("apple", "fruit"), ("aubergine", "eggplant")])
def test_no_name_says_what_an_ancestor_does(label, word):
    x = images({word: 1}, {"ball": 1})
    assert names(x, flat(x, label=label)) == [None, "ball"]


@pytest.mark.parametrize(
    ("label", "own", "expected"),
    [
        ("x17", (), "ball"),
        ("fresh_Fruits_2", (), "apple"),
        ("fruit_and_nuts", (), "apple"),
        ("x17", ["apple"], "apple"),
    ],
)
def test_hyponyms_and_own_words_win_a_near_tie(label, own, expected):
    x = images({"ball": 1, "apple": 0.98}, {"turtle": 1}, noise=0.002)
    assert names(x, flat(x, label=label), own)[0] == expected


def test_a_prior_makes_no_false_name():
    x = images({"ball": 1}, {"turtle": 1})
    assert names(x, flat(x, label="Fruit"), own=["apple"]) == ["ball", "turtle"]


@pytest.mark.parametrize(("turtle", "expected"), [(0.98, "turtle"), (0.7, "sea turtle")])
def test_a_compound_must_clearly_beat_its_last_word(turtle, expected):
    x = images({"sea turtle": 1, "turtle": turtle}, {"ball": 1}, noise=0.002)
    assert names(x, flat(x))[0] == expected


def test_a_mixed_parent_gets_a_hypernym_or_nothing():
    nested = [(0, [0, 1, 2]), (0, [3]), (1, [0, 1]), (1, [2])]
    lemon = {"lemon": 1, "citrus": 0.5}
    x = images(lemon, lemon, {"lime": 1, "citrus": 0.5, "lemon": -0.1}, {"ball": 1})
    assert names(x, tree(x, *nested)) == ["citrus", "ball", "lemon", "lime"]
    x = images({"lemon": 1}, {"lemon": 1}, {"turtle": 1, "lemon": -0.1}, {"ball": 1})
    assert names(x, tree(x, *nested)) == [None, "ball", "lemon", "turtle"]


def test_a_child_does_not_contradict_a_name_that_suits_it_better():
    x = images({"apple": 1, "ball": 0.9}, {"apple": 1}, {"turtle": 1})
    namings = name_groups(x, tree(x, (0, [0, 1]), (0, [2]), (1, [0]), (1, [1])), words())
    assert [naming.name for naming in namings.values()] == ["apple", "turtle", None, None]
    assert namings[3].runners_up[0] == "ball"


def test_groups_too_small_to_check_and_groups_at_the_top():
    x = images({"apple": 1}, {"lemon": 1}).astype(np.float16)
    rows = np.arange(len(x))
    groups = [Group("", -1, rows < end, True) for end in (0, 3, SIZE, len(x))]
    assert names(x, groups) == [None, None, "apple", None]
    assert name_groups(x, [], words()) == {}
