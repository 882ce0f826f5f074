"""Reads a prompt's attachments at admission, so that the model gets them as they were then."""

import base64
import binascii
import mimetypes
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, unquote_to_bytes, urlsplit

import attrs

from ..protocol.config import Config
from ..protocol.errors import GreenroomError, InvalidRequestError
from ..protocol.ids import content_hash
from ..protocol.text import headline, well_formed
from ..protocol.values import Attachment
from .browse import explaining, file_bytes, folder_names
from .files.encoding import encoding_of, is_binary, legible, split_lines
from .images import IMAGE_MIMES, fit_image, is_image
from .place import Place

FOLDER_MIME = "application/x-directory"
ATTACHMENTS_MAX = 100

_TOTAL_IN_LIMITS = 2  # All together may be this many times the limit for one.
_FOLDER_NAMES_MAX = 1_000
_UNKNOWN_MIME = "application/octet-stream"
_NOT_TEXT = ("image/", "audio/", "video/", "application/pdf", "application/zip")


class _Source(NamedTuple):
    """`mime` is what the URI or the file's name says that the bytes are."""

    data: bytes
    name: str
    mime: str | None
    lines: tuple[int, int | None] | None = None


def load_attachments(
    files: Sequence[Attachment], place: Place, config: Config
) -> tuple[tuple[Attachment, ...], dict[str, bytes]]:
    """Return the attachments with `name`, `mime` and `blob` filled in, and the blobs by hash.

    Blocks. Raises InvalidRequestError for the first that cannot be given to a model.
    """
    if len(files) > ATTACHMENTS_MAX:
        raise InvalidRequestError(
            f"A prompt may have {ATTACHMENTS_MAX} attachments, and this has {len(files):,}. "
            "Attach their folder instead.",
            field="prompt.files",
        )
    loaded: list[Attachment] = []
    blobs: dict[str, bytes] = {}
    room_bytes = total_max = config.limits.attachment_bytes * _TOTAL_IN_LIMITS
    for index, file in enumerate(files):
        is_inline = file.uri[:5].lower() == "data:"
        try:
            source = _inline(file.uri, config) if is_inline else _on_disk(file.uri, place, config)
            if (room_bytes := room_bytes - len(source.data)) < 0:
                raise ValueError(
                    f"The attachments together pass the limit of {total_max:,} bytes. "
                    "Send fewer, or raise limits.attachment_bytes."
                )
            mime, content = _for_model(source, file.mime, config)
        except (ValueError, GreenroomError) as error:
            label = well_formed(headline(file.name or file.uri[: 30 if is_inline else None]))
            raise InvalidRequestError(
                f"Cannot attach {label}: {error}", field=f"prompt.files[{index}]"
            ) from None
        blob = content_hash(content)
        blobs[blob] = content
        uri = f"blob:{blob}" if is_inline else file.uri
        name = file.name or well_formed(source.name)
        loaded.append(attrs.evolve(file, uri=uri, name=name, mime=mime, blob=blob))
    return tuple(loaded), blobs


def _inline(uri: str, config: Config) -> _Source:
    header, comma, payload = uri[len("data:") :].partition(",")
    if not comma:
        raise ValueError("The URI has no comma. Write it as data:TYPE;base64,BYTES.")
    limit_bytes = config.limits.attachment_bytes
    too_large = ValueError(
        f"It is larger than the limit of {limit_bytes:,} bytes. "
        "Send less, or raise limits.attachment_bytes."
    )
    is_base64 = header.lower().endswith(";base64")
    # With line breaks base64 takes under 1.5 characters for a byte, and an escape takes 3.
    if len(payload) > limit_bytes * (1.5 if is_base64 else 3):
        raise too_large
    data = unquote_to_bytes(well_formed(payload))
    if is_base64:
        digits = b"".join(data.split())
        try:
            data = base64.b64decode(digits + b"=" * (-len(digits) % 4), validate=True)
        except binascii.Error:
            raise ValueError("Its base64 is not valid. Encode it again.") from None
    if len(data) > limit_bytes:
        raise too_large
    return _Source(data, "attachment", header.partition(";")[0] or None)


