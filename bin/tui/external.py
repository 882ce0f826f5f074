"""Writing a prompt in the user's own editor."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from ...protocol.errors import SetupError


def edit_outside(app: App[Any], text: str) -> str:
    """Hand the terminal to `$VISUAL` or `$EDITOR`, and return what it saved."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory(prefix="greenroom-") as folder:
        path = Path(folder, "prompt.md")
        path.write_text(text, encoding="utf-8")
        try:
            with app.suspend():
                # Through the shell, as git does it, since the variable may hold arguments.
                status = subprocess.call(f"{editor} {shlex.quote(str(path))}", shell=True)
        except SuspendNotSupported:
            raise SetupError("This terminal cannot be handed to an editor.") from None
        if status or not path.exists():
            raise SetupError(f"{editor} ended with status {status}. The draft is as it was.")
        return path.read_text(encoding="utf-8-sig", errors="replace").rstrip("\n")
