"""Asking a language model for a hierarchy, or for the summary of one step in it."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from hcep_core.hierarchy.formats import read_hierarchy
from hcep_core.hierarchy.matching import attach_classes
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.llm import Message, chat
from hcep_core.runtime.llm import is_configured as is_configured

_TAXONOMY_PROMPT = """Arrange the image classes listed below into a taxonomy that a person would find natural.
Use two to four levels, and give each group between two and ten members and a short name of its own.
Every class must be a leaf exactly once, spelled as it is here. Add no leaves of your own.
Answer with JSON alone: an object maps a group's name to either such an object or a list of classes.

{classes}"""
_ATTEMPTS = 3


def ask_for_hierarchy(current: Hierarchy) -> Hierarchy:
    """The paper's taxonomy induction. A reply that drops, repeats or invents a class is sent back with the reason."""
    classes = json.dumps([current.titles[leaf] for leaf in current.leaves], ensure_ascii=False)
    titled = Hierarchy(replace(node, name=title) for node, title in zip(current.nodes, current.titles, strict=True))
    messages = [Message(role="user", content=_TAXONOMY_PROMPT.format(classes=classes))]
    for _ in range(_ATTEMPTS):
        reply = chat(messages)
        try:
            return attach_classes(_tree_in(reply), titled)
        except HcepError as error:
            problem = str(error)
        messages.append(Message(role="assistant", content=reply))
        messages.append(Message(role="user", content=f"{problem} Answer again."))
    raise HcepError(f"The language model gave no usable tree in {_ATTEMPTS} tries. {problem}")


def _tree_in(reply: str) -> Hierarchy:
    """Models often fence their JSON, and wrap it in prose."""
    fenced = re.findall(r"```\w*\s*(.*?)```", reply, re.DOTALL)
    text = fenced[-1] if fenced else reply
    braces = re.search(r"\{.*\}", text, re.DOTALL)
    return read_hierarchy((braces[0] if braces else text).encode(), "the reply")


def summarise_step(parent: str, child: str, phrases: Sequence[str]) -> str:
    """One line for what sets a child apart from its parent (section 5.3)."""
    prompt = (
        f"These phrases describe how pictures of '{child}' differ from pictures of '{parent}' in general: "
        f"{'; '.join(phrases)}. Condense them into one description of at most twelve words. Answer with it alone."
    )
    return chat([Message(role="user", content=prompt)]).partition("\n")[0]
