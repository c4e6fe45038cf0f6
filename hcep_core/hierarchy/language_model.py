"""Asking a language model that the user has configured. Without ``$HCEP_LLM_URL`` nothing is sent anywhere."""

import http.client
import json
import os
import re
import urllib.request
from collections.abc import Sequence

from hcep_core.errors import HcepError
from hcep_core.hierarchy.files import attach_classes, read_hierarchy
from hcep_core.hierarchy.tree import Hierarchy

_TAXONOMY_PROMPT = """Arrange the image classes listed below into a taxonomy that a person would find natural.
Use two to four levels, and give each group between two and ten members and a short name of its own.
Every class must be a leaf exactly once, spelled as it is here. Add no leaves of your own.
Answer with JSON alone: an object maps a group's name to either such an object or a list of classes.

{classes}"""
_ATTEMPTS = 3


def is_configured() -> bool:
    return bool(os.environ.get("HCEP_LLM_URL"))


def _chat(messages: list[dict[str, str]]) -> str:
    url = os.environ.get("HCEP_LLM_URL", "").rstrip("/").removesuffix("/chat/completions")
    if not url.startswith(("http://", "https://")):
        raise HcepError(
            "No language model is configured. Set HCEP_LLM_URL, HCEP_LLM_MODEL and, if needed, HCEP_LLM_KEY."
        )
    body = json.dumps({"model": os.environ.get("HCEP_LLM_MODEL", "default"), "messages": messages}).encode()
    try:
        request = urllib.request.Request(f"{url}/chat/completions", body, {"Content-Type": "application/json"})
        if key := os.environ.get("HCEP_LLM_KEY"):
            request.add_unredirected_header("Authorization", f"Bearer {key}")
        with urllib.request.urlopen(request, timeout=300) as response:
            return json.load(response)["choices"][0]["message"]["content"].strip()
    except (OSError, http.client.HTTPException) as error:
        raise HcepError(f"The language model did not answer ({error}). Check HCEP_LLM_URL and its key.") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise HcepError("The reply from HCEP_LLM_URL is no OpenAI chat completion. Check the address.") from error


def ask_for_hierarchy(current: Hierarchy) -> Hierarchy:
    """The paper's taxonomy induction. A reply that drops, repeats or invents a class is sent back with the reason."""
    classes = json.dumps([current.titles[leaf] for leaf in current.leaves], ensure_ascii=False)
    titled = Hierarchy.from_records(
        {**record, "name": title} for record, title in zip(current.to_records(), current.titles, strict=True)
    )
    messages = [{"role": "user", "content": _TAXONOMY_PROMPT.format(classes=classes)}]
    for _ in range(_ATTEMPTS):
        reply = _chat(messages)
        found = re.search(r"\{.*\}", reply, re.DOTALL)
        try:
            return attach_classes(read_hierarchy((found[0] if found else reply).encode(), "the reply"), titled)
        except HcepError as error:
            problem = str(error)
        messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": f"{problem} Answer again."}]
    raise HcepError(f"The language model gave no usable tree in {_ATTEMPTS} tries. {problem}")


def summarise_step(parent: str, child: str, phrases: Sequence[str]) -> str:
    """One line for what sets a child apart from its parent (section 5.3)."""
    prompt = (
        f"These phrases describe how pictures of '{child}' differ from pictures of '{parent}' in general: "
        f"{'; '.join(phrases)}. Condense them into one description of at most twelve words. Answer with it alone."
    )
    return _chat([{"role": "user", "content": prompt}]).partition("\n")[0]
