"""Talking to the language model that the user has configured. Without ``$HCEP_LLM_URL`` nothing is sent anywhere."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from hcep_core.runtime.errors import HcepError

_TIMEOUT_SECONDS = 300
_RETRIES = 3
_LONGEST_CAUSE = 300
_REMEDY = "Check HCEP_LLM_URL, its model and its key."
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
    completion = _complete(messages)
    if error := getattr(completion, "error", None):
        raise HcepError(f"The language model gave an error: {_quote(error)}")
    try:
        choice = completion.choices[0]
        content = choice.message.content or ""
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    except (LookupError, TypeError, AttributeError) as error:
        raise HcepError("The reply from HCEP_LLM_URL is no OpenAI chat completion. Check the address.") from error
    if choice.finish_reason == "length":
        raise HcepError("The language model's answer was cut off at its length limit. Raise that limit on its server.")
    # Some servers leave out the opening tag. One that is never closed leaves no answer.
    after_reasoning = re.split(f"</{_REASONING}>", text)[-1]
    if answer := re.split(f"<{_REASONING}>", after_reasoning)[0].strip():
        return answer
    why = choice.message.refusal or choice.finish_reason or "no reason given"
    raise HcepError(f"The language model's answer is empty ({why}). Try again, or use another model.")


def _complete(messages: Any) -> Any:
    import openai

    url = os.environ.get("HCEP_LLM_URL", "").rstrip("/").removesuffix("/chat/completions")
    if not url.startswith(("http://", "https://")):
        raise HcepError(
            "No language model is configured. Set HCEP_LLM_URL, HCEP_LLM_MODEL and, if needed, HCEP_LLM_KEY."
        )
    key = os.environ.get("HCEP_LLM_KEY")
    model = os.environ.get("HCEP_LLM_MODEL", "default")
    try:
        with openai.OpenAI(base_url=url, api_key="unused", timeout=_TIMEOUT_SECONDS, max_retries=_RETRIES) as client:
            # The client adds headers from the OPENAI_* variables, which are not meant for this server.
            headers: dict[str, Any] = dict.fromkeys(client.default_headers, openai.omit)
            headers |= {"Content-Type": "application/json", "Authorization": f"Bearer {key}" if key else openai.omit}
            return client.chat.completions.create(model=model, messages=messages, extra_headers=headers)
    except openai.APIStatusError as error:
        cause = _quote(f"HTTP {error.status_code} {error.response.reason_phrase}: {error.response.text}")
        if isinstance(error, openai.RateLimitError):
            raise HcepError(f"The language model stayed busy ({cause}). Try later, or check your quota.") from error
        raise HcepError(f"The language model did not answer ({cause}). {_REMEDY}") from error
    except (openai.OpenAIError, ValueError) as error:
        raise HcepError(f"The language model did not answer ({_quote(error.__cause__ or error)}). {_REMEDY}") from error


def _quote(cause: object) -> str:
    """A server's words on one line, without the key, which some repeat when they refuse it."""
    text = str(cause)
    if key := os.environ.get("HCEP_LLM_KEY"):
        text = text.replace(key, "…")
    return " ".join(text.split())[:_LONGEST_CAUSE]
