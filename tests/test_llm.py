import json

import pytest

from hcep_core import HcepError
from hcep_core.runtime.llm import chat, is_configured
from tests.samples import QuietHandler, serve, serve_with

HELLO = [{"role": "user", "content": "Hello"}]


def model(received, status=200, location=None):
    """A server that answers "Hi", and adds each request's key and body to ``received``."""

    class Handler(QuietHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.append({"key": self.headers["Authorization"], **body})
            assert "private" not in str(self.headers)
            self.send_response(status)
            if location:
                self.send_header("Location", location)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": " Hi\n"}}]}).encode())

    return serve_with(Handler)


@pytest.fixture(autouse=True)
def _settings(monkeypatch, tmp_path):
    monkeypatch.setenv("HCEP_LLM_KEY", "made-up")
    monkeypatch.setenv("HCEP_LLM_MODEL", "small")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that the client would have slept between tries."""
    seconds = []
    monkeypatch.setattr("time.sleep", seconds.append)
    return seconds


def test_content_parts_and_the_key_are_sent_as_given(monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login someone password else")
    parts = [{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    messages = [{"role": "user", "content": parts}]
    received = []
    assert not is_configured()
    with model(received) as url:
        monkeypatch.setenv("HCEP_LLM_URL", url)
        assert is_configured()
        assert chat(messages) == "Hi"
    assert received == [{"key": "Bearer made-up", "model": "small", "messages": messages}]


def test_credentials_for_openai_are_not_sent_to_this_server(monkeypatch):
    monkeypatch.delenv("HCEP_LLM_KEY")
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: private")
    received = []
    with model(received) as url:
        monkeypatch.setenv("HCEP_LLM_URL", url)
        assert chat(HELLO) == "Hi"
    assert received[0]["key"] is None


def test_the_key_does_not_follow_a_redirect_to_another_server(monkeypatch):
    received = []
    with model(received) as elsewhere, model(received, 307, elsewhere) as url:
        monkeypatch.setenv("HCEP_LLM_URL", url)
        assert chat(HELLO) == "Hi"
    assert [request["key"] for request in received] == ["Bearer made-up", None]


def test_failures_are_named(monkeypatch):
    failures = [
        (model([], status=401), r"did not answer \(HTTP 401 Unauthorized"),
        (serve(lambda path, body: (b"{", 99)), r"did not answer \(peer closed connection"),
        (serve(lambda path, body: b"<html>"), "no OpenAI chat completion"),
    ]
    for server, message in failures:
        with server as url:
            monkeypatch.setenv("HCEP_LLM_URL", url)
            with pytest.raises(HcepError, match=message):
                chat(HELLO)


def completion(content, finish_reason="stop"):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": finish_reason}]}


@pytest.fixture
def ask(monkeypatch):
    """Chats with a server that gives these (status, body) in turn."""

    def with_replies(*replies):
        waiting = list(replies)

        class Handler(QuietHandler):
            def do_POST(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                status, body = waiting.pop(0)
                self.send_response(status)
                self.send_header("Retry-After", "7")
                self.end_headers()
                self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        with serve_with(Handler) as url:
            monkeypatch.setenv("HCEP_LLM_URL", url)
            return chat(HELLO)

    return with_replies


@pytest.mark.parametrize(
    "content",
    [
        '<think>Perhaps {"a": 1}?</think>\nHi',
        "Hmm.\n</think>Hi",
        [{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": "Hi"}],
    ],
)
def test_reasoning_is_no_part_of_the_answer(ask, content):
    assert ask(completion(content)) == "Hi"


def test_a_busy_server_is_given_the_time_that_it_asks_for(ask, waits):
    busy = (429, {"error": {"message": "Slow down"}})
    assert ask(busy, busy, completion("Hi")) == "Hi"
    assert waits == [7, 7]
    with pytest.raises(HcepError, match=r"stayed busy .*Slow down"):
        ask(*[busy] * 4)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((404, {"error": {"message": "No model small"}}), "404.*No model small"),
        ((401, {"error": "Bad key made-up"}), "Bad key …"),
        ((500, "Out of memory"), "Out of memory"),
        ((200, {"error": {"message": "No credit"}}), "gave an error: .*No credit"),
        (completion('{"a": ["ca', "length"), "cut off"),
        (completion("<think>Hmm"), "is empty"),
        (completion(None, "content_filter"), r"is empty \(content_filter\)"),
    ],
)
def test_the_cause_in_a_reply_is_passed_on(ask, reply, message):
    with pytest.raises(HcepError, match=message):
        ask(*[reply] * 4)
