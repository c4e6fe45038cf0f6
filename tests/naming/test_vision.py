import base64
import io
import json
from contextlib import contextmanager

import pytest
from PIL import Image

from hcep_core import HcepError
from hcep_core.naming.vision import MOST_PICTURES, ask_for_name
from tests.samples import image_bytes, serve

PICTURES = [image_bytes(format="WEBP"), image_bytes(format="JPEG")]


@contextmanager
def model(monkeypatch, *replies):
    """Gives the replies in turn, and yields the conversations that it was sent."""
    received = []

    def answer(path, body):
        received.append(json.loads(body)["messages"])
        return json.dumps({"choices": [{"message": {"content": replies[len(received) - 1]}}]}).encode()

    with serve(answer) as url:
        monkeypatch.setenv("HCEP_LLM_URL", url)
        yield received


def test_a_few_pictures_are_sent_with_the_names_around_them(monkeypatch):
    with model(monkeypatch, "Red apple") as received:
        assert ask_for_name(PICTURES * 9, "Fruit", ["kiwi"]) == "Red apple"
    question, *pictures = received[0][0]["content"]
    assert "Fruit" in question["text"]
    assert "kiwi" in question["text"]
    assert len(pictures) == MOST_PICTURES
    kind, _, data = pictures[0]["image_url"]["url"].partition(",")
    assert kind == "data:image/jpeg;base64"
    assert Image.open(io.BytesIO(base64.b64decode(data))).format == "JPEG"


@pytest.mark.parametrize(
    "reply",
    ['"Red apple".', "**Name:** Red apple", "A name:\n\nRed apple\nAs: so", "<think>Hm: so\n</think>\nRed apple"],
)
def test_the_name_is_taken_out_of_the_reply(monkeypatch, reply):
    with model(monkeypatch, reply):
        assert ask_for_name(PICTURES, "Fruit", []) == "Red apple"


def test_a_name_that_is_taken_is_sent_back(monkeypatch):
    with model(monkeypatch, "Kiwi", "Gold kiwi") as received:
        assert ask_for_name(PICTURES, "Fruit", ["kiwi"]) == "Gold kiwi"
    assert "taken" in received[1][-1]["content"]


@pytest.mark.parametrize(
    ("pictures", "replies", "message"),
    [
        (PICTURES, ["None."], "saw nothing"),
        (PICTURES, ["**", "so " * 40], "no usable name"),
        ([], [], "no pictures"),
        ([b"junk"], [], "damaged"),
    ],
)
def test_failures_are_named(monkeypatch, pictures, replies, message):
    with model(monkeypatch, *replies) as received, pytest.raises(HcepError, match=message):
        ask_for_name(pictures, "Fruit", [])
    assert len(received) == len(replies)


def test_nothing_is_asked_without_an_endpoint():
    with pytest.raises(HcepError, match="No language model is configured"):
        ask_for_name(PICTURES, "Fruit", [])
