"""The Data page: how a source was read, with a picker for each part."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import streamlit as st

from hcep_core.datasets.reading import NONE, Choices, Reading, check_choices, describe
from hcep_ui.components.markup import tag
from hcep_ui.components.widgets import navigate, panel

_ENCODINGS = (
    "cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp850", "cp852", "cp866", "mac_roman", "cp932", "gb18030",
    "big5", "cp949",
)  # fmt: skip


def choices_in_url(source: str) -> Choices:
    """Those made for another source do not count."""
    with suppress(ValueError, TypeError, LookupError):
        made = json.loads(st.query_params.get("reading", ""))
        return check_choices(made[Path(source).name])
    return {}


def draw_reading(source: str, reading: Reading, is_refused: bool) -> None:
    choices = choices_in_url(source)
    if not is_refused:
        parts = [tag("span", tag("span.quiet", f"{title}: "), text, ". ") for title, text in describe(reading)]
        panel("reading", tag("p", parts))
    with st.expander("Read it another way", expanded=is_refused or bool(choices)):
        pickers = _Pickers(source, choices)
        tables = sorted({*reading.tables, *reading.unused_tables})
        if tables:
            pickers.several("Tables", "tables", tables, reading.tables, "None: the folders are the classes")
        if reading.columns:
            _pick_columns(pickers, reading)
        pickers.encoding()
        if choices:
            st.button("Forget these choices", on_click=navigate, args=({"reading": None},))


def _pick_columns(pickers: "_Pickers", reading: Reading) -> None:
    columns = reading.columns
    left, middle, right = st.columns(3)
    with left:
        if reading.tables or reading.unused_tables:
            pickers.one("File column", "file", columns, reading.file, may_be_none=False)
        pickers.one("Label column", "label", columns, reading.label)
        pickers.several("Levels above the label, from the top", "levels", columns, reading.levels, "None")
    with middle:
        pickers.one("Split column", "split", columns, reading.split)
        pickers.one("Group that a made split never divides", "group", columns, reading.group)
    with right:
        pickers.one("Your own model's predictions", "prediction", columns, reading.prediction)
        pickers.several("Concepts", "concepts", columns, reading.concepts, "None")


class _Pickers:
    """Each shows what is in force, guessed or chosen, and puts a change in the URL."""

    def __init__(self, source: str, choices: Choices) -> None:
        self._source = source
        self._choices: dict[str, Any] = dict(choices)

    def _widget(self, part: str, value: Any, cleared: str | None = None) -> dict[str, Any]:
        key = f"read {part}"
        st.session_state[key] = value

        def changed() -> None:
            picked = st.session_state[key]
            choices = self._choices | {part: cleared if picked is None else picked}
            if part == "tables":  # other tables have other columns
                choices = {name: choices.get(name) for name in ("tables", "encoding")}
            navigate({"reading": json.dumps({Path(self._source).name: choices})})

        return {"key": key, "on_change": changed}

    def one(self, label: str, part: str, columns: Sequence[str], used: str | None, may_be_none: bool = True) -> None:
        options = [*columns, NONE] if may_be_none else list(columns)
        value = self._choices.get(part) or used
        st.selectbox(
            label,
            options,
            None,
            placeholder="None found",
            **self._widget(part, value if value in options else None, NONE if may_be_none else None),
        )

    def several(self, label: str, part: str, options: Sequence[str], used: Sequence[str], empty: str) -> None:
        chosen = self._choices.get(part)
        value = [name for name in (used if chosen is None else chosen) if name in options]
        st.multiselect(label, options, placeholder=empty, **self._widget(part, value))

    def encoding(self) -> None:
        value = self._choices.get("encoding")
        st.selectbox(
            "Encoding of text that is not Unicode",
            list(dict.fromkeys(filter(None, [*_ENCODINGS, value]))),
            None,
            placeholder="Guess it",
            accept_new_options=True,
            **self._widget("encoding", value),
        )
