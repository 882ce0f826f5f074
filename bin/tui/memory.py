"""What the UI keeps between starts: the prompts typed, and the choice of light or dark."""

import contextlib
import os
from pathlib import Path

from ...protocol import codec
from ...protocol.text import well_formed
from .theme import PALETTES, terminal_shade

HISTORY_MAX = 500


class Memory:
    """These are comforts, so a file that cannot be read or written never stops the UI."""

    def __init__(self, folder: Path) -> None:
        self._history_file, self._shade_file = folder / "prompts.jsonl", folder / "theme"
        self.history: list[str] = []
        self.shade = terminal_shade(os.environ)
        with contextlib.suppress(OSError, ValueError):
            saved = self._shade_file.read_text().strip()
            self.shade = saved if saved in PALETTES else self.shade
        with contextlib.suppress(OSError):
            self._load_history()

    def remember(self, text: str) -> None:
        if text.strip() and [text] != self.history[-1:]:
            self.history.append(text)
            # One append for each, so that several UIs can share the file.
            _write(self._history_file, "ab", codec.dumps(well_formed(text)) + b"\n")

    def choose_shade(self, shade: str) -> None:
        self.shade = shade
        _write(self._shade_file, "wb", shade.encode())

    def _load_history(self) -> None:
        lines = self._history_file.read_bytes().splitlines(keepends=True)
        for line in lines[-HISTORY_MAX:]:
            with contextlib.suppress(codec.DecodeError):
                self.history.append(codec.parse(codec.loads(line), str))
        if len(lines) > 2 * HISTORY_MAX:
            _write(self._history_file, "wb", b"".join(lines[-HISTORY_MAX:]))


def _write(path: Path, mode: str, content: bytes) -> None:
    with contextlib.suppress(OSError), open(path, mode, opener=_private) as file:
        file.write(content)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
