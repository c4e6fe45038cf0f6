"""The reading of a source (which tables and columns gave what), and the choices with which a user corrects it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict, cast

from hcep_core.files.text import Decoder
from hcep_core.runtime.errors import HcepError, name_some

Allowed = Callable[[Path], bool] | None
"""Says whether a path may be read. None allows all."""

NONE = "none"
"""In place of a column's or a table's name: use none."""


class Choices(TypedDict, total=False):
    """What is absent or None is guessed. Most name columns."""

    tables: Sequence[str] | None
    file: str | None
    label: str | None
    levels: Sequence[str] | None
    split: str | None
    group: str | None
    prediction: str | None
    concepts: Sequence[str] | None
    encoding: str | None
    objects: bool | None


def check_choices(given: Mapping[str, Any] | None) -> Choices:
    """The choices as plain text and lists. One name may stand for a list of one."""
    choices = dict(given or {})
    if unknown := sorted(choices.keys() - Choices.__annotations__.keys()):
        raise HcepError(f"A reading has no {name_some(unknown)}. Use {', '.join(Choices.__annotations__)}.")
    for key, value in choices.items():
        if value is not None and key in ("tables", "levels", "concepts"):
            choices[key] = [value] if isinstance(value, str) else list(map(str, value))
        elif value is not None:
            choices[key] = bool(value) if key == "objects" else str(value)
    Decoder(choices.get("encoding"))
    return cast(Choices, choices)


def chosen_columns(choices: Choices) -> list[str]:
    """The columns that were chosen, for any role."""
    names: list[Any] = [choices.get(key) for key in ("file", "label", "split", "group", "prediction")]
    return list(filter(is_name, [*names, *(choices.get("levels") or ()), *(choices.get("concepts") or ())]))


def is_none(choice: str | None) -> bool:
    """Whether the choice turns a guess off."""
    return (choice or "").casefold() == NONE


def is_name(choice: str | None) -> bool:
    """Whether the choice names a column or a table."""
    return bool(choice) and not is_none(choice)


@dataclass(frozen=True)
class Request:
    """What a reader is given beside its path."""

    allowed: Allowed = None
    """Other files that the path leads to may be read only where this agrees."""
    choices: Choices = field(default_factory=Choices)
    given: str = ""
    """The file that the user pointed at, where its whole folder is read."""

    def decoder(self) -> Decoder:
        return Decoder(self.choices.get("encoding"))


@dataclass(frozen=True)
class Reading:
    """The tables that were used, and the role of each column. The arrays of an embeddings file count as columns."""

    tables: Sequence[str] = ()
    columns: Sequence[str] = ()
    file: str | None = None
    label: str | None = None
    levels: Sequence[str] = ()
    split: str | None = None
    group: str | None = None
    prediction: str | None = None
    concepts: Sequence[str] = ()
    embeddings: str | None = None
    dropped: str | None = None
    """The column that marks the images to leave out."""
    facts: Sequence[str] = ()
    labels_from: str | None = None
    """What gave the labels or their names, if not the column alone."""
    splits_from: str | None = None
    unused_tables: Sequence[str] = ()
    unused: Sequence[str] = ()
    """Folders, arrays and fields."""


class ReadingError(HcepError):
    """A refusal that a choice can settle. ``reading`` has the tables and columns to choose from."""

    def __init__(self, message: str, reading: Reading | None = None) -> None:
        super().__init__(message)
        self.reading = reading or Reading()


def describe(reading: Reading) -> list[tuple[str, str]]:
    """The title and text of each part that applies."""

    def listed(names: Sequence[str | None]) -> str:
        return name_some(filter(None, names), 12)

    parts = {
        "Table": listed(reading.tables),
        "Files": listed([reading.file]),
        "Embeddings": listed([reading.embeddings]),
        "Labels": ", ".join(filter(None, [listed([reading.label]), reading.labels_from])) or "none",
        "Levels": listed(reading.levels),
        "Splits": listed([reading.split]) or reading.splits_from or "made at random",
        "Groups": listed([reading.group]),
        "Predictions": listed([reading.prediction]),
        "Concepts": listed(reading.concepts),
        "Left out by": listed([reading.dropped]),
        "Kept as facts": listed(reading.facts),
        "Not used": listed([*reading.unused_tables, *reading.unused]),
    }
    return [(title, text) for title, text in parts.items() if text]
