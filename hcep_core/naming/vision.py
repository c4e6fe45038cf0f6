"""Asking a vision-language model for a group's name. The pictures leave the machine, so ask the user first."""

import base64
import io
import re
from collections.abc import Sequence

from hcep_core.files.text import clean, loose
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.llm import ContentPart, Message, chat

MOST_PICTURES = 8
_LONGEST_NAME = 60
_ATTEMPTS = 2
_NO_NAME = "none"


def ask_for_name(pictures: Sequence[bytes], parent: str, sibling_names: Sequence[str]) -> str:
    """A short name for what the first ``MOST_PICTURES`` thumbnails share, unlike the parent's and the siblings'."""
    if not pictures:
        raise HcepError("This group has no pictures to send. Build the workspace from images, or type a name.")
    question: ContentPart = {"type": "text", "text": _question(parent, sibling_names)}
    messages = [Message(role="user", content=[question, *map(_as_part, pictures[:MOST_PICTURES])])]
    taken = {loose(name) for name in [parent, *sibling_names]}
    for _ in range(_ATTEMPTS):
        reply = chat(messages)
        name = _name_in(reply)
        if loose(name) == _NO_NAME:
            raise HcepError("The language model saw nothing that these pictures share. Type a name instead.")
        if not name or len(name) > _LONGEST_NAME:
            problem = "That is not a short name."
        elif loose(name) in taken:
            problem = f"'{name}' is taken."
        else:
            return name
        messages.append(Message(role="assistant", content=reply))
        messages.append(Message(role="user", content=f"{problem} Answer again, with the name alone."))
    raise HcepError(f"The language model gave no usable name in {_ATTEMPTS} tries. Type a name instead.")


def _question(parent: str, sibling_names: Sequence[str]) -> str:
    lines = [f"These pictures are one group among pictures labelled '{parent}'."]
    if sibling_names:
        lines.append(f"The other groups are called: {'; '.join(sibling_names)}. This one needs a different name.")
    lines.append("Name what most of these pictures show, in one to four words. Answer with the name alone.")
    lines.append(f"If they have nothing in common, answer '{_NO_NAME}'.")
    return "\n".join(lines)


def _as_part(picture: bytes) -> ContentPart:
    """As JPEG, because not every local model server reads WebP."""
    from PIL import Image

    jpeg = io.BytesIO()
    try:
        Image.open(io.BytesIO(picture)).convert("RGB").save(jpeg, "JPEG", quality=90)
    except OSError as error:
        raise HcepError("One of the group's thumbnails is damaged. Build the workspace again.") from error
    url = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _name_in(reply: str) -> str:
    """Models introduce their answers and decorate them."""
    answer = reply.replace("*", "").strip()
    line = re.split(r":\s+", answer, maxsplit=1)[-1] if ":" in answer.partition("\n")[0] else answer
    return clean(line.partition("\n")[0]).strip("\"'“”‘’`#. ")
