"""From a transcript's messages to the turns that a model is sent."""

from collections.abc import Iterator, Mapping

import attrs

from ...protocol import codec
from ...protocol import messages as m
from ...protocol.model import (
    AssistantTurn,
    Image,
    Reasoning,
    Text,
    ToolUse,
    Turn,
    UserTurn,
)
from ...protocol.values import Attachment, FileContent, ModelRef
from ...tools.output import shorten

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_IMAGE_LEFT_OUT = Text("[An image was here, but the provider would not take it.]")


@attrs.frozen
class Reading:
    """How one message is to be put to the model.

    An `inherited` message is older than the epoch, so its signatures no longer hold.
    `results_bytes` bounds all the tool results of one step together.
    """

    model: ModelRef
    blobs: Mapping[str, bytes]
    results_bytes: int
    inherited: bool = False
    imageless: bool = False


def blobs_of(message: m.Message) -> Iterator[str]:
    """Yield the hash of each blob that `turn_of` will need."""
    if isinstance(message, m.UserMessage):
        yield from (file.blob for file in message.files or () if file.blob)
    elif isinstance(message, m.AssistantMessage):
        for call in message.calls:
            if isinstance(call.state, m.ToolCompleted):
                yield from (_hash(c) for c in call.state.content if isinstance(c, FileContent))


def turn_of(message: m.Message, reading: Reading) -> Turn | None:
    match message:
        case m.AssistantMessage():
            parts = tuple(_assistant_parts(message, reading))
            return AssistantTurn(parts) if parts else None
        case m.UserMessage():
            return UserTurn(tuple(_user_parts(message, reading)))
        case m.SystemMessage(text=text):
            # A new baseline already says all that the updates before it did.
            return None if reading.inherited else _tagged("system-update", text)
        case m.SyntheticMessage(text=text):
            return _tagged("note", text)
        case m.ShellMessage(command=command, output=output):
            ran = f"The user ran:\n$ {command}\n{shorten(output, reading.results_bytes)}"
            return _tagged("note", ran)
        case m.CompactionMessage(summary=summary):
            lead = "A summary of the conversation so far. Carry on from it."
            return _tagged("conversation-checkpoint", f"{lead}\n\n{summary}")
        case m.AgentSwitchedMessage() | m.ModelSwitchedMessage():
            return None


def _tagged(tag: str, text: str) -> UserTurn:
    return UserTurn((Text(_enclosed(tag, text)),))


def _enclosed(tag: str, text: str, attributes: str = "") -> str:
    inside = text.replace(f"</{tag}", f"<\\/{tag}")  # The text must not close its own tag.
    return f"<{tag}{attributes}>\n{inside}\n</{tag}>"


def _user_parts(message: m.UserMessage, reading: Reading) -> Iterator[Text | Image]:
    for file in message.files or ():
        yield _attached(file, reading)
    yield Text(message.text)
    for mention in message.agents or ():
        yield Text(f"Use the task tool to give this to the {mention.name!r} agent.")
    if message.format is not None:
        yield Text(
            "Your final answer must be one JSON value, with no other text and no code fence, "
            f"that fits this JSON Schema: {codec.dumps(message.format).decode()}"
        )


def _attached(file: Attachment, reading: Reading) -> Text | Image:
    assert file.blob
    assert file.mime
    if file.mime in IMAGE_TYPES:
        return _image(file.mime, file.blob, reading)
    name = codec.dumps(file.name or "").decode()
    return Text(_enclosed("attachment", reading.blobs[file.blob].decode(), f" name={name}"))


def _image(mime: str, hash: str, reading: Reading) -> Text | Image:
    return _IMAGE_LEFT_OUT if reading.imageless else Image(mime, reading.blobs[hash])


def _hash(content: FileContent) -> str:
    return content.uri.removeprefix("blob:")


def _assistant_parts(
    message: m.AssistantMessage, reading: Reading
) -> Iterator[Text | Reasoning | ToolUse]:
    # A failed step may have lost the part that its reasoning led up to.
    signed = message.model == reading.model and not reading.inherited and not message.error
    share = _fair_share([len(_result_text(call).encode()) for call in message.calls], reading)
    for part in message.content:
        match part:
            case m.TextPart():
                yield Text(part.text, part.provider_metadata if signed else None)
            case m.ReasoningPart():
                if signed:
                    yield Reasoning(part.text, part.provider_metadata)
            case m.ToolPart():
                yield _tool_use(part, reading, share, signed)


def _fair_share(sizes: list[int], reading: Reading) -> int:
    """Return the largest size that results may have, cutting only the biggest."""
    left = reading.results_bytes
    for count, size in zip(range(len(sizes), 0, -1), sorted(sizes), strict=True):
        if size * count > left:
            return left // count
        left -= size
    return reading.results_bytes


def _result_text(call: m.ToolPart) -> str:
    match call.state:
        case m.ToolCompleted(content=content):
            return "\n".join(item.text for item in content if not isinstance(item, FileContent))
        case m.ToolErrored(error=error):
            return error.message
        case m.ToolPending() | m.ToolRunning():
            return "The call did not finish."


def _tool_use(call: m.ToolPart, reading: Reading, share: int, signed: bool) -> ToolUse:
    state = call.state
    result: list[Text | Image] = [Text(shorten(_result_text(call), share))]
    if isinstance(state, m.ToolCompleted):
        files = (item for item in state.content if isinstance(item, FileContent))
        result += (_image(file.mime, _hash(file), reading) for file in files)
    return ToolUse(
        call.id,
        call.name,
        {} if isinstance(state, m.ToolPending) else state.input,
        tuple(result),
        is_error=not isinstance(state, m.ToolCompleted),
        metadata=call.provider.metadata if signed and call.provider else None,
        provider_result=state.result if signed and isinstance(state, m.ToolCompleted) else None,
    )
