"""Finding images by a phrase or an example, and sorting them by class names."""

import hcep_core
from hcep_core.store.bundled import EXAMPLES
from tests.samples import COLOURS, image_bytes, planted_embeddings

X, _ = planted_embeddings()


def test_typed_names_sort_photos_and_a_phrase_finds_them(hcep, siglip):
    hcep("build", EXAMPLES / "embeddings.npz", "--name", "w", "--backbone", "siglip-base")
    report = hcep("sort", "w", "animal/cat", "animal/jellyfish", "coffee", "rocket")
    by_file = {record["file"].partition(".")[0]: record for record in hcep("labels", "w")}
    assert (by_file["cat"]["label"], by_file["cat"]["labelled_by"]) == ("animal/cat", "machine")
    assert by_file["coffee"]["label"] == "coffee"
    assert sum(report["classes"].values()) == len(by_file)
    assert hcep("find", "w", "a cup of espresso", "--top", 1)[0]["file"].startswith("coffee")


def test_an_example_finds_its_like(hcep, colours, table, tmp_path):
    (tmp_path / "query.png").write_bytes(image_bytes(COLOURS["cool/green"], 77))
    found = hcep("find", colours, tmp_path / "query.png", "--top", 5)
    assert {match["file"].rpartition("/")[0] for match in found} == {"cool/green"}
    assert sorted((match["score"] for match in found), reverse=True) == [match["score"] for match in found]
    assert hcep("find", colours, "warm/red/3.png")[0]["file"] == "warm/red/3.png"
    hcep("relabel", colours, table("file,label\nwarm/red/3.png,(drop)\n"))
    assert len(hcep("find", colours, "warm/red/3.png", "--top", 99)) == 19
    assert "no such file" in hcep("find", colours, "absent.jpg", status=2)


def test_words_need_a_text_encoder(hcep, planted):
    assert "cannot look for a phrase" in hcep("find", planted, "a cat", status=2)
    assert "nothing to sort" in hcep("sort", planted, "a", "b", status=2)
    assert hcep_core.find_images(planted, X[9], top=1)[0]["row"] == 9
