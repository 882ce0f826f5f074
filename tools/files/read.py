"""The `read` tool."""

import heapq
import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import attrs
import trio

from ...protocol.codec import JsonObject
from ...protocol.text import well_formed
from ..contract import Call, Result, ToolError, described, tool
from ..images import fit_image, is_image
from .encoding import SNIFFED_BYTES, UNKNOWN, encoding_of, is_binary
from .pages import fill_page, left_out, numbered_lines, one_line
from .targets import Target, explained
from .tracker import HASHED_BYTES_MAX, Sighting, sighting
from .writing import open_regular

PAGE_LINES_MAX = 2_000
_NOT_UTF_8 = f"[{UNKNOWN} stands for bytes that are not UTF-8. Edits keep them; add only ASCII.]"


@attrs.frozen
class ReadInput:
    path: str
    offset: int = described("First line, from 1", 1)
    limit: int = described("Most lines", PAGE_LINES_MAX)


@tool(ReadInput, authorises_itself=True)
async def read(input: ReadInput, call: Call) -> Result:
    """Read a text file as numbered lines, view an image, or list a folder."""
    if input.offset < 0 or input.limit < 1:
        raise ToolError("offset and limit must be 1 or more.")
    input = ReadInput(input.path, max(input.offset, 1), min(input.limit, PAGE_LINES_MAX))
    target = Target.of(call, "read", input.path)
    await call.host.authorise(*target.accesses)
    result, seen = await trio.to_thread.run_sync(_read, input, call, target)
    call.host.visit(Path(target.path))
    call.files.saw(seen)
    return attrs.evolve(result, structured={**result.structured, "seen": seen})


def _read(input: ReadInput, call: Call, target: Target) -> tuple[Result, Sighting]:
    with explained(call, target):
        target.check_unmoved()
        try:
            file = open_regular(target.path)
        except IsADirectoryError:
            return _folder(input, call, target), {}
        with file:
            status = os.fstat(file.fileno())
            is_small = status.st_size <= HASHED_BYTES_MAX
            head = file.read(status.st_size + 1 if is_small else SNIFFED_BYTES)
            is_whole = is_small and len(head) <= status.st_size  # It may be growing.
            source = io.BytesIO(head) if is_whole else file
            seen = sighting(target.path, status, head if is_whole else None)
            if is_image(head[:SNIFFED_BYTES]):
                return _image(call, target, source), seen
            if is_binary(head) or head.startswith(b"%PDF-"):
                raise ToolError(
                    f"{target.given} is a binary file of {status.st_size:,} bytes. "
                    "Use a command that understands it."
                )
            lines = numbered_lines(source, encoding_of(head), input.offset)
            return _text(input, call, lines), seen


def _text(input: ReadInput, call: Call, lines: Iterator[str]) -> Result:
    page, footer, structured = _page(input, call, lines, "lines")
    if any(UNKNOWN in line for line in page):
        footer.append(_NOT_UTF_8)
    text = "\n".join([*page, *footer]) or "[The file is empty.]"
    return Result(text, {"type": "text-page", **structured})


def _folder(input: ReadInput, call: Call, target: Target) -> Result:
    with os.scandir(target.path) as entries:
        names = (entry.name + "/" * os.path.isdir(entry) for entry in entries)
        first = heapq.nsmallest(input.offset + input.limit, names)
    if input.offset > max(len(first), 1):
        raise ToolError(
            f"offset {input.offset} is past the end: {input.path} has {len(first)} entries."
        )
    wanted = first[input.offset - 1 :]
    page, footer, structured = _page(input, call, map(one_line, wanted), "entries")
    shown = [line for line, name in zip(page, wanted, strict=False) if target.may_show(call, name)]
    text = "\n".join([*shown, *left_out(len(page) - len(shown)), *footer])
    return Result(text or "[The folder is empty.]", {"type": "directory", **structured})


def _page(
    input: ReadInput, call: Call, lines: Iterable[str], unit: str
) -> tuple[list[str], list[str], JsonObject]:
    """Return the page's lines, the footer if more follow, and the page's place in the whole."""
    page, has_more = fill_page(lines, call.output, input.limit)
    structured: JsonObject = {"offset": input.offset, "count": len(page), "truncated": has_more}
    if not has_more:
        return page, [], structured
    following = input.offset + len(page)
    footer = f"[More {unit} follow. Continue with offset={following}.]"
    return page, [footer], {**structured, "next": following}


def _image(call: Call, target: Target, file: BinaryIO) -> Result:
    limit = call.config.limits.attachment_bytes
    if file.seek(0, os.SEEK_END) > limit:
        raise ToolError(f"{target.given} is over the limit of {limit:,} bytes for an image.")
    file.seek(0)
    try:
        image = fit_image(file.read(limit), call.config.attachments.image)
    except ValueError as error:
        raise ToolError(f"{target.given}: {error}") from None
    structured = {"type": "image", "mime": image.mime}
    return Result(f"Image {well_formed(target.given)}", structured, (image,))
