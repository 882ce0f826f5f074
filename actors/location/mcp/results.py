"""Turns what an MCP tool answered into a result for the model."""

import base64
import json
from typing import assert_never

from mcp import types

from ....protocol import codec
from ....protocol.codec import JsonObject
from ....protocol.config import ImageConfig
from ....protocol.model import Image
from ....tools.contract import Result, ToolError
from ....tools.images import fit_image, is_image
from .secrets import Secrets

_IMAGES_MAX = 8
_STRUCTURED_LENGTH_MAX = 16_384  # It is stored with the call, and sent to every client.


def result_of(answer: types.CallToolResult, config: ImageConfig, secrets: Secrets) -> Result:
    """Blocks, to fit images. Raises ToolError if the tool says that it failed."""
    texts: list[str] = []
    images: list[Image] = []
    for block in answer.content:
        part = _part(block, config)
        if isinstance(part, str):
            texts.append(part)
        elif len(images) < _IMAGES_MAX:
            images.append(part)
        else:
            texts.append(f"[An image was left out: a result may have {_IMAGES_MAX}.]")
    value = answer.structured_content
    structured = (
        "" if value is None else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    )
    # A server is meant to repeat structured content as text, but not all do.
    if structured and not any(isinstance(block, types.TextContent) for block in answer.content):
        texts.append(structured)
    text = "\n".join(texts)
    if answer.is_error:
        raise ToolError(secrets.hide(text) or "The MCP tool failed, and did not say why.")
    return Result(secrets.hide_credentials(text), _for_clients(structured, secrets), tuple(images))


def _for_clients(structured: str, secrets: Secrets) -> JsonObject:
    if not 0 < len(structured) <= _STRUCTURED_LENGTH_MAX:
        return {}
    if secrets.hide_credentials(structured) != structured:
        return {}
    try:
        value = codec.loads(structured)
    except codec.DecodeError:  # Too deep, or a number that JSON does not have.
        return {}
    return value if structured.startswith("{") else {"value": value}


def _part(block: types.ContentBlock, config: ImageConfig) -> str | Image:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent():
            return _binary(block.data, f"An image ({block.mime_type})", config)
        case types.AudioContent():
            return f"[Audio ({block.mime_type}) was left out.]"
        case types.ResourceLink():
            return f"Resource {block.uri}: {block.description or block.name}"
        case types.EmbeddedResource():
            resource = block.resource
            if isinstance(resource, types.TextResourceContents):
                return f"Resource {resource.uri}:\n{resource.text}"
            return _binary(resource.blob, f"Resource {resource.uri}", config)
        case _:
            assert_never(block)


def _binary(encoded: str, label: str, config: ImageConfig) -> str | Image:
    """Bytes that cannot be shown become a note, so that the rest of the result still arrives."""
    try:
        data = base64.b64decode(encoded)
        if is_image(data):
            return fit_image(data, config)
    except ValueError as error:
        return f"[{label} was left out. {error}]"
    return f"[{label} was left out: {len(data):,} bytes that are not PNG, JPEG, GIF or WebP.]"
