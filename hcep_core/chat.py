"""Talking to the language model that the user has configured. Without ``$HCEP_LLM_URL`` nothing is sent anywhere."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from hcep_core.errors import HcepError

_TIMEOUT_SECONDS = 300

ContentPart = Mapping[str, object]
"""As OpenAI defines it: ``{"type": "text", "text": ...}``, ``{"type": "image_url", "image_url": {"url": ...}}``."""


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str | Sequence[ContentPart]


def is_configured() -> bool:
    return bool(os.environ.get("HCEP_LLM_URL"))


def chat(messages: Sequence[Message]) -> str:
    """The model's reply, through OpenAI's chat completions protocol."""
    url = _endpoint()
    try:
        completion = json.loads(_post(url, messages))
        return completion["choices"][0]["message"]["content"].strip()
    except HcepError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise HcepError("The reply from HCEP_LLM_URL is no OpenAI chat completion. Check the address.") from error


def _endpoint() -> str:
    base = os.environ.get("HCEP_LLM_URL", "").rstrip("/").removesuffix("/chat/completions")
    if not base.startswith(("http://", "https://")):
        raise HcepError(
            "No language model is configured. Set HCEP_LLM_URL, HCEP_LLM_MODEL and, if needed, HCEP_LLM_KEY."
        )
    return f"{base}/chat/completions"


def _post(url: str, messages: Sequence[Message]) -> bytes:
    import requests

    # Given as a plain header, the key would lose to a ~/.netrc. requests drops it on a redirect to another host.
    def add_key(request: requests.PreparedRequest) -> requests.PreparedRequest:
        if key := os.environ.get("HCEP_LLM_KEY"):
            request.headers["Authorization"] = f"Bearer {key}"
        return request

    body = json.dumps({"model": os.environ.get("HCEP_LLM_MODEL", "default"), "messages": list(messages)})
    headers = {"Content-Type": "application/json"}
    try:
        response = requests.post(url, body, headers=headers, auth=add_key, timeout=_TIMEOUT_SECONDS)
    except OSError as error:
        raise _no_answer(str(_first_cause(error))) from error
    if not response.ok:
        raise _no_answer(f"HTTP Error {response.status_code}: {response.reason}")
    return response.content


def _first_cause(error: BaseException) -> BaseException:
    """requests wraps a plain "Connection refused" in several layers of its own."""
    cause = error.__cause__ or error.__context__
    is_wrapper = type(error).__module__.startswith(("requests", "urllib3"))
    return _first_cause(cause) if cause and is_wrapper else error


def _no_answer(reason: str) -> HcepError:
    return HcepError(f"The language model did not answer ({reason}). Check HCEP_LLM_URL and its key.")
