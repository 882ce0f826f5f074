"""The colours, once for Textual's widgets and once, by name, for text drawn with Rich."""

from collections.abc import Mapping

import attrs
import rich.theme
import textual.theme


@attrs.frozen
class Palette:
    background: str
    surface: str
    line: str
    text: str
    muted: str
    accent: str
    blue: str
    violet: str
    warning: str
    error: str
    added: str
    removed: str


PALETTES: Mapping[str, Palette] = {
    "dark": Palette(
        background="#121614",
        surface="#1c2320",
        line="#39453f",
        text="#dde3df",
        muted="#8b9891",
        accent="#6fcf97",
        blue="#7db8e8",
        violet="#c5a3ec",
        warning="#e6be6a",
        error="#f08585",
        added="#16301f",
        removed="#391d1e",
    ),
    "light": Palette(
        background="#fcfcfa",
        surface="#eef1ed",
        line="#c2cac4",
        text="#1f2723",
        muted="#5f6c65",
        accent="#17753f",
        blue="#1560a8",
        violet="#7440b5",
        warning="#8f5c00",
        error="#bb2a2a",
        added="#dcf4e1",
        removed="#fce3e1",
    ),
}


def terminal_shade(env: Mapping[str, str]) -> str:
    """Some terminals give their colours as `foreground;background`, where 7 and 15 are white."""
    return "light" if env.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15") else "dark"


def widget_theme(shade: str) -> textual.theme.Theme:
    p = PALETTES[shade]
    return textual.theme.Theme(
        name=shade,
        dark=shade == "dark",
        primary=p.accent,
        secondary=p.blue,
        accent=p.accent,
        success=p.accent,
        warning=p.warning,
        error=p.error,
        foreground=p.text,
        background=p.background,
        surface=p.surface,
        panel=p.surface,
        variables={"muted": p.muted, "line": p.line},
    )


def text_theme(shade: str) -> rich.theme.Theme:
    p = PALETTES[shade]
    return rich.theme.Theme(
        {
            "muted": p.muted,
            "line": p.line,
            "accent": p.accent,
            "warning": p.warning,
            "error": p.error,
            "info": p.blue,
            "thought": f"italic {p.muted}",
            "raised": f"on {p.surface}",
            "added": f"on {p.added}",
            "removed": f"on {p.removed}",
            "code.keyword": p.violet,
            "code.name": p.blue,
            "code.string": p.accent,
            "code.number": p.warning,
            "code.comment": f"italic {p.muted}",
            "markdown.h1": f"bold underline {p.accent}",
            "markdown.h2": f"bold {p.accent}",
            **{f"markdown.h{level}": "bold" for level in (3, 4, 5, 6)},
            "markdown.code": p.blue,
            "markdown.code_block": "none",
            "markdown.block_quote": p.muted,
            "markdown.hr": p.line,
            "markdown.list": "none",
            "markdown.item.bullet": p.muted,
            "markdown.item.number": p.muted,
            "markdown.link": p.blue,
            "markdown.link_url": p.muted,
            "markdown.table.border": p.line,
            "markdown.table.header": "bold",
        }
    )
