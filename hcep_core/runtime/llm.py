"""Talking to the language model that the user has configured. Without ``$HCEP_LLM_URL`` nothing is sent anywhere."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from hcep_core.runtime.errors import HcepError

_TIMEOUT_SECONDS = 300
_BUSY = (429, 502, 503, 529)
_RETRIES = 3
_LONGEST_WAIT_SECONDS = 60
_LONGEST_CAUSE = 300
_REASONING = "(?:think|thinking|reasoning|thought)"

ContentPart = Mapping[str, object]
"""As OpenAI defines it: ``{"type": "text", "text": ...}``, ``{"type": "image_url", "image_url": {"url": ...}}``."""


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str | Sequence[ContentPart]


def is_configured() -> bool:
    return bool(os.environ.get("HCEP_LLM_URL"))


def chat(messages: Sequence[Message]) -> str:
    """The model's answer, without its reasoning, through OpenAI's chat completions protocol."""
    body = _post(_endpoint(), messages)
    try:
        choice = json.loads(body)["choices"][0]
        answer = _without_reasoning(_text_of(choice["message"]))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        if cause := _cause_in(body):
            raise HcepError(f"The language model gave an error: {cause}") from error
        raise HcepError("The reply from HCEP_LLM_URL is no OpenAI chat completion. Check the address.") from error
    if choice.get("finish_reason") == "length":
        raise HcepError("The language model's answer was cut off at its length limit. Raise that limit on its server.")
    if not answer:
        why = choice["message"].get("refusal") or choice.get("finish_reason") or "no reason given"
        raise HcepError(f"The language model's answer is empty ({why}). Try again, or use another model.")
    return answer


def _text_of(message: Mapping[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part["type"] == "text")


def _without_reasoning(text: str) -> str:
    """Some servers leave out the opening tag. One that is never closed leaves no answer."""
    after = re.split(f"</{_REASONING}>", text)[-1]
    return re.split(f"<{_REASONING}>", after)[0].strip()


def _cause_in(body: bytes) -> str:
    """What the JSON of an error says, in any of the places where servers put it."""
    try:
        cause = json.loads(body)
    except ValueError:
        return ""
    if isinstance(cause, list) and cause:
        cause = cause[0]
    while isinstance(cause, dict):
        cause = cause.get("error") or cause.get("message") or cause.get("detail") or ""
    return _quoted(str(cause or ""))


def _quoted(text: str) -> str:
    """Some servers repeat a key that they refuse."""
    if key := os.environ.get("HCEP_LLM_KEY"):
        text = text.replace(key, "…")
    return " ".join(text.split())[:_LONGEST_CAUSE]


def _endpoint() -> str:
    base = os.environ.get("HCEP_LLM_URL", "").rstrip("/").removesuffix("/chat/completions")
    if not base.startswith(("http://", "https://")):
        raise HcepError(
            "No language model is configured. Set HCEP_LLM_URL, HCEP_LLM_MODEL and, if needed, HCEP_LLM_KEY."
        )
    return f"{base}/chat/completions"


def _post(url: str, messages: Sequence[Message]) -> bytes:
    import requests
    from requests.adapters import HTTPAdapter, Retry

    # Given as a plain header, the key would lose to a ~/.netrc. requests drops it on a redirect to another host.
    def add_key(request: requests.PreparedRequest) -> requests.PreparedRequest:
        if key := os.environ.get("HCEP_LLM_KEY"):
            request.headers["Authorization"] = f"Bearer {key}"
        return request

    body = json.dumps({"model": os.environ.get("HCEP_LLM_MODEL", "default"), "messages": list(messages)})
    headers = {"Content-Type": "application/json"}
    retry = Retry(
        status=_RETRIES,
        connect=0,
        read=False,
        other=0,
        allowed_methods=None,
        status_forcelist=_BUSY,
        backoff_factor=1,
        retry_after_max=_LONGEST_WAIT_SECONDS,
        raise_on_status=False,
    )
    try:
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=retry))
            response = session.post(url, body, headers=headers, auth=add_key, timeout=_TIMEOUT_SECONDS)
    except OSError as error:
        raise _no_answer(str(_first_cause(error))) from error
    if response.ok:
        return response.content
    is_plain = not response.text.lstrip().startswith(("<", "{", "["))
    cause = _quoted(response.text) if is_plain else _cause_in(response.content)
    reason = "; ".join(filter(None, [f"HTTP Error {response.status_code}: {response.reason}", cause]))
    if response.status_code in _BUSY:
        raise HcepError(f"The language model stayed busy ({reason}). Try again later, or check your quota.")
    raise _no_answer(reason)


def _first_cause(error: BaseException) -> BaseException:
    """requests wraps a plain "Connection refused" in several layers of its own."""
    cause = error.__cause__ or error.__context__
    is_wrapper = type(error).__module__.startswith(("requests", "urllib3"))
    return _first_cause(cause) if cause and is_wrapper else error


def _no_answer(reason: str) -> HcepError:
    return HcepError(f"The language model did not answer ({reason}). Check HCEP_LLM_URL, its model and its key.")
