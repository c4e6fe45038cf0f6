"""Users' bytes as text."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from hcep_core.runtime.errors import HcepError

# One Western page each: a few class names cannot tell it from the other Latin ones.
_SHARED = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252", "cp932", "gb18030", "cp949", "big5")
_FOR_TEXT = (*_SHARED, "cp1251", "cp1253")
_FOR_NAMES = (*_SHARED, "cp850", "cp866")


@dataclass
class Decoder:
    """``encoding`` is the user's word on whatever is not Unicode. Without it, each guess leaves a warning."""

    encoding: str | None = None
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError) as error:
            raise HcepError(f"There is no encoding '{self.encoding}'. Try cp1250, cp1251, gbk or shift_jis.") from error

    def text(self, data: bytes, source: str) -> str:
        text = self._decode(data, f"'{source}'", _FOR_TEXT)
        if "\x00" in text:
            raise HcepError(f"'{source}' is not a text file, or is UTF-16 with no mark. Save it as UTF-8 text.")
        return text.lstrip("\ufeff")

    def names(self, raw: Iterable[bytes], source: str) -> dict[bytes, str]:
        """The paths in a folder or archive, which share one encoding."""
        paths = {path: path.split(b"/") for path in raw}
        parts = list(dict.fromkeys(part for split in paths.values() for part in split if not part.isascii()))
        if not parts:
            return {path: path.decode() for path in paths}
        # With spaces around each, as the library knows words, not paths.
        text = self._decode(b" %b " % b" \n ".join(parts), f"the names in '{source}'", _FOR_NAMES)
        decoded = dict(zip(parts, text[1:-1].split(" \n "), strict=False))
        return {
            path: "/".join(decoded.get(part) or os.fsdecode(part) for part in split) for path, split in paths.items()
        }

    def _decode(self, data: bytes, what: str, candidates: Sequence[str]) -> str:
        import chardet

        guess = chardet.detect(data, include_encodings=candidates, max_bytes=len(data) + 1)
        found = guess["encoding"] or self.encoding or "utf-8"
        is_unicode = found.lower().startswith("utf")
        encoding = found if is_unicode else self.encoding or found
        if not (is_unicode or self.encoding or data.isascii()):
            self.warnings.append(
                f"The encoding of {what} is not UTF-8, and was guessed to be {found}. "
                "If names look wrong, save as UTF-8, or give the --encoding."
            )
        try:
            return data.decode(encoding)
        except UnicodeError as error:
            if guess["encoding"] is None and not self.encoding:
                raise HcepError(f"{what} is not a text file. Save it as UTF-8 text.") from error
            raise HcepError(
                f"The encoding of {what} is not {encoding}. Save as UTF-8, or give the right --encoding."
            ) from error


_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u2060\x00\x1a"))


def clean(text: str) -> str:
    """One Unicode form, no invisible marks, and single spaces."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def printable(text: str) -> str:
    """A key under which a name equals what a table makes of it: without gaps, control characters or their stand-in."""
    return re.sub(r"[\x00-\x20\ud800-\udfff\ufffd-\uffff]", "", clean(text))


def path_parts(path: str) -> tuple[str, ...]:
    """The clean names in ``a/b/c``, without blank ones."""
    names = (clean(part) for part in path.split("/"))
    return tuple(name for name in names if name)


def loose(name: str) -> str:
    """A key under which ``Polar_Bear``, ``polar-bear`` and ``polar bear`` are one name."""
    return " ".join(re.sub(r"[_+-]", " ", clean(name)).casefold().split()) or name
