"""Users' text: decoding it from bytes, and normalising the names in it."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile

from hcep_core.runtime.errors import HcepError

_UNICODE = ("ascii", "utf-8", "utf-16", "utf-32")
# A few names tell the library little, so it chooses among the code pages that Windows saves text or zips in.
_SHARED = (*_UNICODE, "utf-8-sig", "utf-16-le", "utf-16-be", "cp1252", "cp932", "gb18030", "cp949", "big5")
_TEXT_ENCODINGS = (*_SHARED, "cp1250", "cp1251", "cp1253", "cp1254")
_ZIP_ENCODINGS = (*_SHARED, "cp850", "cp866")
_LONGEST_NAME = 200
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u2060\x00\x1a"))


@dataclass
class Decoder:
    """Decodes bytes as chardet detects them. Where that is not Unicode, it uses ``encoding``, or else warns."""

    encoding: str | None = None
    warnings: list[str] = field(default_factory=list)
    _last: str = field(default="utf-8", repr=False)

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError) as error:
            raise HcepError(f"There is no encoding '{self.encoding}'. Try cp1250, cp1251, gbk or shift_jis.") from error

    def text(self, data: bytes, source: str) -> str:
        """The content of a file. ``source`` names it in messages."""
        return self._decode(data, f"'{source}'", _TEXT_ENCODINGS).lstrip("\ufeff")

    def encoder(self) -> Callable[[str], bytes]:
        """Encodes a text as the last one was, or in UTF-8 if that encoding lacks some of its letters."""
        encoding = self._last

        def encode(text: str) -> bytes:
            with suppress(UnicodeError):
                return text.encode(encoding)
            return text.encode(errors="replace")

        return encode

    def names(self, raw: Iterable[bytes], source: str) -> dict[bytes, str]:
        """The paths in a folder or archive. They share one encoding, so their words are decoded as one text."""
        paths = {path: path.split(b"/") for path in raw}
        words = list(dict.fromkeys(part for parts in paths.values() for part in parts if not part.isascii()))
        text = self._decode(b" %b " % b" \n ".join(words), f"the names in '{source}'", _ZIP_ENCODINGS) if words else ""
        decoded = dict(zip(words, text[1:-1].split(" \n "), strict=False))
        return {
            path: "/".join(decoded.get(part) or os.fsdecode(part) for part in parts) for path, parts in paths.items()
        }

    def _decode(self, data: bytes, what: str, candidates: Iterable[str]) -> str:
        import chardet

        detected = chardet.detect(data, include_encodings=candidates, max_bytes=len(data) + 1)["encoding"]
        if detected is None:
            raise HcepError(f"{what} is not a text file. Save it as UTF-8 text.")
        is_unicode = detected.lower().startswith(_UNICODE)
        encoding = self._last = detected if is_unicode else self.encoding or detected
        if not (is_unicode or self.encoding):
            self.warnings.append(
                f"The encoding of {what} is not UTF-8, and was guessed to be {detected}. "
                "If names look wrong, save as UTF-8, or give the --encoding."
            )
        try:
            return data.decode(encoding)
        except UnicodeError as error:
            raise HcepError(
                f"The encoding of {what} is not {encoding}. Save as UTF-8, or give the right --encoding."
            ) from error


def clean(text: str) -> str:
    """The text in Unicode's composed form, with single spaces and no invisible characters."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def loose(name: str) -> str:
    """A key for loose matching, under which ``Polar_Bear``, ``polar-bear`` and ``polar bear`` are one name."""
    return " ".join(re.sub(r"[_+-]", " ", clean(name)).casefold().split()) or name


def printable(text: str) -> str:
    """A key that survives a trip through a spreadsheet: no spaces, control characters or replacement characters."""
    return re.sub(r"[\x00-\x20\ud800-\udfff\ufffd-\uffff]", "", clean(text))


def safe_name(name: str) -> str:
    """A file's name that every system accepts, and that no reader ignores."""
    safe = re.sub(r'[<>:"/\\|?*\x00-\x1f]|^[. ]|[. ]$', "_", name) or "_"
    return re.sub("^__+", "_", safe.encode()[-_LONGEST_NAME:].decode(errors="ignore"))


def path_parts(path: str) -> tuple[str, ...]:
    """The clean names in ``a/b/c``, without blank ones."""
    names = (clean(part) for part in path.split("/"))
    return tuple(name for name in names if name)


def shared_depth(paths: Iterable[Sequence[str]]) -> int:
    """How many leading parts all the paths have in common."""
    agreements = (len(set(parts)) == 1 for parts in zip(*paths, strict=False))
    return sum(takewhile(bool, agreements))
