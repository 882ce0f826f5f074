"""Unified diffs, for people to read."""

from collections.abc import Iterator, Sequence

from ...protocol.text import well_formed
from ...protocol.values import FileDiff
from .alignment import Stretch, differences
from .encoding import encoding_of, is_binary, legible, split_lines

CONTEXT_LINES = 3
_C_ESCAPES = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r", '"': r"\"", "\\": r"\\"})


def file_diff(path: str, before: bytes | None, after: bytes | None) -> FileDiff:
    """Compare two versions of a file. None means that there was no file."""
    path = well_formed(path)
    status = "added" if before is None else "deleted" if after is None else "modified"
    old_name = "/dev/null" if before is None else _label("a", path)
    new_name = "/dev/null" if after is None else _label("b", path)
    if is_binary(before or b"") or is_binary(after or b""):
        return FileDiff(path, status, 0, 0, f"Binary files {old_name} and {new_name} differ\n")
    old, new = (split_lines(encoding_of(c).decode(c)[0]) for c in (before or b"", after or b""))
    found = list(differences(old, new))
    body = "".join(line for hunk in _hunks(found) for line in _render(hunk, old, new))
    additions = sum(d - c for _, _, c, d in found)
    deletions = sum(b - a for a, b, _, _ in found)
    patch = f"--- {old_name}\n+++ {new_name}\n{legible(body)}"
    return FileDiff(path, status, additions, deletions, patch)


def _label(side: str, path: str) -> str:
    label = path if path.startswith("/") else f"{side}/{path}"
    if not any(character in label for character in "\t\n\r"):
        return label
    return f'"{label.translate(_C_ESCAPES)}"'  # As git writes such a name, and reads it.


def _hunks(found: Sequence[Stretch]) -> list[list[Stretch]]:
    hunks: list[list[Stretch]] = []
    for difference in found:
        if not hunks or difference[0] - hunks[-1][-1][1] > 2 * CONTEXT_LINES:
            hunks.append([])
        hunks[-1].append(difference)
    return hunks


def _render(hunk: Sequence[Stretch], old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    lead = min(CONTEXT_LINES, hunk[0][0])
    trail = min(CONTEXT_LINES, len(old) - hunk[-1][1])
    at, end = hunk[0][0] - lead, hunk[-1][1] + trail
    yield f"@@ -{_range(at, end)} +{_range(hunk[0][2] - lead, hunk[-1][3] + trail)} @@\n"
    for a, b, c, d in hunk:
        yield from _marked(" ", old[at:a])
        yield from _marked("-", old[a:b])
        yield from _marked("+", new[c:d])
        at = b
    yield from _marked(" ", old[at:end])


def _range(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"


def _marked(mark: str, lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        if line.endswith("\n"):
            yield mark + line
        elif line.endswith("\r"):
            yield f"{mark}{line}\n"
        else:
            yield f"{mark}{line}\n\\ No newline at end of file\n"