def _on_disk(uri: str, place: Place, config: Config) -> _Source:
    given, lines = _locate(uri)
    path = place.directory / os.path.expanduser(given)
    name = str(path.relative_to(place.directory) if path.is_relative_to(place.directory) else path)
    if lines:
        name += f":{lines[0]}-{lines[1] or ''}"
    with explaining(str(path)):
        if path.is_dir():
            return _Source(_listing(path), os.path.join(name, ""), FOLDER_MIME, lines)
        data = file_bytes(path, place.home, config.limits.attachment_bytes)
    # Other endings prove little: `.ts` is registered for video.
    mime = mimetypes.guess_type(path)[0]
    return _Source(data, name, mime if mime in (*IMAGE_MIMES, "application/pdf") else None, lines)


def _locate(uri: str) -> tuple[str, tuple[int, int | None] | None]:
    """Return the path that a URI names, and its first and last line if it has a range."""
    if not uri.strip():
        raise ValueError("Its uri is empty. Give a path, or a file: or data: URI.")
    if uri[:5].lower() != "file:":
        if "://" in uri or uri.startswith("blob:"):
            raise ValueError("Only a path, or a file: or data: URI, works. Save it to a file.")
        return uri, None
    parts = urlsplit(uri)
    if parts.netloc.lower() not in ("", "localhost"):
        raise ValueError("The URI names another host. Write it as file:///absolute/path.")
    path = unquote(parts.path, errors="surrogateescape")
    query = {key: values[-1] for key, values in parse_qs(parts.query).items()}
    if "start" not in query and "end" not in query:
        return path, None
    start, end = query.get("start", "1"), query.get("end")
    if start.isdecimal() and int(start) >= 1:
        if end is None:
            return path, (int(start), None)
        if end.isdecimal() and int(end) >= int(start):
            return path, (int(start), int(end))
    raise ValueError("The range is not valid. Count lines from 1, as in ?start=10&end=20.")


def _listing(folder: Path) -> bytes:
    names = folder_names(folder) or ["(an empty folder)"]
    if (hidden := len(names) - _FOLDER_NAMES_MAX) > 0:
        names[_FOLDER_NAMES_MAX:] = [f"(and {hidden:,} more)"]
    return well_formed("\n".join(names)).encode()


def _for_model(source: _Source, claimed: str | None, config: Config) -> tuple[str, bytes]:
    claims = [
        mime.partition(";")[0].strip().lower()
        for mime in (claimed, source.mime)
        if mime and mime != _UNKNOWN_MIME
    ]
    has_image = is_image(source.data)
    if source.lines and (has_image or source.mime == FOLDER_MIME):
        raise ValueError("Only a text file has lines. Leave out the range.")
    if source.mime == FOLDER_MIME:
        return FOLDER_MIME, _text(source)
    if has_image:
        # One kind of image under another's name is common and harmless: the bytes decide.
        if claims and not any(mime.startswith("image/") for mime in claims):
            raise ValueError(f"It is an image, not {headline(claims[0])}. Correct its type.")
        image = fit_image(source.data, config.attachments.image)
        return image.mime, image.data
    for mime in claims:
        if mime in IMAGE_MIMES:
            raise ValueError(f"It is not the {mime} image that it claims to be. Check the file.")
        if mime.startswith(_NOT_TEXT) and mime != "image/svg+xml":
            raise ValueError(
                f"{headline(mime)} is not supported. Convert it to text, PNG, JPEG, GIF or WebP."
            )
    return claims[0] if claims else "text/plain", _text(source)


def _text(source: _Source) -> bytes:
    if is_binary(source.data) or source.data.startswith(b"%PDF-"):
        raise ValueError("It is binary. Attach text, a folder, or a PNG, JPEG, GIF or WebP image.")
    text, _ = encoding_of(source.data).decode(source.data)
    if source.lines:
        (start, end), lines = source.lines, split_lines(text)
        if start > len(lines):
            raise ValueError(f"It has only {len(lines):,} lines. Start the range earlier.")
        text = "".join(lines[start - 1 : end])
    return legible(text).encode()
