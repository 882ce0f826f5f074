"""Folders made from a mapping and read back as one, and the ways in which people save text."""

import codecs
import os
import stat

SAVED_AS = {
    "LF": lambda text: text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "no final newline": lambda text: text.removesuffix("\n").encode(),
    "CRLF, no final newline": lambda text: text.removesuffix("\n").replace("\n", "\r\n").encode(),
    "UTF-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16 LE, CRLF": lambda text: (
        codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le")
    ),
    "UTF-16 BE": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "UTF-32": lambda text: text.encode("utf-32"),
}


def lay(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def listing(folder):
    """Return each file's bytes, and each link's target, by relative path."""
    return {name: content for name, (content, _) in listing_with_modes(folder).items()}


def listing_with_modes(folder):
    found = {}
    for path in folder.rglob("*"):
        mode = path.lstat().st_mode
        if not stat.S_ISDIR(mode):
            content = os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes()
            found[str(path.relative_to(folder))] = content, mode
    return found


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def some(rng, pieces, most):
    return rng.choices(pieces, k=rng.randint(0, most))
